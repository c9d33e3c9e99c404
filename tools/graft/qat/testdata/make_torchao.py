"""Writes models that torchao prepared or quantized, with what they give in PyTorch.

tools/python --peers tools/graft/qat/testdata/make_torchao.py
"""

import copy
import pathlib

import safetensors.torch
import torch
from torch import Tensor, nn
from torchao import quantization
from torchao.quantization import pt2e
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from tools.fixtures import exported_bytes, randomize_batch_norms

_FOLDER = pathlib.Path(__file__).parent


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Linear(36, 8)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        return self.head(self.pool(torch.relu(self.block(x) + x)).flatten(1))


def _save(name: str, program: torch.export.ExportedProgram, expected: Tensor) -> None:
    (_FOLDER / f"{name}.pt2").write_bytes(exported_bytes(program))
    safetensors.torch.save_file({"0": expected.detach()}, _FOLDER / f"{name}.safetensors")


def _write_trained() -> None:
    model, x = Network(), torch.randn(16, 3, 8, 8)
    randomize_batch_norms(model)
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(is_qat=True))
    prepared = quantize_pt2e.prepare_qat_pt2e(torch.export.export(model, (x,)).module(), quantizer)
    optimizer = torch.optim.SGD(prepared.parameters(), 0.01)
    for _ in range(300):
        optimizer.zero_grad()
        prepared(x).sub(x.flatten(1)[:, :8]).square().mean().backward()
        optimizer.step()
    program = copy.deepcopy(torch.export.export(prepared, (x,)))
    int8 = pt2e.move_exported_model_to_eval(quantize_pt2e.convert_pt2e(prepared))
    _save("trained", program, int8(x))


def _write_quantized() -> None:
    x = torch.randn(2, 3, 32)
    original = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.Linear(48, 32, bias=False)).eval()
    (_FOLDER / "float.pt2").write_bytes(exported_bytes(torch.export.export(original, (x,))))
    for name, config in {
        "weight_only": quantization.Int8WeightOnlyConfig(),
        "dynamic": quantization.Int8DynamicActivationInt8WeightConfig(),
    }.items():
        model = copy.deepcopy(original)
        quantization.quantize_(model, config)
        _save(name, torch.export.export(model, (x,)).run_decompositions(), model(x))


if __name__ == "__main__":
    torch.manual_seed(0)
    _write_trained()
    _write_quantized()
