"""Calls the graft command."""

import json
import pathlib
import subprocess
from typing import Any

from tools.models import files


class CommandError(Exception):
    """The command failed. The message is the last line that it wrote."""


def build(*targets: str) -> pathlib.Path:
    """Builds targets, and returns the folder that has them."""
    subprocess.run([files.ROOT / "tools/bazel", "build", *targets], cwd=files.ROOT, check=True)
    return files.ROOT / "bazel-bin"


def graft(binaries: pathlib.Path, *arguments: str | pathlib.Path) -> Any:
    """Returns what a subcommand prints with --json."""
    command = [binaries / "tools/graft/graft", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise CommandError(f"graft {arguments[0]}: {lines[-1]}")
    return json.loads(done.stdout)
