"""Writes the models that the tests of `graft quantize` and `graft compare` read.

tools/python tools/graft/quantize/testdata/make_models.py

NAME.inputs.safetensors has one call's inputs, and NAME.safetensors the eager module's outputs.
"""

import copy
import pathlib

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from tools.fixtures import exported_bytes, randomize_batch_norms, torchscript_bytes

FOLDER = pathlib.Path(__file__).parent


def encoder(layers: int, **options: bool | str) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=not options)


class Padded(nn.Module):
    """Its encoder drops the padding, and gives zeros in its place."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = encoder(1)

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        return self.encoder(x, src_key_padding_mask=padding)


class Attention(nn.Module):
    """Returns its attention weights too."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, x: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        return self.attention(x, x, x, key_padding_mask=padding)


class Crossed(nn.Module):
    """Attends to other tokens, and so splits its input projection."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = encoder(1)
        self.attention = nn.MultiheadAttention(16, 2)

    def forward(self, x: Tensor) -> Tensor:
        memory = self.encoder(x)
        return self.attention(x, memory, memory, need_weights=False)[0]


class Rows(nn.Module):
    """Its layer may get no rows."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(16, 4)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(x[(x[:, 0] > 0).nonzero()[:, 0]])


class Detector(nn.Module):
    """Returns the boxes whose scores pass a threshold, best first."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Linear(4, 8)
        self.head = nn.Linear(8, 5)

    def forward(self, x: Tensor) -> Tensor:
        rows = self.head(self.body(x))
        rows = rows[rows[:, 0] > rows[:, 1]]
        return rows[rows[:, 0].argsort(descending=True)]


class TwoMethods(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(16, 16)
        self.decoder = nn.Linear(16, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x)

    @torch.jit.export
    def decode(self, x: Tensor) -> Tensor:
        return self.decoder(x)


class Branch(nn.Module):
    """Runs one of its layers."""

    def __init__(self) -> None:
        super().__init__()
        self.usual = nn.Linear(16, 4)
        self.rare = nn.Linear(16, 4)

    def forward(self, x: Tensor) -> Tensor:
        return self.rare(x) if x.size(0) > 100 else self.usual(x)


def from_bytes(module: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] / 255,)


def save(name: str, module: nn.Module, inputs: tuple[Tensor, ...], *formats: str) -> None:
    module.eval()
    with torch.no_grad():  # So that transformer layers take their fast path.
        outputs = module(*inputs)
        if "exported" in formats:
            program = torch.export.export(module, inputs)
            (FOLDER / f"{name}.pt2").write_bytes(exported_bytes(program))
        if "scripted" in formats:
            scripted = torch.jit.script(module)
            (FOLDER / f"{name}.scripted.pt").write_bytes(torchscript_bytes(scripted))
        if "traced" in formats:
            traced = torch.jit.trace(module, inputs, check_trace=False)
            (FOLDER / f"{name}.traced.pt").write_bytes(torchscript_bytes(traced))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for suffix, tensors in ((".inputs", inputs), ("", outputs)):
        keyed = {str(i): tensor.contiguous() for i, tensor in enumerate(tensors)}
        safetensors.torch.save_file(keyed, FOLDER / f"{name}{suffix}.safetensors")


def save_fake_quantized() -> None:
    """A model, and the form in which PyTorch trains it for quantization."""
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 8, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
        nn.Conv2d(8, 4, 1),
    )
    randomize_batch_norms(network)
    inputs = (torch.randn(2, 3, 8, 8),)
    mapping = quantization.get_default_qat_qconfig_mapping()
    prepared = quantize_fx.prepare_qat_fx(copy.deepcopy(network), mapping, inputs).eval()
    prepared(*inputs)
    prepared.apply(quantization.disable_observer)
    save("convolutions", network, inputs, "traced")
    traced = torch.jit.trace(prepared, inputs, check_trace=False)
    (FOLDER / "fake_quantized.traced.pt").write_bytes(torchscript_bytes(traced))


def main() -> None:
    torch.manual_seed(0)
    tokens = torch.randn(2, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[3], [5]])
    rows = torch.randn(8, 16)
    save("encoder", encoder(1, norm_first=True, activation="gelu"), (tokens,), "scripted", "traced")
    save("padded", Padded(), (tokens, padding), "scripted", "traced")
    save("attention", Attention(), (tokens, padding), "traced")
    save("rows", Rows(), (rows,), "exported", "scripted")
    save("detector", Detector(), (torch.randn(1000, 4),), "exported", "scripted")
    save("two_methods", TwoMethods(), (rows,), "scripted")
    save("branch", Branch(), (rows,), "scripted")
    hooked = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))
    hooked.register_forward_pre_hook(from_bytes)
    save("hooked", hooked, (255 * torch.rand(8, 16),), "scripted")
    save_fake_quantized()
    save("crossed", Crossed(), (tokens,), "scripted", "traced")


if __name__ == "__main__":
    main()
