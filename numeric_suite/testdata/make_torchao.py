"""Writes a model that torchao quantized, its float form, and their errors in PyTorch.

tools/python --peers numeric_suite/testdata/make_torchao.py
"""

import copy
import pathlib

import safetensors.torch
import torch
from torch import Tensor, nn
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from tools.fixtures import exported_bytes, randomize_batch_norms


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.pool = nn.MaxPool2d(2)
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.head = nn.Linear(36, 8)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pool(self.stem(x))
        return self.head(torch.relu(self.block(x) + x).flatten(1))


def layer_tensors(module: torch.fx.GraphModule, x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The weight of each layer, and its result after its ReLU if it has one."""
    interpreter = torch.fx.Interpreter(module, garbage_collect_values=False)
    output = interpreter.run(x)
    nodes, values = module.graph.nodes, interpreter.env
    weights = [values[n.args[1]] for n in nodes if n.name.startswith(("conv2d", "linear"))]
    results = [values[n] for n in nodes if n.name.startswith("relu")]
    return list(zip(weights, [*results, output], strict=True))


def sqnr(expected: Tensor, actual: Tensor) -> float:
    return float(20 * (expected.norm() / (expected - actual).norm()).log10())


def main() -> None:
    torch.manual_seed(0)
    model, x = Network().eval(), torch.randn(4, 3, 8, 8)
    randomize_batch_norms(model)
    program = torch.export.export(model, (x,))
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    prepared = quantize_pt2e.prepare_pt2e(copy.deepcopy(program).module(), quantizer)
    with torch.no_grad():
        # Observers pass their tensors on, so this is the folded float model.
        folded = layer_tensors(prepared, x)
        int8 = quantize_pt2e.convert_pt2e(prepared)
        layers = zip(("stem.0", "block.0", "head"), folded, layer_tensors(int8, x), strict=True)
        errors = {name: torch.tensor(list(map(sqnr, a, b))) for name, a, b in layers}

    folder = pathlib.Path(__file__).parent
    (folder / "float.pt2").write_bytes(exported_bytes(program))
    (folder / "torchao.pt2").write_bytes(exported_bytes(torch.export.export(int8, (x,))))
    safetensors.torch.save_file(errors, folder / "torchao_sqnr.safetensors")


if __name__ == "__main__":
    main()
