import pathlib

import pytest
import torch
from torch import nn

import graft

ROOT = pathlib.Path(__file__).resolve().parents[3]


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.drop = nn.Dropout(0.5)
        self.fc = nn.Linear(16, 10)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        return self.fc(self.drop(torch.relu(self.norm(self.conv(x))).mean((2, 3))))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def module(_seeded):
    return Small().eval()


@pytest.fixture
def images(_seeded):
    return torch.randn(4, 3, 8, 8)


@pytest.fixture
def program(module, images):
    return torch.export.export(module, (images,), dynamic_shapes=({0: torch.export.Dim.AUTO},))


@pytest.fixture
def jit():
    if not hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch cannot make TorchScript")
    return torch.jit


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def digits():
    return graft.load(ROOT / "examples/digits/model.pt2")
