"""Quantization-aware training: `prepare` a model, train it in PyTorch, and `convert` it.

module = graft.qat.prepare(program).to_torch().module()
...  # An ordinary training loop.
int8 = graft.qat.convert(torch.export.export(module, (images,)))
"""

from typing import Literal

from graft import _arguments, _data, _progress
from graft._jobs import model_of
from graft._library import native
from graft._model import Model, ModelLike
from graft._reports import QatReport

__all__ = ["convert", "prepare"]


def prepare(
    model: ModelLike,
    *,
    weights: Literal["int8", "int4"] = "int8",
    keep_float: _arguments.Names = (),
    patterns: _arguments.Path | None = None,
) -> Model:
    """Returns the model in train mode, with fake quantization.

    Args:
        model: A float `ExportedProgram` or `.pt2`, in either mode.
        weights: What the weights are trained for.
        keep_float: Layers or modules that get no fake quantization.
        patterns: The path of a table of the operators that fuse. Give it to `convert` too.
    """
    bits = 4 if _arguments.choice("weights", weights, ("int8", "int4")) == "int4" else 8
    table = native.PatternTable(_arguments.encoded(patterns))
    outcome = native.qat_prepare(Model(model)._native, table, bits, _arguments.names(keep_float))
    return model_of(outcome, QatReport)


def convert(
    model: ModelLike,
    validation: _data.Data | None = None,
    *,
    patterns: _arguments.Path | None = None,
    verify: bool = True,
    progress: _progress.Progress = True,
) -> Model:
    """Returns the int8 model, in eval mode, that a trained one simulates.

    Args:
        model: What `prepare` or torchao prepared, exported again after training.
        validation: Batches to compare the two on. By default, the model's sample inputs.
        patterns: The table that `prepare` was given.
        verify: If false, returns the model however far it is from the trained one.
        progress: False for no bar, or a function of a stage's name, the steps done and all steps.

    Raises:
        CheckError: The result is far from the trained model.
    """
    table = native.PatternTable(_arguments.encoded(patterns))
    loaded = Model(model)._native
    with (
        _progress.shown(progress) as tell,
        _data.opened(loaded, validation, "validation", tell) as data,
    ):
        return model_of(native.qat_convert(loaded, table, data.dataset, tell), QatReport, verify)
