"""A model, and the ways between it and PyTorch's forms."""

import contextlib
import functools
import html
import importlib
import os
import pathlib
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import torch

from graft import _arguments
from graft._errors import Error, UnsupportedError
from graft._library import native

if TYPE_CHECKING:
    from graft._engine import Engine
    from graft._reports import Report


@contextlib.contextmanager
def scratch_folder() -> Iterator[pathlib.Path]:
    """A folder for passing files to graft. Errors do not speak of it."""
    with tempfile.TemporaryDirectory(prefix="graft-") as folder:
        try:
            yield pathlib.Path(folder)
        except Error as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise


def _load(source: "ModelLike") -> native.Model:
    if isinstance(source, Model):
        return source._native
    if _arguments.is_path(source):
        return native.Model(_arguments.encoded(source))
    with scratch_folder() as folder:
        if isinstance(source, torch.export.ExportedProgram):
            path = folder / "program.pt2"
            torch.export.save(source, path)
        elif isinstance(source, torch.jit.ScriptModule):
            path = folder / "module.pt"
            source.save(str(path))
        else:
            remedy = "; pass torch.export.export(module, example_inputs)"
            raise TypeError(
                "a model is a path, an ExportedProgram, a ScriptModule or a graft.Model, not a "
                + type(source).__name__
                + (remedy if isinstance(source, torch.nn.Module) else "")
            )
        return native.Model(_arguments.encoded(path))


class Model:
    """A model as graft holds it. Every job returns a new one, and none changes its argument.

    Args:
        source: The path of a `.pt2` or a TorchScript file, an `ExportedProgram` or a
            `ScriptModule`. The weights are copied, so later changes to them do not show here.

    Attributes:
        report: What the job that made this model did, or None.
    """

    def __init__(self, source: "ModelLike") -> None:
        self._native: native.Model = _load(source)
        self.report: Report | None = None

    @classmethod
    def _of(cls, loaded: native.Model, report: "Report | None" = None) -> "Model":
        model = cls.__new__(cls)
        model._native, model.report = loaded, report
        return model

    @property
    def format(self) -> Literal["pt2", "torchscript"]:
        """The format that the model came in, and that it is saved in."""
        return self._native.format()

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each input, in order: `{"x": "f32[s0,3,224,224]"}`."""
        return self._native.input_types()

    @property
    def sample_inputs(self) -> tuple[Any, ...] | None:
        """A copy of the inputs that the model was exported with, one for each of `inputs`."""
        samples = self._native.sample_inputs()
        return None if samples is None else tuple(samples)

    @property
    def graph(self) -> str:
        """The main method, as graph text."""
        return self._native.graph()

    def save(self, path: _arguments.Path) -> None:
        """Writes a file that stock PyTorch loads. It appears whole or not at all."""
        self._native.save(_arguments.encoded(path))

    def to_torch(self) -> Any:
        """Returns a copy as an `ExportedProgram`, or as a `ScriptModule` for TorchScript.

        PyTorch runs a quantized model right, but slowly. `Engine` makes it fast.
        """
        if self.format == "torchscript" and not hasattr(torch.jit, "load"):
            raise UnsupportedError(
                f"PyTorch {torch.__version__} cannot load TorchScript; run the model with Engine"
            )
        if "quantized_decomposed." in self.graph:
            importlib.import_module("torch.ao.quantization.fx._decomposed")  # The operators.
        with self._saved() as path:
            return torch.export.load(path) if self.format == "pt2" else torch.jit.load(path)

    @contextlib.contextmanager
    def _saved(self) -> Iterator[pathlib.Path]:
        with scratch_folder() as folder:
            path = folder / ("model.pt2" if self.format == "pt2" else "model.pt")
            self.save(path)
            yield path

    @functools.cached_property
    def _engine(self) -> "Engine":
        from graft._engine import Engine

        return Engine(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the model on an `Engine` with the default options, which it keeps."""
        return self._engine(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._saved() as path:
            return _unpickle, (path.name, path.read_bytes())

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {kind}" for name, kind in self.inputs.items())
        return f"<graft.Model {self.format} ({inputs})>"

    def _repr_html_(self) -> str:
        heading = f"<pre>{html.escape(repr(self))}</pre>"
        return heading + (self.report._repr_html_() if self.report is not None else "")


ModelLike: TypeAlias = (
    Model | _arguments.Path | torch.export.ExportedProgram | torch.jit.ScriptModule
)


def _unpickle(name: str, content: bytes) -> Model:
    with scratch_folder() as folder:
        (folder / name).write_bytes(content)
        return Model(folder / name)


def title_of(model: object, default: str) -> bytes:
    """Returns what a report calls a model."""
    return os.fsencode(model if _arguments.is_path(model) else default)


def load(path: _arguments.Path) -> Model:
    """Opens a `.pt2` or a TorchScript file. Opening a `.pt2` runs nothing from it."""
    return Model(path)
