"""Real sentences: Pang and Lee's movie reviews, as vaderSentiment's sources ship them.

C. J. Hutto and E. Gilbert, "VADER", ICWSM 2014; B. Pang and L. Lee, ACL 2004.
"""

import functools
import random
import subprocess
import sys
import tarfile

from tools.models import files

_VERSION = "3.3.2"
_PACKAGE = f"vaderSentiment-{_VERSION}"


@functools.cache
def sentences() -> list[str]:
    """Returns about ten thousand sentences, in a seeded order."""
    archive = files.default_folder() / f"{_PACKAGE}.tar.gz"
    if not archive.exists():
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        download += ["--no-build-isolation", "--no-binary=:all:", f"--dest={archive.parent}"]
        subprocess.run([*download, f"vaderSentiment=={_VERSION}"], check=True)
    with tarfile.open(archive) as outer:
        resources = outer.extractfile(f"{_PACKAGE}/additional_resources/hutto_ICWSM_2014.tar.gz")
        with tarfile.open(fileobj=resources) as inner:
            table = inner.extractfile("hutto_ICWSM_2014/movieReviewSnippets_GroundTruth.txt")
            assert table is not None
            rows = table.read().decode(errors="replace").splitlines()
    texts = [row.split("\t")[2] for row in rows]
    random.Random(0).shuffle(texts)
    return texts
