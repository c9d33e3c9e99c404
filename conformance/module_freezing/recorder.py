"""What PyTorch does for the steps of steps.proto."""

import ast
import contextlib
import copy
import dataclasses
import functools
import io
from collections.abc import Iterator
from typing import Any

import torch

from tools import fixtures
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import RecordingError, Trial, step
from tools.regen_goldens.values import Tolerance, differences

_TOLERANCE = Tolerance()


@dataclasses.dataclass
class Modules:
    """A case's modules, each a torch._C.ScriptModule."""

    source: Any
    # The oracle: a copy of the source that gets the frozen module's calls and edits.
    twin: Any = None
    # What PyTorch made. None once it has diverged.
    frozen: Any = None


@step("script")
def script(trial: Trial, action: Message) -> None:
    module = torch.jit.script(trial.build(action.model).train(action.training))
    trial.state["modules"] = Modules(module._c)
    trial.record("module", fixtures.torchscript_bytes(module))


@step("unscriptable")
def unscriptable(trial: Trial, action: Message) -> None:
    with contextlib.suppress(RuntimeError):
        torch.jit.script(trial.build(action.model))
        raise AssertionError(f"PyTorch can script {action.model} now: freeze it in this case")


@step("freeze_module")
def freeze_module(trial: Trial, action: Message) -> None:
    modules = trial.state["modules"]
    modules.twin = _reloaded(modules.source)
    source = _reloaded(modules.source) if action.copy else modules.source
    preserve = list(action.preserve)
    with trial.checking_pytorch():
        if action.fold:
            wrapped = torch.jit._recursive.wrap_cpp_module(source)
            modules.frozen = torch.jit.freeze(wrapped, preserve)._c
        else:
            modules.frozen = torch._C._freeze_module(
                source, preserve, preserveParameters=action.preserve_parameters
            )


@step("invoke")
def invoke(trial: Trial, action: Message) -> None:
    modules = trial.state["modules"]
    inputs = _inputs(action)
    trial.record("inputs", inputs)
    for _ in range(action.times):
        expected = _call(modules.source if action.source else modules.twin, action.method, inputs)
        if action.follows_source:
            unedited, expected = expected, _call(modules.source, action.method, inputs)
            if not any(differences(unedited, expected, _TOLERANCE, "outputs")):
                raise RecordingError("the source returns what its copy does")
        elif action.returns:
            stated = ast.literal_eval(action.returns)
            expected = torch.tensor(stated) if isinstance(expected, torch.Tensor) else stated
        trial.record("outputs", expected)
        if not action.source and modules.frozen is not None:
            with _checking_frozen(trial):
                _assert_same(expected, _call(modules.frozen, action.method, inputs))


@step("members")
def members(trial: Trial, action: Message) -> None:
    frozen = trial.state["modules"].frozen
    if frozen is None:
        return
    with _checking_frozen(trial):
        for path in [*action.has, *action.lacks]:
            owner, name = _owner(frozen, path)
            found = owner.hasattr(name) or owner._has_method(name)
            assert found == (path in action.has), f"{'has' if found else 'lacks'} {path}"


@step("edit")
def edit(trial: Trial, action: Message) -> None:
    modules = trial.state["modules"]
    if action.assign:
        trial.record("value", ast.literal_eval(action.assign))
    for module in [modules.source] if action.source else [modules.twin, modules.frozen]:
        if module is None:
            continue
        owner, name = _owner(module, action.attribute)
        if action.assign:
            owner.setattr(name, ast.literal_eval(action.assign))
        else:
            part = functools.reduce(lambda whole, i: whole[i], action.index, owner.getattr(name))
            part.detach().add_(action.add)


@step("holds")
def holds(trial: Trial, action: Message) -> None:
    modules = trial.state["modules"]
    owner, name = _owner(modules.source if action.source else modules.twin, action.attribute)
    expected = owner.getattr(name)
    trial.record("value", expected)
    trial.record("requires_grad", getattr(expected, "requires_grad", False))
    if not action.source and modules.frozen is not None:
        with _checking_frozen(trial):
            _assert_same(expected, _owner(modules.frozen, action.attribute)[0].getattr(name))


@step("nodes")
def nodes(trial: Trial, action: Message) -> None:
    frozen = trial.state["modules"].frozen
    if frozen is None:
        return
    found = frozen._get_method(action.method).graph.findAllNodes(action.kind)
    if action.name:
        found = [node for node in found if node.s("name") == action.name]
    if action.non_holding:
        objects = [node for node in found if node.output().type().kind() == "ClassType"]
        found = [node for node in objects if torch._C._jit_object_is_non_holding(node)]
    with _checking_frozen(trial):
        assert bool(found) != action.none, f"{len(found)} nodes of kind {action.kind}"


@step("reload_frozen")
def reload_frozen(trial: Trial, _action: Message) -> None:
    modules = trial.state["modules"]
    if modules.frozen is not None:
        with _checking_frozen(trial):
            modules.frozen = _reloaded(modules.frozen)


@contextlib.contextmanager
def _checking_frozen(trial: Trial) -> Iterator[None]:
    """Trial.checking_pytorch(), after a failure in which PyTorch has no more say."""
    with trial.checking_pytorch():
        try:
            yield
        except Exception:
            trial.state["modules"].frozen = None
            raise


def _inputs(action: Message) -> tuple[Any, ...]:
    others = ast.literal_eval(action.arguments)
    if action.tensor:
        return torch.tensor(ast.literal_eval(action.tensor)), *others
    if action.HasField("tensor"):
        return others
    noise = torch.randn(list(action.noise) or [2, 2], generator=torch.Generator().manual_seed(0))
    return noise, *others


def _owner(module: Any, path: str) -> tuple[Any, str]:
    *parents, name = path.split(".")
    return functools.reduce(lambda parent, child: parent.getattr(child), parents, module), name


def _call(module: Any, method: str, inputs: tuple[Any, ...]) -> Any:
    owner, name = _owner(module, method)
    with torch.no_grad():
        return copy.deepcopy(owner._get_method(name)(*copy.deepcopy(inputs)))


def _reloaded(module: Any) -> Any:
    return torch.jit.load(io.BytesIO(module.save_to_buffer()))._c


def _assert_same(expected: Any, actual: Any) -> None:
    wrong = list(differences(expected, actual, _TOLERANCE, "result"))
    assert not wrong, "; ".join(wrong)
