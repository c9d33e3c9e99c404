"""Which PyTorch an extension module suits. The wheel's build reads this file too."""

import re

OLDEST = (2, 13)


def series(torch_version: str) -> str:
    """Returns the name that PyTorch builds with one C++ ABI share: "2.13" for "2.13.1+cpu".

    A build from between two releases shares its ABI with no other.
    """
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", torch_version)
    return release[1] if release else torch_version
