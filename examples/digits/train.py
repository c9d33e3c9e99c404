"""Trains the example model, and writes it and its data beside this script.

    tools/python examples/digits/train.py

The data is the test set of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0), as scikit-learn ships it.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits
from torch import Tensor, nn

from tools.fixtures import exported_bytes

FOLDER = Path(__file__).parent
TEST_IMAGES = 500
CALIBRATION_FILES = 8
BATCH = 32
EPOCHS = 20
WIDTH = 16


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(y)) + x).relu()


class Digits(nn.Module):
    def __init__(self, width: int = WIDTH) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.block1 = Residual(width)
        self.conv2 = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(2 * width)
        self.block2 = Residual(2 * width)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.dropout = nn.Dropout(0.1)
        self.fc = nn.Linear(2 * width, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.block1(self.bn1(self.conv1(images)).relu())
        x = self.block2(self.bn2(self.conv2(x)).relu())
        return self.fc(self.dropout(self.pool(x).flatten(1)))


def train(images: Tensor, labels: Tensor, width: int = WIDTH) -> Digits:
    model = Digits(width)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def split_digits() -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """Images and labels to train on, and to test on, drawn by the current seed."""
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order].unsqueeze(1) / 16
    labels = torch.tensor(digits.target)[order]
    training = images[TEST_IMAGES:], labels[TEST_IMAGES:]
    return training, (images[:TEST_IMAGES], labels[:TEST_IMAGES])


def export(model: Digits, images: Tensor) -> torch.export.ExportedProgram:
    return torch.export.export(
        model, (images[:4].clone(),), dynamic_shapes=({0: torch.export.Dim("batch")},)
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    (train_images, train_labels), (test_images, test_labels) = split_digits()

    model = train(train_images, train_labels)
    accuracy = (model(test_images).argmax(1) == test_labels).float().mean()
    print(f"accuracy on {TEST_IMAGES} held-out images: {accuracy:.1%}")

    (FOLDER / "model.pt2").write_bytes(exported_bytes(export(model, test_images)))
    save_file({"images": test_images.clone()}, FOLDER / "test.safetensors")
    save_file({"labels": test_labels.clone()}, FOLDER / "labels.safetensors")
    (FOLDER / "calibration").mkdir(exist_ok=True)
    for index, batch in enumerate(train_images.split(BATCH)[:CALIBRATION_FILES]):
        save_file({"images": batch.clone()}, FOLDER / "calibration" / f"{index}.safetensors")


if __name__ == "__main__":
    main()
