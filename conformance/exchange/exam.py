"""Turns the steps of a case into requests, and marks the responses against its golden file.

Steps that assert graft's own wording, reports or plans are left out. So is a case that has a
step which the exchange cannot express, or that has nothing else to check.
"""

import collections
import dataclasses
import fnmatch
import functools
import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from conformance.exchange import wire
from conformance.exchange.testee import BrokenError
from tools.regen_goldens import goldens, schema, values
from tools.regen_goldens.schema import CaseName, CorpusError, Message, Variant
from tools.regen_goldens.trial import action_of

Ask = Callable[[Message], Message]

_ABOUT_GRAFT = {"argument", "constant", "like_export", "refused"}
_CHECKS = {"call", "count", "holds", "invoke", "match", "members", "nodes", "plan", "seeded_call"}
_DEFAULT_TOLERANCE = values.Tolerance()


@dataclasses.dataclass(frozen=True)
class Test:
    name: str
    variant: Variant
    case: CaseName


@dataclasses.dataclass(frozen=True)
class Failure:
    at: str  # "step 3 (call)".
    message: str


@dataclasses.dataclass(frozen=True)
class Skip:
    reason: str


class _WrongError(Exception):
    pass


class _RefusedError(Exception):
    """The program answered with an error."""


class _UnsupportedError(Exception):
    pass


def tests() -> Iterator[Test]:
    """Every test that a program can take."""
    for concern in schema.concerns():
        for name, case in schema.read_cases(concern).items():
            for variant in schema.variants(concern, case):
                if _is_portable(variant):
                    yield Test(f"{name}/{variant.point}".removesuffix("/"), variant, name)


def take(test: Test, ask: Ask) -> Failure | Skip | None:
    """None if the program passes."""
    sitting = _Sitting(test, ask)
    for number, step in enumerate(test.variant.steps, start=1):
        name, action = action_of(step)
        try:
            sitting.take(step, name, action)
        except _UnsupportedError as error:
            return Skip(str(error))
        except (_WrongError, _RefusedError, BrokenError) as error:
            return Failure(f"step {number} ({name})", str(error))
    return None


def _is_left_out(step: Message) -> bool:
    name, action = action_of(step)
    if name == "nodes":
        return bool(action.name or action.non_holding)
    return name in _ABOUT_GRAFT or (step.HasField("error") and not step.error.pytorch)


def _is_portable(variant: Variant) -> bool:
    steps = [(action_of(step)[0], step) for step in variant.steps if not _is_left_out(step)]
    return all(hasattr(_Sitting, f"_{name}") for name, _ in steps) and any(
        name in _CHECKS or step.HasField("error") for name, step in steps
    )


def _program(saved: bytes | str) -> dict[str, Any]:
    if isinstance(saved, str):
        return {"graph_text": saved}
    names = zipfile.ZipFile(io.BytesIO(saved)).namelist()
    is_script = any(name.endswith("/constants.pkl") for name in names)
    return {"torchscript" if is_script else "exported": saved}


def _datum(value: object) -> Message:
    datum = schema.new_message("exchange", "Datum")
    values.store(value, datum)
    return datum


def _flat(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]


def _expect(
    what: str, expected: Any, actual: Any, tolerance: values.Tolerance = _DEFAULT_TOLERANCE
) -> None:
    for difference in values.differences(_flat(expected), _flat(actual), tolerance, what):
        raise _WrongError(difference)


class _Sitting:
    """One test. A method `_NAME` takes the step NAME, with what that step's recorder stored."""

    def __init__(self, test: Test, ask: Ask) -> None:
        self._test = test
        self._send = ask
        self._step: Message = None
        self._inputs: dict[str, Any] = {}
        self._recorded: dict[str, collections.deque[Message]] = collections.defaultdict(
            collections.deque
        )
        for each in _recording(test).observation:
            self._recorded[each.name].append(each.datum)

    def take(self, step: Message, name: str, action: Message) -> None:
        self._step = step
        if _is_left_out(step):
            if name == "call" and action.inputs:
                self._next("inputs")
            return
        try:
            getattr(self, f"_{name}")(action)
        except _RefusedError:
            if not step.HasField("error"):
                raise
        else:
            if step.HasField("error"):
                raise _WrongError("it has to fail, and did not")

    def _next(self, name: str) -> Any:
        return values.restore(self._recorded[name].popleft())

    def _ask(self, operation: str, model: str | None = None, /, **fields: Any) -> Any:
        request = type(wire.new("Request"))(
            version=wire.VERSION,
            test=self._test.name,
            model=self._step.on if model is None else model,
            **{operation: fields},
        )
        getattr(request, operation).SetInParent()
        response = self._send(request)
        match response.WhichOneof("result"):
            case "error":
                raise _RefusedError(response.error)
            case "unsupported":
                raise _UnsupportedError(response.unsupported)
            case None:
                raise _WrongError("the response is empty")
        try:
            return values.restore(response.value)
        except (KeyError, RuntimeError, ValueError) as error:
            raise _WrongError(f"the response has a malformed tensor: {error}") from None

    def _ask_to_call(self, inputs: Any, model: str | None = None, **fields: Any) -> Any:
        answer = self._ask("call", model, inputs=_datum(inputs), **fields)
        if not isinstance(answer, list | tuple) or len(answer) != 2:
            raise _WrongError("a call has to give a tuple of its results and its inputs")
        return answer

    def _ask_for_texts(self, operation: str, model: str | None = None, **fields: Any) -> list[str]:
        answer = self._ask(operation, model, **fields)
        if not isinstance(answer, list | tuple) or not all(isinstance(a, str) for a in answer):
            raise _WrongError(f"{operation} has to give a list of texts")
        return list(answer)

    def _expect_call(self, inputs: Any, method: str, tolerance: values.Tolerance) -> None:
        outputs, after = self._ask_to_call(inputs, method=method)
        if not self._step.HasField("error"):
            _expect("results", self._next("outputs"), outputs, tolerance)
            _expect("inputs afterwards", self._next("written_inputs") or inputs, after, tolerance)

    # The steps of corpus.proto.

    def _load(self, _action: Message) -> None:
        self._inputs[self._step.on] = self._next("inputs")
        self._ask("load", program=_program(self._next("model")))

    def _call(self, action: Message) -> None:
        inputs = self._next("inputs") if action.inputs else self._inputs[self._step.on]
        for _ in range(action.times):
            self._expect_call(inputs, action.method, values.tolerance_of(action))

    def _count(self, action: Message) -> None:
        found = sum(
            any(fnmatch.fnmatchcase(name, pattern) for pattern in action.op)
            for name in self._ask_for_texts("list_operators", method=action.method)
        )
        exact = action.HasField("is")
        wanted = getattr(action, "is") if exact else action.at_least
        if found < wanted or (exact and found > wanted):
            raise _WrongError(
                f"expected {'' if exact else 'at least '}{wanted} calls of "
                f"{', '.join(action.op)}, got {found}"
            )

    def _save_and_reload(self, _action: Message) -> None:
        self._ask("save_and_reload")

    # Freezing, and the tuned engine.

    def _ask_to_freeze(self, with_example: bool, **fields: Any) -> None:
        if with_example:
            fields["example_inputs"] = _datum(self._inputs[self._step.on])
        self._ask("freeze", into=self._step.on, **fields)

    def _freeze(self, action: Message) -> None:
        self._ask_to_freeze(
            action.example_inputs,
            preserve=action.preserve,
            fold=action.fold,
            optimize_numerics=action.optimize_numerics,
            cuda=action.cuda,
        )

    def _optimize(self, action: Message) -> None:
        self._ask("set_mode", train=False)
        self._ask_to_freeze(
            action.example_inputs, preserve_methods=True, fold=True, optimize_numerics=True
        )

    def _frozen_pass(self, action: Message) -> None:
        self._ask("run_pass", name=action.name, cuda=action.cuda)

    def _plan(self, _action: Message) -> None:
        self._ask("compile")
        for _ in range(2):
            self._expect_call(self._inputs[self._step.on], "", _DEFAULT_TOLERANCE)

    # Train and eval mode.

    def _mode(self, action: Message) -> None:
        self._ask("set_mode", train=action.train, keep=action.keep)

    def _seeded_call(self, _action: Message) -> None:
        for seed in (1, 2):
            outputs, _ = self._ask_to_call(self._inputs[self._step.on], seed=seed)
            _expect("results", self._next("outputs"), outputs)
        for path, buffer in self._next("buffers").items():
            _expect(path, buffer, self._ask("read_attribute", path=path))

    # The matcher and the rewriter.

    def _match(self, action: Message) -> None:
        options = dict(option.split("=") for option in self._next("options"))
        found = self._ask_for_texts(
            "match",
            target=_program(self._next("target")),
            pattern=_program(self._next("pattern")),
            named_nodes=bool(action.named),
            **{name: value == "True" for name, value in options.items()},
        )
        if action.HasField("count"):
            _expect("the number of matches", action.count, len(found))
        if (expected := self._next("matches")) is not None:
            _expect("matches", expected, found)

    def _replace(self, action: Message) -> None:
        self._ask(
            "replace",
            pattern=_program(self._next("pattern")),
            replacement=_program(self._next("replacement")),
            ignore_literals=action.ignore_literals,
        )

    # Freezing a TorchScript module, whose source lives on beside it.

    def _script(self, _action: Message) -> None:
        self._ask("load", "source", program=_program(self._next("module")))

    def _freeze_module(self, action: Message) -> None:
        self._ask(
            "freeze",
            "source",
            into="frozen",
            preserve=action.preserve,
            preserve_parameters=action.preserve_parameters,
            fold=action.fold,
            optimize_numerics=True,
            storage="COPY" if action.copy else "SHARE" if action.share else "EITHER",
        )

    def _invoke(self, action: Message) -> None:
        inputs = self._next("inputs")
        for _ in range(action.times):
            outputs, _ = self._ask_to_call(inputs, _module(action), method=action.method)
            _expect("results", self._next("outputs"), outputs)

    def _members(self, action: Message) -> None:
        for path in [*action.has, *action.lacks]:
            _expect(f"has {path}", path in action.has, self._ask("has_member", "frozen", path=path))

    def _edit(self, action: Message) -> None:
        change = {"assign": _datum(self._next("value"))} if action.assign else {"add": action.add}
        self._ask(
            "edit_attribute", _module(action), path=action.attribute, index=action.index, **change
        )

    def _holds(self, action: Message) -> None:
        found = self._ask("read_attribute", _module(action), path=action.attribute)
        _expect(action.attribute, self._next("value"), found)

    def _nodes(self, action: Message) -> None:
        names = self._ask_for_texts("list_operators", "frozen", method=action.method)
        _expect(f"has {action.kind}", not action.none, action.kind.replace("::", ".") in names)

    def _reload_frozen(self, _action: Message) -> None:
        self._ask("save_and_reload", "frozen")


def _module(action: Message) -> str:
    return "source" if action.source else "frozen"


@functools.lru_cache(maxsize=1)
def _golden(case: CaseName) -> Message | None:
    return goldens.read(case)


def _recording(test: Test) -> Message:
    golden = _golden(test.case)
    for recording in golden.recording if golden is not None else []:
        if recording.point == test.variant.point:
            return recording
    raise CorpusError(f"there is no golden for {test.name}; run regen_goldens")
