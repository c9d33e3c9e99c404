"""Times a language model's prompt, and each token after it, beside llama.cpp.

    tools/python --peers tools/benchmarks/decoding.py

The exit status is 1 if graft's greedy tokens in float32 are not those of transformers, or if a
contender's logits are far from theirs.
"""

import argparse
import contextlib
import dataclasses
import functools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers

from examples.generate import export
from tools.benchmarks import llama_cpp_peer, machine
from tools.benchmarks.results import Ratio
from tools.benchmarks.worker import Worker
from tools.models import command, files, pages, reviews

_GREEDY_TEXT = "The history of the printing press begins"
_GREEDY_TOKENS = 64
_PROMPT = 128
_TOKENS = 32
_SHORT_CACHE = _PROMPT + _TOKENS + 1
_IN_SHORT_CACHE = f"float32, cache of {_SHORT_CACHE}"
_RIVALS = {"int8": "Q8_0", "int4": "Q4_0"}
_WEIGHTS = ("float32", _IN_SHORT_CACHE, "bfloat16", *_RIVALS)
# Four bits cost about 0.3, and a wrong file or position several times that.
_MOST_KL = 1


@dataclasses.dataclass
class _Contender:
    path: pathlib.Path
    worker: Worker
    kl: float
    prompts: list[float] = dataclasses.field(default_factory=list)  # Seconds, by round.
    tokens: list[float] = dataclasses.field(default_factory=list)


@functools.cache
def _original(name: str, dtype: str = "float32") -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)


def _file(options: argparse.Namespace, weights: str) -> pathlib.Path:
    """Returns a contender's file, which it makes if need be."""
    dtype = "bfloat16" if weights == "bfloat16" else "float32"
    cache = _SHORT_CACHE if weights == _IN_SHORT_CACHE else llama_cpp_peer.CONTEXT
    floats: pathlib.Path = options.folder / f"{options.model.split('/')[-1]}.{dtype}.{cache}.pt2"
    options.folder.mkdir(parents=True, exist_ok=True)
    if weights in _RIVALS.values():
        path = floats.with_suffix(f".{weights}.gguf")
        if not path.exists():
            llama_cpp_peer.convert(_original(options.model), weights, path)
        return path
    if not floats.exists():
        torch.export.save(export.export(_original(options.model, dtype), cache), floats)
    if weights not in _RIVALS:
        return floats
    path = floats.with_suffix(f".{weights}.pt2")
    if not path.exists():
        flags = ("--weights", weights, "--no-verify", "-o", path)
        command.graft(options.binaries, "quantize", floats, *flags)
    return path


def _greedy_tokens_agree(options: argparse.Namespace) -> bool:
    prompt = transformers.AutoTokenizer.from_pretrained(options.model)(_GREEDY_TEXT).input_ids
    expected = _original(options.model).generate(
        torch.tensor([prompt]), do_sample=False, max_new_tokens=_GREEDY_TOKENS, eos_token_id=[]
    )
    words = map(str, (_file(options, "float32"), _GREEDY_TOKENS, *prompt))
    printed = subprocess.check_output([options.binaries / "examples/generate/generate", *words])
    return bool([int(word) for word in printed.split()] == expected[0, len(prompt) :].tolist())


@torch.no_grad()
def _write_calls(options: argparse.Namespace, folder: pathlib.Path) -> torch.Tensor:
    """Writes a prompt and the tokens after it. Returns transformers' logits for each call."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    ids = torch.tensor([tokenizer(" ".join(reviews.sentences()[:40])).input_ids])
    spans = [range(_PROMPT), *(range(at, at + 1) for at in range(_PROMPT, _PROMPT + _TOKENS))]
    for index, span in enumerate(spans):
        positions = torch.tensor(span)
        call = {"input_ids": ids[:, positions], "cache_position": positions}
        safetensors.torch.save_file(call, folder / f"{index:03}.safetensors")
    output = _original(options.model)(ids[:, : _PROMPT + _TOKENS], use_cache=False)
    logits: torch.Tensor = output.logits[0, _PROMPT - 1 :]
    return logits


def _start(options: argparse.Namespace, path: pathlib.Path) -> Worker:
    words = [options.binaries / "tools/benchmarks/graft_worker", path]
    if path.suffix == ".gguf":
        script = pathlib.Path(__file__).with_name("peer_worker.py")
        words = [sys.executable, script, "llama.cpp", "", path.parent, path.name, options.threads]
    return Worker([*map(str, words)], _environment(options))


def _environment(options: argparse.Namespace) -> dict[str, str]:
    return os.environ | {"OMP_NUM_THREADS": str(options.threads)}


def _divergence(worker: Worker, calls: pathlib.Path, expected: torch.Tensor) -> float:
    first, *rest = sorted(calls.iterdir())
    logits = np.concatenate([worker.first_result(first)[0], *map(worker.run, rest)])
    ours, theirs = torch.from_numpy(logits).log_softmax(1), expected.log_softmax(1)
    return float(torch.nn.functional.kl_div(ours, theirs, reduction="batchmean", log_target=True))


def _print_times(options: argparse.Namespace, contenders: dict[str, _Contender]) -> None:
    reader = options.binaries / "tools/benchmarks/memory_peak"
    bandwidth = float(subprocess.check_output(reader, env=_environment(options)))
    print(
        f"{machine.processor()}, {options.threads} threads, which read {bandwidth:.0f} GB/s from"
        f" memory; llama-cpp-python {llama_cpp_peer.VERSION}.\n"
    )
    parameters = _original(options.model).num_parameters()
    rows = []
    for name, each in contenders.items():
        token = statistics.median(each.tokens)
        is_rival = name in _RIVALS.values()
        # graft's files also hold the cache.
        weights = each.path.stat().st_size if is_rival else each.worker.weight_bytes()
        rows.append(
            [
                f"{'llama.cpp' if is_rival else 'graft'}, {name}",
                f"{1e3 * statistics.median(each.prompts):.1f}",
                f"{1e3 * token:.2f}",
                f"{8 * weights / parameters:.1f}",
                f"{weights / token / 1e9 / bandwidth:.0%}",
                f"{each.worker.peak_bytes() / 2**20:.0f}",
                f"{max(each.kl, 0):.4f}",
            ]
        )
    header = ["Weights", "Prompt, ms", "Token, ms", "Bits a weight", "Share of bandwidth"]
    print(pages.table([*header, "Memory, MiB", "KL divergence"], rows))


def _print_ratios(contenders: dict[str, _Contender]) -> None:
    rows, medians = [], []
    for name, rival in _RIVALS.items():
        if name in contenders:
            ours, theirs = contenders[name], contenders[rival]
            ratios = Ratio.of(theirs.prompts, ours.prompts), Ratio.of(theirs.tokens, ours.tokens)
            rows.append([f"{name} over {rival}", *map(str, ratios)])
            medians += [ratio.median for ratio in ratios]
    if rows:
        print(f"\n{pages.table(['Speed', 'Prompt', 'Token'], rows)}\n")
        print(f"The geometric mean is {statistics.geometric_mean(medians):.2f}×.")
    if {"float32", _IN_SHORT_CACHE} <= contenders.keys():
        ratio = Ratio.of(contenders["float32"].tokens, contenders[_IN_SHORT_CACHE].tokens)
        print(f"A token in the long cache takes {ratio} times as long as in the short one.")


def _race(options: argparse.Namespace) -> bool:
    """Prints the tables, and returns whether every contender's logits were near enough."""
    names = [*options.weights, *(_RIVALS[name] for name in options.weights if name in _RIVALS)]
    paths = {name: _file(options, name) for name in names}
    with contextlib.ExitStack() as stack:
        calls = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        expected = _write_calls(options, calls)
        contenders = {}
        for name, path in paths.items():
            worker = _start(options, path)
            stack.callback(worker.close)
            contenders[name] = _Contender(path, worker, _divergence(worker, calls, expected))
        for turn in range(options.rounds):
            for each in list(contenders.values())[:: -1 if turn % 2 else 1]:
                each.worker.run(min(calls.iterdir()))  # It wakes the threads.
                prompt, *tokens = each.worker.stream(calls)
                each.prompts.append(prompt)
                each.tokens.append(statistics.median(tokens))
        _print_times(options, contenders)
    _print_ratios(contenders)
    return all(each.kl < _MOST_KL for each in contenders.values())


def main() -> int:
    """Prints whether the tokens agree, and the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", nargs="+", choices=_WEIGHTS, default=_WEIGHTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--folder", type=pathlib.Path, default=files.default_folder())
    parser.add_argument("--binaries", type=pathlib.Path, help="a copy of bazel-bin to use")
    options = parser.parse_args()
    if options.rounds < 2 or options.threads < 1:
        parser.error("it takes at least two rounds and one thread")
    options.binaries = options.binaries or command.build(
        "//tools/graft",
        "//examples/generate",
        "//tools/benchmarks:graft_worker",
        "//tools/benchmarks:memory_peak",
    )
    agree = True
    if "float32" in options.weights:
        agree = _greedy_tokens_agree(options)
        print(f"{_GREEDY_TOKENS} greedy tokens are{'' if agree else ' NOT'} transformers'.\n")
    return int(not (_race(options) and agree))


if __name__ == "__main__":
    sys.exit(main())
