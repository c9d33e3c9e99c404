"""The corpus's protocol buffers, and the cases that are written in them."""

import dataclasses
import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_encoding,
    text_format,
)

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT / "conformance"

# The classes are made at run time, so that no generated Python has to be kept in step.
Message: TypeAlias = Any


class CorpusError(Exception):
    """A file of the corpus, or the command line, is wrong."""


@dataclasses.dataclass(frozen=True)
class Variant:
    """A case at one point of its grid."""

    concern: str
    point: str
    parameters: dict[str, str]
    steps: list[Message]
    divergence: Message | None


@dataclasses.dataclass(frozen=True)
class CaseName:
    concern: str
    suite: str
    case: str

    def __str__(self) -> str:
        return f"{self.concern}/{self.suite}/{self.case}"

    @property
    def golden(self) -> Path:
        return CORPUS / self.concern / "goldens" / self.suite / f"{self.case}.binpb.gz"


def concerns() -> list[str]:
    return sorted(folder.parent.name for folder in CORPUS.glob("*/cases"))


def new_message(concern: str, name: str) -> Message:
    descriptor = _pool(concern).FindMessageTypeByName(f"graft.conformance.{name}")
    return message_factory.GetMessageClass(descriptor)()


def read_text_proto(concern: str, name: str, path: Path) -> Message:
    try:
        return text_format.Parse(path.read_text("utf-8"), new_message(concern, name))
    except text_format.ParseError as error:
        raise CorpusError(f"{path.relative_to(ROOT)}:{error}") from None


@functools.cache
def read_cases(concern: str) -> dict[CaseName, Message]:
    cases = {}
    for path in sorted((CORPUS / concern / "cases").glob("*.textproto")):
        for case in read_text_proto(concern, "Suite", path).case:
            name = CaseName(concern, path.stem, case.name)
            if name in cases:
                raise CorpusError(f"there are two cases called {name}")
            cases[name] = case
    return cases


def variants(concern: str, case: Message) -> list[Variant]:
    axes = {
        axis.name: [*axis.values, *(str(index) for index in range(axis.count))]
        for axis in case.grid
    }
    result = []
    for values in itertools.product(*axes.values()):
        parameters = dict(zip(axes, values, strict=True))
        steps = [_fill_in(step, parameters) for step in case.step if _holds(step.when, parameters)]
        divergence = next((each for each in case.divergence if _holds(each.when, parameters)), None)
        point = ",".join(f"{name}={value}" for name, value in parameters.items())
        result.append(Variant(concern, point, parameters, steps, divergence))
    return result


def _holds(condition: Iterable[str], parameters: Mapping[str, str]) -> bool:
    for clause in condition:
        axis, _, values = clause.partition("=")
        if axis not in parameters:
            raise CorpusError(f"the condition {clause!r} names no axis")
        if parameters[axis] not in values.split("|"):
            return False
    return True


def _fill_in(step: Message, parameters: Mapping[str, str]) -> Message:
    text = text_format.MessageToString(step)
    for name, value in parameters.items():
        text = text.replace(f"${{{name}}}", text_encoding.CEscape(value, False))
    return text_format.Parse(text, type(step)())


@functools.cache
def _pool(concern: str) -> descriptor_pool.DescriptorPool:
    """The schema, with the concern's .proto files and whatever they import."""
    sources = [*CORPUS.glob("*.proto"), *(CORPUS / concern).glob("*.proto")]
    with tempfile.NamedTemporaryFile() as output:
        protoc = subprocess.run(
            [
                Path(sys.executable).with_name("protoc"),
                f"--proto_path=graft={ROOT}",
                "--include_imports",
                f"--descriptor_set_out={output.name}",
                *(f"graft/{source.relative_to(ROOT)}" for source in sources),
            ],
            capture_output=True,
            text=True,
        )
        if protoc.returncode != 0:
            raise CorpusError(protoc.stderr.strip())
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(output.name).read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    message_factory.GetMessageClassesForFiles([file.name for file in files], pool)
    return pool
