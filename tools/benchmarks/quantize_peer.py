"""PyTorch's own int8, which graft's is measured against, and the options that choose models."""

import argparse
import copy
import pathlib
import warnings

import safetensors.torch
import torch
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from tools.models import catalog, command, export, files


def read_folder(folder: pathlib.Path) -> list[catalog.Tensors]:
    """Returns the inputs of each call."""
    return [safetensors.torch.load_file(path) for path in sorted(folder.iterdir())]


def quantize(model: torch.nn.Module, chosen: files.Export, dynamic: bool) -> torch.nn.Module:
    """Applies the default dynamic recipe, or the x86 one on graft's calibration data."""
    torch.backends.quantized.engine = "x86"
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # It is all deprecated.
        if dynamic:
            return quantization.quantize_dynamic(model, {torch.nn.Linear})
        calls = [tuple(inputs.values()) for inputs in read_folder(chosen.calibration)]
        mapping = quantization.get_default_qconfig_mapping("x86")
        prepared = quantize_fx.prepare_fx(copy.deepcopy(model), mapping, calls[0])
        for inputs in calls:
            prepared(*inputs)
        return quantize_fx.convert_fx(prepared)


def parse(
    parser: argparse.ArgumentParser, *models: str
) -> tuple[argparse.Namespace, list[files.Export]]:
    """Returns the options and the models, exported. `models` are the default ones."""
    export.add_arguments(parser)
    parser.add_argument("--binaries", type=pathlib.Path, help="a built bazel-bin")
    options = parser.parse_args()
    options.models = options.models or models
    options.binaries = options.binaries or command.build(
        "//tools/graft", "//tools/benchmarks:graft_worker"
    )
    exports = export.chosen(parser, options)
    for chosen in exports:
        export.ensure(chosen)
        export.ensure_data(chosen)
    return options, exports
