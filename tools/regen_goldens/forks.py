"""Calls a function in forks of this process. A Pool would wait forever for one that crashes."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import connection
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def run_each(
    function: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int
) -> Iterator[tuple[_Item, _Result | None]]:
    """Yields each item with its result as that comes, or with None if its fork died."""
    context = multiprocessing.get_context("fork")
    waiting = list(reversed(items))
    running: dict[Any, tuple[_Item, Any]] = {}
    while waiting or running:
        while waiting and len(running) < jobs:
            item = waiting.pop()
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(target=_answer, args=(function, item, writer), daemon=True)
            process.start()
            writer.close()
            running[reader] = item, process
        ready: Any = connection.wait(list(running))[0]
        item, process = running.pop(ready)
        with ready:
            try:
                result = ready.recv()
            except EOFError:
                result = None
        # It may be waiting for PyTorch's threads to end.
        process.kill()
        process.join()
        yield item, result


def _answer(function: Callable[[_Item], object], item: _Item, pipe: connection.Connection) -> None:
    pipe.send(function(item))
