#include "graft/runtime/tuned/operators/composites.h"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/matcher.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/ops/groups.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/quantization.h"
#include "graft/runtime/tuned/operators/rotary.h"

namespace graft::tuned {
namespace {

constexpr absl::string_view kNormed = R"(
  %two = either(2, 2.0)
  %power = aten.pow.Tensor_Scalar(%x, %two)
  %product = aten.mul.Tensor(%x, %x)
  %square = aten.square.default(%x)
  %squares = either(%power, %product, %square)
  %mean = aten.mean.dim(%squares, [%axis], True)
  %shifted = aten.add.Tensor(%mean, %eps)
  %inverse = aten.rsqrt.default(%shifted)
  %multiplied = aten.mul.Tensor(%x, %inverse)
  %root = aten.sqrt.default(%shifted)
  %divided = aten.div.Tensor(%x, %root)
  %normed = either(%multiplied, %divided))";

constexpr absl::string_view kWeighted = R"(
  %cast = cast(%normed)
  %y = aten.mul.Tensor(%cast, %weight))";

constexpr absl::string_view kRotary = R"(
  graph(%x, %cos, %sin, %half, %middle, %end, %first_axis, %second_axis, %axis) {
    %start = either(0, None)
    %straight = aten.mul.Tensor(%x, %cos)
    %first = aten.slice.Tensor(%x, %first_axis, %start, %half)
    %second = aten.slice.Tensor(%x, %second_axis, %middle, %end)
    %negated = aten.neg.default(%second)
    %turned = aten.cat.default([%negated, %first], %axis)
    %crossed = aten.mul.Tensor(%turned, %sin)
    %y = aten.add.Tensor(%straight, %crossed)
    return %y
  })";

// As GPT-2 and T5 spell it.
constexpr absl::string_view kGeluTanh = R"(
  graph(%x) {
    %half = aten.mul.Tensor(%x, 0.5)
    %three = either(3, 3.0)
    %cube = aten.pow.Tensor_Scalar(%x, %three)
    %small = aten.mul.Tensor(%cube, 0.044715)
    %sum = aten.add.Tensor(%x, %small)
    %scaled = aten.mul.Tensor(%sum, 0.7978845608028654)
    %tanh = aten.tanh.default(%scaled)
    %one = either(1, 1.0)
    %gate = aten.add.Tensor(%tanh, %one)
    %y = aten.mul.Tensor(%half, %gate)
    return %y
  })";

bool IsLastAxis(const c10::IValue& axis, const c10::IValue& tensor) {
  return axis.isInt() && tensor.isTensor() &&
         (axis.toInt() == -1 || axis.toInt() == tensor.toTensor().dim() - 1);
}

// Each of these is given the inputs of its pattern, in order.

absl::StatusOr<Operation> RecognizeRmsNorm(const Call& call,
                                           const Stack& given) {
  const std::optional<double> epsilon = call.AsNumber(given[2]);
  if (!epsilon || !IsLastAxis(given[1], given[0]))
    return Decline("it is no RMSNorm");
  return RmsNorm(call, given[0], given.size() > 3 ? given[3] : c10::IValue(),
                 *epsilon);
}

absl::StatusOr<Operation> RecognizeRotary(const Call& call,
                                          const Stack& given) {
  ABSL_ASSIGN_OR_RETURN(const Operand x, call.Floats(given[0]));
  const int64_t columns = x.geometry.rank() > 0 ? x.geometry.sizes.back() : 1;
  const auto is_half = [&](const c10::IValue& index) {
    return index.isInt() && 2 * index.toInt() == columns;
  };
  if (!is_half(given[3]) || !is_half(given[4]) ||
      !(given[5].isNone() ||
        (given[5].isInt() && given[5].toInt() >= columns)) ||
      !std::all_of(given.begin() + 6, given.end(),
                   [&](const c10::IValue& axis) {
                     return IsLastAxis(axis, given[0]);
                   })) {
    return Decline("it does not exchange the halves of each row");
  }
  ABSL_ASSIGN_OR_RETURN(const Operand cos, call.Floats(given[1]));
  ABSL_ASSIGN_OR_RETURN(const Operand sin, call.Floats(given[2]));
  return Rotary(x, cos, sin);
}

absl::StatusOr<Operation> RecognizeGeluTanh(const Call& call,
                                            const Stack& given) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(given[0]));
  return Operation{
      .inputs = {std::move(source)},
      .stages = {{.kind = Stage::Kind::kActivation,
                  .activation = {kernels::Activation::Kind::kGeluTanh}}}};
}

// Given the tensor, the size of a block, and how many columns it should have.
absl::StatusOr<Operation> RecognizeBlockRounding(const Call& call,
                                                 const Stack& given) {
  ABSL_ASSIGN_OR_RETURN(Operand source, call.Floats(given[0]));
  const at::Tensor& tensor = given[0].toTensor();
  if (tensor.scalar_type() != at::kFloat || tensor.dim() == 0 ||
      tensor.size(-1) != given[2].toInt()) {
    return Decline("its rows are not those that it was made for");
  }
  return RoundingInBlocks(std::move(source), given[1].toInt());
}

struct Spellings {
  void Add(const std::string& text, Composite::Recognizer recognizer,
           PatternOptions options = {}) {
    options.repeat_inputs = options.commutative = true;
    patterns.push_back(
        Pattern::Parse(text, DispatcherSchemas(), std::move(options)).value());
    recognizers.push_back(recognizer);
  }

  std::vector<Pattern> patterns;
  std::vector<Composite::Recognizer> recognizers;
};

const Spellings& KnownSpellings() {
  static const absl::NoDestructor<Spellings> kAll([] {
    Spellings all;
    all.Add(
        absl::StrCat("graph(%x, %axis, %eps, %weight) {", kNormed, kWeighted,
                     " return %y }"),
        RecognizeRmsNorm,
        {.families = {{"cast", {"aten.to", "aten._to_copy", "aten.type_as"}}},
         .optional = {"cast"}});
    all.Add(
        absl::StrCat("graph(%x, %axis, %eps) {", kNormed, " return %normed }"),
        RecognizeRmsNorm);
    all.Add(std::string(kRotary), RecognizeRotary);
    all.Add(std::string(kGeluTanh), RecognizeGeluTanh);
    return all;
  }());
  return *kAll;
}

bool OnlyChecksDtype(const Node& node) {
  return IsTypeAssertion(node) && node.arg("size").is_none() &&
         node.arg("stride").is_none();
}

// Fills in the nodes and the operands of a composite of `calls`, which are in
// program order. Returns false if other work lies between them, or reads them.
bool Enclose(absl::Span<const Node* const> calls, const MethodFacts& facts,
             Composite& composite) {
  for (const Node* node = calls.front(); node != calls.back()->next();
       node = node->next()) {
    const bool is_part = absl::c_linear_search(calls, node);
    if (!is_part && !facts.IsWork(*node)) continue;
    if (!facts.MayTrace(*node) || !(is_part || OnlyChecksDtype(*node)))
      return false;
    for (Value* operand : node->operands()) {
      if (!absl::c_linear_search(composite.nodes, operand->node()) &&
          !absl::c_linear_search(composite.operands, operand)) {
        composite.operands.push_back(operand);
      }
    }
    composite.nodes.push_back(node);
  }
  return absl::c_all_of(calls.first(calls.size() - 1), [&](const Node* node) {
    return absl::c_all_of(node->results(), [&](const Value* result) {
      return absl::c_all_of(result->uses(), [&](const Use& use) {
        return absl::c_linear_search(composite.nodes, use.user);
      });
    });
  });
}

// The calls on the way from `input` to `last`, in program order.
std::vector<const Node*> CallsBetween(const Value& input, const Node& last) {
  std::vector<const Node*> calls = {&last};
  for (size_t i = 0; i < calls.size(); ++i) {
    for (const Value* operand : calls[i]->operands()) {
      if (operand != &input && !absl::c_linear_search(calls, operand->node())) {
        calls.push_back(operand->node());
      }
    }
  }
  absl::c_sort(calls,
               [](const Node* a, const Node* b) { return a->IsBefore(*b); });
  return calls;
}

}  // namespace

absl::StatusOr<Operation> Composite::Recognize(const Call& call,
                                               const Stack& values) const {
  Stack given;
  given.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    const auto operand = absl::c_find(operands, argument.value());
    given.push_back(operand != operands.end()
                        ? values[operand - operands.begin()]
                        : ToIValue(argument).value_or(c10::IValue("")));
  }
  return recognizer(call, given);
}

std::vector<Composite> FindComposites(const MethodFacts& facts) {
  std::vector<Composite> found;
  const auto add = [&](std::vector<const Node*> calls, Composite composite) {
    std::erase_if(calls, [](const Node* node) {
      return node->kind() == NodeKind::kGetAttr;
    });
    if (calls.front()->parent() == calls.back()->parent() &&
        Enclose(calls, facts, composite)) {
      found.push_back(std::move(composite));
    }
  };
  const Spellings& known = KnownSpellings();
  // If the search gives up, each call keeps a step of its own.
  for (const Match& match : FindMatches(known.patterns, facts.graph(),
                                        {.remove_overlapping_matches = false})
                                .value_or(std::vector<Match>())) {
    add({match.nodes().begin(), match.nodes().end()},
        {.arguments = match.inputs(),
         .recognizer = known.recognizers[match.pattern_index()]});
  }
  for (const Node* node : facts.graph().AllNodes()) {
    const std::optional<BlockRounding> rounding = AsBlockRounding(*node);
    if (!rounding) continue;
    add(CallsBetween(*rounding->input, *node),
        {.arguments = {rounding->input, rounding->block_size,
                       rounding->columns},
         .recognizer = RecognizeBlockRounding,
         .rounds = true});
  }
  absl::c_stable_sort(found, [](const Composite& a, const Composite& b) {
    return a.nodes.size() > b.nodes.size();
  });
  return found;
}

}  // namespace graft::tuned
