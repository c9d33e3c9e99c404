"""Exports a Hugging Face language model with a cache of keys and values inside it.

tools/python --peers examples/generate/export.py HuggingFaceTB/SmolLM2-135M-Instruct smollm2.pt2
"""

import argparse

import torch
import transformers
from transformers.integrations import executorch


class NextToken(torch.nn.Module):
    """Takes token ids [1, n] and their positions [n], and gives the next token's logits."""

    def __init__(self, model: transformers.PreTrainedModel, cache: int) -> None:
        super().__init__()
        model.generation_config.use_cache = True
        model.generation_config.cache_implementation = "static"
        self.cached = executorch.TorchExportableModuleWithStaticCache(
            model.eval(), batch_size=1, max_cache_len=cache
        )

    def forward(self, input_ids: torch.Tensor, cache_position: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.cached(input_ids=input_ids, cache_position=cache_position)
        # As a copy, so that graft need not compute the logits of the other tokens.
        return logits[:, -1].clone()


def export(model: transformers.PreTrainedModel, cache: int) -> torch.export.ExportedProgram:
    """Exports `model` with room for `cache` tokens."""
    tokens = torch.export.Dim("tokens", max=cache - 1)
    return torch.export.export(
        NextToken(model, cache),
        (),
        {"input_ids": torch.tensor([[1, 2, 3]]), "cache_position": torch.arange(3)},
        dynamic_shapes={"input_ids": {1: tokens}, "cache_position": {0: tokens}},
    )


def main() -> None:
    """Exports the model that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("output", help="the .pt2 file to write")
    parser.add_argument("--cache", type=int, default=2048, help="the most tokens in a text")
    parser.add_argument("--dtype", default="float32", choices=("float32", "bfloat16", "float16"))
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    torch.export.save(export(model, options.cache), options.output)


if __name__ == "__main__":
    main()
