"""The files that contenders load, made once and kept beside a model's export."""

import dataclasses
import pathlib

from tools.models import files

# Quantized dynamically, as both graft and ONNX Runtime advise. Others are calibrated.
TRANSFORMERS = ("distilbert", "vit_b_16", "minilm")
# In place of a precision: float32, in an ONNX file whose sequences have any length.
ANY_LENGTH = "any_length"


def _stored(precision: str) -> str:
    """bfloat16 is a way to run the float32 file."""
    return "fp32" if precision == "bf16" else precision


@dataclasses.dataclass(frozen=True)
class Artifacts:
    """Paths only: convert.py writes the peers' files, and compare.py graft's."""

    export: files.Export

    @property
    def dynamic(self) -> bool:
        """Whether int8 activations take their ranges from each input."""
        return self.export.model in TRANSFORMERS

    def is_converted(self, rounded: bool) -> bool:
        """Whether the peers' files exist: for float32, and if `rounded` for the rest too."""
        return self.facts.exists() and (not rounded or self.for_openvino("int8").exists())

    def graft(self, precision: str) -> pathlib.Path:
        """What `graft optimize` or `graft quantize` wrote."""
        return self.export.file(f"graft-{_stored(precision)}.pt2")

    def onnx(self, precision: str) -> pathlib.Path:
        """The model in ONNX, with the benchmark's input shape."""
        return self.export.file(f"{_stored(precision)}.onnx")

    def for_openvino(self, precision: str) -> pathlib.Path:
        """The ONNX file, unless that is dynamic int8, which OpenVINO does not fuse."""
        if precision == "int8" and self.dynamic:
            return self.export.file("int8.xml")
        return self.onnx(precision)

    @property
    def traced(self) -> pathlib.Path:
        """The model in TorchScript, not yet frozen."""
        return self.export.file("traced.pt")

    @property
    def held_out_outputs(self) -> pathlib.Path:
        """Eager PyTorch's first output for each held-out file, keyed by its stem."""
        return self.export.file("held_out_outputs.safetensors")

    @property
    def facts(self) -> pathlib.Path:
        """JSON: the order of inputs, and the operations in a call. It is written last."""
        return self.export.file("facts.json")
