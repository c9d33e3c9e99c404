#include "graft/model/torchscript/script_kernels.h"

#include <torch/csrc/jit/runtime/interpreter.h>

#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/call_once.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/graph_writer.h"
#include "graft/model/torchscript/hooks.h"

namespace graft {
namespace {

// The interpreter's messages are tracebacks that end with the cause.
template <typename Function>
absl::Status RunScript(Function function) {
  try {
    function();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    const absl::string_view message = absl::StripAsciiWhitespace(error.what());
    const size_t cause = message.rfind("Error: ");
    if (cause == absl::string_view::npos) return StatusFromException(error);
    const absl::string_view rest =
        message.substr(message.rfind('\n', cause) + 1);
    return absl::InvalidArgumentError(rest.substr(0, rest.find('\n')));
  }
}

// `stack` holds the object and then the arguments.
absl::Status CallMethod(const std::string& name, Stack& stack) {
  const c10::ClassTypePtr type = stack[0].toObjectRef().type();
  return RunScript([&] { type->getMethod(name).run(stack); });
}

c10::IValue Call(jit::Function& hook, Stack stack) {
  hook.run(stack);
  return stack.front();
}

// `stack` holds the module and then the inputs, which a hook may replace.
absl::Status RunPreHooks(Stack& stack, BlockRunner) {
  const c10::IValue module = stack[0];
  stack.erase(stack.begin());
  const c10::ClassTypePtr type = module.toObjectRef().type();
  return RunScript([&] {
    for (jit::Function* hook : type->getForwardPreHooks()) {
      const c10::IValue result =
          Call(*hook, {module, c10::ivalue::Tuple::create(stack)});
      if (result.isNone()) continue;
      stack = result.isTuple() ? result.toTupleRef().elements().vec()
                               : Stack{result};
    }
  });
}

// `stack` holds the module, the output, which a hook may replace, and then the
// inputs.
absl::Status RunHooks(Stack& stack, BlockRunner) {
  const c10::IValue module = stack[0];
  const c10::IValue inputs =
      c10::ivalue::Tuple::create(Stack(stack.begin() + 2, stack.end()));
  stack = {stack[1]};
  const c10::ClassTypePtr type = module.toObjectRef().type();
  return RunScript([&] {
    for (jit::Function* hook : type->getForwardHooks()) {
      c10::IValue result = Call(*hook, {module, inputs, stack[0]});
      if (!result.isNone()) stack[0] = std::move(result);
    }
  });
}

Kernel ObjectKernel(absl::string_view target, const std::string& name) {
  if (target == "prim.GetAttr") {
    return [name](Stack& stack, BlockRunner) {
      stack = {stack[0].toObjectRef().getAttr(name)};
      return absl::OkStatus();
    };
  }
  if (target == "prim.SetAttr") {
    return [name](Stack& stack, BlockRunner) {
      stack[0].toObject()->setAttr(name, stack[1]);
      stack.clear();
      return absl::OkStatus();
    };
  }
  if (target == "prim.CallMethod") {
    return
        [name](Stack& stack, BlockRunner) { return CallMethod(name, stack); };
  }
  return {};
}

// Like Python, it says each warning once.
Kernel WarnKernel() {
  return
      [once = std::make_shared<absl::once_flag>()](Stack& stack, BlockRunner) {
        absl::call_once(*once, [&] { TORCH_WARN(stack[0].toStringRef()); });
        stack.clear();
        return absl::OkStatus();
      };
}

// To run the block at once is one of the schedules that a fork allows.
Kernel ForkKernel(const Node& node, const c10::TypePtr& type) {
  return [&block = *node.blocks()[0], type](
             Stack& stack, BlockRunner run_block) -> absl::Status {
    ABSL_RETURN_IF_ERROR(run_block(block, stack));
    if (type->kind() == c10::TypeKind::AwaitType) {
      auto await =
          c10::make_intrusive<c10::ivalue::Await>(type->containedType(0));
      await->markCompleted(std::move(stack[0]));
      stack[0] = std::move(await);
    } else {
      auto future =
          c10::make_intrusive<c10::ivalue::Future>(type->containedType(0));
      future->markCompleted(std::move(stack[0]));
      stack[0] = std::move(future);
    }
    return absl::OkStatus();
  };
}

}  // namespace

absl::StatusOr<Kernel> ScriptKernel(const Node& node, const TypeTable& types) {
  const std::string& target = node.target();
  // LibTorch's operator of this name takes the class for the message.
  if (node.op() == "prim.RaiseException") {
    return [](Stack& stack, BlockRunner) {
      return absl::InvalidArgumentError(stack[0].toStringRef());
    };
  }
  if (IsCallOfHooks(node)) {
    return Kernel(target == kForwardHooks ? RunHooks : RunPreHooks);
  }
  if (!IsScriptPrimitive(node) || target == "prim.If" ||
      target == "prim.Loop") {
    return Kernel();
  }
  if (const auto* name = node.arg("name").get_if<std::string>()) {
    if (Kernel kernel = ObjectKernel(target, *name)) return kernel;
  }
  if (target == "aten.warn") return WarnKernel();
  if (target == "prim.Enter" || target == "prim.Exit") {
    return [exits = target == "prim.Exit"](Stack& stack, BlockRunner) {
      if (exits) stack.resize(4);  // None three times: there was no exception.
      return CallMethod(exits ? "__exit__" : "__enter__", stack);
    };
  }
  if (!node.blocks().empty()) {
    const c10::TypePtr type = node.results().size() == 1
                                  ? types.Find(node.result()->type())
                                  : nullptr;
    if (type && (target == "prim.fork" || target == "prim.awaitable")) {
      return ForkKernel(node, type);
    }
    return absl::UnimplementedError(absl::StrCat("cannot run ", target));
  }
  return CatchExceptions([&]() -> absl::StatusOr<Kernel> {
    ABSL_ASSIGN_OR_RETURN(const ScriptGraph graph, WritePrimitive(node, types));
    return [code = jit::Code(graph, target)](Stack& stack, BlockRunner) {
      return RunScript([&] { jit::InterpreterState(code).run(stack); });
    };
  });
}

}  // namespace graft
