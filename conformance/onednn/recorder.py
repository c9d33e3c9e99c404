"""What PyTorch does for the step of steps.proto."""

import torch

from conformance.freezing.recorder import has_passes
from tools.regen_goldens import model_steps, schema
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


@step("plan")
def plan(trial: Trial, action: Message) -> None:
    if has_passes(trial):
        graph = trial.model.subject.graph
        with trial.checking_pytorch(), torch.backends.mkldnn.flags(enabled=action.onednn):
            torch._C._jit_pass_inline(graph)
            torch._C._jit_pass_convert_frozen_ops_to_mkldnn(graph)
    for expected in action.pytorch:
        model_steps.count(trial, expected)
    twice = schema.new_message("onednn", "Call")
    twice.times = 2
    model_steps.call(trial, twice)
