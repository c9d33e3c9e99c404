// torchao's quantize_() spells an int8 layer out in plain arithmetic, in which
// the engine sees neither a layer nor a weight. With integers q and a scale s
// for each output channel, these become layers with an encoded weight:
//
//   mm(x, float(q)) * s                     linear(x, dequantize(q, s))
//   float(_int_mm(levels, q)) * scales * s  linear(dequantize(levels), ...) *
//                                               scales
//   (float(q) - float(zero_points)) * s     dequantize(q, s, zero_points)
//
// The input is rounded just as before.

#include <ATen/ops/ones.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/freezing/pass.h"
#include "graft/freezing/passes/constant_values.h"
#include "graft/ir/builder.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/weights/encoded_weight.h"

namespace graft {
namespace {

constexpr IntegerGrid kInt8 = {DType::kInt8, -128, 127, true};
// For a processor with VNNI, torchao adds this to make the levels unsigned.
constexpr int64_t kUnsignedShift = 128;

bool ChecksType(const Use& use) {
  return use.user->op() == "aten._assert_tensor_metadata";
}

bool Holds(const Value* value, DType dtype) {
  return value != nullptr && value->type().dtype == dtype &&
         value->type().rank().value_or(0) > 0;
}

// The call of `op` that makes `value`, unless it scales an operand; else null.
Node* MadeBy(const Value* value, absl::string_view op) {
  return value != nullptr && value->node()->op() == op &&
                 value->node()->arg("alpha").AsNumber().value_or(1) == 1
             ? value->node()
             : nullptr;
}

Value* FirstOf(const Node* call) {
  return call == nullptr ? nullptr : call->arg(0).value();
}

// What `value` is a cast of, if that holds `dtype`.
Value* CastFrom(const Value* value, DType dtype) {
  if (value == nullptr || !value->node()->Has(Trait::kConverts)) return nullptr;
  Value* source = FirstOf(value->node());
  return Holds(source, dtype) ? source : nullptr;
}

// What `value` has the elements of, in the same order and in rows as long.
Value* Regrouped(const Value* value) {
  Value* source = FirstOf(MadeBy(value, "aten.view"));
  if (source == nullptr) source = FirstOf(MadeBy(value, "aten.reshape"));
  return value->type().dtype && Holds(value, *value->type().dtype) &&
                 Holds(source, *value->type().dtype) &&
                 source->type().shape->back().is_static() &&
                 source->type().shape->back() == value->type().shape->back()
             ? source
             : nullptr;
}

Value* BeforeRegrouping(Value* value) {
  while (value != nullptr && Regrouped(value) != nullptr) {
    value = Regrouped(value);
  }
  return value;
}

// `matrix` before it was regrouped, with the rows laid out as in `like`.
Value* WithRowsOf(const Value& like, Value* matrix) {
  const auto rows = [](const Value& value) {
    return absl::MakeConstSpan(*value.type().shape)
        .first(*value.type().rank() - 1);
  };
  // Two sizes that are unknown need not be equal.
  if (absl::c_linear_search(rows(like), Dim())) return nullptr;
  while (matrix != nullptr && rows(*matrix) != rows(like)) {
    matrix = Regrouped(matrix);
  }
  return matrix;
}

// The one call that reads more of `value` than its type, or null.
Node* SoleReader(const Value& value) {
  Node* reader = nullptr;
  for (const Use& use : value.uses()) {
    if (ChecksType(use)) continue;
    if (reader != nullptr) return nullptr;
    reader = use.user;
  }
  return reader != nullptr && reader->results().size() == 1 &&
                 reader->parent() == value.node()->parent()
             ? reader
             : nullptr;
}

// The call of `op` that alone reads `value`, as its first operand, or null.
Node* ReadBy(const Value& value, absl::string_view op) {
  const Node* reader = SoleReader(value);
  Node* call = reader == nullptr ? nullptr : MadeBy(reader->result(), op);
  return FirstOf(call) == &value && Holds(call->result(), DType::kFloat32)
             ? call
             : nullptr;
}

bool IsAllZero(const Value* value) {
  while (value != nullptr && (value->node()->Has(Trait::kViewOrQuery) ||
                              value->node()->Has(Trait::kConverts))) {
    value = FirstOf(value->node());
  }
  const Node* full = MadeBy(value, "aten.full_like");
  return full != nullptr && full->arg("fill_value").AsNumber() == 0;
}

// A layer as torchao spells it.
struct Product {
  Node* call = nullptr;
  Value* input = nullptr;       // float32, or int8 levels.
  at::Tensor integers = {};     // [out, in].
  Value* result = nullptr;      // Of all that is taken in so far.
  Value* row_scales = nullptr;  // Of the levels.
  at::Tensor scales = {};
  at::Tensor bias = {};
};

class Raiser {
 public:
  Raiser(Graph& graph, const Source* source)
      : graph_(graph), source_(source), effects_(Effects::Tracking(graph)) {}

  absl::StatusOr<bool> Raise(Node& node) {
    if (node.results().size() != 1 || IsUnderAutocast(node)) return false;
    std::optional<Product> product = FloatProduct(node);
    if (!product) product = IntegerProduct(node);
    if (!product) return RaiseWeight(node);
    if (effects_.IsWritten(*product->input)) return false;
    TakeInBias(*product);
    ABSL_RETURN_IF_ERROR(Emit(*product));
    return true;
  }

 private:
  // Undefined unless it is a constant of `dtype`.
  at::Tensor Constant(const Argument& argument, DType dtype) const {
    if (!Holds(argument.value(), dtype)) return {};
    return ComputedConstant(argument, effects_, source_).value_or(at::Tensor());
  }

  // The second operand of `call`, if that is a constant for each column.
  at::Tensor ByChannel(const Node* call, const Product& product) const {
    if (call == nullptr) return {};
    const at::Tensor numbers = Constant(call->arg(1), DType::kFloat32);
    const int64_t channels = product.integers.size(0);
    if (!numbers.defined() || numbers.dim() != 1 ||
        (numbers.numel() != 1 && numbers.numel() != channels)) {
      return {};
    }
    return numbers.expand({channels}).contiguous();
  }

  // Takes in the multiplication of `scaled` by the weight's scales.
  bool TakeInScales(const Value& scaled, Product& product) const {
    const Node* mul = ReadBy(scaled, "aten.mul");
    const at::Tensor scales = ByChannel(mul, product);
    if (!scales.defined() || !scales.gt(0).all().item<bool>()) return false;
    product.scales = scales;
    product.result = mul->result();
    return true;
  }

  std::optional<Product> FloatProduct(Node& node) const {
    if (node.op() != "aten.mm" || !Holds(FirstOf(&node), DType::kFloat32)) {
      return std::nullopt;
    }
    const at::Tensor integers =
        Constant(CastFrom(node.arg(1).value(), DType::kInt8), DType::kInt8);
    if (!integers.defined() || integers.dim() != 2) return std::nullopt;
    Product product = {&node, FirstOf(&node), integers.t()};
    if (!TakeInScales(*node.result(), product)) return std::nullopt;
    return product;
  }

  // The levels that were shifted to make the first operand of `product`, if
  // `correction` takes that shift out of the sums again.
  Value* Unshifted(const Node& product, const at::Tensor& integers,
                   const Node& correction) const {
    const Node* add =
        MadeBy(CastFrom(FirstOf(&product), DType::kInt32), "aten.add");
    const at::Tensor excess = Constant(correction.arg(1), DType::kInt32);
    return add != nullptr && add->arg(1).AsInt() == kUnsignedShift &&
                   Holds(FirstOf(&product), DType::kUInt8) &&
                   excess.defined() &&
                   excess.equal(integers.sum(0, /*keepdim=*/true)
                                    .mul(kUnsignedShift)
                                    .to(at::kInt))
               ? CastFrom(FirstOf(add), DType::kInt8)
               : nullptr;
  }

  // `node` is the cast of the sums.
  std::optional<Product> IntegerProduct(const Node& node) const {
    if (!Holds(node.result(), DType::kFloat32)) return std::nullopt;
    const Value* sums = CastFrom(node.result(), DType::kInt32);
    const Node* correction = MadeBy(sums, "aten.sub");
    Node* call =
        MadeBy(correction ? FirstOf(correction) : sums, "aten._int_mm");
    if (call == nullptr) return std::nullopt;
    const at::Tensor integers = Constant(call->arg(1), DType::kInt8);
    if (!integers.defined() || integers.dim() != 2) return std::nullopt;
    Product product = {
        call,
        correction ? Unshifted(*call, integers, *correction) : FirstOf(call),
        integers.t(), node.result()};
    if (!Holds(product.input, DType::kInt8)) return std::nullopt;
    const Node* by_row = ReadBy(*node.result(), "aten.mul");
    Value* row_scales = by_row == nullptr ? nullptr : by_row->arg(1).value();
    if (Holds(row_scales, DType::kFloat32) &&
        row_scales->type().shape->back() == Dim::Static(1) &&
        by_row->result()->type() == node.result()->type() &&
        !effects_.IsWritten(*row_scales) &&
        TakeInScales(*by_row->result(), product)) {
      product.row_scales = row_scales;
    }
    return product;
  }

  // Takes in the views that restore the input's shape, and the bias after them.
  void TakeInBias(Product& product) const {
    if (!product.scales.defined()) return;
    Product wider = product;
    for (const Node* reader = SoleReader(*wider.result);
         reader != nullptr && Regrouped(reader->result()) == wider.result;
         reader = SoleReader(*wider.result)) {
      wider.result = reader->result();
    }
    const Node* add = ReadBy(*wider.result, "aten.add");
    wider.bias = ByChannel(add, wider);
    if (wider.bias.defined()) wider.result = add->result();
    wider.input = WithRowsOf(*wider.result, product.input);
    wider.row_scales = WithRowsOf(*wider.result, product.row_scales);
    if (wider.input != nullptr &&
        (wider.row_scales != nullptr || product.row_scales == nullptr)) {
      product = wider;
    }
  }

  // The floats that `levels` stand for with a scale of 1. If they are
  // int8(clamp(round(x) + 0)), they come from a quantize of x.
  absl::StatusOr<Value*> DecodeLevels(Builder& builder, Value* levels) const {
    Coding coding = {.encoding = {.grid = kInt8},
                     .input = levels,
                     .scale = 1.0,
                     .zero_point = 0};
    const Node* clamp = MadeBy(
        BeforeRegrouping(CastFrom(BeforeRegrouping(levels), DType::kFloat32)),
        "aten.clamp");
    const Node* add = MadeBy(FirstOf(clamp), "aten.add");
    Value* x = FirstOf(MadeBy(FirstOf(add), "aten.round"));
    if (Holds(x, DType::kFloat32) && !effects_.IsWritten(*x) &&
        x->type().shape == levels->type().shape &&
        !absl::c_linear_search(*x->type().shape, Dim()) &&
        IsAllZero(add->arg(1).value()) && clamp->arg(1).AsInt() == kInt8.min &&
        clamp->arg(2).AsInt() == kInt8.max) {
      coding.input = x;
      ABSL_ASSIGN_OR_RETURN(const Node* quantize,
                            InsertQuantize(builder, coding));
      coding.input = quantize->result();
    }
    ABSL_ASSIGN_OR_RETURN(const Node* floats,
                          InsertDequantize(builder, coding));
    return floats->result();
  }

  absl::Status Emit(const Product& product) {
    Builder builder(product.result->node());
    const std::string name = product.call->label();
    const at::Tensor scales = product.scales.defined()
                                  ? product.scales
                                  : at::ones({product.integers.size(0)});
    ABSL_ASSIGN_OR_RETURN(
        const Node* weight,
        InsertEncodedWeight(
            builder, name + "_weight",
            {.values = product.integers.contiguous(),
             .scales = scales.unsqueeze(1),
             .encoding = {kInt8, Encoding::Granularity::kChannel}}));
    Value* y = product.input;
    if (Holds(y, DType::kInt8)) {
      ABSL_ASSIGN_OR_RETURN(y, DecodeLevels(builder, y));
    }
    Value* bias =
        product.bias.defined()
            ? builder.Constant(name + "_bias", MakePayload(product.bias))
            : nullptr;
    builder.set_layers({name});
    const auto call = [&](absl::string_view target,
                          std::vector<Argument> args) -> absl::Status {
      args.insert(args.begin(), y);
      ABSL_ASSIGN_OR_RETURN(y, builder.Call(target, std::move(args)));
      y->set_type(product.result->type());
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(
        call("aten.linear.default",
             {weight->result(), product.row_scales ? nullptr : bias}));
    if (product.row_scales != nullptr) {
      ABSL_RETURN_IF_ERROR(call("aten.mul.Tensor", {product.row_scales}));
      if (bias != nullptr)
        ABSL_RETURN_IF_ERROR(call("aten.add.Tensor", {bias}));
    }
    Replace(product.result, y);
    return absl::OkStatus();
  }

  // `node` makes a matrix of rows [out, in], or of groups [out, groups, size].
  absl::StatusOr<bool> RaiseWeight(Node& node) {
    Value* matrix = node.result();
    const Node* mul = MadeBy(FirstOf(MadeBy(matrix, "aten.view")), "aten.mul");
    const Node* sub = MadeBy(FirstOf(mul), "aten.sub");
    if (sub == nullptr || matrix->type().rank() != 2) return false;
    const at::Tensor q =
        Constant(CastFrom(FirstOf(sub), DType::kInt8), DType::kInt8);
    const at::Tensor zeros =
        Constant(CastFrom(sub->arg(1).value(), DType::kInt8), DType::kInt8);
    const at::Tensor scales = Constant(mul->arg(1), DType::kFloat32);
    if (!q.defined() || !zeros.defined() || !scales.defined() || q.dim() < 2 ||
        q.dim() > 3 || q.numel() == 0 ||
        (*matrix->type().shape)[0] != Dim::Static(q.size(0)) ||
        scales.sizes() != q.slice(-1, 0, 1).sizes() ||
        zeros.sizes() != scales.sizes() || effects_.IsWritten(*matrix)) {
      return false;
    }
    EncodedWeight weight = {q,
                            scales,
                            zeros.to(at::kLong),
                            {kInt8, Encoding::Granularity::kChannel}};
    weight.encoding.grid.symmetric = !zeros.any().item<bool>();
    if (q.dim() == 3) {
      const auto fits = [&](const Encoding& encoding) {
        return q.clamp(encoding.grid.min, encoding.grid.max).equal(q);
      };
      Encoding grouped = GroupedEncoding(4, q.size(2));
      if (!fits(grouped)) grouped = GroupedEncoding(8, q.size(2));
      if (!fits(grouped) || !weight.encoding.grid.symmetric ||
          q.size(2) % 2 != 0) {
        return false;
      }
      weight =
          PackGroups(q.flatten(1).to(at::kFloat), scales.flatten(1), grouped);
    }
    Builder builder(&node);
    ABSL_ASSIGN_OR_RETURN(const Node* raised,
                          InsertEncodedWeight(builder, node.label(), weight));
    Replace(matrix, raised->result());
    return true;
  }

  // Also erases what led to `old` alone, which the checks of its types would
  // keep alive.
  void Replace(Value* old, Value* replacement) {
    graph_.ReplaceUses(old, replacement);
    for (std::vector<Node*> pending = {old->node()}; !pending.empty();) {
      Node* node = pending.back();
      pending.pop_back();
      if (node->erased() || node->kind() != NodeKind::kCallFunction ||
          node->results().size() != 1 || !effects_.IsPure(*node) ||
          !absl::c_all_of(node->result()->uses(), ChecksType)) {
        continue;
      }
      while (!node->result()->uses().empty()) {
        graph_.Erase(node->result()->uses().front().user);
      }
      for (const Value* operand : node->operands()) {
        pending.push_back(operand->node());
      }
      graph_.Erase(node);
    }
  }

  Graph& graph_;
  const Source* source_;
  const Effects effects_;
};

absl::Status RaiseInt8Products(PassContext& context, Graph& graph,
                               FoldReport& report) {
  const std::vector<Node*> nodes = graph.AllNodes();
  if (absl::c_none_of(nodes, [](const Node* node) {
        return node->kind() == NodeKind::kGetAttr &&
               Holds(node->result(), DType::kInt8);
      })) {
    return absl::OkStatus();
  }
  Raiser raiser(graph, context.source);
  for (Node* node : nodes) {
    if (context.log != nullptr && context.log->full()) break;
    if (node->erased()) continue;
    const std::string label = node->label();
    ABSL_ASSIGN_OR_RETURN(const bool raised, raiser.Raise(*node));
    if (!raised) continue;
    const absl::string_view name = FrozenPass::kRaiseInt8Products.name;
    ++report.fired[std::string(name)];
    if (context.log != nullptr) context.log->Admit(name, label);
  }
  return absl::OkStatus();
}

}  // namespace

constinit const FrozenPass FrozenPass::kRaiseInt8Products = {
    .name = "raise_int8_products",
    .when = When::kUnlessExact,
    .edit = RaiseInt8Products};

}  // namespace graft
