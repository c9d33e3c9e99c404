"""One run of one case on PyTorch, and how a concern's recorder.py adds steps:

@step("layers")
def layers(trial: Trial, action: Message) -> None:
    trial.record("layers", len(list(trial.model.eager.children())))
"""

import ast
import contextlib
import dataclasses
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from tools.regen_goldens.schema import Message, Variant
from tools.regen_goldens.values import store

Handler = Callable[["Trial", Message], None]
_HANDLERS: dict[str, Handler] = {}


class RecordingError(Exception):
    """A case cannot be recorded as it is written."""


@dataclasses.dataclass
class Loaded:
    """A model on PyTorch's side."""

    # The oracle for values. No pass touches it.
    eager: nn.Module
    inputs: tuple[Any, ...]
    # What PyTorch's passes have made of a copy, and so the oracle for structure: a
    # ScriptModule, an ExportedProgram or a GraphModule. None once PyTorch has diverged, or
    # after a step that it has no pass for.
    subject: Any = None


def step(name: str) -> Callable[[Handler], Handler]:
    """Registers what PyTorch does for the field or extension of Step called `name`."""

    def register(handler: Handler) -> Handler:
        _HANDLERS[name] = handler
        return handler

    return register


def graft_only(*names: str) -> None:
    """Registers steps that mean nothing to PyTorch."""
    for name in names:
        _HANDLERS[name] = lambda _trial, _action: None


class Trial:
    def __init__(self, variant: Variant, recording: Message) -> None:
        self.parameters = {name: _literal(text) for name, text in variant.parameters.items()}
        self.models: dict[str, Loaded] = {}
        self.state: dict[str, Any] = {}  # Whatever a concern keeps from step to step.
        self.step: Message = None
        self._variant = variant
        self._recording = recording
        self._diverged = False
        self._raised_as_expected = False

    @property
    def model(self) -> Loaded:
        """The model that the current step is `on`."""
        return self.models[self.step.on]

    def record(self, name: str, value: object) -> None:
        """Stores tensors, numbers, strings, None, bytes (a file), or containers of them."""
        store(value, self._recording.observation.add(name=name).datum)

    def build(self, name: str, arguments: Mapping[str, str] | None = None) -> Any:
        """Calls a function that is named as in Load, with seeded random numbers."""
        module, _, function = name.rpartition(".")
        if not module.startswith("conformance."):
            module = f"conformance.{self._variant.concern}.{module or 'models'}"
        builder = getattr(importlib.import_module(module), function)
        accepted = inspect.signature(builder).parameters
        given = {key: value for key, value in self.parameters.items() if key in accepted}
        given |= {key: _literal(text) for key, text in (arguments or {}).items()}
        torch.manual_seed(0)
        return builder(**given)

    @contextlib.contextmanager
    def checking_pytorch(self) -> Iterator[None]:
        """Surrounds PyTorch's pass, or an assertion on what it made.

        An exception in here must be the step's expected error or the case's divergence.
        Record the eager answers outside.
        """
        try:
            yield
        except Exception as failure:
            expected = self.step.error.pytorch
            if expected and expected in str(failure):
                self._raised_as_expected = True
            else:
                self._diverge(f"{type(failure).__name__}: {failure}")

    def run(self) -> None:
        for number, current in enumerate(self._variant.steps, start=1):
            name, action = action_of(current)
            try:
                self._take(current, name, action)
            except RecordingError as error:
                raise RecordingError(f"step {number} ({name}): {error}") from None
        if self._variant.divergence is not None and not self._diverged:
            raise RecordingError("PyTorch passes this case: remove its divergence")

    def _take(self, current: Message, name: str, action: Message) -> None:
        if name not in _HANDLERS:
            raise RecordingError("the concern's recorder.py has no such step")
        expects_error = current.HasField("error")
        if name == "call" and action.inputs:
            self.record("inputs", self.build(action.inputs))
        if expects_error and not current.error.pytorch:
            return
        self.step = current
        self._raised_as_expected = False
        _HANDLERS[name](self, action)
        if expects_error and not self._raised_as_expected and not self._diverged:
            self._diverge(f"no error with {current.error.pytorch!r}")

    def _diverge(self, failure: str) -> None:
        declared = self._variant.divergence
        if declared is None or declared.pytorch not in failure:
            # TorchScript puts a traceback between the kind of an error and its cause.
            cause = failure.strip().rpartition("\n")[2]
            raise RecordingError(f"PyTorch fails the case, with no such divergence: {cause}")
        self._diverged = True
        for model in self.models.values():
            model.subject = None


def action_of(current: Message) -> tuple[str, Message]:
    actions = [
        (field.name, value)
        for field, value in current.ListFields()
        if field.is_extension or field.containing_oneof is not None
    ]
    if len(actions) != 1:
        raise RecordingError(f"a step needs one action, and one has {len(actions)}")
    return actions[0]


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
