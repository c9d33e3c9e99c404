"""Runs one model on one peer, speaking the protocol of worker.py.

peer_worker.py PEER PRECISION FOLDER MODEL THREADS

For llama.cpp, MODEL is the name of a file.
"""

import json
import os
import pathlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

from tools.benchmarks import llama_cpp_peer
from tools.benchmarks.artifacts import ANY_LENGTH, Artifacts
from tools.models import files

Arrays = dict[str, np.ndarray]
Model = Callable[[Arrays], np.ndarray]
# Each peer is a function that imports its library and returns this. Only calling it is timed.
Loader = Callable[[], Model]


def _onnxruntime(path: pathlib.Path, threads: int) -> Loader:
    import onnxruntime

    def load() -> Model:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)[0]

    return load


def _openvino(path: pathlib.Path, precision: str, threads: int) -> Loader:
    import openvino

    def load() -> Model:
        options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        # As it comes, it uses bfloat16 where the processor has it.
        if precision in ("fp32", ANY_LENGTH):
            options["INFERENCE_PRECISION_HINT"] = "f32"
        request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True)[0]

    return load


def _pytorch(peer: str, artifacts: Artifacts, threads: int) -> Loader:
    import torch
    from torch.utils import _pytree as pytree

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    names = json.loads(artifacts.facts.read_text())["inputs"]

    def by_keyword(module: Any) -> Model:
        return lambda inputs: pytree.tree_leaves(
            module(**{name: torch.from_numpy(inputs[name]) for name in names})
        )[0].numpy()

    def by_position(module: Any) -> Model:
        return lambda inputs: module(*(torch.from_numpy(inputs[name]) for name in names)).numpy()

    if peer in ("freeze", "optimize_for_inference"):
        optimize = getattr(torch.jit, peer)
        return lambda: by_position(optimize(torch.jit.load(artifacts.traced).eval()))

    from tools.models import catalog

    build = catalog.SPECIMENS[artifacts.export.model].build
    if peer == "eager":
        return lambda: by_keyword(build())
    # Building the module is left out of the time, as it may ask the hub for its files.
    module = build()
    return lambda: by_keyword(torch.compile(module, options={"freezing": True}))


def _serve(load: Loader) -> None:
    # Libraries print, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        command, *arguments = line.rstrip("\n").split("\t")
        seconds = []
        if command == "load":
            model = load()
        elif command == "run":
            inputs = safetensors.numpy.load_file(arguments[0])
            safetensors.numpy.save_file({"0": np.ascontiguousarray(model(inputs))}, arguments[1])
        else:
            if command == "stream":
                paths = sorted(pathlib.Path(arguments[0]).iterdir())
                calls = [safetensors.numpy.load_file(path) for path in paths]
            else:
                calls = [inputs] * int(arguments[0])
            for call in calls:
                start = time.perf_counter()
                model(call)
                seconds.append(time.perf_counter() - start)
        print(*seconds, file=answers, flush=True)


def main() -> None:
    """Serves the peer that the command line names."""
    peer, precision, folder, name, threads = sys.argv[1:]
    if peer == "llama.cpp":
        _serve(llama_cpp_peer.loader(pathlib.Path(folder, name), int(threads)))
        return
    artifacts = Artifacts(files.Export.named(pathlib.Path(folder), name))
    if peer == "onnxruntime":
        _serve(_onnxruntime(artifacts.onnx(precision), int(threads)))
    elif peer == "openvino":
        _serve(_openvino(artifacts.for_openvino(precision), precision, int(threads)))
    else:
        _serve(_pytorch(peer, artifacts, int(threads)))


if __name__ == "__main__":
    main()
