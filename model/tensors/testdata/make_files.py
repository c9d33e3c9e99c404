"""Writes the tensor files, and the files mistaken for models, that the tests read.

    tools/python model/tensors/testdata/make_files.py

Wherever a file holds `x`, it is the 2 x 3 tensor of 0 to 5.
"""

import collections
import dataclasses
import os
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file


class RunsCode:
    """Unpickling this in Python calls a function."""

    def __reduce__(self) -> tuple[object, ...]:
        return (os.getpid, ())


class Tokens(collections.UserDict[str, torch.Tensor]):
    """Is pickled as a tokenizer's result is, with something unreadable beside its data."""

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self.data, "encodings": [b"opaque"]}


class Picture(torch.Tensor):
    """A subclass with data of its own, as torchvision's Image is."""


class Table(dict[str, torch.Tensor]):
    """A mapping of a library's own."""


@dataclasses.dataclass
class Plain:
    x: torch.Tensor


@dataclasses.dataclass(slots=True)
class Slotted:
    x: torch.Tensor


def write_numpy() -> None:
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save("plain.npy", x)
    np.save("fortran.npy", np.asfortranarray(x))
    np.save("big_endian.npy", x.astype(">f4"))
    np.save("big_endian_complex.npy", (x + 1j).astype(">c8"))
    np.save("float64.npy", x.astype(np.float64))
    np.save("objects.npy", np.array([None, 1]))
    np.save("strings.npy", np.array(["a"]))
    with Path("version_3.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))
    np.savez("positional.npz", x, x > 2)
    np.savez_compressed("compressed.npz", mask=x > 2, x=x)


def write_torch() -> None:
    x = torch.arange(6.0).reshape(2, 3)
    save_file({"x": x, "mask": x > 2}, "named.safetensors", metadata={"format": "pt"})
    torch.save(torch.nn.Parameter(x), "parameter.pt")
    torch.save(x, "protocol_5.pt", pickle_protocol=5)
    torch.save((x, x > 2), "tuple.pt")
    torch.save(collections.OrderedDict(mask=x > 2, x=x), "dict.pt")
    torch.save(((x,), {"mask": x > 2}), "args_and_kwargs.pt")
    torch.save([x.t(), x[1, 1:], x.to(torch.uint16), -(2**40), 0.5, None, "é"], "views.pt")
    torch.save([x, RunsCode()], "runs_code.pt")
    torch.save(x.to_sparse(), "sparse.pt")
    torch.save(Tokens(mask=x > 2, x=x), "tokens.pt")
    torch.save(x.as_subclass(Picture), "subclass.pt")
    torch.save([Table(x=x), Plain(x), Slotted(x), types.SimpleNamespace(x=x)], "objects.pt")
    torch.save(([1, 2], {3: [0.5]}), "typed.pt")

    linear = torch.nn.Linear(2, 2)
    torch.save(linear.state_dict(), "state_dict.pt")
    torch.save(linear, "module.pt")
    torch.save(linear.state_dict(), "legacy.pt", _use_new_zipfile_serialization=False)


def main() -> None:
    folder = Path(sys.argv[0]).parent / "files"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    torch.manual_seed(0)
    write_numpy()
    write_torch()


if __name__ == "__main__":
    main()
