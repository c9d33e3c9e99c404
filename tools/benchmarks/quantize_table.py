"""Measures graft's quantized models and its peers' on held-out data.

    tools/python --peers tools/benchmarks/quantize_table.py [MODEL...]

Stock PyTorch loads and runs graft's files. ONNX Runtime's quantizer gets the same calibration
data. The rows of llama.cpp apply its rounding to the PyTorch model, and count its weights' bytes.
"""

import argparse
import copy
import dataclasses
import functools
import pathlib
import resource
import time
from collections.abc import Callable, Iterator

import numpy as np
import onnxruntime
import torch
import torch.ao.quantization.fx._decomposed  # Registers the operators in graft's files.
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

from tools.benchmarks.quantize_subjects import SUBJECTS, Call, Subject
from tools.models import accuracy, command, files

_BLOCK = 32  # Of llama.cpp's formats.
_FLAGS = {
    "mobilenet": ["", "--effort best"],
    "efficientnet": ["", "--effort best"],
    "smollm": ["--weights int8", "--weights int4"],
}


@dataclasses.dataclass(frozen=True)
class _Row:
    maker: str
    run: Callable[..., torch.Tensor]
    size: int
    cost: str = ""


def _score(subject: Subject, actual: list[torch.Tensor], expected: list[torch.Tensor]) -> str:
    pairs = list(zip(actual, expected, strict=True))
    if subject.metric == "cosine":
        cosines = functional.cosine_similarity(torch.cat(actual), torch.cat(expected))
        return f"cosine {cosines.mean():.4f}"
    agreement = np.mean([(a.argmax(-1) == e.argmax(-1)).float().mean() for a, e in pairs])
    if subject.metric == "sqnr":
        sqnr_db = accuracy.sqnr_db([a.numpy() for a in actual], [e.numpy() for e in expected])
        return f"{sqnr_db:.1f} dB, {agreement:.0%}"
    divergences = [
        (e.softmax(-1) * (e.log_softmax(-1) - a.log_softmax(-1))).sum(-1).mean() for a, e in pairs
    ]
    return f"KL {np.mean(divergences):.4f}, {agreement:.0%}"


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _graft_row(flags: str, folder: pathlib.Path, binaries: pathlib.Path) -> _Row:
    output = folder / "quantized.pt2"
    data = ["--calibration", str(folder / "calibration"), *flags.split()]
    start, used = time.monotonic(), _processor_seconds()
    report = command.graft(binaries, "quantize", folder / "model.pt2", *data, "-o", output)
    seconds = f"{time.monotonic() - start:.0f} s, {_processor_seconds() - used:.0f} s of CPU"
    layers = f"{len(report['kept_float'])} of {len(report['layers'])} in float"
    run = torch.export.load(output).module()
    return _Row(f"graft {flags}".strip(), run, report["bytes"], f"{seconds}, {layers}")


def _feed(call: Call) -> dict[str, np.ndarray]:
    return {f"input{place}": tensor.numpy() for place, tensor in enumerate(call)}


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, calls: list[Call]) -> None:
        self._feeds = map(_feed, calls)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _onnx_row(subject: Subject, model: nn.Module, folder: pathlib.Path) -> _Row:
    """Static for convolutions and dynamic for transformers, as its manual advises."""
    calls = subject.calls(held_out=False)
    source, output = folder / "model.onnx", folder / "quantized.onnx"
    names = list(_feed(calls[0]))
    torch.onnx.export(model, calls[0], source, input_names=names, opset_version=20, dynamo=False)
    if subject.metric == "sqnr":
        quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        data = _Calibration(calls)
        quantization.quantize_static(
            source, output, data, activation_type=unsigned, per_channel=True
        )
    else:
        quantization.quantize_dynamic(source, output, per_channel=True)
    session = onnxruntime.InferenceSession(output)

    def run(*call: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(session.run(None, _feed(call))[0])

    return _Row("ONNX Runtime", run, output.stat().st_size)


def _rounded(tensor: torch.Tensor, bits: int) -> torch.Tensor:
    """Returns what Q8_0 or Q4_0 keeps of a tensor."""
    blocks = tensor.unflatten(-1, (-1, _BLOCK))
    extremes = blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True))
    scales = extremes.abs() / 127 if bits == 8 else extremes / -8
    levels = (blocks / scales).nan_to_num(0).round().clamp(max=2 ** (bits - 1) - 1)
    return (levels * scales.half()).flatten(-2)


def _llama_row(model: nn.Module, bits: int) -> _Row:
    """Q8_0 with its rounding of activations; Q4_0 without, which is to its advantage."""
    model = copy.deepcopy(model)
    tables = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Embedding)}
    size = 0.0
    for weight in model.parameters():
        stored = 32 if weight.dim() < 2 else 8 if id(weight) in tables else bits
        if stored < 32:
            weight.copy_(_rounded(weight, stored))
            size += 2 * weight.numel() / _BLOCK
        size += weight.numel() * stored / 8
    for layer in model.modules():
        if bits == 8 and isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(lambda _, inputs: _rounded(inputs[0], 8))
    return _Row(f"llama.cpp's Q{bits}_0", model, int(size))


def _rows(name: str, model: nn.Module, options: argparse.Namespace) -> Iterator[_Row]:
    folder = options.folder / name
    if options.only != "peers":
        make = functools.partial(_graft_row, folder=folder, binaries=options.binaries)
        yield from map(make, _FLAGS.get(name, [""]))
    if options.only != "graft":
        if name == "smollm":
            yield from (_llama_row(model, bits) for bits in (8, 4))
        elif name != "whisper":  # PyTorch's tracing exporter cannot write it as ONNX.
            yield _onnx_row(SUBJECTS[name], model, folder)


@torch.no_grad()
def main() -> None:
    """Prints a row for each model and quantizer."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(SUBJECTS))
    parser.add_argument("--only", choices=["graft", "peers"])
    parser.add_argument("--binaries", type=pathlib.Path, help="a built bazel-bin")
    parser.add_argument("--folder", type=pathlib.Path, default=files.default_folder() / "quantize")
    options = parser.parse_args()
    if unknown := set(options.models) - set(SUBJECTS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    if options.only != "peers":
        options.binaries = options.binaries or command.build("//tools/graft")
    print("| Model | Quantizer | Held-out result | File | Cost |\n|---|---|---|---|---|")
    for name in options.models or SUBJECTS:
        subject = SUBJECTS[name]
        model = subject.construct().eval()
        subject.save(model, options.folder / name)
        float_size = (options.folder / name / "model.pt2").stat().st_size
        calls = subject.calls(held_out=True)
        expected = [model(*call) for call in calls]
        for row in _rows(name, model, options):
            score = _score(subject, [row.run(*call) for call in calls], expected)
            size = f"{row.size / 1e6:.1f} MB, {row.size / float_size:.3f}"
            print(f"| {subject.title} | {row.maker} | {score} | {size} | {row.cost} |", flush=True)


if __name__ == "__main__":
    main()
