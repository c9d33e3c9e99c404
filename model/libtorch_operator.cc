#include "graft/model/libtorch_operator.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace graft {
namespace {

// A custom operator whose schema was inferred from C++ has no marks to go by.
bool HasUnknownEffects(const c10::FunctionSchema& schema) {
  return schema.aliasAnalysis() == c10::AliasAnalysisKind::CONSERVATIVE &&
         !absl::StartsWith(schema.name(), "quantized::");
}

// PyTorch tags some operators that give a bool or a pair, and not every
// in-place form.
bool IsPointwise(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  if (schema.returns().size() != 1 ||
      schema.returns()[0].type()->kind() != c10::TypeKind::TensorType) {
    return false;
  }
  const auto twin = c10::Dispatcher::singleton().findSchema(
      {std::string(FunctionalName(schema.name())), schema.overload_name()});
  return op.hasTag(at::Tag::pointwise) ||
         (twin && twin->hasTag(at::Tag::pointwise));
}

Traits TagsOf(const c10::OperatorHandle& op) {
  Traits tags;
  if (IsPointwise(op)) tags.Add(Trait::kPointwise);
  if (op.hasTag(at::Tag::nondeterministic_seeded)) tags.Add(Trait::kRandom);
  if (op.hasTag(at::Tag::maybe_aliasing_or_mutating) ||
      HasUnknownEffects(op.schema())) {
    tags.Add(Trait::kUnannotatedEffects);
  }
  return tags;
}

}  // namespace

std::optional<LibTorchOperator> FindLibTorchOperator(absl::string_view target) {
  const std::vector<absl::string_view> parts = absl::StrSplit(target, '.');
  if (parts.size() != 3 || parts[0].empty() || parts[1].empty() ||
      parts[2].empty() || parts[0] == "torch" ||
      absl::StrContains(target, ':')) {
    return std::nullopt;
  }
  const c10::OperatorName name(
      absl::StrCat(parts[0], "::", parts[1]),
      std::string(parts[2] == "default" ? "" : parts[2]));
  // The dispatcher comes first, since TorchScript's table takes long to set up.
  if (auto handle = c10::Dispatcher::singleton().findSchema(name)) {
    return LibTorchOperator{
        .schema = &handle->schema(),
        .run = [handle](torch::jit::Stack& stack) { handle->callBoxed(stack); },
        .tags = TagsOf(*handle)};
  }
  const std::shared_ptr<torch::jit::Operator> op =
      torch::jit::findOperatorFor(name);
  if (op == nullptr) return std::nullopt;
  LibTorchOperator found = {.schema = &op->schema()};
  if (HasUnknownEffects(op->schema()))
    found.tags.Add(Trait::kUnannotatedEffects);
  if (op->hasOperation()) {
    found.run = [operation = op->getOperation()](
                    torch::jit::Stack& stack) mutable { operation(stack); };
  }
  return found;
}

}  // namespace graft
