"""Shows how far a job is."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

Callback = Callable[[str, int, int], object]
Progress = bool | Callback

_DELAY_SECONDS = 0.5  # A stage that is quicker shows no bar.


class _Bars:
    """A tqdm bar for the stage that is under way."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or stage != self._stage or done < self._bar.n:
            from tqdm.auto import tqdm  # In a notebook, this import is slow.

            self.close()
            self._stage = stage
            self._bar = tqdm(desc=stage, total=total or None, leave=False, delay=_DELAY_SECONDS)
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextlib.contextmanager
def shown(progress: Progress) -> Iterator[Callback]:
    if callable(progress):
        yield progress
    elif progress:
        with contextlib.closing(_Bars()) as bars:
            yield bars
    else:
        yield lambda stage, done, total: None
