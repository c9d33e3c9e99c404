"""The pretrained models, and the data, that quantization's accuracy is measured on."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable
from typing import Any, Literal

import safetensors.torch
import timm
import torch
import transformers
from torch import nn

from tools.models import photos, reviews

Call = tuple[torch.Tensor, ...]

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WHISPER = "openai/whisper-tiny"


@dataclasses.dataclass(frozen=True)
class Subject:
    """A model that returns one tensor, and how to judge that."""

    title: str
    construct: Callable[[], nn.Module]
    call: Callable[[int, bool], Call]  # By index, and whether it is held out.
    metric: Literal["sqnr", "cosine", "kl"]
    calibration_calls: int
    held_out_calls: int

    def calls(self, held_out: bool) -> list[Call]:
        """Returns the inputs to calibrate on, or those to measure on."""
        count = self.held_out_calls if held_out else self.calibration_calls
        return [self.call(index, held_out) for index in range(count)]

    def save(self, model: nn.Module, folder: pathlib.Path) -> None:
        """Writes model.pt2 and calibration/ into `folder`, unless they are there."""
        if (folder / "model.pt2").exists():
            return
        calls = self.calls(held_out=False)
        save_calls(calls, folder / "calibration")
        torch.export.save(torch.export.export(model, calls[0]), folder / "model.pt2")


def save_calls(calls: list[Call], folder: pathlib.Path) -> None:
    """Writes a tensor file for each call."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, call in enumerate(calls):
        tensors = {str(place): tensor.contiguous() for place, tensor in enumerate(call)}
        safetensors.torch.save_file(tensors, folder / f"{index:03}.safetensors")


class _SentenceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(_MINILM, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self.model(ids, mask).last_hidden_state
        return (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class _LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(_SMOLLM, dtype=torch.float32)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(ids, use_cache=False).logits
        return logits


class _SpeechDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder = _whisper().model.decoder
        self.head = _whisper().proj_out

    def forward(self, ids: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        states = self.decoder(ids, encoder_hidden_states=heard, use_cache=False)
        logits: torch.Tensor = self.head(states.last_hidden_state)
        return logits


@functools.cache
def _whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER)


@functools.cache
def _tokenizer(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(name)


def _texts(index: int, held_out: bool, count: int) -> list[str]:
    return reviews.sentences()[int(held_out) :: 2][index * count : (index + 1) * count]


def _sentences(index: int, held_out: bool) -> Call:
    encoded = _tokenizer(_MINILM)(
        _texts(index, held_out, 8),
        padding="max_length",
        max_length=48,
        truncation=True,
        return_tensors="pt",
    )
    return encoded["input_ids"], encoded["attention_mask"]


def _prose(name: str, tokens: int, index: int, held_out: bool) -> Call:
    text = " ".join(_texts(index, held_out, 24))
    return (torch.tensor([_tokenizer(name)(text)["input_ids"][:tokens]]),)


@torch.no_grad()
def _transcript(index: int, held_out: bool) -> Call:
    """Text, and the first six seconds of what the encoder makes of noise."""
    generator = torch.Generator().manual_seed(2 * index + held_out)
    heard = _whisper().model.encoder(torch.randn(1, 80, 3000, generator=generator) / 2)
    return *_prose(_WHISPER, 128, index, held_out), heard.last_hidden_state[:, :300]


def _classifier(title: str, name: str, calibration_calls: int) -> Subject:
    return Subject(
        title,
        functools.partial(timm.create_model, name, pretrained=True),
        lambda index, held_out: (photos.crops(range(index, index + 1), held_out),),
        "sqnr",
        calibration_calls,
        held_out_calls=48,
    )


SUBJECTS = {
    "resnet18": _classifier("ResNet-18", "resnet18.a1_in1k", 16),
    "resnet50": _classifier("ResNet-50", "resnet50.a1_in1k", 16),
    "mobilenet": _classifier("MobileNetV3-small", "mobilenetv3_small_100.lamb_in1k", 32),
    "efficientnet": _classifier("EfficientNet-B0", "efficientnet_b0.ra_in1k", 32),
    "minilm": Subject("all-MiniLM-L6-v2", _SentenceEncoder, _sentences, "cosine", 8, 16),
    "whisper": Subject("Whisper-tiny's decoder", _SpeechDecoder, _transcript, "kl", 8, 4),
    "smollm": Subject(
        "SmolLM2-135M", _LanguageModel, functools.partial(_prose, _SMOLLM, 256), "kl", 16, 8
    ),
}
