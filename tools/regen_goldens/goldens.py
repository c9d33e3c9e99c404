"""Golden files: recording, reading, writing and comparing them."""

import collections
import difflib
import gzip
import importlib
import json
import math
import pickle
import pickletools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from google.protobuf.message import DecodeError

from tools import fixtures
from tools.regen_goldens import schema, values
from tools.regen_goldens.schema import CaseName, Message
from tools.regen_goldens.trial import RecordingError, Trial

_VERSION = 1
_DRIFT = values.Drift(1e-5)
_ZIP_SIGNATURE = b"PK\x03\x04"
_DIFF_LINES = 12
_FLOAT = re.compile(r"(\d+\.\d+(?:e[-+]?\d+)?)")


def record(name: CaseName) -> Message:
    """Runs a case on PyTorch at each point of its grid."""
    importlib.import_module("tools.regen_goldens.model_steps")
    if (schema.CORPUS / name.concern / "recorder.py").exists():
        importlib.import_module(f"conformance.{name.concern}.recorder")
    golden = schema.new_message(name.concern, "Golden")
    golden.version = _VERSION
    golden.pytorch_version = torch.__version__.partition("+")[0]
    failures = []
    for variant in schema.variants(name.concern, schema.read_cases(name.concern)[name]):
        torch.manual_seed(0)
        try:
            Trial(variant, golden.recording.add(point=variant.point)).run()
        except RecordingError as error:
            failures.append(f"{variant.point}: {error}".removeprefix(": "))
    if failures:
        raise RecordingError("\n".join(failures))
    return golden


def read(name: CaseName) -> Message | None:
    """None if the file is missing or damaged."""
    golden = schema.new_message(name.concern, "Golden")
    try:
        golden.ParseFromString(gzip.decompress(name.golden.read_bytes()))
    except (OSError, EOFError, zlib.error, DecodeError):
        return None
    return golden


def write(name: CaseName, golden: Message) -> None:
    name.golden.parent.mkdir(parents=True, exist_ok=True)
    partial = name.golden.with_suffix(".partial")
    partial.write_bytes(gzip.compress(golden.SerializeToString(deterministic=True), mtime=0))
    partial.replace(name.golden)


def observations(golden: Message) -> dict[str, Any]:
    """Everything in `golden`, under names such as "bias=True outputs#2"."""
    result: dict[str, Any] = {"version": golden.version, "PyTorch": golden.pytorch_version}
    for recording in golden.recording:
        seen: collections.Counter[str] = collections.Counter()
        result[f"{recording.point} observations".strip()] = len(recording.observation)
        for each in recording.observation:
            seen[each.name] += 1
            label = f"{recording.point} {each.name}#{seen[each.name]}".strip()
            result[label] = values.restore(each.datum)
    return result


def extract(name: CaseName, golden: Message, folder: Path) -> Iterator[Path]:
    """Writes the files that `golden` holds, such as models, below `folder`."""
    for label, value in observations(golden).items():
        if isinstance(value, bytes):
            path = folder / str(name) / label.replace(" ", ".").replace("/", "_")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(value)
            yield path


def differences(stored: Message, fresh: Message) -> Iterator[str]:
    """What recording again has changed, beyond the last bits of floats."""
    return _entry_differences(observations(stored), observations(fresh), "")


def _entry_differences(stored: dict[str, Any], fresh: dict[str, Any], prefix: str) -> Iterator[str]:
    for label in stored | fresh:
        where = prefix + label
        if label not in fresh:
            yield f"{where}: no longer recorded"
        elif label not in stored:
            yield f"{where}: new"
        elif isinstance(stored[label], bytes) and isinstance(fresh[label], bytes):
            yield from _file_differences(stored[label], fresh[label], where)
        else:
            yield from values.differences(stored[label], fresh[label], _DRIFT, where)


def _file_differences(stored: bytes, fresh: bytes, where: str) -> Iterator[str]:
    if stored == fresh:
        return
    if stored.startswith(_ZIP_SIGNATURE) and fresh.startswith(_ZIP_SIGNATURE):
        archives = fixtures.read_archive(stored), fixtures.read_archive(fresh)
        yield from _entry_differences(*archives, f"{where} ")
    elif len(stored) == len(fresh) and _same_floats(stored, fresh):
        return
    elif (stored_lines := _lines(stored)) and (fresh_lines := _lines(fresh)):
        if len(stored_lines) == len(fresh_lines):
            pairs = zip(stored_lines, fresh_lines, strict=True)
            fresh_lines = [old if _same_line(old, new) else new for old, new in pairs]
        if diff := list(difflib.unified_diff(stored_lines, fresh_lines, n=1, lineterm="")):
            yield "\n".join([f"{where}:", *diff[2 : 2 + _DIFF_LINES]])
    else:
        yield f"{where}: the content differs ({len(stored)} bytes against {len(fresh)})"


def _lines(data: bytes) -> list[str]:
    """Empty unless `data` is text or a pickle."""
    try:
        if data.startswith(pickle.PROTO):
            return [f"{code.name} {argument!r}" for code, argument, _ in pickletools.genops(data)]
        text = data.decode()
        if text.startswith('{"'):
            text = json.dumps(json.loads(text), indent=1)
    except ValueError:
        return []
    return [] if "\0" in text else text.splitlines()


def _same_line(stored: str, fresh: str) -> bool:
    """True if only the last digits of floats differ, as a calibrated scale's may."""
    left, right = _FLOAT.split(stored), _FLOAT.split(fresh)
    return left[::2] == right[::2] and all(
        math.isclose(float(old), float(new), rel_tol=_DRIFT.share)
        for old, new in zip(left[1::2], right[1::2], strict=True)
    )


def _same_floats(stored: bytes, fresh: bytes) -> bool:
    """An archive keeps a tensor's dtype apart from its bytes, so both widths are tried."""
    for dtype in (torch.float32, torch.float64):
        if len(stored) % dtype.itemsize != 0:
            continue
        left, right = (values.tensor_from_bytes(data, dtype) for data in (stored, fresh))
        # Other data, read as these floats, has absurd magnitudes.
        plausible = 1e-9 < left.nan_to_num(0, 0, 0).abs().max() < 1e9
        if plausible and not values.tensor_difference(left, right, _DRIFT):
            return True
    return False
