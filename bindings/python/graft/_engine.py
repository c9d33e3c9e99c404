"""Running a model."""

from typing import Any, Literal, Self

from graft import _arguments, _calls
from graft._errors import warn
from graft._library import native
from graft._model import Model, ModelLike
from graft._reports import Plan


def engine_options(
    *,
    precision: str = "f32",
    method: str = "",
    onednn: bool = True,
    winograd: bool = True,
    measure: bool = False,
    max_plans: int = 16,
) -> native.EngineOptions:
    bfloat16 = _arguments.choice("precision", precision, ("f32", "bf16")) == "bf16"
    if bfloat16 and not native.has_bfloat16():
        warn("this processor has no bfloat16 instructions, so the model runs in float32")
        bfloat16 = False
    max_plans = _arguments.count("max_plans", max_plans)
    return native.EngineOptions(method, bfloat16, onednn, winograd, measure, max_plans)


class _Runner:
    _native: native.Engine | native.Session
    _nest: _calls.Nest

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Makes one call, without autograd and without the GIL.

        Arguments and results nest as the original module's do, and tensors are not copied.
        """
        return self._nest(self._native.run(args, kwargs))

    def describe(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Makes one call on a copy of the inputs, and returns the steps that it took."""
        return Plan._of(self._native.plan(args, kwargs, 0), timed=False)

    def profile(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The same, with each step timed over ten further calls."""
        return Plan._of(self._native.plan(args, kwargs, 10), timed=True)

    def eval(self) -> Self:
        """Does nothing, so that an evaluation loop for modules takes an engine too."""
        return self


class Engine(_Runner):
    """Runs a model on graft's tuned kernels, with `torch.get_num_threads()` threads.

    The first call with each shape makes a plan. Several threads may call at once. If the model
    writes buffers, the engine has its own copy of them, and calls take turns.

    Args:
        model: The model, which need not be optimized.
        precision: "bf16" allows bfloat16 products with float32 sums.
        method: Which method of a TorchScript module to run. By default, `forward`.
        onednn: If false, every operator runs on LibTorch.
        winograd: If false, convolutions use the direct algorithm, which rounds a little less.
        measure: Chooses between a layer's kernels by timing them.
        max_plans: How many input shapes keep their plan.
    """

    _native: native.Engine

    def __init__(
        self,
        model: ModelLike,
        *,
        precision: Literal["f32", "bf16"] = "f32",
        method: str = "",
        onednn: bool = True,
        winograd: bool = True,
        measure: bool = False,
        max_plans: int = 16,
    ) -> None:
        options = engine_options(
            precision=precision,
            method=method,
            onednn=onednn,
            winograd=winograd,
            measure=measure,
            max_plans=max_plans,
        )
        loaded = Model(model)._native
        self._native = native.Engine(loaded, options)
        self._nest = _calls.nesting_of(loaded)


class Session(_Runner):
    """One caller's series of calls, such as one conversation with a language model.

    It has its own copy of the buffers that the model writes, and shares the engine's weights and
    plans. Sessions of one engine may run at once. A call that fails leaves the state as it was.

    Args:
        engine: An engine, whose state the session starts from; or a model, for a new engine.
    """

    _native: native.Session

    def __init__(self, engine: "Engine | ModelLike") -> None:
        if not isinstance(engine, Engine):
            engine = Engine(engine)
        self._native = native.Session(engine._native)
        self._nest = engine._nest

    def reset(self) -> None:
        """Starts over from the state that the engine has now."""
        self._native.reset()

    def copy(self) -> "Session":
        """Returns a session that goes on from this one's state, apart from it."""
        twin = Session.__new__(Session)
        twin._native, twin._nest = self._native.copy(), self._nest
        return twin

    __copy__ = copy
