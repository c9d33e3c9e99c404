"""Runs what `graft optimize --target cuda` saves under PyTorch on a GPU, against eager results.

tools/python -m conformance.freezing.on_gpu prepare FOLDER   needs the command built, but no GPU
python -m conformance.freezing.on_gpu run FOLDER             needs only PyTorch with CUDA
"""

import argparse
import copy
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree

from conformance.freezing import other_hazards
from conformance.freezing.parts import Example, example, layer
from tools import fixtures
from tools.models import command, files

_TOLERANCES = {torch.float16: 1e-2, torch.float32: 1e-4, torch.float64: 1e-4}
_FUSED = ("aten::cudnn_convolution_relu", "aten::cudnn_convolution_add_relu")
_FILTERS: dict[str, dict[str, Any]] = {
    "plain": {"kernel_size": 3, "padding": 1},
    "unbiased": {"kernel_size": 1, "bias": False},
    "strided": {"kernel_size": 4, "stride": 2, "padding": 1},
    "dilated": {"kernel_size": 3, "dilation": 2},
    "grouped": {"kernel_size": 3, "groups": 2},
    "depthwise": {"kernel_size": 3, "groups": 8},
}
_HAZARDS = ("Residual", "Linear", "InputWritten", "ConvRead", "SumRead", "ConvAdded", "Unbatched")


class _Block(nn.Module):
    """Both fusions."""

    def __init__(self, rank: int, **filter_options: Any) -> None:
        super().__init__()
        self.first = layer("Conv", rank, 8, 8, **filter_options)
        self.second = layer("Conv", rank, 8, 8, **filter_options)

    def forward(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        return self.first(x).relu(), (self.second(x) + z).relu()


def _block(rank: int, dtype: str, filter_options: dict[str, Any]) -> Example:
    block = _Block(rank, **filter_options)
    size = (2, 8, *(9, 8, 7)[:rank])
    return example(block, size, tuple(block.first(torch.zeros(size)).shape), dtype=dtype)


def _with_inputs(change: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Example:
    block, (x, z) = _block(2, "float32", _FILTERS["plain"])
    return block, change(x, z)


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _network(name: str, **options: Any) -> Example:
    import torchvision  # Only `prepare` needs it.

    return example(torchvision.models.get_model(name, num_classes=10, **options), (2, 3, 64, 64))


def _examples() -> Iterator[tuple[str, Callable[[], Example]]]:
    for name, options in _FILTERS.items():
        for rank in (2, 3):
            for dtype in ("float32", "float16"):
                yield f"{name}_{rank}d_{dtype}", functools.partial(_block, rank, dtype, options)
    for name, change in {
        "input_channels_last": lambda x, z: (_channels_last(x), z),
        "addend_channels_last": lambda x, z: (x, _channels_last(z)),
        "addend_transposed": lambda x, z: (x, z.mT.contiguous().mT),
        "addend_expanded": lambda x, z: (x, z[:, :1].expand_as(z)),
        "empty_batch": lambda x, z: (x[:0], z[:0]),
        "not_a_number": lambda x, z: (x, z.masked_fill(z > 2, torch.nan)),
    }.items():
        yield name, functools.partial(_with_inputs, change)
    for name in vars(other_hazards):
        if name.startswith(_HAZARDS):
            yield name, functools.partial(other_hazards.build, name)
    for name in ("shufflenet_v2_x0_5", "squeezenet1_1"):
        yield name, functools.partial(_network, name)


def _prepare(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in _examples():
        torch.manual_seed(0)
        module, inputs = build()
        torch.save((inputs, module(*copy.deepcopy(inputs))), folder / f"{name}.golden")
        for suffix, archive in {
            "pt2": fixtures.exported_bytes(torch.export.export(module, inputs)),
            "scripted": fixtures.torchscript_bytes(torch.jit.script(module)),
            "traced": fixtures.torchscript_bytes(torch.jit.trace(module, inputs, strict=False)),
        }.items():
            path = folder / f"{name}.{suffix}"
            path.write_bytes(archive)
            command.graft(files.ROOT / "bazel-bin", "optimize", path, "-o", path, "--target=cuda")
    return 0


def _load(path: Path) -> Any:
    if path.suffix != ".pt2":
        return torch.jit.load(path, map_location="cuda")
    return move_to_device_pass(torch.export.load(path), "cuda").module()


def _check(path: Path) -> int:
    """Returns how many fused calls ran. Raises if a result is wrong."""

    inputs, expected = torch.load(path.with_suffix(".golden"), map_location="cuda")
    model = _load(path)
    # TorchScript optimizes its graph during the first two calls.
    for _ in range(3):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            actual = model(*copy.deepcopy(inputs))
        for got, want in zip(*map(_pytree.tree_leaves, (actual, expected)), strict=True):
            largest = float(want.nan_to_num().abs().max()) if want.numel() else 0
            slack = _TOLERANCES[want.dtype] * largest
            torch.testing.assert_close(got, want, rtol=0, atol=slack, equal_nan=True)
    return sum(event.name in _FUSED for event in profile.events())


def _run(folder: Path) -> int:
    torch.backends.cudnn.allow_tf32 = False
    paths = [path for path in sorted(folder.iterdir()) if path.suffix != ".golden"]
    fused = wrong = 0
    for path in paths:
        try:
            fused += _check(path)
        except Exception as error:
            wrong += 1
            print(f"{path.name}: {' '.join(str(error).split())[-160:]}")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{len(paths)} models made {fused} fused calls: {wrong} wrong")
    return 1 if wrong or not fused else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("prepare", "run"))
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    return (_prepare if options.action == "prepare" else _run)(options.folder)


if __name__ == "__main__":
    sys.exit(main())
