"""Exports the tiny programs that the .pt2 tests read, and records eager PyTorch's answers.

    tools/python model/pt2/testdata/make_programs.py

Writes programs/NAME.pt2, and programs/answers.safetensors with the outputs of two calls in a
row on the sample inputs, keyed NAME/CALL/POSITION.
"""

import collections
import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch._higher_order_ops import hints_wrapper, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch.export import Dim
from torch.utils._pytree import _register_namedtuple, tree_leaves

from tools.fixtures import exported_bytes

Forward = Callable[..., Any]


class Pair(NamedTuple):
    left: Tensor
    right: Tensor


@dataclass
class Batch:
    rows: Tensor
    mask: Tensor | None = None


_register_namedtuple(Pair, serialized_type_name="make_programs.Pair")
torch.export.register_dataclass(Batch, serialized_type_name="make_programs.Batch")


class Parts(nn.Module):
    """One of each kind of state; a case's forward uses what it needs."""

    count: Tensor
    scratch: Tensor
    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.tied = nn.Linear(4, 4, bias=False)
        self.tied.weight = self.fc.weight
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("count", torch.arange(8.0))
        self.register_buffer("window", self.count[2:6])
        self.register_buffer("scratch", torch.rand(4, 4).t(), persistent=False)
        self.plain = torch.rand(4)


@dataclass
class Case:
    forward: Forward
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    decompose: bool = False
    strict: bool = False
    train: bool = False
    dtype: torch.dtype = torch.float32


def state(self: Parts, x: Tensor) -> Tensor:
    self.count.add_(1)
    y: Tensor = self.tied(self.fc(x).relu()) @ self.scratch
    return y + self.window + self.plain * torch.tensor([1.0, 2.0, 3.0, 4.0])


def mutation(self: Parts, x: Tensor) -> Tensor:
    x.mul_(2)
    y: Tensor = self.norm(x)
    return y + self.norm.running_mean


def linear(self: Parts, x: Tensor) -> Any:
    return self.norm(self.fc(x))


def arguments(self: Parts, x: Tensor) -> Any:
    first, rest = x.split([1, 3], dim=1)
    values, indices = rest.max(dim=1)
    return (
        x.clamp(max=0.5).masked_fill(x > 0, -torch.inf).nan_to_num(neginf=-7.0),
        x[:, indices] + first[1:].sum(),
        torch.div(values.to(torch.float64), 0.3, rounding_mode="floor"),
        torch.cat([x, torch.ones(1, 4, device="cpu")]).clone(memory_format=torch.contiguous_format),
        nn.functional.interpolate(x[None], scale_factor=1.5),
        (x * 2j).imag + x.unsqueeze(0).unbind(0)[0],
    )


def structure(self: Parts, batch: Any, times: int, *, Mask: Tensor, how: str, none: None) -> Any:
    total = (batch["b"][0] - batch["b"][1] * batch["a"]) * times
    return {"total": total * Mask, "rest": [total.sum(), None, 7]}


def named_tuple(self: Parts, pair: Pair) -> Pair:
    return Pair(pair.right, pair.left - pair.right)


def named_outputs(self: Parts, x: Tensor) -> Any:
    return x + 1, {"sin": x.sin(), "cos": x.cos()}


def dynamic(self: Parts, x: Tensor, y: Tensor, n: int) -> Any:
    rows = x.shape[0]
    return self.fc(x).reshape(rows * 2, 2) + y[:, None] + n, x / rows + rows // 2


def guarded(self: Parts, x: Tensor, rest: dict[str, Tensor]) -> Tensor:
    return x + 1 if x.shape[0] > rest["y"].shape[0] else x - 1


def power_of_two(self: Parts, x: Tensor) -> Tensor:
    n = x.shape[0]
    return x + 1 if n & (n - 1) == 0 else x - 1


def rare_guards(self: Parts, x: Tensor) -> Tensor:
    n = x.shape[0]
    holds = (
        (n | 1) != 7,
        (n ^ 2) != 11,
        round(n / 3, 1) != 3.3,
        torch.sym_sqrt(n) < 3.5,  # type: ignore[attr-defined]
        math.ceil(n * 1e-7 * 1e7) != 5,
    )
    return x + sum(1 << i for i, condition in enumerate(holds) if condition)


def guarded_fields(self: Parts, pair: Pair, batch: Batch, *rest: Any, last: Tensor) -> Any:
    parts = (pair.right, batch.rows, rest[1]["a]b"], last)
    return [part + 1 if part.shape[0] % 2 == 0 else part - 1 for part in parts]


def scaled(self: Parts, x: Tensor, y: Tensor) -> Tensor:
    result: Tensor = nn.functional.interpolate(x, scale_factor=0.7) + y
    return result


def keyed(self: Parts, first: Any, second: Any, rows: Any) -> Any:
    return first[0] - first[1] + 10 * second[0] + 100 * rows[0]["k"] + 1000 * rows[1]["k"]


def one_dict(self: Parts, d: Any) -> Any:
    return d[0] - d[1]


def rare_containers(self: Parts, table: Any) -> Any:
    return table["a"] - table["b"][0] * table["b"][1]


def layouts(self: Parts, image: Tensor, transposed: Tensor, written: Tensor) -> Any:
    written.add_(1)
    return (
        image.contiguous().view(1, -1),
        transposed.t().contiguous().view(-1),
        written.contiguous().view(-1) * 2,
    )


def windows(self: Parts, x: Tensor) -> Tensor:
    return x.as_strided((2, 2), (1, 1), x.storage_offset() + 1).clone()


def histogram(self: Parts, x: Tensor) -> Any:
    counts, edges = torch.histogramdd(x, bins=[2, 3, 2, 2])
    one_count, one_edge = torch.histogramdd(x[:, :1], bins=[2])
    return counts, *edges, one_count, one_edge[0] + 1


def unsigned(self: Parts, x: Tensor) -> Any:
    return x == 2**64 - 1, torch.full((2,), 2**63 + 4, dtype=torch.uint64), x.clone()


def data_dependent(self: Parts, x: Tensor) -> Tensor:
    count: Any = (x > 0).sum().item()
    torch._check(count >= 0)
    return torch.cat([x[x > 0], x.new_ones([count])])


def branches(self: Parts, x: Tensor) -> Any:
    def inner(y: Tensor) -> Any:
        return torch.cond(y.mean() > 100, lambda: y.sin(), lambda: self.fc(y) * y.shape[0])

    return torch.cond(x.abs().sum() > 0, inner, lambda y: y * self.plain, (x,))


def loops(self: Parts, x: Tensor) -> Any:
    bias = self.fc.bias.detach()
    _, looped = while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, y * 0.5 + bias), (torch.tensor(0), x)
    )
    mapped = map_rows(lambda row, b: row.cos() + b, x, bias)
    carry, ys = scan(lambda c, row: (c + row * bias, c * 2), torch.zeros(4), x)
    sums = associative_scan_op(lambda a, b: [a + b], [x], ())
    return looped, mapped, carry, ys, sums


def regions(self: Parts, x: Tensor) -> Any:
    with torch.no_grad():
        y = self.fc(x)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        z = self.fc(y)
    return z, hints_wrapper(lambda a, b: a * b, (x, y), {}, hints={"outer": True})


@torch.compiler.nested_compile_region  # type: ignore[untyped-decorator]
def region(x: Tensor, y: Tensor) -> Tensor:
    return x.sin() - y


def subgraphs(self: Parts, x: Tensor) -> Any:
    return region(region(x, x), x)


def effects(self: Parts, x: Tensor) -> Tensor:
    torch.ops.aten._print("")
    return x + 1


def cases() -> dict[str, Case]:
    torch.manual_seed(0)
    x, a, b = torch.randn(3, 4), torch.randn(4), torch.randn(4)
    rows = Dim("rows", min=4, max=16)
    free = {0: Dim.AUTO}
    return {
        "state": Case(state, (x,)),
        "mutation": Case(mutation, (x,), train=True),
        "functional": Case(mutation, (x,), train=True, decompose=True),
        "float16": Case(linear, (x.half(),), dtype=torch.float16),
        "bfloat16": Case(linear, (x.bfloat16(),), dtype=torch.bfloat16),
        "arguments": Case(arguments, (x,)),
        "structure": Case(
            structure,
            ({"b": [a, b], "a": x}, 3),
            {"Mask": x > 0, "how": "fast", "none": None},
        ),
        "named_tuple": Case(named_tuple, (Pair(a, b),)),
        "named_outputs": Case(named_outputs, (x,)),
        "dynamic": Case(
            dynamic,
            (torch.randn(6, 4), torch.randn(12), 5),
            dynamic_shapes=({0: rows}, {0: 2 * rows}, Dim.DYNAMIC),
        ),
        "guarded": Case(
            guarded,
            (torch.randn(5), {"y": a}),
            dynamic_shapes=({0: Dim.AUTO}, {"y": {0: Dim.AUTO}}),
        ),
        "data_dependent": Case(data_dependent, (x,)),
        "branches": Case(branches, (x,), dynamic_shapes=({0: Dim.AUTO},)),
        "loops": Case(loops, (x,)),
        "regions": Case(regions, (x,)),
        "subgraphs": Case(subgraphs, (x,), strict=True),
        "effects": Case(effects, (x,), decompose=True),
        "power_of_two": Case(power_of_two, (a,), dynamic_shapes=(free,)),
        "rare_guards": Case(rare_guards, (a,), dynamic_shapes=(free,)),
        "guarded_fields": Case(
            guarded_fields,
            (Pair(a, b), Batch(a + 1), a + 2, {"a]b": a + 3}),
            {"last": a + 4},
            dynamic_shapes={
                "pair": Pair(free, free),  # type: ignore[arg-type]
                "batch": [free],
                "rest": (free, {"a]b": free}),
                "last": free,
            },
        ),
        "scaled": Case(
            scaled,
            (torch.randn(1, 1, 10), torch.randn(1, 1, 7)),
            dynamic_shapes=({2: Dim.AUTO}, {2: Dim.AUTO}),
        ),
        "keyed": Case(keyed, ({0: a, 1: b}, {0: a + 1}, [{"k": a + 2}, {"k": a + 3}])),
        "one_dict": Case(one_dict, ({1: a, 0: b},)),
        "rare_containers": Case(
            rare_containers,
            (collections.defaultdict(list, a=a, b=collections.deque([b, a + 1], maxlen=3)),),
        ),
        "layouts": Case(layouts, (torch.randn(3, 2, 4), torch.randn(3, 4).t(), x)),
        "windows": Case(windows, (a,)),
        "histogram": Case(histogram, (x,)),
        "unsigned": Case(unsigned, (torch.tensor([2**64 - 1, 3], dtype=torch.uint64),)),
    }


def build(case: Case) -> nn.Module:
    torch.manual_seed(1)
    module: nn.Module = type("Program", (Parts,), {"forward": case.forward})()
    return module.to(case.dtype).train(case.train)


def flat_tensors(outputs: Any) -> dict[int, Tensor]:
    """The outputs that are not None, by position."""
    leaves = enumerate(tree_leaves(outputs))
    return {i: torch.as_tensor(v).detach().clone().contiguous() for i, v in leaves if v is not None}


def main() -> None:
    folder = Path(__file__).parent / "programs"
    folder.mkdir(exist_ok=True)
    answers = {}
    for name, case in cases().items():
        program = torch.export.export(
            build(case),
            copy.deepcopy(case.args),
            case.kwargs,
            dynamic_shapes=case.dynamic_shapes,
            strict=case.strict,
        )
        if case.decompose:
            program = program.run_decompositions()
        (folder / f"{name}.pt2").write_bytes(exported_bytes(program))
        module = build(case)
        for call in range(2):
            outputs = module(*copy.deepcopy(case.args), **case.kwargs)
            for position, tensor in flat_tensors(outputs).items():
                answers[f"{name}/{call}/{position}"] = tensor
    save_file(answers, folder / "answers.safetensors")


if __name__ == "__main__":
    main()
