"""The installed wheel, as a whole."""

import ast
import importlib.metadata
import inspect
import json
import pathlib
import re
import subprocess
import sys

import pytest
import torch

import graft


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(page, root, tmp_path):
    result = python(code_of(root / page), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "FallbackWarning" not in result.stderr
    assert re.search(r"Output: \d\d\.\d dB over", result.stdout)


def test_the_command(root, tmp_path):
    command = pathlib.Path(sys.executable).with_name("graft")
    words = [command, "optimize", root / "examples/digits/model.pt2", "--json"]
    output = subprocess.check_output([*words, "-o", tmp_path / "out.pt2"])
    assert json.loads(output)["rules"]["fold_conv_batch_norm"] == 6
    assert subprocess.run(words, capture_output=True).returncode == 2


def test_the_back_end_needs_no_import():
    code = (
        "import sys, torch; torch.compile(torch.sin, backend='graft')(torch.ones(2));"
        "assert 'graft._native' in sys.modules"
    )
    result = python(code)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("torch.__version__ = '2.9.1+cpu'", r"PyTorch 2\.9\.1\+cpu is installed"),
        ("torch.__version__ = torch.__version__.split('+')[0] + '.dev1'", "dev1 is installed"),
        ("torch.compiled_with_cxx11_abi = lambda: False", "old ABI"),
        ("sys.modules['graft._native'] = None", "does not load"),
    ],
)
def test_a_pytorch_that_does_not_suit(patch, cause, monkeypatch):
    source = pathlib.Path(graft._library.__file__).read_text()
    monkeypatch.setattr(torch, "__version__", torch.__version__)
    monkeypatch.setattr(torch, "compiled_with_cxx11_abi", torch.compiled_with_cxx11_abi)
    monkeypatch.setitem(sys.modules, "graft._native", graft._native)
    exec(patch, {"torch": torch, "sys": sys})
    with pytest.raises(ImportError, match=cause) as error:
        exec(source, {})
    assert f"built for PyTorch {graft._build.TORCH_VERSION}" in str(error.value)
    assert str(torch.__version__) in str(error.value)


def test_one_openmp_runtime_serves_both(program, images):
    graft.Engine(program)(images)
    loaded = re.findall(r"/\S*lib(?:g|i)?omp\S*", pathlib.Path("/proc/self/maps").read_text())
    assert len({path for path in loaded if ".libs/" not in path}) == 1


def test_ships_its_types_docstrings_and_licences():
    files = {str(file) for file in importlib.metadata.files("graft-torch")}
    assert {"graft/py.typed", "graft/_native.pyi"} <= files
    assert any(file.startswith("graft/licenses/onednn") for file in files)
    assert importlib.metadata.version("graft-torch") == graft.__version__
    for module in (graft, graft.qat, graft.numeric_suite, graft.quant_patterns):
        for name in set(module.__all__) - {"__version__"}:
            assert getattr(module, name).__doc__, name


def test_the_stub_has_what_the_extension_module_has():
    def defined(tree):
        definitions = [node for node in tree.body if hasattr(node, "name")]
        return {node.name: node for node in definitions if not node.name.startswith("_")}

    def public(value):
        return {name for name in vars(value) if not name.startswith("_")}

    stub = defined(ast.parse(pathlib.Path(graft.__file__).with_name("_native.pyi").read_text()))
    assert stub.keys() - {"Outcome"} == public(graft._native)
    for name, kind in inspect.getmembers(graft._native, inspect.isclass):
        assert defined(stub[name]).keys() == public(kind), name
