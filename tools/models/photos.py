"""Real photographs, from those that scikit-learn and scikit-image ship."""

import functools

import skimage.data
import sklearn.datasets
import torch
from torchvision.transforms.v2 import functional as transforms

_MEAN = [0.485, 0.456, 0.406]
_DEVIATION = [0.229, 0.224, 0.225]


@functools.cache
def _photos() -> list[torch.Tensor]:
    arrays = [
        skimage.data.chelsea(),
        skimage.data.coffee(),
        skimage.data.astronaut(),
        skimage.data.rocket(),
        *sklearn.datasets.load_sample_images().images,
    ]
    return [torch.tensor(array).permute(2, 0, 1) / 255 for array in arrays]


def crops(count: int, size: int = 224, seed: int = 0) -> torch.Tensor:
    """Returns seeded square crops, normalized as ImageNet models expect."""
    generator = torch.Generator().manual_seed(seed)
    images = []
    for index in range(count):
        photo = _photos()[index % len(_photos())]
        _, height, width = photo.shape
        scale, down, across = torch.rand(3, generator=generator).tolist()
        side = int(min(height, width) * (0.6 + 0.4 * scale))
        top, left = int(down * (height - side)), int(across * (width - side))
        images.append(transforms.resized_crop(photo, top, left, side, side, [size, size]))
    batch: torch.Tensor = transforms.normalize(torch.stack(images), _MEAN, _DEVIATION)
    return batch.contiguous()
