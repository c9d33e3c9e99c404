"""Exports models and converts them to the peers' formats. compare.py calls it as needed."""

import argparse
import json
import pathlib
import tempfile

import numpy as np
import onnxruntime
import safetensors.numpy
import safetensors.torch
import torch
from onnxruntime import quantization
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tools.benchmarks.artifacts import Artifacts
from tools.models import accuracy, catalog, export

Arrays = dict[str, np.ndarray]


class Positional(torch.nn.Module):
    """Takes tensors and returns the first output, as tracing needs."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return export.flatten(self.model(**dict(zip(self.names, inputs, strict=True))))["0"]


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, folder: pathlib.Path) -> None:
        self._batches = iter(_read(folder).values())

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def _read(folder: pathlib.Path) -> dict[str, Arrays]:
    return {path.stem: safetensors.numpy.load_file(path) for path in sorted(folder.iterdir())}


def _quantize(artifacts: Artifacts, expected: Arrays) -> bool:
    """Quantizes with ONNX Runtime's tool, and returns whether weights took only 7 bits.

    Without VNNI its kernels saturate on 8-bit weights, so both ranges are tried, and the
    more accurate one is kept.
    """
    held_out = _read(artifacts.export.held_out)
    with tempfile.TemporaryDirectory(dir=artifacts.export.folder) as folder:
        prepared = pathlib.Path(folder, "prepared.onnx")
        quantization.quant_pre_process(artifacts.onnx("fp32"), prepared, skip_symbolic_shape=True)
        candidates = []
        for reduced in (False, True):
            path = pathlib.Path(folder, f"{reduced}.onnx")
            options = {"per_channel": True, "reduce_range": reduced}
            if artifacts.dynamic:
                quantization.quantize_dynamic(
                    prepared, path, op_types_to_quantize=["MatMul", "Gemm"], **options
                )
            else:
                data = _Calibration(artifacts.export.calibration)
                unsigned = quantization.QuantType.QUInt8
                quantization.quantize_static(
                    prepared, path, data, activation_type=unsigned, **options
                )
            session = onnxruntime.InferenceSession(path)
            actual = [session.run(None, held_out[stem])[0] for stem in expected]
            candidates.append((accuracy.sqnr_db(actual, list(expected.values())), reduced, path))
        _, reduced, path = max(candidates)
        path.rename(artifacts.onnx("int8"))
    return reduced


def _quantize_for_openvino(artifacts: Artifacts) -> None:
    """Quantizes a transformer with OpenVINO's own tool."""
    import nncf
    import openvino

    calls = list(_read(artifacts.export.calibration).values())
    quantized = nncf.quantize(
        openvino.Core().read_model(artifacts.onnx("fp32")),
        nncf.Dataset(calls),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(calls),
    )
    openvino.save_model(quantized, artifacts.for_openvino("int8"), compress_to_fp16=False)


@torch.no_grad()
def convert(artifacts: Artifacts, rounded: bool) -> None:
    """Writes the files that peers load, and what outputs are checked against.

    Those for int8 and bfloat16, which take longest, only if `rounded`.
    """
    export.ensure(artifacts.export)
    specimen = catalog.SPECIMENS[artifacts.export.model]
    names = list(specimen.inputs(range(1), True))
    model = Positional(specimen.build(), names).eval()

    def arguments(path: pathlib.Path) -> tuple[torch.Tensor, ...]:
        tensors = safetensors.torch.load_file(path)
        return tuple(tensors[name] for name in names)

    inputs = arguments(artifacts.export.inputs)
    torch.jit.trace(model, inputs, check_trace=False).save(artifacts.traced)
    torch.onnx.export(
        model, inputs, artifacts.onnx("fp32"), input_names=names, opset_version=20, dynamo=False
    )
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(*inputs)
    facts = {"inputs": names, "flops": counter.get_total_flops()}
    if rounded:
        export.ensure_data(artifacts.export)
        expected = {
            path.stem: model(*arguments(path)).numpy()
            for path in sorted(artifacts.export.held_out.iterdir())
        }
        safetensors.numpy.save_file(expected, artifacts.held_out_outputs)
        facts["onnx_7_bit_weights"] = _quantize(artifacts, expected)
        if artifacts.dynamic:
            _quantize_for_openvino(artifacts)
    artifacts.facts.write_text(json.dumps(facts))


def main() -> None:
    """Converts those of the chosen models that are not converted yet."""
    parser = argparse.ArgumentParser(description=__doc__)
    export.add_arguments(parser)
    parser.add_argument("--fp32", action="store_true", help="leave out int8 and bfloat16")
    options = parser.parse_args()
    for chosen in export.chosen(parser, options):
        if not Artifacts(chosen).is_converted(rounded=not options.fp32):
            convert(Artifacts(chosen), rounded=not options.fp32)


if __name__ == "__main__":
    main()
