"""Finding a pattern, replacing it, and testing a rule."""

import functools
import inspect
import os
import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

import torch

from graft import _arguments, _data, _progress
from graft._arguments import Names, Path
from graft._errors import InvalidArgumentError, NotFoundError
from graft._jobs import model_of
from graft._library import native
from graft._model import Model, ModelLike, scratch_folder, title_of
from graft._progress import Progress
from graft._reports import Record, Report, RewriteReport

Pattern: TypeAlias = Callable[..., Any] | torch.export.ExportedProgram | Path


class PatternOptions(TypedDict, total=False):
    """How loosely a pattern matches. In a file of rules, these go in each rule.

    Attributes:
        ignore_literals: Lets any literal match any other.
        commutative: Also tries the operands of add, mul and the like the other way round.
        repeat_inputs: Lets two inputs of the pattern stand for one value.
        match_output: Requires the pattern's outputs to be the model's.
        match_placeholder: Requires the pattern's inputs to be the model's.
    """

    ignore_literals: bool
    commutative: bool
    repeat_inputs: bool
    match_output: bool
    match_placeholder: bool


def _parameters(function: Callable[..., Any]) -> list[str] | None:
    """Returns the names of the positional parameters without a default, if Python knows them."""
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:
        return None
    parameters = signature.parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind < each.VAR_POSITIONAL
    ]


def _as_module(function: Callable[..., Any]) -> torch.nn.Module:
    if isinstance(function, torch.nn.Module):
        return function

    def forward(*args: Any) -> Any:
        return function(*args)

    module = torch.nn.Module()
    # Export names the graph's inputs after the parameters.
    module.forward = functools.wraps(function)(forward) if _parameters(function) else forward
    return module


def _export(function: Callable[..., Any], inputs: Sequence[Any], role: str) -> Any:
    # Export would make one input of a tensor that is given twice.
    copies = tuple(x.detach().clone() if isinstance(x, torch.Tensor) else x for x in inputs)
    try:
        with torch.random.fork_rng(devices=[]):
            return torch.export.export(_as_module(function), copies)
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        raise InvalidArgumentError(
            f"the {role} cannot be traced: {first_line}; pass example_inputs= that it takes"
        ) from error


def _source(pattern: Pattern, inputs: Sequence[Any], role: str, folder: pathlib.Path) -> bytes:
    """Returns graph text, or a path. A file's stem becomes the rule's name."""
    if _arguments.is_path(pattern):
        return _arguments.encoded(pattern)
    name = getattr(pattern, "__name__", role)
    (folder / role).mkdir()
    path = folder / role / f"{name[:100] if name.isidentifier() else role}.pt2"
    if isinstance(pattern, torch.export.ExportedProgram):
        torch.export.save(pattern, path)
    elif callable(pattern):
        torch.export.save(_export(pattern, inputs, role), path)
    else:
        raise TypeError(
            f"a {role} is a function, a module, an ExportedProgram, graph text or a path, not a "
            + type(pattern).__name__
        )
    return _arguments.encoded(path)


def _examples(given: Any, *functions: Pattern | None) -> Sequence[Any]:
    if given is not None:
        return given if isinstance(given, tuple | list) else (given,)
    counts = (len(_parameters(each) or ()) for each in functions if callable(each))
    return [torch.ones(4, 4)] * (next(filter(None, counts), 1))


def _file_of_rules(rules: Path) -> native.Rules:
    if isinstance(rules, str) and "{" in rules and not os.path.exists(rules):
        with scratch_folder() as folder:
            (folder / "rules").write_text(rules, encoding="utf-8")
            return _file_of_rules(folder / "rules")
    loaded = native.Rules.of_file(_arguments.encoded(rules))
    if not loaded.names():
        raise InvalidArgumentError(f"{rules} has no rules")
    return loaded


def _rules(
    sides: Sequence[Pattern | None],
    example_inputs: Any,
    rules: Path | None,
    options: PatternOptions,
) -> native.Rules:
    """Loads `rules`, or else makes one of `sides`: a pattern and, perhaps, a replacement."""
    if unknown := options.keys() - PatternOptions.__annotations__.keys():
        raise TypeError(f"there is no keyword argument {min(unknown)!r}")
    given = [side for side in sides if side is not None]
    if len(given) != (len(sides) if rules is None else 0):
        wanted = "a pattern and a replacement" if len(sides) == 2 else "a pattern"
        raise InvalidArgumentError(f"give either {wanted}, or rules=")
    if example_inputs is not None and not any(map(callable, given)):
        raise InvalidArgumentError(
            "example_inputs= is for tracing a pattern that is a function; the model's are inputs="
        )
    if rules is not None:
        if any(options.values()):
            raise InvalidArgumentError("with rules=, options such as commutative go in each rule")
        return _file_of_rules(rules)
    inputs = _examples(example_inputs, *given)
    with scratch_folder() as folder:
        pattern = _source(given[0], inputs, "pattern", folder)
        replacement = _source(given[1], inputs, "replacement", folder) if given[1:] else b""
        return native.Rules.of_pattern(pattern, replacement, **options)


def _limit(keyword: str, value: int | None) -> int | None:
    return None if value is None else _arguments.count(keyword, value)


class Match(Record):
    """One place where a pattern occurs.

    Attributes:
        layers: Its calls, in order.
        inputs: For each input of the pattern, the model's value or weight.
        outputs: The values that stand for the pattern's results.
        named: For each key of a dict that the pattern returns last, the layer.
    """

    method: str
    layers: list[str]
    inputs: dict[str, str]
    outputs: list[str]
    named: dict[str, str]


class MatchReport(Report, Sequence[Match]):
    """The matches, as a sequence. `misses` has near misses, each with its `reason`."""

    matches: list[Match]
    misses: list[Record]

    def __len__(self) -> int:
        return len(self.matches)

    def __getitem__(self, index: Any) -> Any:
        return self.matches[index]

    def __iter__(self) -> Iterator[Match]:
        return iter(self.matches)


def match(
    model: ModelLike,
    pattern: Pattern | None = None,
    example_inputs: Any = None,
    *,
    rules: Path | None = None,
    normalize: bool = False,
    explain: bool = False,
    overlapping: bool = False,
    max_steps: int | None = None,
    progress: Progress = True,
    **options: Unpack[PatternOptions],
) -> MatchReport:
    """Lists the places where a pattern occurs.

    Args:
        model: The model.
        pattern: A function, a module, an `ExportedProgram`, graph text or a path.
        example_inputs: What a function or a module is traced with. By default, 4×4 matrices.
        rules: In place of `pattern`: a file of rules, or its text, to seek the pattern of each.
        normalize: Searches the model's normal form.
        explain: Lists every near miss. Else there is the nearest, if nothing matches.
        overlapping: Also lists matches that share a call with an earlier one.
        max_steps: Gives up after this many guesses.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.
        **options: See `PatternOptions`.
    """
    sought = _rules([pattern], example_inputs, rules, options)
    with _progress.shown(progress) as tell:
        outcome = native.match(
            Model(model)._native,
            sought,
            title=title_of(model, "the model"),
            normalize=normalize,
            explain=explain,
            overlapping=overlapping,
            max_steps=_limit("max_steps", max_steps),
            progress=tell,
        )
    return MatchReport._of_job(outcome)


def rewrite(
    model: ModelLike,
    pattern: Pattern | None = None,
    replacement: Pattern | None = None,
    example_inputs: Any = None,
    *,
    rules: Path | None = None,
    inputs: Any = None,
    verify: bool = True,
    assume: Names = (),
    normalize: bool = False,
    once: bool = False,
    max_rounds: int | None = None,
    max_steps: int | None = None,
    progress: Progress = True,
    **options: Unpack[PatternOptions],
) -> Model:
    """Replaces each occurrence of a pattern, and compares the result with the original.

    Args:
        model: The model.
        pattern: A function, a module, an `ExportedProgram`, graph text or a path.
        replacement: The same for what takes its place, with the same parameters.
        example_inputs: What those two are traced with. By default, 4×4 matrices.
        rules: In place of those two: a file of rules, or its text, applied until none fires.
        inputs: One call of the model, to compare on. By default, its own sample inputs.
        verify: False for a rewrite that changes values on purpose. The result must still run.
        assume: Turns on the rules that assume no more than these, or "all".
        normalize: Brings the model into the normal form first. Rules are then optional.
        once: Applies each rule of the file once, in turn.
        max_rounds: Gives up on rules that have not settled by then.
        max_steps: Gives up a search after this many guesses.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.
        **options: See `PatternOptions`.

    Returns:
        A model whose `report` is a `RewriteReport`.

    Raises:
        CheckError: The result differs from the original, or does not run.
    """
    known = ["all", *native.assumptions()]
    assumed = [_arguments.choice("assume", name, known) for name in _arguments.names(assume)]
    if normalize and pattern is None and replacement is None and rules is None:
        applied = native.Rules()
    else:
        applied = _rules([pattern, replacement], example_inputs, rules, options)
    loaded = Model(model)._native
    with _progress.shown(progress) as tell:
        outcome = native.rewrite(
            loaded,
            applied,
            inputs=_data.one_call(loaded, inputs),
            verify=verify,
            once=once or rules is None,
            normalize=normalize,
            assume=assumed,
            max_rounds=_limit("max_rounds", max_rounds),
            max_steps=_limit("max_steps", max_steps),
            progress=tell,
        )
    return model_of(outcome, RewriteReport)


class RuleCheck(Record):
    """One rule's verdict. `counterexample` is a program that shows the fault in stock PyTorch."""

    name: str
    holds: bool
    counterexample: str | None


class CheckReport(Report):
    """The verdict on each rule. It is true if all of them hold."""

    rules: list[RuleCheck]

    @property
    def holds(self) -> bool:
        """Whether each rule was tested, with no difference found. That is no proof."""
        return all(rule.holds for rule in self.rules)

    def __bool__(self) -> bool:
        return self.holds


def check(
    pattern: Pattern | None = None,
    replacement: Pattern | None = None,
    example_inputs: Any = None,
    *,
    rules: Path | None = None,
    rule: str | None = None,
    trials: int = 2000,
    seed: int = 0,
    strict_aliasing: bool = False,
    with_rewriter: bool = False,
    progress: Progress = True,
    **options: Unpack[PatternOptions],
) -> CheckReport:
    """Tests rules on generated inputs, with no model, and finds the smallest counterexample.

    It borrows PyTorch's global random number generator, so no other thread may use that meanwhile.

    Args:
        pattern: A function, a module, an `ExportedProgram`, graph text or a path.
        replacement: The same for what takes its place.
        example_inputs: What those two are traced with. The test makes its own inputs.
        rules: In place of those two: a file of rules, or its text.
        rule: Tests only the rule of this name.
        trials: How many sets of inputs to compare on, for each rule.
        seed: Another seed gives other inputs.
        strict_aliasing: Refutes a result that shares memory only in the replacement.
        with_rewriter: Accepts failures, writes and sharing that the rewriter refuses or mends.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.
        **options: See `PatternOptions`.
    """
    tested = _rules([pattern, replacement], example_inputs, rules, options)
    chosen = [index for index, name in enumerate(tested.names()) if rule in (None, name)]
    if not chosen:
        raise NotFoundError(f"no rule is named {rule!r}")
    with _progress.shown(progress) as tell:
        outcome = native.check(
            tested,
            chosen,
            seed=_arguments.count("seed", seed, 0),
            trials=_arguments.count("trials", trials),
            strict_aliasing=strict_aliasing,
            with_rewriter=with_rewriter,
            progress=tell,
        )
    return CheckReport._of_job(outcome)
