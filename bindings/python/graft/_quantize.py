"""Quantizing a model, and finding where the result departs from it."""

import inspect
import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from graft import _arguments, _data, _progress
from graft._arguments import Names, Path
from graft._data import Data
from graft._errors import InvalidArgumentError
from graft._jobs import model_of
from graft._library import native
from graft._model import Model, ModelLike, title_of
from graft._progress import Progress
from graft._reports import Comparison, QuantizeReport

Metric: TypeAlias = (
    Literal["sqnr", "top1", "accuracy", "cosine", "kl"]
    | Callable[[Any], Any]
    | Callable[[Any, list[Any]], Any]
)


def _takes_data(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    return False


def _metric(
    metric: Metric | None, output: str | int | None, form: _data.Form
) -> native.Metric | None:
    if metric is None or callable(metric):
        if output is not None:
            raise InvalidArgumentError("metric_output= needs a metric that is given by its name")
        if metric is None:
            return None
        function: Callable[..., Any] = metric
        takes_data = _takes_data(function)

        def score(model: native.Model, calls: list[_data.Call]) -> float:
            data = [[form.build(*call) for call in calls]] if takes_data else []
            return float(function(Model._of(model), *data))

        return native.Metric(score, takes_data)
    name = _arguments.choice("metric", metric, native.metric_names())
    return native.Metric(name, "" if output is None else str(output))


def quantize(
    model: ModelLike,
    calibration: Data | None = None,
    *,
    weights: Literal["int8", "int4"] | None = None,
    group_size: int | None = None,
    effort: Literal["fast", "best"] | None = None,
    dynamic: bool = False,
    float16: bool = False,
    keep_float: Names = (),
    metric: Metric | None = None,
    budget: float | None = None,
    metric_output: str | int | None = None,
    min_sqnr: float | None = None,
    validation: Data | None = None,
    target: Literal["avx2", "vnni"] | None = None,
    observer: Literal["histogram", "min-max", "percentile"] | None = None,
    smoothing: float | None = None,
    recipe: Path | None = None,
    patterns: Path | None = None,
    verify: bool = True,
    progress: Progress = True,
) -> Model:
    """Optimizes a model, converts it to int8 or int4, and measures the result.

    Args:
        model: A float model.
        calibration: Typical inputs: an iterable of batches, such as a `DataLoader`, or the path of
            tensor files. A batch may end with its labels, or have them under the key "labels".
        weights: Stores linear layers and embeddings with a scale for each group of weights. Data
            is then optional, and improves the rounding.
        group_size: How many weights share a scale; 32 by default.
        effort: "best" spends minutes on learning the rounding.
        dynamic: Finds the ranges of linear and recurrent layers on each call, and needs no data.
        float16: Only stores the weights in float16.
        keep_float: Layers or modules to leave in float.
        metric: What `budget` is measured by. A function returns a score, where higher is better.
            It takes a model to call and, if it has a second parameter, a list of batches.
        budget: The least "sqnr", "top1" or "cosine"; the greatest "kl"; or the greatest drop in
            "accuracy" or in a function's score. The result is the cheapest found to meet it.
        metric_output: The output that a named metric judges, by key or position.
        min_sqnr: For scarce data, in place of a budget: widens layers until the output has this
            many decibels on the search's own data.
        validation: Inputs to measure the result on, in the forms of `calibration`.
        target: The processors to suit; "vnni" allows all 8 bits in every weight.
        observer: How ranges are chosen; "histogram" by default.
        smoothing: Moves this share of a linear layer's input spread into its weight.
        recipe: Settings for each layer, beneath the keywords: a path, or a report's `recipe`.
        patterns: The path of a table of the operators that fuse, in place of the x86 one.
        verify: If false, returns the model however far its output is from the float one's.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.

    Returns:
        A model whose `report` is a `QuantizeReport`.

    Raises:
        CheckError: Quantization ruins the model, or only the float model meets the budget.
    """
    if (metric is None) != (budget is None):
        raise InvalidArgumentError("metric= and budget= go together; graft.compare only measures")
    if min_sqnr is not None and budget is not None:
        raise InvalidArgumentError("choose one of min_sqnr= and metric= with budget=")
    if not verify and (budget is not None or min_sqnr is not None):
        raise InvalidArgumentError("choose one of a budget and verify=False")
    is_text = (
        isinstance(recipe, str) and not os.path.exists(recipe) and ("{" in recipe or "\n" in recipe)
    )
    settings = native.Recipe(
        path=b"" if is_text else _arguments.encoded(recipe),
        text=str(recipe) if is_text else "",
        dynamic=dynamic,
        float16=float16,
        weights=weights or "",
        group_size=0 if group_size is None else _arguments.count("group_size", group_size, 2),
        effort=effort or "",
        target=target or "",
        observer=observer or "",
        smoothing=smoothing,
        keep_float=_arguments.names(keep_float),
    )
    table = native.PatternTable(_arguments.encoded(patterns))
    loaded = Model(model)._native
    with (
        _progress.shown(progress) as tell,
        _data.opened(loaded, calibration, "calibration", tell) as typical,
        _data.opened(loaded, validation, "validation", tell) as held_out,
    ):
        form = (typical if validation is None else held_out).form
        outcome = native.quantize(
            loaded,
            settings,
            table,
            calibration=typical.dataset,
            validation=held_out.dataset,
            metric=_metric(metric, metric_output, form),
            budget=budget or 0.0,
            min_sqnr=min_sqnr,
            progress=tell,
        )
    return model_of(outcome, QuantizeReport, verify)


def compare(
    reference: ModelLike,
    other: ModelLike | None = None,
    inputs: Data | None = None,
    *,
    metric: Metric | None = None,
    metric_output: str | int | None = None,
    precision: Literal["f32", "bf16"] = "f32",
    logged: Path | None = None,
    profile: bool = False,
    patterns: Path | None = None,
    progress: Progress = True,
) -> Comparison:
    """Shows, layer by layer, where a model departs from the float one.

    Args:
        reference: The float model.
        other: Its quantized or rewritten form.
        inputs: Batches, as `quantize` takes them. By default, the reference's sample inputs.
        metric: Also measures the outputs by this; see `quantize`.
        metric_output: The output that a named metric judges, by key or position.
        precision: "bf16" runs `other`, or else `reference`, with bfloat16 products.
        logged: In place of `other`: a folder with a tensor file for each call, keyed by layer name.
        profile: Adds each layer's latency and kernel.
        patterns: The path of the table that `other` was quantized with, if not the x86 one.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.
    """
    bfloat16 = _arguments.choice("precision", precision, ("f32", "bf16")) == "bf16"
    if logged is not None and (other is not None or bfloat16 or profile or patterns is not None):
        raise InvalidArgumentError("logged= goes with inputs and a metric alone")
    if logged is None and other is None and not bfloat16:
        raise InvalidArgumentError('give another model, logged= or precision="bf16"')
    table = native.PatternTable(_arguments.encoded(patterns))
    first = Model(reference)._native
    second = first if other is None else Model(other)._native
    with _progress.shown(progress) as tell, _data.opened(first, inputs, "inputs", tell) as data:
        outcome = native.compare(
            first,
            second,
            table,
            names=(
                title_of(reference, "the reference"),
                title_of(logged or other, "the other model"),
            ),
            logged=_arguments.encoded(logged),
            inputs=data.dataset,
            metric=_metric(metric, metric_output, data.form),
            bfloat16=bfloat16,
            profile=profile,
            progress=tell,
        )
    return Comparison._of_job(outcome)
