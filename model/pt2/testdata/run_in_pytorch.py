"""Puts the archives that graft saved through stock PyTorch.

    python run_in_pytorch.py FOLDER

For each NAME.pt2 there, calls it twice on its sample inputs and writes the outputs, keyed
CALL/POSITION, to NAME.safetensors; saves it again as NAME.resaved; and writes the traceback of
any failure to NAME.error.
"""

import copy
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch.utils._pytree import _register_namedtuple, tree_leaves


class Pair(NamedTuple):
    """The class that programs/named_tuple.pt2 refers to."""

    left: torch.Tensor
    right: torch.Tensor


@dataclass
class Batch:
    """The class that programs/guarded_fields.pt2 refers to."""

    rows: torch.Tensor
    mask: torch.Tensor | None = None


def run(path: Path) -> None:
    program = torch.export.load(path)
    with path.with_suffix(".resaved").open("wb") as file:
        torch.export.save(program, file)
    module = program.module()
    outputs = {}
    for call in range(2):
        args, kwargs = copy.deepcopy(program.example_inputs)
        for position, leaf in enumerate(tree_leaves(module(*args, **kwargs))):
            if leaf is not None:
                outputs[f"{call}/{position}"] = torch.as_tensor(leaf).detach().clone().contiguous()
    save_file(outputs, path.with_suffix(".safetensors"))


def main() -> None:
    _register_namedtuple(Pair, serialized_type_name="make_programs.Pair")
    torch.export.register_dataclass(Batch, serialized_type_name="make_programs.Batch")
    torch.serialization.add_safe_globals([Pair, Batch])
    for path in sorted(Path(sys.argv[1]).glob("*.pt2")):
        try:
            run(path)
        except Exception:
            path.with_suffix(".error").write_text(traceback.format_exc())


if __name__ == "__main__":
    main()
