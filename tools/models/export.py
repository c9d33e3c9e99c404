"""Downloads models and exports them, unmodified, with inputs and eager outputs.

tools/python --peers tools/models/export.py resnet18 distilbert resnet50-b8
"""

import argparse
import pathlib

import safetensors.torch
import torch
from torch.utils import _pytree as pytree

from tools.models import catalog, files

_SAMPLES = 16  # For calibration, and as many held out.


def flatten(outputs: object) -> catalog.Tensors:
    """Keys a model's outputs as `graft run --output` does."""
    leaves = [leaf for leaf in pytree.tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
    return {str(index): leaf.contiguous() for index, leaf in enumerate(leaves)}


def _trace(
    specimen: catalog.Specimen, model: torch.nn.Module, batch: int
) -> torch.export.ExportedProgram:
    if not specimen.dynamic:
        return torch.export.export(model, (), specimen.inputs(range(batch), True))
    # A size of 1 would be taken for a constant.
    inputs = specimen.inputs(range(max(batch, 2)), True)
    axes = {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=512)}
    return torch.export.export(model, (), inputs, dynamic_shapes=dict.fromkeys(inputs, axes))


def ensure(export: files.Export) -> None:
    """Writes the model's files, unless they are there."""
    if export.outputs.exists():
        return
    specimen = catalog.SPECIMENS[export.model]
    model = specimen.build()
    inputs = specimen.inputs(range(export.batch), True)
    export.folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(_trace(specimen, model, export.batch), export.archive)
    safetensors.torch.save_file(inputs, export.inputs)
    with torch.no_grad():
        safetensors.torch.save_file(flatten(model(**inputs)), export.outputs)


def ensure_data(export: files.Export) -> None:
    """Writes the model's calibration and held-out inputs, unless they are there."""
    specimen = catalog.SPECIMENS[export.model]
    for folder, held_out in ((export.calibration, False), (export.held_out, True)):
        folder.mkdir(parents=True, exist_ok=True)
        for start in range(0, _SAMPLES, export.batch):
            path = folder / f"{start:03}.safetensors"
            if not path.exists():
                batch = specimen.inputs(range(start, start + export.batch), held_out)
                safetensors.torch.save_file(batch, path)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `chosen` reads."""
    parser.add_argument("models", nargs="*", help="default: those that the benchmarks run")
    parser.add_argument("--all", action="store_true", help="every model of the catalog")
    parser.add_argument("--folder", type=pathlib.Path, default=files.default_folder())


def chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[files.Export]:
    """Returns the models that the command line names."""
    names = options.models or (catalog.SPECIMENS if options.all else catalog.MEASURED)
    exports = [files.Export.named(options.folder, name) for name in names]
    for export in exports:
        if export.model not in catalog.SPECIMENS:
            parser.error(f"no model {export.model}; choose from {', '.join(catalog.SPECIMENS)}")
    return exports


def main() -> None:
    """Exports the chosen models."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    for export in chosen(parser, parser.parse_args()):
        ensure(export)
        ensure_data(export)
        print(f"{export.archive} ({catalog.SPECIMENS[export.model].weights})", flush=True)


if __name__ == "__main__":
    main()
