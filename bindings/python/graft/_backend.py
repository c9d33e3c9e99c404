"""The back end of `torch.compile(module, backend="graft")`."""

import collections
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from graft import _tracing
from graft._engine import engine_options
from graft._errors import Error, FallbackWarning, InvalidArgumentError, warn
from graft._graph_text import graph_text
from graft._library import native

_OPTIONS = ("precision", "onednn", "winograd", "measure", "max_plans")
_MODES = {"default": False, "reduce-overhead": False}
_MODES |= {"max-autotune": True, "max-autotune-no-cudagraphs": True}
# A weight that is replaced by a new tensor this often is an input like any other.
_MOST_REPLACEMENTS = 2


def _stay_with_pytorch(cause: object) -> None:
    warn(f"graft leaves a graph with PyTorch: {cause}", FallbackWarning)


class _Compiled:
    """One graph. Modules of one class share it, each with its own weights and engine."""

    def __init__(
        self,
        original: fx.GraphModule,
        traced: fx.GraphModule,
        weights: Sequence[int],
        options: native.EngineOptions,
    ) -> None:
        self._original, self._traced, self._options = original, traced, options
        self._failed = False
        self._replacements: collections.Counter[int] = collections.Counter()
        self._choose_weights(weights)

    def _choose_weights(self, weights: Sequence[int]) -> None:
        self._text, self._constants = graph_text(self._traced, weights)
        count = len(self._traced.graph.find_nodes(op="placeholder"))
        self._weights = weights
        self._inputs = sorted(set(range(count)) - set(weights))
        # By the ids of their weights. An engine goes as soon as one of these does.
        self._engines: dict[tuple[int, ...], tuple[native.TracedGraph, list[Any]]] = {}
        self._last: list[weakref.ref[torch.Tensor]] = []

    def _note_replacements(self, args: Sequence[Any]) -> None:
        """Stops packing a buffer that the module assigns anew, such as a running total."""
        last = dict(zip(self._weights, (weight() for weight in self._last), strict=False))
        if any(args[position] is weight for position, weight in last.items()):
            self._replacements.update(
                position
                for position in last
                if args[position] is not last[position]
                and not isinstance(args[position], torch.nn.Parameter)
                and last[position] is None
            )
        kept = [p for p in self._weights if self._replacements[p] < _MOST_REPLACEMENTS]
        if len(kept) < len(self._weights):
            self._choose_weights(kept)

    def engine_for(self, args: Sequence[Any]) -> native.TracedGraph:
        weights = [args[position] for position in self._weights]
        key = tuple(map(id, weights))
        known = self._engines.get(key)
        if known and known[0].serves(weights + self._constants):
            return known[0]
        self._note_replacements(args)
        weights = [args[position] for position in self._weights]
        key, engines = tuple(map(id, weights)), self._engines
        if any(weight.is_shared() for weight in weights):
            raise Error("its weights are in shared memory, where another process may change them")
        engine = native.TracedGraph(self._text, weights + self._constants, self._options)
        self._last = [weakref.ref(weight, lambda _: engines.pop(key, None)) for weight in weights]
        engines[key] = engine, self._last
        return engine

    def __call__(self, *args: Any) -> Any:
        if self._failed:
            return self._original(*args)
        engine = None
        try:
            engine = self.engine_for(args)
            return engine.run([args[position] for position in self._inputs])
        except (Error, TypeError) as error:
            if engine is not None and engine.writes():
                raise  # A second try would write twice.
            cause = str(error)
        results = self._original(*args)  # If the inputs are at fault, PyTorch raises its own error.
        self._failed = True
        _stay_with_pytorch(cause)
        return results


def compile_graph(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Serves a graph of TorchDynamo's on an engine or, with a warning, leaves it as it is."""
    for name in options or {}:
        if name not in _OPTIONS:
            raise InvalidArgumentError(f"graft has no option {name!r}, only {', '.join(_OPTIONS)}")
    if (mode := mode or "default") not in _MODES:
        raise InvalidArgumentError(f"graft has no mode {mode!r}, only {', '.join(_MODES)}")
    chosen = engine_options(**({"measure": _MODES[mode]} | (options or {})))
    try:
        traced = _tracing.trace(graph, example_inputs)
        return _Compiled(graph, traced, _tracing.weights_of(graph, example_inputs), chosen)
    except Error as error:
        _stay_with_pytorch(error)
        return graph.forward
