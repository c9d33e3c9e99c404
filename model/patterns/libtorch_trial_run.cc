#include "graft/model/patterns/libtorch_trial_run.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include <mutex>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/libtorch_operator.h"
#include "graft/model/model.h"
#include "graft/model/pt2/expression.h"
#include "graft/rewriter/declared_schemas.h"
#include "graft/runtime/node_call.h"

namespace graft {
namespace {

constexpr double kMostElements = 1 << 27;
// Of the arithmetic on sizes that is followed back to find a number.
constexpr int kLongestDerivation = 16;

absl::Status CannotTry() { return absl::UnimplementedError("cannot be tried"); }

// An assertion on elements says nothing when they are made up.
bool MayTry(const Node& node) {
  const NodeEffects effects = EffectsOf(node);
  return node.blocks().empty() && !effects.barrier && !IsUnderAutocast(node) &&
         (!effects.observable || node.op() == "aten._assert_scalar" ||
          node.op() == "aten._assert_tensor_metadata");
}

bool SizesMayDependOnElements(const Node& node) {
  const std::optional<LibTorchOperator> op =
      FindLibTorchOperator(node.target());
  if (!op) return false;
  const std::optional<c10::OperatorHandle> handle =
      c10::Dispatcher::singleton().findSchema(op->schema->operator_name());
  // Composite operators have no tags.
  return !handle || handle->hasTag(at::Tag::dynamic_output_shape) ||
         handle->hasTag(at::Tag::data_dependent_output) ||
         node.target() == "aten.where.default" ||
         absl::StrContains(node.op(), "nonzero");
}

class LibTorchTrialRun : public TrialRun {
 public:
  explicit LibTorchTrialRun(int variant) : variant_(variant) {}

  absl::Status Run(const Node& node) override {
    return Run(node, kLongestDerivation);
  }

  absl::Status Bind(const Value& value, const Argument& argument) override {
    Content content;
    if (argument.value() != nullptr) {
      ABSL_ASSIGN_OR_RETURN(content,
                            Read(*argument.value(), kLongestDerivation));
    } else {
      ABSL_ASSIGN_OR_RETURN(content.value, ToIValue(argument));
    }
    contents_[&value] = std::move(content);
    return absl::OkStatus();
  }

  Observation Observe(const Value& value) const override {
    const auto& [content, certain] = contents_.at(&value);
    Observation seen = {.type = TypeOf(content),
                        .number = ToLiteral(content),
                        .certain = certain};
    if (!content.isTensor() || !seen.type.shape) return seen;
    const at::Tensor& tensor = content.toTensor();
    for (int64_t axis = 0;
         tensor.layout() == at::kStrided && axis < tensor.dim(); ++axis) {
      seen.strides.push_back(tensor.size(axis) > 1 ? tensor.stride(axis) : 0);
    }
    return seen;
  }

 private:
  struct Content {
    c10::IValue value;
    bool certain = true;  // See Observation.
  };

  absl::Status Run(const Node& node, int depth) {
    if (const std::optional<OperatorDeclaration> declared = DeclarationOf(node);
        declared && !declared->results_like.empty()) {
      return RunLike(node, declared->results_like, depth);
    }
    if (!MayTry(node)) return CannotTry();
    const absl::StatusOr<NodeCall> call = NodeCall::Prepare(node, nullptr);
    if (!call.ok()) return CannotTry();
    bool certain = !SizesMayDependOnElements(node);
    ABSL_ASSIGN_OR_RETURN(const Stack operands,
                          OperandsOf(node, depth, certain));
    Stack results;
    const absl::Status status = CallAside(node, *call, operands, results);
    // A made-up matrix need not be invertible, nor positive definite.
    if (!status.ok() && absl::StrContains(node.op(), "cholesky"))
      return CannotTry();
    ABSL_RETURN_IF_ERROR(status);
    for (const Value* result : node.results())
      contents_[result] = {std::move(results[result->index()]), certain};
    return absl::OkStatus();
  }

  // Runs the graph that a declared operator's results are like.
  absl::Status RunLike(const Node& node, absl::string_view text, int depth) {
    const absl::StatusOr<Graph> like =
        ParseGraph(text, node.parent()->graph().schemas());
    if (depth == 0 || !like.ok() ||
        like->outputs().size() != node.results().size()) {
      return CannotTry();
    }
    bool certain = true;
    ABSL_ASSIGN_OR_RETURN(const Stack arguments,
                          ArgumentsOf(node, depth, certain));
    LibTorchTrialRun inner(variant_);
    const std::vector<Value*> inputs = like->inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      inner.contents_[inputs[i]] = {arguments[i], certain};
    }
    for (const Node* call : like->body()) {
      if (call->kind() == NodeKind::kCallFunction) {
        ABSL_RETURN_IF_ERROR(inner.Run(*call, depth - 1));
      }
    }
    ABSL_ASSIGN_OR_RETURN(
        const Stack results,
        inner.ArgumentsOf(*like->body().output(), 0, certain));
    for (const Value* result : node.results()) {
      contents_[result] = {DeepCopy({results[result->index()]}).front(),
                           certain};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Stack> ArgumentsOf(const Node& node, int depth,
                                    bool& certain) {
    ABSL_ASSIGN_OR_RETURN(const Stack operands,
                          OperandsOf(node, depth, certain));
    return EvaluateResults(node, operands);
  }

  absl::StatusOr<Stack> OperandsOf(const Node& node, int depth, bool& certain) {
    Stack operands;
    for (const Value* operand : node.operands()) {
      ABSL_ASSIGN_OR_RETURN(Content content, Read(*operand, depth));
      operands.push_back(std::move(content.value));
      certain &= content.certain;
    }
    return operands;
  }

  static absl::Status CallAside(const Node& node, const NodeCall& call,
                                const Stack& operands, Stack& results) {
    if (!EffectsOf(node).random) return call.Run(operands, results);
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const absl::Cleanup restore = [&, state = generator.get_state()] {
      const std::scoped_lock lock(generator.mutex());
      generator.set_state(state);
    };
    return call.Run(operands, results);
  }

  absl::StatusOr<Content> Read(const Value& value, int depth) {
    if (!contents_.contains(&value) &&
        !CatchExceptions([&] { return MakeUp(value, depth); }).ok()) {
      return CannotTry();
    }
    return contents_.at(&value);
  }

  absl::Status MakeUp(const Value& value, int depth) {
    if (const c10::IValue* attribute = AttributeValue(value)) {
      if (attribute->isObject()) return CannotTry();
      contents_[&value] = {DeepCopy({*attribute}).front()};
      return absl::OkStatus();
    }
    const Type& type = value.type();
    if (!type.dtype || !type.shape) {
      return depth > 0 && !type.is_tensor() &&
                     value.node()->kind() == NodeKind::kCallFunction
                 ? Run(*value.node(), depth - 1)
                 : CannotTry();
    }
    std::vector<int64_t> sizes;
    double count = 1;
    for (const Dim& dim : *type.shape) {
      ABSL_ASSIGN_OR_RETURN(sizes.emplace_back(), SizeOf(dim));
      count *= static_cast<double>(sizes.back());
    }
    if (count > kMostElements) return CannotTry();
    contents_[&value] = {Elements(sizes, *type.dtype, value.id()),
                         type.static_sizes().has_value()};
    return absl::OkStatus();
  }

  // Every other variant has negative numbers, and integers that are no zeros.
  at::Tensor Elements(at::IntArrayRef sizes, DType dtype, size_t seed) const {
    const int odd = variant_ % 2;
    if (!IsFloatingPoint(dtype))
      return at::full(sizes, odd, ToScalarType(dtype));
    return at::empty(sizes, at::kFloat)
        .uniform_(-odd, 1, at::detail::createCPUGenerator(seed))
        .to(ToScalarType(dtype));
  }

  absl::StatusOr<int64_t> SizeOf(const Dim& dim) const {
    if (dim.is_static()) return dim.size;
    const std::optional<pt2::Expression> expression =
        pt2::Expression::Parse(dim.expression);
    if (!expression) return CannotTry();
    const auto size = expression->EvaluateSize([&](const std::string& symbol) {
      // Different symbols mostly get different sizes.
      const int64_t step = absl::c_accumulate(symbol, 0U) % 4;
      return std::optional<int64_t>((6 + 8 * (variant_ % 2) + 2 * step) *
                                    (variant_ < 2 ? 1 : 8));
    });
    if (!size || *size < 1 || *size > kMostElements) return CannotTry();
    return *size;
  }

  const int variant_;
  absl::flat_hash_map<const Value*, Content> contents_;
};

}  // namespace

std::unique_ptr<TrialRun> LibTorchTrialRunner::StartTrialRun(
    int variant) const {
  return std::make_unique<LibTorchTrialRun>(variant);
}

}  // namespace graft
