"""A contender in a process of its own, so that its memory and threads are its own too.

The process answers each line of tab-separated words with one line, and says "ready" first.

    load                  reads the model
    run INPUTS OUTPUTS    makes one call, from one safetensors file to another
    time N                answers with the seconds of N more calls on the same inputs
    stream FOLDER         answers with the seconds of one call on each of its files, in order
    weights               graft only: answers with the bytes of its packed weights
"""

import contextlib
import pathlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence

import numpy as np
import safetensors.numpy


class WorkerError(Exception):
    """The contender died. The message is the last line that it wrote."""


class Worker:
    """Stopped between requests: idle thread pools spin, which would slow whoever is next."""

    def __init__(self, command: Sequence[str | pathlib.Path], environment: dict[str, str]) -> None:
        with contextlib.ExitStack() as stack:
            folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._outputs = folder / "outputs.safetensors"
            self._log = folder / "log"
            self._process = stack.enter_context(
                subprocess.Popen(
                    command,
                    env=environment | {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stack.enter_context(self._log.open("w")),
                    text=True,
                )
            )
            stack.callback(self._process.kill)
            self._answer()
            self._idle_bytes = self._memory("VmRSS")
            self.close = stack.pop_all().close

    def first_result(self, inputs: pathlib.Path) -> tuple[np.ndarray, float]:
        """Loads the model and calls it. Returns the output, and the seconds until then."""
        start = time.perf_counter()
        self._ask("load")
        output = self.run(inputs)
        return output, time.perf_counter() - start

    def run(self, inputs: pathlib.Path) -> np.ndarray:
        """Returns the first output of one call."""
        self._ask("run", inputs, self._outputs)
        output: np.ndarray = safetensors.numpy.load_file(self._outputs)["0"]
        return output

    def time(self, calls: int) -> list[float]:
        """Returns the seconds that each of some calls takes."""
        return [float(word) for word in self._ask("time", calls).split()]

    def stream(self, folder: pathlib.Path) -> list[float]:
        """Returns the seconds that a call on each file of `folder` takes."""
        return [float(word) for word in self._ask("stream", folder).split()]

    def weight_bytes(self) -> int:
        """Returns the size of graft's packed weights."""
        return int(self._ask("weights"))

    def peak_bytes(self) -> int:
        """Returns the most resident memory so far, above that before loading."""
        return self._memory("VmHWM") - self._idle_bytes

    def _memory(self, field: str) -> int:
        status = pathlib.Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])

    @contextlib.contextmanager
    def _awake(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGCONT)
        yield
        self._process.send_signal(signal.SIGSTOP)

    def _ask(self, *words: object) -> str:
        with self._awake():
            print(*words, sep="\t", file=self._process.stdin, flush=True)
            return self._answer()

    def _answer(self) -> str:
        assert self._process.stdout is not None
        line: str = self._process.stdout.readline()
        if not line:
            lines = self._log.read_text(errors="replace").strip().splitlines()
            raise WorkerError(lines[-1] if lines else f"exit status {self._process.wait()}")
        return line
