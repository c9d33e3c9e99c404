"""Writes tiny decoders with a cache, and what eager PyTorch makes of one text.

tools/python --peers runtime/tuned/tests/testdata/make_decoders.py
"""

import pathlib

import safetensors.torch
import torch
import transformers

from examples.generate import export
from tools import fixtures

_FOLDER = pathlib.Path(__file__).parent
_CACHE = 24
_FAMILIES = {
    "llama": torch.bfloat16,
    "qwen3": torch.float32,
    "gemma": torch.float32,
    "gpt2": torch.float32,
}
_SIZES = {
    "vocab_size": 32,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 4,
    "max_position_embeddings": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@torch.no_grad()
def _write(family: str, dtype: torch.dtype) -> None:
    sizes = {
        name: size
        for name, size in _SIZES.items()
        if hasattr(transformers.AutoConfig.for_model(family), name)
    }
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **sizes)
    )
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.eval().to(dtype)
    tokens = torch.randint(3, _SIZES["vocab_size"], (1, _CACHE))
    # All at once and without a cache, so that nothing of the export is in the answer.
    expected = {"tokens": tokens, "logits": model(tokens, use_cache=False).logits}
    safetensors.torch.save_file(expected, _FOLDER / f"{family}.safetensors")
    (_FOLDER / f"{family}.pt2").write_bytes(fixtures.exported_bytes(export.export(model, _CACHE)))


def _write_call(name: str, positions: range) -> None:
    path = _FOLDER / f"{name}.safetensors"
    path.parent.mkdir(exist_ok=True)
    at = torch.tensor(positions)
    safetensors.torch.save_file({"input_ids": 3 + at.unsqueeze(0), "cache_position": at}, path)


if __name__ == "__main__":
    _write_call("calls/1", range(4))
    _write_call("calls/2", range(4, 5))
    _write_call("past_the_end", range(_CACHE, _CACHE + 1))
    for name, number_type in _FAMILIES.items():
        _write(name, number_type)
