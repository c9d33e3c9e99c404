import collections
import concurrent.futures
import copy
import dataclasses
import json
import pickle
import threading
from typing import NamedTuple

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close
from torch.utils import _pytree as pytree

import graft


def export(function, *args, **kwargs):
    module = nn.Module()
    module.forward = function
    return torch.export.export(module, args, kwargs)


def test_takes_each_form_of_a_model(module, program, images, tmp_path):
    torch.export.save(program, tmp_path / "a model.pt2")
    path = tmp_path / "a model.pt2"
    for form in [program, path, str(path), graft.Model(program)]:
        result = graft.Engine(form)(images[:3])
        assert_close(result, module(images[:3]))
        assert not result.requires_grad


def test_a_model_goes_back_to_pytorch(module, program, images):
    model = graft.Model(program)
    assert list(model.inputs) == ["x"] and "aten.conv2d" in model.graph
    assert_close(model.sample_inputs, (images,))
    assert_close(model.to_torch().module()(images), module(images))
    assert_close(pickle.loads(pickle.dumps(model))(images), module(images))


def test_a_script_module(jit, module, images):
    for script in [jit.script(module), jit.trace(module, images)]:
        assert_close(graft.Engine(script)(images[:3]), module(images[:3]))
        assert_close(graft.Model(script).to_torch()(images), module(images))


def test_a_torchscript_file_needs_no_torch_jit(root, monkeypatch):
    monkeypatch.delattr(torch.jit, "load", raising=False)
    stem = root / "tools/graft/quantize/testdata/convolutions"
    model = graft.optimize(f"{stem}.traced.pt", f"{stem}.inputs.safetensors")
    x, y = (load_file(f"{stem}{part}.safetensors")["0"] for part in (".inputs", ""))
    assert_close(model(x), y)
    with pytest.raises(graft.UnsupportedError, match="cannot load TorchScript"):
        model.to_torch()


@dataclasses.dataclass
class Boxes:
    corners: torch.Tensor
    scores: torch.Tensor


torch.export.register_dataclass(Boxes, serialized_type_name="engine_test.Boxes")
Pair = collections.namedtuple("Pair", "first second")
pytree._register_namedtuple(Pair, serialized_type_name="engine_test.Pair")


def test_arguments_and_results_nest_as_the_modules_do():
    def function(x, parts, scale=2, *, boxes):
        y = (x - parts["a"][0]) / parts["b"] * scale
        return {"boxes": Boxes(y + boxes.corners, boxes.scores), "rest": [Pair(y, None), (3,)]}

    x, a, b, c, d = torch.rand(5, 3).clone().unbind()
    with torch.serialization.safe_globals([Boxes]):
        engine = graft.Engine(export(function, x, {"a": [a], "b": b}, 2, boxes=Boxes(c, d)))
    expected = function(a, {"a": [x], "b": c}, boxes=Boxes(b, d))
    actual = engine(boxes=Boxes(b, d), parts={"b": c, "a": [x]}, x=a)
    assert pytree.tree_structure(actual) == pytree.tree_structure(expected)
    assert_close(pytree.tree_leaves(actual), pytree.tree_leaves(expected))


def test_a_tuple_of_one_stays_a_tuple():
    x = torch.ones(2)
    assert_close(graft.Engine(export(lambda x: (x + 1,), x))(x), (x + 1,))


def test_results_of_an_unknown_class_come_as_a_dict():
    x = torch.ones(2)
    model = graft.Model(export(lambda x: Boxes(x + 1, x + 2), x))
    known = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE
    with pytest.MonkeyPatch.context() as patch, pytest.warns(graft.GraftWarning, match="Boxes"):
        patch.delitem(known, "engine_test.Boxes")
        assert_close(graft.Engine(model)(x), {"corners": x + 1, "scores": x + 2})


class Ends(NamedTuple):
    low: torch.Tensor
    count: int


class Scripted(nn.Module):
    def forward(self, parts: list[torch.Tensor], named: dict[str, torch.Tensor], k: float = 2.0):
        return Ends(torch.cat(parts).min() * k, len(parts)), {"b": [named["a"] + 1]}

    @torch.jit.export
    def double(self, x: torch.Tensor):
        return x * 2


def test_torchscript_containers_and_methods(jit):
    script = jit.script(Scripted())
    x, y = torch.rand(2, 3)
    actual = graft.Engine(script)([x, y], named={"a": y})
    assert_close(actual, script([x, y], {"a": y}))
    assert actual[0].count == 2
    assert_close(graft.Engine(script, method="double")(x), x * 2)
    with pytest.raises(graft.InvalidArgumentError, match="no argument 'z'"):
        graft.Engine(script)([x], {"a": y}, z=1)


def test_tensors_cross_without_copies():
    x = torch.zeros(2, 3)
    view = graft.Engine(export(lambda x: x.add_(1).t(), x.clone()))(x)
    assert view.data_ptr() == x.data_ptr()
    assert_close(x, torch.ones(2, 3))


def test_unusual_tensors(module, program, images):
    engine = graft.Engine(program)
    assert_close(engine(images.numpy()), module(images))
    assert_close(engine(torch._neg_view(images)), module(-images))
    assert_close(engine(images.transpose(2, 3)), module(images.transpose(2, 3)))
    assert_close(engine(images.clone().requires_grad_()), module(images))
    with torch.inference_mode():
        assert_close(engine(images.clone()), module(images))


def test_bad_calls(program, images):
    engine = graft.Engine(program)
    endless = []
    endless.append(endless)
    for call, error, words in [
        (lambda: engine(), ValueError, "'x' is missing"),
        (lambda: engine(images, images), ValueError, "2 positional"),
        (lambda: engine(images, x=images), ValueError, "twice"),
        (lambda: engine(y=images), ValueError, "'y'"),
        (lambda: engine(images[0]), ValueError, r"x\[None\]"),
        (lambda: engine(np.zeros((4, 3, 8, 8))), ValueError, "float32"),
        (lambda: engine(images.to("meta")), TypeError, "on meta"),
        (lambda: engine(images.to_sparse()), graft.Error, "."),
        (lambda: engine(object()), TypeError, "takes no object"),
        (lambda: engine(endless), ValueError, "nest deeper"),
        (lambda: engine(2**70), OverflowError, "."),
        (lambda: graft.Engine(program, precision="fp8"), ValueError, "'f32', 'bf16'"),
        (lambda: graft.Engine(program, method="encode"), graft.NotFoundError, "encode"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_bad_models(module, program, tmp_path):
    with pytest.raises(TypeError, match="torch.export.export"):
        graft.Engine(module)
    with pytest.raises(FileNotFoundError, match="absent.pt2"):
        graft.load(tmp_path / "absent.pt2")
    with pytest.raises(ValueError, match="not a path"):
        graft.load("model.pt2\0")
    graft.Model(program).save(tmp_path / "cut.pt2")
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "cut.pt2").read_bytes()[:3000])
    with pytest.raises(graft.DamagedFileError, match="cut.pt2"):
        graft.load(tmp_path / "cut.pt2")


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        return self.total.add_(x).clone()


def test_each_session_has_its_own_state():
    one = torch.ones(2)
    model = graft.Model(torch.export.export(Counter(), (one,)))
    engine = graft.Engine(model)
    first, second = graft.Session(engine), graft.Session(engine)
    assert [first(one)[0], first(one)[0], second(one)[0]] == [1, 2, 1]
    fork = copy.copy(first)
    first.reset()
    assert [fork(one)[0], first(one)[0]] == [3, 1]
    assert [engine(one)[0], engine(one)[0], graft.Engine(model)(one)[0]] == [1, 2, 1]


@pytest.mark.parametrize("kind", [graft.Engine, graft.Session])
def test_threads_take_turns_with_state(kind):
    one = torch.ones(2)
    runner = kind(torch.export.export(Counter(), (one,)))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        totals = [int(total[0]) for total in pool.map(runner, [one] * 400)]
    assert sorted(totals) == list(range(1, 401))


def test_a_call_releases_the_gil(jit):
    @jit.script
    def wait(flags: torch.Tensor):
        flags[0] = 1
        turns = 0
        while bool(flags[1] == 0) and turns < 20_000_000:
            turns += 1
        return flags[1].clone()

    class Waits(nn.Module):
        def forward(self, flags: torch.Tensor):
            return wait(flags)

    flags = np.zeros(2, np.float32)

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    threading.Thread(target=answer, daemon=True).start()
    assert graft.Engine(jit.script(Waits()))(torch.from_numpy(flags)) == 1


def test_plans(program, images, tmp_path):
    engine = graft.Engine(program)
    assert engine.describe(images).steps[0].layers[:2] == ["conv", "norm"]
    assert "convolution" in repr(engine.describe(images))
    profile = engine.profile(images)
    assert profile.libtorch_share == 0
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) >= len(profile.steps)
    with pytest.raises(ValueError, match="profile"):
        engine.describe(images).save_trace(tmp_path / "trace.json")
    assert graft.Engine(program, onednn=False).profile(images).libtorch_share == 1
