"""Optimizing a model, and switching its mode."""

from typing import TYPE_CHECKING, Any, Literal

from graft import _arguments, _data, _progress
from graft._arguments import Names
from graft._errors import CheckError, in_python_terms
from graft._library import native
from graft._model import Model, ModelLike
from graft._progress import Progress
from graft._reports import ModeReport, OptimizeReport, Report

if TYPE_CHECKING:
    from graft._native import Outcome


def model_of(outcome: "Outcome", kind: type[Report], verify: bool = True) -> Model:
    """Returns the model that a job made, with its report, unless it missed its check."""
    report = kind._of_job(outcome)
    model = Model._of(outcome["models"][0], report) if outcome["models"] else None
    if model is None or (outcome["missed"] and verify):
        raise CheckError(in_python_terms(outcome["missed"]), report, model)
    return model


def _fold(model: ModelLike, inputs: Any, progress: Progress, **settings: Any) -> Model:
    loaded = Model(model)._native
    for keyword in ("preserve", "drop", "skip"):
        settings[keyword] = _arguments.names(settings[keyword])
    for name in settings["skip"]:
        _arguments.choice("skip", name, native.pass_names())
    cuda = _arguments.choice("target", settings.pop("target"), ("cpu", "cuda")) == "cuda"
    with _progress.shown(progress) as tell:
        call = _data.one_call(loaded, inputs)
        return model_of(native.optimize(loaded, call, tell, cuda=cuda, **settings), OptimizeReport)


def optimize(
    model: ModelLike,
    inputs: Any = None,
    *,
    verify: bool = True,
    exact: bool = False,
    preserve: Names = (),
    drop: Names = (),
    skip: Names = (),
    target: Literal["cpu", "cuda"] = "cpu",
    progress: Progress = True,
) -> Model:
    """Switches to eval mode, freezes the weights, folds BatchNorm and more, and checks the result.

    Args:
        model: The model.
        inputs: One call to check on. By default, the model's own sample inputs.
        verify: Whether to compare the result with the original.
        exact: Leaves out the folds that change rounding.
        preserve: Attributes, submodules and methods to keep as they are.
        drop: Methods, and attributes that no method reads, to leave out.
        skip: Passes to leave out, by name.
        target: Where the result will run.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.

    Returns:
        A model whose `report` is an `OptimizeReport`.

    Raises:
        CheckError: The result differs from the original.
    """
    return _fold(
        model,
        inputs,
        progress,
        to_eval_mode=True,
        fold=True,
        verify=verify,
        exact=exact,
        preserve=preserve,
        drop=drop,
        skip=skip,
        target=target,
    )


def freeze(
    model: ModelLike,
    inputs: Any = None,
    *,
    verify: bool = True,
    exact: bool = False,
    fold: bool = True,
    preserve: Names = (),
    skip: Names = (),
    target: Literal["cpu", "cuda"] = "cpu",
    progress: Progress = True,
) -> Model:
    """As `optimize`, but keeps the mode, and of a TorchScript module only `forward`.

    With `fold=False`, it stops once the state that is never written is constant.
    """
    return _fold(
        model,
        inputs,
        progress,
        to_eval_mode=False,
        fold=fold,
        verify=verify,
        exact=exact,
        preserve=preserve,
        drop=(),
        skip=skip,
        target=target,
    )


def set_mode(model: ModelLike, mode: Literal["train", "eval"], *, keep: Names = ()) -> Model:
    """Returns a model that behaves as its module does after `train()` or `eval()`.

    Args:
        model: The model, in either mode.
        mode: The mode to switch to.
        keep: Layers that do the same in both modes.
    """
    train = _arguments.choice("mode", mode, ("train", "eval")) == "train"
    return model_of(
        native.set_mode(Model(model)._native, train, _arguments.names(keep)), ModeReport
    )
