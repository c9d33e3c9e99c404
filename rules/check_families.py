"""Applies transformers.rules to tiny models of several families, in every form.

    tools/python --peers rules/check_families.py llama qwen2 gemma gpt2 bert
    tools/python --peers rules/check_families.py --fixtures rules/testdata

Each family is exported in float32 and bfloat16, decomposed and not, with a fixed and a
dynamic length. The rules must find every norm, attention and group of projections, and the
result, loaded in PyTorch, must agree with the eager model. The exit status is 1 if not.
"""

import argparse
import collections
import dataclasses
import itertools
import pathlib
import sys
import tempfile

import torch
import transformers

from tools import fixtures
from tools.models import command, files

_RULES = files.ROOT / "rules/transformers.rules"
# As shares of the largest output. The second is four units in the last place.
_TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 2**-5}


@dataclasses.dataclass(frozen=True)
class Form:
    """One way to export a family."""

    family: str
    dtype: torch.dtype
    decomposed: bool
    dynamic: bool
    attention: str = "eager"

    def __str__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        words = ["decomposed"] * self.decomposed + ["dynamic"] * self.dynamic
        return "_".join([self.family, self.attention, dtype, *words])


_FIXTURES = (
    Form("llama", torch.bfloat16, decomposed=True, dynamic=True),
    Form("qwen2", torch.float32, decomposed=True, dynamic=False, attention="sdpa"),
    Form("gemma", torch.bfloat16, decomposed=False, dynamic=False),
    Form("gpt2", torch.float32, decomposed=False, dynamic=True),
    Form("bert", torch.float32, decomposed=True, dynamic=True),
)


class Encoder(torch.nn.Module):
    """A seeded model that returns its last hidden state."""

    def __init__(self, form: Form, layers: int) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(form.family)
        sizes = {
            "vocab_size": 32,
            "hidden_size": 16,
            "intermediate_size": 24,
            "num_hidden_layers": layers,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 4,
            "max_position_embeddings": 32,
            "pad_token_id": 0,
            "use_cache": False,
        }
        for name, size in sizes.items():
            if hasattr(config, name):
                setattr(config, name, size)
        torch.manual_seed(0)
        self.model = transformers.AutoModel.from_config(config, attn_implementation=form.attention)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.add_(0.1 * torch.randn_like(parameter))
        self.eval().to(form.dtype)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def inputs_of(length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Two sequences, of which the second is padded."""
    mask = torch.ones(2, length, dtype=torch.long)
    mask[1, -2:] = 0
    return torch.randint(1, 32, (2, length)), mask


def exported(model: Encoder, form: Form) -> bytes:
    """`model` as a .pt2."""
    length = {1: torch.export.Dim("length", min=2, max=30)}
    shapes = (length, length) if form.dynamic else None
    program = torch.export.export(model, inputs_of(7), dynamic_shapes=shapes)
    return fixtures.exported_bytes(program.run_decompositions() if form.decomposed else program)


def expected_rewrites(model: Encoder, form: Form, layers: int) -> collections.Counter[str]:
    """Counts, from the modules, what each rule should find."""
    counts = collections.Counter(attention=layers * (form.attention == "eager" or form.decomposed))
    for name, module in model.named_modules():
        counts["rms_norm"] += type(module).__name__.endswith("RMSNorm")
        counts["merge_linears"] += name.endswith((".q_proj", ".query", ".q_lin", ".gate_proj"))
    return +counts


def check(form: Form, binaries: pathlib.Path, folder: pathlib.Path) -> str:
    """Returns "ok" and the error, or what is wrong."""
    layers = 2
    model = Encoder(form, layers)
    before, after = folder / "before.pt2", folder / "after.pt2"
    before.write_bytes(exported(model, form))
    flags = ("--rules", _RULES, "--assume", "finite,no_row_masked", "-o", after)
    try:
        fired = command.graft(binaries, "rewrite", before, *flags)["rules"]
    except command.CommandError as error:
        return str(error)
    if fired != (expected := dict(expected_rewrites(model, form, layers))):
        return f"found {fired}, not {expected}"
    inputs = inputs_of(11 if form.dynamic else 7)
    with torch.no_grad():
        eager = model(*inputs).float()
        rewritten = torch.export.load(after).module()(*inputs).float()
    share = float((rewritten - eager).abs().max() / eager.abs().max())
    return f"{'ok' if share <= _TOLERANCES[form.dtype] else 'differs'}, {share:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", help="model types of transformers")
    parser.add_argument("--attention", choices=("eager", "sdpa"), default="eager")
    parser.add_argument("--binaries", type=pathlib.Path, help="in place of a fresh bazel-bin")
    parser.add_argument("--fixtures", type=pathlib.Path, help="write the tests' models here")
    arguments = parser.parse_args()
    if arguments.fixtures:
        for form in _FIXTURES:
            (arguments.fixtures / f"{form}.pt2").write_bytes(exported(Encoder(form, 1), form))
        return 0
    binaries = arguments.binaries or command.build("//tools/graft")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for family, dtype, decomposed, dynamic in itertools.product(
            arguments.families, _TOLERANCES, (False, True), (False, True)
        ):
            form = Form(family, dtype, decomposed, dynamic, arguments.attention)
            outcome = check(form, binaries, pathlib.Path(folder))
            failed |= not outcome.startswith("ok")
            print(f"{form}: {outcome}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
