"""Hatchling's hooks for the wheel: they choose a PyTorch, and have Bazel build for it."""

import dataclasses
import json
import os
import pathlib
import platform
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_ROOT = pathlib.Path(__file__).resolve().parents[2]
_ABI = runpy.run_path(str(_ROOT / "bindings/python/graft/_abi.py"))
_TARGET = "//bindings/python:_native.so"
# Without the variables by which pip hides the user's packages from a build.
_ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}

_FIND_TORCH = """
import importlib.util, json, runpy
spec = importlib.util.find_spec("torch")
folder = spec and spec.origin and spec.submodule_search_locations[0]
print(json.dumps(folder and [runpy.run_path(folder + "/version.py")["__version__"], folder]))
"""


@dataclasses.dataclass(frozen=True)
class _Torch:
    version: str
    folder: str | None = None  # None for the pinned one.

    @property
    def series(self) -> str:
        return str(_ABI["series"](self.version))


def _read(path: str, pattern: str) -> str:
    found = re.search(pattern, (_ROOT / path).read_text(), re.MULTILINE)
    assert found, f"{path} no longer has {pattern}"
    return found[1]


def _chosen_torch() -> _Torch:
    """The PyTorch of the environment that graft is installed into, or else the pinned one."""
    pinned = _Torch(_read("third_party/environments/libraries.txt", r"^pytorch=([\d.]+)"))
    named = os.environ.get("GRAFT_TORCH_PYTHON")
    python = named or sys.executable
    if not named and _installer_is_uv():  # It builds in an environment of its own.
        python = _active_python() or python
    found = json.loads(
        subprocess.check_output([python, "-P", "-c", _FIND_TORCH], env=_ENVIRONMENT, text=True)
    )
    if not found:
        if named:
            raise SystemExit(f"graft: GRAFT_TORCH_PYTHON is {named}, which has no PyTorch")
        return pinned
    torch = _Torch(*found)
    if tuple(map(int, torch.version.split(".")[:2])) < _ABI["OLDEST"]:
        oldest = ".".join(map(str, _ABI["OLDEST"]))
        raise SystemExit(f"graft needs PyTorch {oldest} or later, and {torch.version} is installed")
    # The pinned headers serve their whole series, and Bazel may have compiled them already.
    return pinned if torch.series == pinned.series else torch


def _installer_is_uv() -> bool:
    settings = pathlib.Path(sys.prefix, "pyvenv.cfg")
    return settings.exists() and bool(re.search("^uv =", settings.read_text(), re.MULTILINE))


def _active_python() -> str | None:
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return shutil.which("python", path=os.path.join(prefix, "bin")) if prefix else None


def _version(torch: _Torch) -> str:
    suffix = re.sub(r"\W+", ".", torch.series)
    return _read("MODULE.bazel", r'^    version = "(.*)"') + f"+torch{suffix}"


def _run(*command: str | os.PathLike[str]) -> None:
    if subprocess.run(command, cwd=_ROOT, env=_ENVIRONMENT, check=False).returncode != 0:
        raise SystemExit(f"graft: {command[0]} failed; see the messages above")


def _compile(torch: _Torch, output: pathlib.Path) -> None:
    """Builds in a folder of its own, from the disk cache, and leaves no server running."""
    flags = [f"--repo_env=GRAFT_PYTHON_INCLUDE={sysconfig.get_path('include')}"]
    if torch.folder:
        flags += [
            f"--repo_env=GRAFT_TORCH={torch.folder}",
            "--//third_party:libtorch=@graft_python//:libtorch",
        ]
    cache = subprocess.check_output([_ROOT / "tools/environment", "--cache"], text=True).strip()
    os.makedirs(cache, exist_ok=True)
    # Not under /tmp, which Bazel's sandbox hides.
    with tempfile.TemporaryDirectory(prefix="wheel-", dir=cache) as folder:
        _run(
            *(_ROOT / "tools/bazel", "--batch", f"--output_base={folder}/output", "build"),
            *(f"--symlink_prefix={folder}/", "--keep_going", *flags, _TARGET),
        )
        shutil.copy(f"{folder}/bin/bindings/python/_native.so", output)


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        torch = _chosen_torch()
        is_release = torch.series != torch.version
        metadata["version"] = _version(torch)
        metadata["dependencies"] = [
            f"torch=={torch.series}{'.*' if is_release else ''}",
            "numpy",
            "tqdm>=4.60",
        ]


class Build(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise SystemExit("graft runs on x86-64 Linux only")
        if version == "editable":
            raise SystemExit(
                "graft cannot be installed editable; run `pip install .` again instead"
            )
        torch = _chosen_torch()
        self._staging = tempfile.TemporaryDirectory(prefix="graft-wheel-")
        package = pathlib.Path(self._staging.name, "graft")
        package.mkdir()
        module = package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
        _compile(torch, module)
        gather = _ROOT / "tools/release/private_libraries.sh"
        _run(gather, "--licenses", package / "licenses", package / "lib", module)
        (package / "_build.py").write_text(
            f"VERSION = {_version(torch)!r}\nTORCH_VERSION = {torch.version!r}\n"
        )
        python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
        # The glibc is the pinned sysroot's.
        glibc = _read("third_party/environments/libraries.txt", r"^sysroot_linux-64=(.*)")
        platform_tag = f"manylinux_{glibc.replace('.', '_')}_x86_64"
        build_data["tag"] = f"{python}-{python}{sys.abiflags}-{platform_tag}"
        build_data["pure_python"] = False
        for part in package.iterdir():
            build_data["force_include"][str(part)] = f"graft/{part.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._staging.cleanup()
