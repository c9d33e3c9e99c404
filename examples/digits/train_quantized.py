"""Trains the example model after `graft qat prepare`, for `graft qat convert`.

tools/python examples/digits/train_quantized.py prepared.pt2 trained.pt2
"""

import sys

import torch
from torch import Tensor, nn

from examples.digits.train import BATCH, split_digits

EPOCHS = 8
LEARNING_RATE = 0.002


def fine_tune(
    prepared: str, images: Tensor, labels: Tensor, epochs: int = EPOCHS
) -> torch.export.ExportedProgram:
    """The model at the path `prepared`, trained and exported again."""
    model = torch.export.load(prepared).module()
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    steps = epochs * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return torch.export.export(
        model, (images[:BATCH].clone(),), dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    training, _ = split_digits()
    torch.export.save(fine_tune(sys.argv[1], *training), sys.argv[2])


if __name__ == "__main__":
    main()
