"""Takes torchvision's models, as TorchScript, through `graft optimize` and `graft run`.

tools/bazel build //tools/graft
tools/python model/torchscript/check_torchvision.py

The weights are seeded, with BatchNorm statistics measured on noise. Each result, on graft's tuned
engine and in stock PyTorch, is compared with the eager model's.
"""

import argparse
import json
import pathlib
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
import torchvision
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from tools.models.files import ROOT

GRAFT = ROOT / "bazel-bin/tools/graft/graft"
TOLERANCE = 1e-4  # A share of each output's largest magnitude.
OPERATORS = pathlib.Path(torchvision.__file__).with_name("_C.so")


def _ssdlite() -> nn.Module:
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=5, detections_per_img=20
    )
    # Its own initialization gives all boxes nearly one score, so that rounding would order them.
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return model


def _batch(size: int) -> Tensor:
    return torch.rand(size, 3, 224, 224)


def _list(size: int) -> list[Tensor]:
    return [torch.rand(3, 240, 300) for _ in range(size)]


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], Any], tuple[str, ...]]] = {
    "resnet50": (torchvision.models.resnet50, _batch, ("scripted", "traced")),
    "mobilenet_v3_large": (torchvision.models.mobilenet_v3_large, _batch, ("scripted", "traced")),
    "ssdlite": (_ssdlite, _list, ("scripted",)),
}


def _with_statistics(model: nn.Module, samples: Any) -> nn.Module:
    for layer in model.eval().modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.normal_(layer.bias, std=0.2)
            layer.momentum = 1.0
            layer.train()
    model(samples)
    return model.eval()


def _graft(*arguments: str | pathlib.Path) -> Any:
    command = [GRAFT, *arguments, "--op-library", OPERATORS, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _error(expected: Any, actual: Any) -> float:
    pairs = zip(pytree.tree_leaves(expected), pytree.tree_leaves(actual), strict=True)
    return max(((a - b).abs().max() / a.abs().max()).item() for a, b in pairs)


def _check(title: str, module: torch.jit.ScriptModule, x: Any, expected: Any) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        original, optimized, inputs, outputs = (
            pathlib.Path(folder, name) for name in ("in.pt", "out.pt", "x.pt", "y.safetensors")
        )
        module.save(original)
        torch.save((x,), inputs)
        _graft("optimize", original, "-o", optimized, "--inputs", inputs)
        left = _graft("inspect", optimized)["ops"].get("aten.batch_norm", 0)
        _graft("run", optimized, "--inputs", inputs, "--output", outputs)
        saved = safetensors.torch.load_file(outputs)
        tuned = _error(expected, [saved[str(index)] for index in range(len(saved))])
        stock = _error(expected, torch.jit.load(optimized)(x))
    print(f"{title}: error {tuned:.1e} in graft, {stock:.1e} in PyTorch; {left} BatchNorms left")
    return tuned <= TOLERANCE and stock <= TOLERANCE and left == 0


@torch.no_grad()
def main() -> None:
    """Exits with 1 if a result is wrong or a BatchNorm is left."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    passed = []
    for name in parser.parse_args().models:
        build, sample, forms = MODELS[name]
        torch.manual_seed(0)
        model, x = _with_statistics(build(), sample(4)), sample(1)
        for form in forms:
            module = (
                torch.jit.script(model)
                if form == "scripted"
                else torch.jit.trace(model, x, check_trace=False)
            )
            passed.append(_check(f"{name}, {form}", module, x, model(x)))
    raise SystemExit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
