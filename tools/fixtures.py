"""Saves PyTorch models as fixtures: the same bytes every time, and no source paths.

Path("model.pt2").write_bytes(exported_bytes(torch.export.export(module, inputs)))
Path("model.pt").write_bytes(torchscript_bytes(torch.jit.script(module)))
"""

import io
import itertools
import json
import struct
import zipfile
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

_ALIGNMENT = 64  # PyTorch's own, which lets a reader map tensors in place.
_LOCAL_HEADER_BYTES = 30
_PADDING_HEADER = struct.Struct("<2sH")
# These hold source paths and object addresses.
_UNSTABLE_METADATA = ("stack_trace", "from_node")


def exported_bytes(program: torch.export.ExportedProgram) -> bytes:
    """`program` as a .pt2 archive."""
    saved = io.BytesIO()
    torch.export.save(program, saved)
    records = read_archive(saved.getvalue())
    graph = json.loads(records["models/model.json"], object_hook=_without_unstable_metadata)
    records["models/model.json"] = json.dumps(graph, separators=(",", ":")).encode()
    return write_archive(records)


def torchscript_bytes(module: torch.jit.ScriptModule) -> bytes:
    """`module`, scripted or traced, as a TorchScript file.

    TorchScript numbers the classes that a process compiles, so the bytes also depend on
    what was compiled before.
    """
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    return write_archive(
        {
            name: _with_sorted_constants(data) if name.endswith(".py") else data
            for name, data in read_archive(saved.getvalue()).items()
            if not name.endswith(".debug_pkl")
        }
    )


def randomize_batch_norms(module: nn.Module) -> None:
    """Gives every BatchNorm statistics and scales under which a wrong fold shows."""
    with torch.no_grad():
        for layer in module.modules():
            if not isinstance(layer, nn.modules.batchnorm._BatchNorm):
                continue
            if layer.running_mean is not None and layer.running_var is not None:
                layer.running_mean.normal_()
                layer.running_var.uniform_(0.3, 2.5)
            if layer.affine:
                layer.weight.uniform_(0.5, 2.0)
                layer.weight[1::2].neg_()
                layer.bias.normal_()


def read_archive(archive: bytes) -> dict[str, bytes]:
    """The records of one of PyTorch's zip files, by their name below the root folder."""
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        return {
            name.partition("/")[2]: file.read(name)
            for name in file.namelist()
            if not name.endswith("/serialization_id")
        }


def write_archive(records: Mapping[str, bytes]) -> bytes:
    """The reverse of read_archive(): sorted, aligned, uncompressed and undated."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name, data in sorted(records.items()):
            entry = zipfile.ZipInfo(f"archive/{name}")
            header = _LOCAL_HEADER_BYTES + len(entry.filename.encode()) + _PADDING_HEADER.size
            padding = -(archive.tell() + header) % _ALIGNMENT
            entry.extra = _PADDING_HEADER.pack(b"FB", padding) + bytes(padding)
            file.writestr(entry, data)
    return archive.getvalue()


def _without_unstable_metadata(item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key not in _UNSTABLE_METADATA}


def _with_sorted_constants(source: bytes) -> bytes:
    """TorchScript lists a class's constants in the order of a Python set."""
    runs = itertools.groupby(source.splitlines(keepends=True), lambda line: b" : Final[" in line)
    return b"".join(b"".join(sorted(lines) if constant else lines) for constant, lines in runs)
