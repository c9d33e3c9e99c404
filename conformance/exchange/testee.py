"""The program under test, as a process that may crash or hang."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from conformance.exchange import wire
from tools.regen_goldens.schema import Message

_CHUNK = 1 << 16


class BrokenError(Exception):
    """The program gave no response. The next request starts it afresh."""


class Testee:
    def __init__(self, command: Sequence[str], timeout: float) -> None:
        self._command = command
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: Message) -> Message:
        if self._process is None:
            # In a group of its own, so that what a script starts ends with it.
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
            )
        assert self._process.stdin is not None and self._process.stdout is not None
        to_program, from_program = self._process.stdin.fileno(), self._process.stdout.fileno()
        deadline = time.monotonic() + self._timeout
        try:
            _write(to_program, wire.frame(request), deadline)
            response = wire.receive("Response", lambda size: _read(from_program, size, deadline))
        except TimeoutError:
            self.stop(0)
            raise BrokenError(f"no response in {self._timeout:g} s") from None
        except DecodeError:
            self.stop(0)
            raise BrokenError("the program wrote something that is no Response") from None
        except BrokenPipeError:
            response = None
        if response is None:
            raise BrokenError(f"the program ended, with status {self.stop(1)}")
        return response

    def stop(self, patience: float = 10) -> int | None:
        """Closes the program's input, and kills it if it has not ended in `patience` seconds."""
        process, self._process = self._process, None
        if process is None:
            return None
        with process:
            assert process.stdin is not None
            process.stdin.close()
            try:
                process.wait(patience)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        return process.returncode


def _wait(readable: list[int], writable: list[int], deadline: float) -> None:
    if not any(select.select(readable, writable, [], max(deadline - time.monotonic(), 0))):
        raise TimeoutError


def _write(descriptor: int, data: bytes, deadline: float) -> None:
    os.set_blocking(descriptor, False)
    rest = memoryview(data)
    while rest:
        _wait([], [descriptor], deadline)
        rest = rest[os.write(descriptor, rest) :]


def _read(descriptor: int, size: int, deadline: float) -> bytes:
    data = bytearray()
    while len(data) < size:
        _wait([descriptor], [], deadline)
        chunk = os.read(descriptor, min(size - len(data), _CHUNK))
        if not chunk:
            break
        data += chunk
    return bytes(data)
