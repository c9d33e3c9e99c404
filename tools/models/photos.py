"""Real photographs, from those that scikit-learn and scikit-image ship."""

import functools

import skimage.data
import sklearn.datasets
import torch
from torchvision.transforms.v2 import functional as transforms

_MEAN = [0.485, 0.456, 0.406]
_DEVIATION = [0.229, 0.224, 0.225]


@functools.cache
def _photos(held_out: bool) -> list[torch.Tensor]:
    temple, flower = sklearn.datasets.load_sample_images().images
    if held_out:
        motorcycle = skimage.data.stereo_motorcycle()[0]
        arrays = [skimage.data.chelsea(), motorcycle, skimage.data.rocket(), flower]
    else:
        tissue = skimage.data.immunohistochemistry()
        arrays = [skimage.data.coffee(), skimage.data.astronaut(), temple, tissue]
    return [torch.tensor(array).permute(2, 0, 1) / 255 for array in arrays]


def crops(indices: range, held_out: bool, size: int = 224) -> torch.Tensor:
    """Returns seeded square crops, normalized as ImageNet models expect.

    Held-out crops come from photographs of their own.
    """
    photos = _photos(held_out)
    images = []
    for index in indices:
        photo = photos[index % len(photos)]
        _, height, width = photo.shape
        generator = torch.Generator().manual_seed(index)
        scale, down, across = torch.rand(3, generator=generator).tolist()
        side = int(min(height, width) * (0.6 + 0.4 * scale))
        top, left = int(down * (height - side)), int(across * (width - side))
        images.append(transforms.resized_crop(photo, top, left, side, side, [size, size]))
    batch: torch.Tensor = transforms.normalize(torch.stack(images), _MEAN, _DEVIATION)
    return batch.contiguous()
