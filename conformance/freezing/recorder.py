"""What PyTorch does for the steps of steps.proto."""

import torch
from torch.jit._recursive import wrap_cpp_module

from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, graft_only, step

_PASSES = {
    "concat_linear": "concat_frozen_linear",
    "fold_conv_add_or_sub": "fold_frozen_conv_add_or_sub",
    "fold_conv_batch_norm": "fold_frozen_conv_bn",
    "fold_conv_mul_or_div": "fold_frozen_conv_mul_or_div",
    "fold_linear_batch_norm": "fold_frozen_linear_bn",
    "transpose_linear": "transpose_frozen_linear",
}

graft_only("refused", "constant")


def has_passes(trial: Trial, cuda: bool = False) -> bool:
    """Whether PyTorch can transform the model. If not, it has no more say on structure."""
    if cuda or not isinstance(trial.model.subject, torch.jit.ScriptModule):
        trial.model.subject = None
    return trial.model.subject is not None


@step("freeze")
def freeze(trial: Trial, action: Message) -> None:
    if not has_passes(trial, action.cuda):
        return
    model, preserve = trial.model, list(action.preserve)
    with trial.checking_pytorch():
        frozen = wrap_cpp_module(torch._C._freeze_module(model.subject._c, preserve))
        if action.fold:
            methods = [name for name in preserve if frozen._c._has_method(name)]
            torch.jit.run_frozen_optimizations(frozen, action.optimize_numerics, methods)
        model.subject = frozen


@step("optimize")
def optimize(trial: Trial, _action: Message) -> None:
    trial.model.eager.eval()
    trial.model.subject = None


@step("frozen_pass")
def frozen_pass(trial: Trial, action: Message) -> None:
    if not has_passes(trial, action.cuda):
        return
    with trial.checking_pytorch():
        run_frozen_pass(trial.model.subject, action.name)


def run_frozen_pass(module: torch.jit.ScriptModule, name: str) -> None:
    """PyTorch's pass for the one that graft calls `name`; all of them for ""."""
    torch._C._jit_pass_inline(module.graph)
    if name:
        getattr(torch._C, f"_jit_pass_{_PASSES[name]}")(module.graph)
    else:
        torch.jit.run_frozen_optimizations(module)
