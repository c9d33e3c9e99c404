"""Where the files of an exported model are kept."""

import dataclasses
import os
import pathlib

ROOT = pathlib.Path(__file__).resolve().parents[2]


def default_folder() -> pathlib.Path:
    """Returns `models` in the cache that tools/environment uses."""
    caches = pathlib.Path(os.environ.get("XDG_CACHE_HOME", pathlib.Path.home() / ".cache"))
    return pathlib.Path(os.environ.get("GRAFT_CACHE", caches / "graft")) / "models"


@dataclasses.dataclass(frozen=True)
class Export:
    """One model of the catalog at one batch size."""

    folder: pathlib.Path
    model: str
    batch: int = 1

    @classmethod
    def named(cls, folder: pathlib.Path, name: str) -> "Export":
        """Reads "resnet50", or "resnet50-b8" for a batch of eight."""
        model, _, batch = name.partition("-b")
        return cls(folder, model, int(batch or 1))

    @property
    def name(self) -> str:
        """The spelling that `named` reads."""
        return self.model if self.batch == 1 else f"{self.model}-b{self.batch}"

    def file(self, suffix: str) -> pathlib.Path:
        """Returns the path of a file that belongs to this model."""
        return self.folder / f"{self.name}.{suffix}"

    @property
    def archive(self) -> pathlib.Path:
        """What torch.export.save wrote."""
        return self.file("pt2")

    @property
    def inputs(self) -> pathlib.Path:
        """One call's inputs, keyed by name."""
        return self.file("inputs.safetensors")

    @property
    def outputs(self) -> pathlib.Path:
        """Eager PyTorch's outputs, keyed by position. It is written last."""
        return self.file("outputs.safetensors")

    @property
    def calibration(self) -> pathlib.Path:
        """A folder of inputs to calibrate on."""
        return self.file("calibration")

    @property
    def held_out(self) -> pathlib.Path:
        """A folder of other inputs."""
        return self.file("held_out")
