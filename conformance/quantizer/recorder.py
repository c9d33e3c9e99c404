"""What PyTorch answers to the steps of steps.proto."""

import itertools

import torch
from torch.ao import quantization

from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step

_OBSERVERS = {"HISTOGRAM": quantization.HistogramObserver, "MIN_MAX": quantization.MinMaxObserver}


def _observe(kind: str, batches: list[torch.Tensor], symmetric: bool, seven: bool) -> list[float]:
    watcher = _OBSERVERS[kind](
        dtype=torch.qint8 if symmetric else torch.quint8,
        qscheme=torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine,
        reduce_range=seven,
    )
    for batch in batches:
        watcher(batch)
    return [float(number) for number in watcher.calculate_qparams()]


@step("observer")
def observer(trial: Trial, action: Message) -> None:
    batches = trial.build(f"distributions.{action.batches}")
    trial.record("batches", batches)
    finite = [batch[batch.isfinite()] for batch in batches]
    for symmetric, seven in itertools.product((False, True), repeat=2):
        trial.record("parameters", _observe(action.observer, finite, symmetric, seven))
    with trial.checking_pytorch():
        scale, _ = _observe(action.observer, batches, symmetric=False, seven=False)
        assert scale < torch.inf, "the scale is infinite"


@step("quantize_model")
def quantize_model(trial: Trial, _action: Message) -> None:
    trial.model.subject = None


@step("output_sqnr")
def output_sqnr(trial: Trial, _action: Message) -> None:
    with torch.no_grad():
        trial.record("output", trial.model.eager(*trial.model.inputs))


@step("rounded_weight")
def rounded_weight(trial: Trial, action: Message) -> None:
    weight = next(trial.model.eager.parameters()).detach()
    per_tensor = action.per_tensor == "true"
    scheme = f"per_{'tensor' if per_tensor else 'channel'}_"
    scheme += "affine" if action.affine == "true" else "symmetric"
    kind = quantization.MinMaxObserver if per_tensor else quantization.PerChannelMinMaxObserver
    limits = {"quant_min": -action.limit, "quant_max": action.limit}
    watcher = kind(dtype=torch.qint8, qscheme=getattr(torch, scheme), **limits)
    watcher(weight)
    scales, zero_points = (part.expand(len(weight)) for part in watcher.calculate_qparams())
    rounded = torch.fake_quantize_per_channel_affine(weight, scales, zero_points.int(), 0, **limits)
    trial.record("weight", rounded)
