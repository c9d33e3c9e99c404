"""llama.cpp as a peer: built for this processor, with its own files, through its C interface.

Its published builds use no vector instructions, so the first use compiles it, in some minutes.
"""

import ctypes
import importlib
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from tools.models import files

VERSION = "0.3.38"  # Of llama-cpp-python, which has the sources.
_PACKAGES = (f"llama-cpp-python=={VERSION}", "gguf==0.19.0", "diskcache==5.6.3")
_BUILD = {
    "CC": "x86_64-conda-linux-gnu-gcc",
    "CXX": "x86_64-conda-linux-gnu-g++",
    "CMAKE_ARGS": "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF",
}
CONTEXT = 2048

Arrays = dict[str, np.ndarray]


def _import(name: str) -> Any:
    folder = files.default_folder().with_name(f"llama_cpp-{VERSION}")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            target = pathlib.Path(scratch, "packages")
            install = ("-m", "pip", "install", "--no-deps", "--no-binary", "llama-cpp-python")
            subprocess.run(
                [sys.executable, *install, "--no-cache-dir", "--target", target, *_PACKAGES],
                env=os.environ | _BUILD,
                stdout=sys.stderr,
                check=True,
            )
            target.rename(folder)
    sys.path.append(str(folder))
    return importlib.import_module(name)


def _write_floats(model: Any, path: pathlib.Path) -> None:
    gguf = _import("gguf")
    config = model.config
    if config.model_type != "llama":
        raise ValueError(f"only Llama models are converted for llama.cpp, not {config.model_type}")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # It rotates neighbours, where transformers rotates the two halves of a head.
            values = values.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2)
        stored = values.reshape(parameter.shape).numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(model: Any, kind: str, path: pathlib.Path) -> None:
    """Writes a float32 model of transformers as llama.cpp rounds it to `kind`, such as Q4_0."""
    llama = _import("llama_cpp")
    options = llama.llama_model_quantize_default_params()
    options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        floats, rounded = (pathlib.Path(scratch, name) for name in ("floats", "rounded"))
        _write_floats(model, floats)
        if llama.llama_model_quantize(bytes(floats), bytes(rounded), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp could not quantize to {kind}")
        rounded.rename(path)


def loader(path: pathlib.Path, threads: int) -> Callable[[], Callable[[Arrays], np.ndarray]]:
    """Returns what loads a file, as a model with the inputs of examples/generate."""
    llama = _import("llama_cpp")
    llama.llama_backend_init()

    def load() -> Callable[[Arrays], np.ndarray]:
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx = CONTEXT
        options.n_threads = options.n_threads_batch = threads
        context = llama.llama_init_from_model(model, options)
        cache = llama.llama_get_memory(context)
        words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

        def decode(inputs: Arrays) -> np.ndarray:
            if inputs["cache_position"][0] == 0:
                llama.llama_memory_clear(cache, False)
            tokens = inputs["input_ids"].astype(np.int32)
            start = tokens.ctypes.data_as(llama.llama_token_p)
            if llama.llama_decode(context, llama.llama_batch_get_one(start, tokens.size)):
                raise RuntimeError("llama.cpp could not decode")
            return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (1, words))

        return decode

    return load
