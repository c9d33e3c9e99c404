"""Exports the models whose pages the browser opens into the folder that is given."""

import pathlib
import sys
import zipfile

import torch
from torch import Tensor, nn
from torchvision.models import vision_transformer

_HOSTILE_NAME = "</script><img src=x onerror=alert(1)><!--&lt"


class _Hostile(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cond(x.sum() > 0, lambda t: t.relu(), lambda t: t.cos(), (self.fc(x),))


class _Flat(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        mask = x
        for _ in range(1000):
            x = x.relu().add(mask)
        return x


def _rename(path: pathlib.Path, old: str, new: str) -> None:
    """Replaces a module's name, as no exporter would but a file may."""
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            is_graph = name.endswith("models/model.json")
            archive.writestr(
                name, content.replace(old.encode(), new.encode()) if is_graph else content
            )


def main() -> None:
    """Writes the models."""
    folder = pathlib.Path(sys.argv[1])
    torch.manual_seed(0)
    # ViT-B's graph, with small weights.
    vit = vision_transformer.VisionTransformer(32, 16, 12, 2, 32, 64, num_classes=10)
    nn.init.normal_(vit.heads.head.weight)
    for name, model, sizes in [
        ("vit", vit, (1, 3, 32, 32)),
        ("hostile", _Hostile(), (2, 4)),
        ("flat", _Flat(), (2,)),
    ]:
        program = torch.export.export(model.eval(), (torch.randn(sizes),))
        torch.export.save(program, folder / f"{name}.pt2")
    _rename(folder / "hostile.pt2", ",fc,", f",{_HOSTILE_NAME},")


if __name__ == "__main__":
    main()
