"""What PyTorch does for the steps of steps.proto."""

import copy

import torch

from tools import fixtures
from tools.regen_goldens.schema import Message
from tools.regen_goldens.trial import Trial, step


@step("mode")
def mode(trial: Trial, action: Message) -> None:
    eager = trial.model.eager
    kept = trial.state.setdefault("kept", {})
    kept |= {name: eager.get_submodule(name).training for name in action.keep}
    eager.train(action.train)
    for name, training in kept.items():
        eager.get_submodule(name).train(training)
    trial.model.subject = None


@step("seeded_call")
def seeded_call(trial: Trial, _action: Message) -> None:
    model = trial.model
    for seed in (1, 2):
        torch.manual_seed(seed)
        with torch.no_grad():
            trial.record("outputs", model.eager(*copy.deepcopy(model.inputs)))
    trial.record("buffers", dict(model.eager.named_buffers()))


@step("argument")
def argument(trial: Trial, action: Message) -> None:
    op = action.exported_op or action.op
    program = _fresh_export(trial)
    with trial.checking_pytorch():
        (call,) = [node for node in program.graph.nodes if str(node.target).startswith(f"{op}.")]
        arguments = call.normalized_arguments(program, normalize_to_only_use_kwargs=True)  # type: ignore[arg-type]
        assert arguments is not None
        found = repr(arguments.kwargs[action.name])
        assert found == getattr(action, "is"), f"{action.name} is {found}"


@step("like_export")
def like_export(trial: Trial, _action: Message) -> None:
    trial.record("export", fixtures.exported_bytes(_fresh_export(trial)))


def _fresh_export(trial: Trial) -> torch.export.ExportedProgram:
    program = torch.export.export(copy.deepcopy(trial.model.eager), trial.model.inputs)
    is_decomposed = trial.parameters.get("format") == "decomposed"
    return program.run_decompositions() if is_decomposed else program
