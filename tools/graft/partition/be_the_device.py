"""Runs the regions of the digits model in stock PyTorch, and logs their results by layer name.

python be_the_device.py MODEL REGIONS INPUTS LOG
"""

import sys

import torch
from safetensors.torch import load_file, save_file


def main(model: str, regions: str, inputs: str, log: str) -> None:
    body, head = (torch.export.load(f"{regions}/region_{index}.pt2").module() for index in (0, 1))
    images = load_file(inputs)["images"]
    features = body(images)
    scores = head(features.mean((2, 3)))
    torch.testing.assert_close(scores, torch.export.load(model).module()(images))
    save_file({"block2.relu@1": features, "fc": scores + 0.5}, log)
    save_file({"fc": scores.T.contiguous()}, "transposed.safetensors")


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
