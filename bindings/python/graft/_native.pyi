# The extension module, whose sources are in ../native. A path is bytes, and empty for none.

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, overload, type_check_only

import torch

_Progress = Callable[[str, int, int], object]

@type_check_only
class Outcome(TypedDict):
    json: str
    text: str
    html: str
    warnings: list[str]
    missed: str
    models: list[Model]

class Model:
    def __init__(self, path: bytes, /) -> None: ...
    def save(self, path: bytes, /) -> None: ...
    def format(self) -> Literal["pt2", "torchscript"]: ...
    def graph(self) -> str: ...
    def input_types(self) -> dict[str, str]: ...
    def sample_inputs(self) -> list[Any] | None: ...
    def result_spec(self) -> str: ...
    def result_keys(self, results: list[Any], /) -> list[str]: ...
    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...
    def check(self, inputs: list[Any], /) -> None: ...
    def read_inputs(self, path: bytes, /) -> list[Any]: ...

class Dataset:
    @overload
    def __init__(self, calls: Sequence[tuple[list[Any], Any]], /) -> None: ...
    @overload
    def __init__(self, model: Model, path: bytes, /) -> None: ...

class EngineOptions:
    def __init__(
        self,
        method: str,
        bfloat16: bool,
        onednn: bool,
        winograd: bool,
        measure: bool,
        max_plans: int,
        /,
    ) -> None: ...

class Plan:
    def steps(self) -> list[dict[str, Any]]: ...
    def trace(self) -> bytes: ...
    def libtorch_share(self) -> float: ...
    def text(self, timed: bool, /) -> str: ...

class Engine:
    def __init__(self, model: Model, options: EngineOptions, /) -> None: ...
    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...
    def plan(self, args: tuple[Any, ...], kwargs: dict[str, Any], runs: int, /) -> Plan: ...

class Session:
    def __init__(self, engine: Engine, /) -> None: ...
    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...
    def plan(self, args: tuple[Any, ...], kwargs: dict[str, Any], runs: int, /) -> Plan: ...
    def reset(self) -> None: ...
    def copy(self) -> Session: ...

class TracedGraph:
    def __init__(self, text: str, weights: list[Any], options: EngineOptions, /) -> None: ...
    def writes(self) -> bool: ...
    def serves(self, weights: list[Any], /) -> bool: ...
    def run(self, inputs: list[Any], /) -> list[Any]: ...

class PatternTable:
    def __init__(self, path: bytes, /) -> None: ...
    @staticmethod
    def named(name: bytes, /) -> PatternTable: ...
    def reversed_fusions(self) -> list[tuple[list[str], int]]: ...
    def fused_groups(self, model: Model, /) -> list[tuple[list[str], str]]: ...
    def are_related(self, first: str, second: str, /) -> bool: ...

class Metric:
    @overload
    def __init__(self, name: str, output: str, /) -> None: ...
    @overload
    def __init__(self, score: Callable[[Model, list[Any]], float], takes_data: bool, /) -> None: ...

class Recipe:
    def __init__(
        self,
        path: bytes,
        text: str,
        dynamic: bool,
        float16: bool,
        weights: str,
        group_size: int,
        effort: str,
        target: str,
        observer: str,
        smoothing: float | None,
        keep_float: list[str],
    ) -> None: ...

class Rules:
    @staticmethod
    def of_pattern(
        pattern: bytes,
        replacement: bytes,
        ignore_literals: bool = False,
        commutative: bool = False,
        repeat_inputs: bool = False,
        match_output: bool = False,
        match_placeholder: bool = False,
    ) -> Rules: ...
    @staticmethod
    def of_file(path: bytes, /) -> Rules: ...
    def names(self) -> list[str]: ...

class Regions:
    def save(self, folder: bytes, /) -> list[bytes]: ...

class Criterion:
    @staticmethod
    def command(words: list[bytes], /) -> Criterion: ...
    @staticmethod
    def engine(options: EngineOptions, tolerance: float | None, /) -> Criterion: ...
    @staticmethod
    def optimize() -> Criterion: ...
    @staticmethod
    def function(predicate: Callable[[Model], bool], /) -> Criterion: ...

def assumptions() -> list[str]: ...
def dtype_name(dtype: torch.dtype, /) -> str | None: ...
def has_bfloat16() -> bool: ...
def metric_names() -> list[str]: ...
def pass_names() -> list[str]: ...
def run_command(words: list[bytes], /) -> int: ...
def optimize(
    model: Model,
    inputs: list[Any] | None,
    progress: _Progress,
    to_eval_mode: bool,
    fold: bool,
    verify: bool,
    exact: bool,
    preserve: list[str],
    drop: list[str],
    skip: list[str],
    cuda: bool,
) -> Outcome: ...
def set_mode(model: Model, train: bool, keep: list[str], /) -> Outcome: ...
def qat_prepare(
    model: Model, table: PatternTable, bits: int, keep_float: list[str], /
) -> Outcome: ...
def qat_convert(
    model: Model, table: PatternTable, validation: Dataset | None, progress: _Progress, /
) -> Outcome: ...
def quantize(
    model: Model,
    recipe: Recipe,
    table: PatternTable,
    calibration: Dataset | None,
    validation: Dataset | None,
    metric: Metric | None,
    budget: float,
    min_sqnr: float | None,
    progress: _Progress,
) -> Outcome: ...
def compare(
    reference: Model,
    other: Model,
    table: PatternTable,
    names: tuple[bytes, bytes],
    logged: bytes,
    inputs: Dataset | None,
    metric: Metric | None,
    bfloat16: bool,
    profile: bool,
    progress: _Progress,
) -> Outcome: ...
def compare_weights(
    reference: Model, other: Model, /
) -> list[tuple[str, torch.Tensor, torch.Tensor]]: ...
def shadow_outputs(
    reference: Model, other: Model, inputs: list[Any], types: list[str], /
) -> list[tuple[str, torch.Tensor, torch.Tensor]]: ...
def match(
    model: Model,
    rules: Rules,
    title: bytes,
    normalize: bool,
    explain: bool,
    overlapping: bool,
    max_steps: int | None,
    progress: _Progress,
) -> Outcome: ...
def rewrite(
    model: Model,
    rules: Rules,
    inputs: list[Any] | None,
    verify: bool,
    once: bool,
    normalize: bool,
    assume: list[str],
    max_rounds: int | None,
    max_steps: int | None,
    progress: _Progress,
) -> Outcome: ...
def check(
    rules: Rules,
    chosen: list[int],
    seed: int,
    trials: int,
    strict_aliasing: bool,
    with_rewriter: bool,
    progress: _Progress,
) -> Outcome: ...
def partition(
    model: Model,
    supported: list[str],
    table: PatternTable | None,
    inputs: list[Any] | None,
    title: bytes,
    /,
) -> tuple[Outcome, Regions]: ...
def diff(before: Model, after: Model, titles: tuple[bytes, bytes], /) -> Outcome: ...
def reduce(
    model: Model,
    criterion: Criterion,
    inputs: list[Any] | None,
    randomize: bool,
    timeout: float | None,
    save_to: bytes,
    progress: _Progress,
) -> Outcome: ...
