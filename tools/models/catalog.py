"""The models that graft is checked and measured on, as their libraries build them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import nn

from tools.models import photos, reviews

Tensors = dict[str, torch.Tensor]
# Keyword arguments for a batch, given which samples and whether they are the held-out ones.
Sampler = Callable[[range, bool], Tensors]

_DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_VIT = "google/vit-base-patch16-224"
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_WAV2VEC2 = "facebook/wav2vec2-base-960h"
_TOKENS = 128


@dataclasses.dataclass(frozen=True)
class Specimen:
    """How to make a model and its inputs."""

    weights: str  # A name on the Hugging Face hub, or "seeded".
    construct: Callable[[], nn.Module]
    inputs: Sampler
    dynamic: bool = False  # Whether batch size and length are left open.

    def build(self) -> nn.Module:
        """Returns the model in eval mode, with the same weights every time."""
        torch.manual_seed(0)
        return self.construct().eval()


def _images(name: str = "x", size: int = 224) -> Sampler:
    return lambda indices, held_out: {name: photos.crops(indices, held_out, size)}


@functools.cache
def _tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(_DISTILBERT)


def _reviews(indices: range, held_out: bool) -> Tensors:
    texts = reviews.sentences()[int(held_out) :: 2]
    encoded = _tokenizer()(
        [texts[index] for index in indices],
        padding="max_length",
        max_length=_TOKENS,
        truncation=True,
        return_tensors="pt",
    )
    return {name: encoded[name] for name in ("input_ids", "attention_mask")}


def _generator(indices: range, held_out: bool) -> torch.Generator:
    return torch.Generator().manual_seed(2 * indices.start + held_out)


def _padded_tokens(indices: range, held_out: bool) -> Tensors:
    ids = torch.randint(1, 500, (len(indices), 24), generator=_generator(indices, held_out))
    mask = torch.ones_like(ids)
    mask[0, 19:] = 0
    return {"input_ids": ids, "attention_mask": mask}


def _noise(name: str, *shape: int) -> Sampler:
    return lambda indices, held_out: {
        name: torch.randn(len(indices), *shape, generator=_generator(indices, held_out))
    }


def _as_if_trained(model: nn.Module, size: int) -> nn.Module:
    """Gives BatchNorm real statistics, and each constant parameter some noise.

    With their initial values, a wrong fold would still give the right answer.
    """
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter), alpha=0.05)
        model.eval()
        for norm in norms:
            norm.train()
            norm.momentum = 1.0
        if norms:
            model(photos.crops(range(8), held_out=False, size=size))
    return model


def _timm(name: str) -> Specimen:
    construct = functools.partial(timm.create_model, name, pretrained=True)
    return Specimen(f"timm/{name}", construct, _images())


def _torchvision(name: str, size: int = 224, **options: Any) -> Specimen:
    def construct() -> nn.Module:
        return _as_if_trained(torchvision.models.get_model(name, **options), size)

    return Specimen("seeded", construct, _images(size=size))


def _tiny(kind: str, **options: Any) -> Callable[[], nn.Module]:
    """Returns a constructor of a small seeded model of the transformers library."""

    def construct() -> nn.Module:
        model_class = getattr(transformers, kind)
        return _as_if_trained(model_class(model_class.config_class(**options)), size=0)

    return construct


def _whisper_encoder() -> nn.Module:
    encoder: nn.Module = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return encoder


class _UNet(nn.Module):
    """A small U-Net, with GroupNorm, a transposed convolution and bilinear resizing."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self._block(*widths) for widths in ((3, 32), (32, 64), (64, 128)))
        self.grow = nn.ConvTranspose2d(128, 64, 2, stride=2)
        self.up = nn.ModuleList(self._block(*widths) for widths in ((128, 64), (96, 32)))
        self.head = nn.Conv2d(32, 2, 1)

    @staticmethod
    def _block(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in (inputs, outputs):
            layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.down[0](x)
        middle = self.down[1](nn.functional.max_pool2d(fine, 2))
        coarse = self.down[2](nn.functional.max_pool2d(middle, 2))
        middle = self.up[0](torch.cat([self.grow(coarse), middle], 1))
        resized = nn.functional.interpolate(middle, scale_factor=2, mode="bilinear")
        return torch.softmax(self.head(self.up[1](torch.cat([resized, fine], 1))), 1)


_TINY_ENCODER = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 128,
}

# What the benchmarks run.
MEASURED = {
    "resnet18": _timm("resnet18.a1_in1k"),
    "resnet50": _timm("resnet50.a1_in1k"),
    "distilbert": Specimen(
        _DISTILBERT,
        lambda: transformers.AutoModelForSequenceClassification.from_pretrained(_DISTILBERT),
        _reviews,
        dynamic=True,
    ),
    "mobilenet_v2": _torchvision("mobilenet_v2"),
    "mobilenet_v3_large": _torchvision("mobilenet_v3_large"),
    "efficientnet_b0": _torchvision("efficientnet_b0"),
    "timm_mobilenet_v2": _timm("mobilenetv2_100.ra_in1k"),
    "timm_mobilenet_v3": _timm("mobilenetv3_large_100.ra_in1k"),
    "timm_efficientnet_b0": _timm("efficientnet_b0.ra_in1k"),
    "vit_b_16": Specimen(
        _VIT,
        lambda: transformers.AutoModelForImageClassification.from_pretrained(_VIT),
        _images("pixel_values"),
    ),
}

# The other torchvision classification families, and other kinds of network.
BREADTH = {
    "alexnet": _torchvision("alexnet"),
    "convnext_tiny": _torchvision("convnext_tiny"),
    "densenet121": _torchvision("densenet121"),
    "efficientnet_v2_s": _torchvision("efficientnet_v2_s"),
    "googlenet": _torchvision("googlenet", init_weights=False),
    "inception_v3": _torchvision("inception_v3", size=299, init_weights=False),
    "maxvit_t": _torchvision("maxvit_t"),
    "mnasnet0_5": _torchvision("mnasnet0_5"),
    "regnet_y_400mf": _torchvision("regnet_y_400mf"),
    "resnext50_32x4d": _torchvision("resnext50_32x4d"),
    "shufflenet_v2_x0_5": _torchvision("shufflenet_v2_x0_5"),
    "squeezenet1_1": _torchvision("squeezenet1_1"),
    "swin_t": _torchvision("swin_t"),
    "swin_v2_t": _torchvision("swin_v2_t"),
    "vgg11_bn": _torchvision("vgg11_bn"),
    "vit_b_32": _torchvision("vit_b_32"),
    "wide_resnet50_2": _torchvision("wide_resnet50_2"),
    "tiny_bert": Specimen(
        "seeded",
        _tiny("BertModel", vocab_size=500, **_TINY_ENCODER),
        _padded_tokens,
        dynamic=True,
    ),
    "tiny_gpt2": Specimen(
        "seeded",
        _tiny("GPT2LMHeadModel", vocab_size=500, n_embd=64, n_layer=2, n_head=4, use_cache=False),
        _padded_tokens,
        dynamic=True,
    ),
    "tiny_t5_encoder": Specimen(
        "seeded",
        _tiny("T5EncoderModel", vocab_size=500, d_model=64, d_kv=16, d_ff=128, num_layers=2),
        _padded_tokens,
        dynamic=True,
    ),
    "whisper_encoder": Specimen(
        "openai/whisper-tiny", _whisper_encoder, _noise("input_features", 80, 3000)
    ),
    "lstm": Specimen(
        "seeded",
        lambda: nn.LSTM(128, 256, num_layers=2, batch_first=True, bidirectional=True),
        _noise("input", 100, 128),
    ),
    "gru": Specimen(
        "seeded", lambda: nn.GRU(128, 256, batch_first=True), _noise("input", 100, 128)
    ),
    "minilm": Specimen(
        _MINILM, lambda: transformers.AutoModel.from_pretrained(_MINILM), _reviews, dynamic=True
    ),
    "wav2vec2": Specimen(
        _WAV2VEC2,
        lambda: transformers.AutoModelForCTC.from_pretrained(_WAV2VEC2),
        _noise("input_values", 32000),
    ),
    "unet": Specimen("seeded", lambda: _as_if_trained(_UNet(), size=128), _images(size=128)),
}

SPECIMENS = MEASURED | BREADTH
