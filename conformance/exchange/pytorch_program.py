"""Stock PyTorch as a program under test. Each method of Session is one operation."""

import functools
import io
import os
import sys
import warnings
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Registers the quantized_decomposed operators.
from torch.fx.passes.utils.matcher_utils import SubgraphMatcher
from torch.fx.passes.utils.matcher_with_name_node_map_utils import SubgraphMatcherWithNameNodeMap
from torch.fx.subgraph_rewriter import replace_pattern_with_filters
from torch.jit._recursive import wrap_cpp_module

from conformance.exchange import wire
from conformance.exchange.fx_reader import read_graph
from conformance.freezing.recorder import run_frozen_pass
from conformance.matcher.fx_text import match_text
from tools.regen_goldens import environment
from tools.regen_goldens.model_steps import operators
from tools.regen_goldens.schema import Message
from tools.regen_goldens.values import restore, store


class UnsupportedError(Exception):
    pass


def _open(program: Message) -> Any:
    if program.HasField("graph_text"):
        return read_graph(program.graph_text)
    if program.HasField("torchscript"):
        return torch.jit.load(io.BytesIO(program.torchscript))
    return torch.export.load(io.BytesIO(program.exported)).module(check_guards=False)


def _reloaded(module: torch.jit.ScriptModule) -> Any:
    return torch.jit.load(io.BytesIO(module.save_to_buffer()))


class Session:
    def __init__(self) -> None:
        self._models: dict[str, Any] = {}
        self._kept: dict[str, dict[str, bool]] = {}
        self._name = ""

    def respond(self, request: Message) -> Message:
        response = wire.new("Response")
        self._name = request.model
        operation = request.WhichOneof("operation")
        try:
            if operation is None:
                raise UnsupportedError("the operation is unknown")
            with torch.no_grad():
                store(getattr(self, operation)(getattr(request, operation)), response.value)
        except UnsupportedError as error:
            response.unsupported = str(error)
        except Exception as error:
            # TorchScript puts a traceback between the kind of an error and its cause.
            cause = str(error).strip().rpartition("\n")[2]
            response.error = f"{type(error).__name__}: {cause}"
        return response

    @property
    def _model(self) -> Any:
        return self._models[self._name]

    def _script(self, verb: str, cuda: bool = False) -> Any:
        if not isinstance(self._model, torch.jit.ScriptModule):
            raise UnsupportedError(f"PyTorch cannot {verb} an exported program")
        if cuda:
            raise UnsupportedError("PyTorch fuses for cuDNN only what is on a GPU")
        return self._model

    def _owner(self, path: str) -> tuple[Any, str]:
        *parents, name = path.split(".")
        return functools.reduce(lambda a, b: a.getattr(b), parents, self._model._c), name

    def load(self, operation: Message) -> None:
        self._models[self._name] = _open(operation.program)
        self._kept[self._name] = {}

    def call(self, operation: Message) -> tuple[Any, Any]:
        inputs = restore(operation.inputs)
        method = self._model
        if isinstance(method, torch.jit.ScriptModule) and operation.method not in ("", "forward"):
            owner, name = self._owner(operation.method)
            method = owner._get_method(name)
        if operation.HasField("seed"):
            torch.manual_seed(operation.seed)
        return method(*inputs), inputs

    def list_operators(self, operation: Message) -> list[str]:
        return operators(self._model, operation.method)

    def save_and_reload(self, _operation: Message) -> None:
        self._models[self._name] = _reloaded(self._script("save an edited graph of"))

    def freeze(self, operation: Message) -> None:
        source, preserve = self._script("freeze", operation.cuda), list(operation.preserve)
        if operation.preserve_methods:
            preserve += source._c._method_names()
        if operation.storage == operation.COPY:
            source = _reloaded(source)
        frozen = wrap_cpp_module(
            torch._C._freeze_module(
                source._c, preserve, preserveParameters=operation.preserve_parameters
            )
        )
        if operation.fold:
            methods = [name for name in preserve if frozen._c._has_method(name)]
            torch.jit.run_frozen_optimizations(frozen, operation.optimize_numerics, methods)
        self._models[operation.into] = frozen

    def run_pass(self, operation: Message) -> None:
        run_frozen_pass(self._script("optimize", operation.cuda), operation.name)

    def compile(self, _operation: Message) -> None:
        graph = self._script("convert").graph
        torch._C._jit_pass_inline(graph)
        torch._C._jit_pass_convert_frozen_ops_to_mkldnn(graph)

    def set_mode(self, operation: Message) -> None:
        modules = dict(self._script("switch the mode of").named_modules())
        kept = self._kept[self._name]
        kept |= {name: modules[name].training for name in operation.keep}
        self._model.train(operation.train)
        for name, training in kept.items():
            modules[name].train(training)

    def match(self, operation: Message) -> list[str]:
        pattern = _open(operation.pattern)
        options = {
            "ignore_literals": operation.ignore_literals,
            "match_output": operation.match_output,
            "match_placeholder": operation.match_placeholder,
            "remove_overlapping_matches": operation.remove_overlapping_matches,
        }
        matcher = (
            SubgraphMatcherWithNameNodeMap(pattern, **options)
            if operation.named_nodes
            else SubgraphMatcher(pattern.graph, **options)
        )
        return [match_text(found) for found in matcher.match(_open(operation.target).graph)]

    def replace(self, operation: Message) -> None:
        if isinstance(self._model, torch.jit.ScriptModule):
            raise UnsupportedError("FX does not rewrite TorchScript")
        pattern, replacement = _open(operation.pattern), _open(operation.replacement)
        replace_pattern_with_filters(
            self._model, pattern, replacement, ignore_literals=operation.ignore_literals
        )
        self._model.graph.lint()

    def has_member(self, operation: Message) -> bool:
        owner, name = self._owner(operation.path)
        return bool(owner.hasattr(name) or owner._has_method(name))

    def read_attribute(self, operation: Message) -> Any:
        if not isinstance(self._model, torch.jit.ScriptModule):
            return self._model.get_buffer(operation.path)
        owner, name = self._owner(operation.path)
        return owner.getattr(name)

    def edit_attribute(self, operation: Message) -> None:
        owner, name = self._owner(operation.path)
        if operation.HasField("assign"):
            owner.setattr(name, restore(operation.assign))
        else:
            part = functools.reduce(lambda a, i: a[i], operation.index, owner.getattr(name))
            part.detach().add_(operation.add)


def main() -> None:
    environment.pin()
    warnings.simplefilter("ignore")
    # A model may print, and standard output belongs to the responses.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    session = Session()
    while (request := wire.receive("Request", sys.stdin.buffer.read)) is not None:
        responses.write(wire.frame(session.respond(request)))
        responses.flush()


if __name__ == "__main__":
    main()
