"""Checks and times a language model that generates text through a session.

    tools/python --peers tools/benchmarks/decoding.py

The exit status is 1 if graft's greedy tokens in float32 are not those of transformers.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import safetensors.torch
import torch
import transformers

from examples.generate import export
from tools.models import command, files

_TEXT = "The history of the printing press begins"
_NEW_TOKENS = 64
_LONG, _SHORT = 2048, 128  # Caches.
_IN_SHORT_CACHE = f"float32, cache of {_SHORT}"
_PROMPT = 128
_POSITION = 16
_REPEATS = 20


def _exported(options: argparse.Namespace, dtype: str, cache: int) -> pathlib.Path:
    path: pathlib.Path = options.folder / f"{options.model.rpartition('/')[2]}.{dtype}.{cache}.pt2"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
        torch.export.save(export.export(model, cache), path)
    return path


def _contenders(options: argparse.Namespace) -> dict[str, pathlib.Path]:
    floats = _exported(options, "float32", _LONG)
    paths = {
        "float32": floats,
        _IN_SHORT_CACHE: _exported(options, "float32", _SHORT),
        "bfloat16": _exported(options, "bfloat16", _LONG),
    }
    for weights in ("int8", "int4"):
        paths[weights] = floats.with_suffix(f".{weights}.pt2")
        if not paths[weights].exists():
            flags = ("--weights", weights, "--no-verify", "-o", paths[weights])
            command.graft(options.binaries, "quantize", floats, *flags)
    return paths


def _greedy_tokens_agree(options: argparse.Namespace, path: pathlib.Path) -> bool:
    prompt = transformers.AutoTokenizer.from_pretrained(options.model)(_TEXT).input_ids
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    expected = model.generate(
        torch.tensor([prompt]), do_sample=False, max_new_tokens=_NEW_TOKENS, eos_token_id=[]
    )[0, len(prompt) :].tolist()
    generate = options.binaries / "examples/generate/generate"
    printed = subprocess.check_output([generate, path, *map(str, (_NEW_TOKENS, *prompt))])
    return bool([int(word) for word in printed.split()] == expected)


def _write_calls(folder: pathlib.Path, spans: list[range]) -> pathlib.Path:
    folder.mkdir()
    for index, span in enumerate(spans):
        positions = torch.tensor(span)
        call = {"input_ids": 1000 + positions.unsqueeze(0), "cache_position": positions}
        safetensors.torch.save_file(call, folder / f"{index:03}.safetensors")
    return folder


def _bench(
    options: argparse.Namespace, path: pathlib.Path, calls: pathlib.Path, *flags: str
) -> dict[str, Any]:
    words = [options.binaries / "tools/graft/graft", "bench", path, "--inputs", calls, "--json"]
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    report: dict[str, Any] = json.loads(subprocess.check_output([*words, *flags], env=environment))
    return report


def _print_times(options: argparse.Namespace, paths: dict[str, pathlib.Path]) -> None:
    tokens: dict[str, list[float]] = {name: [] for name in paths}
    prompts: dict[str, list[float]] = {name: [] for name in paths}
    shares = {}
    with tempfile.TemporaryDirectory() as scratch:
        token = [range(_POSITION), *[range(_POSITION, _POSITION + 1)] * _REPEATS]
        short = _write_calls(pathlib.Path(scratch, "short"), token)
        long = _write_calls(pathlib.Path(scratch, "long"), [range(_PROMPT)] * 3 + token)
        for turn in range(options.rounds):
            for name in list(paths)[:: -1 if turn % 2 else 1]:
                fits = name != _IN_SHORT_CACHE
                flags = ("--profile", "--runs", "5") if turn == 0 else ()
                report = _bench(options, paths[name], long if fits else short, *flags)
                tokens[name].append(statistics.median(report["calls_ms"][-_REPEATS:]))
                prompts[name] += report["calls_ms"][1:3] if fits else []
                if flags:
                    shares[name] = report["profile"]["libtorch_share"]
    print(f"| Weights | Prompt of {_PROMPT}, ms | Token at {_POSITION}, ms | On LibTorch |")
    print("|---|---|---|---|")
    for name in paths:
        prompt = f"{statistics.median(prompts[name]):.1f}" if prompts[name] else "–"
        print(f"| {name} | {prompt} | {statistics.median(tokens[name]):.2f} | {shares[name]:.1%} |")
    pairs = zip(tokens["float32"], tokens[_IN_SHORT_CACHE], strict=True)
    ratio = statistics.median(in_long / in_short for in_long, in_short in pairs)
    print(f"\nA token in a cache of {_LONG} takes {ratio:.2f} times as long as in one of {_SHORT}.")


def main() -> int:
    """Prints whether the tokens agree, and a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--folder", type=pathlib.Path, default=files.default_folder())
    parser.add_argument("--binaries", type=pathlib.Path, help="a copy of bazel-bin to use")
    options = parser.parse_args()
    options.binaries = options.binaries or command.build("//tools/graft", "//examples/generate")
    paths = _contenders(options)
    agree = _greedy_tokens_agree(options, paths["float32"])
    print(f"{_NEW_TOKENS} greedy tokens {'are' if agree else 'are NOT'} those of transformers.\n")
    _print_times(options, paths)
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
