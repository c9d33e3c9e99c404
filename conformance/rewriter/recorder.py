"""What FX does for the steps of steps.proto."""

import torch
from torch.fx.subgraph_rewriter import replace_pattern_with_filters

from tools import fixtures
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


@step("replace")
def replace(trial: Trial, action: Message) -> None:
    modules = []
    for part in ("pattern", "replacement"):
        program = torch.export.export(*trial.build(getattr(action, part)))
        trial.record(part, fixtures.exported_bytes(program))
        modules.append(program.module(check_guards=False))
    model = trial.model
    if not isinstance(model.subject, torch.export.ExportedProgram):
        model.subject = None
        return
    with trial.checking_pytorch():
        model.subject = model.subject.module(check_guards=False)
        replace_pattern_with_filters(
            model.subject, modules[0], modules[1], ignore_literals=action.ignore_literals
        )
        model.subject.graph.lint()
