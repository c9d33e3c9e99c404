#include "graft/numeric_suite/unfusing/fused_calls.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"

namespace graft::unfusing {
namespace {

constexpr absl::string_view kEncoderLayer =
    "aten._transformer_encoder_layer_fwd";
constexpr absl::string_view kAttention = "aten._native_multi_head_attention";
// The `mask_type` of a mask that is [batch, key]. The others broadcast.
constexpr int64_t kPaddingMask = 1;

std::optional<int64_t> Heads(const Node& call) {
  return call.arg(call.op() == kAttention ? "num_head" : "num_heads").AsInt();
}

bool CanSpellOut(const Node& call) {
  const Value* mask = call.arg("mask").value();
  if (!call.arg("embed_dim").AsInt() || Heads(call).value_or(0) <= 0 ||
      (mask != nullptr &&
       !(mask->type().is_tensor() && call.arg("mask_type").AsInt()))) {
    return false;
  }
  if (call.op() == kEncoderLayer) {
    return call.arg("use_gelu").AsBool() && call.arg("norm_first").AsBool();
  }
  return call.arg("query") == call.arg("key") &&
         call.arg("query") == call.arg("value") &&
         (call.result(1)->uses().empty() ||
          (call.arg("need_weights").AsBool() == true &&
           call.arg("average_attn_weights").AsBool()));
}

// Writes the calls that one fused call stands for. They are named like the
// submodules of the layer that made it. After an error, it writes nothing more.
class Speller {
 public:
  // `padding` is the mask of a tensor that was nested, or null.
  Speller(Node& call, Value* padding)
      : call_(call), builder_(&call), module_(call.label()), padding_(padding) {
    if (const size_t at = module_.rfind('@'); at != std::string::npos) {
      recurrence_ = module_.substr(at);
      module_.resize(at);
    }
    const absl::string_view op = absl::StripPrefix(call.op(), "aten.");
    module_ = absl::EndsWith(module_, op)
                  ? std::string(absl::StripSuffix(module_, op))
                  : absl::StrCat(module_, ".");
  }

  absl::Status Run() {
    Value* input = call_.arg(0).value();
    Value* result =
        call_.op() == kAttention ? Attend("", input) : Encode(input);
    ABSL_RETURN_IF_ERROR(status_);
    Graph& graph = builder_.graph();
    graph.ReplaceUses(call_.result(), result);
    if (weights_ != nullptr) graph.ReplaceUses(call_.result(1), weights_);
    graph.Erase(&call_);
    return absl::OkStatus();
  }

 private:
  void Begin(absl::string_view scope, absl::string_view layer) {
    builder_.set_layers({absl::StrCat(module_, scope, layer, recurrence_)});
  }

  Value* Call(absl::string_view target, std::vector<Argument> args) {
    if (!status_.ok()) return nullptr;
    absl::StatusOr<Value*> result = builder_.Call(target, std::move(args));
    status_ = result.status();
    return result.value_or(nullptr);
  }

  Value* Linear(Value* x, absl::string_view weight, absl::string_view bias) {
    return Call("aten.linear.default", {x, call_.arg(weight), call_.arg(bias)});
  }

  // The keys that a query may not see; null if there are none. The fused call
  // takes any number but zero to mean that.
  Value* HiddenKeys() {
    Value* mask = padding_ != nullptr ? padding_ : call_.arg("mask").value();
    if (mask == nullptr) return nullptr;
    if (padding_ != nullptr || call_.arg("mask_type").AsInt() == kPaddingMask) {
      mask = Call("aten.unsqueeze.default", {mask, 1});
      mask = Call("aten.unsqueeze.default", {mask, 1});
    }
    return Call("aten.ne.Scalar", {mask, 0});
  }

  // Attention that keeps its weights, for a caller who reads them.
  Value* AttendOpenly(Value* q, Value* k, Value* v, Value* hidden,
                      int64_t depth) {
    Value* scaled = Call("aten.div.Tensor", {q, std::sqrt(depth)});
    Value* scores = Call("aten.matmul.default",
                         {scaled, Call("aten.transpose.int", {k, 2, 3})});
    if (hidden != nullptr) {
      scores = Call("aten.masked_fill.Scalar",
                    {scores, hidden, -std::numeric_limits<double>::infinity()});
    }
    Value* shares = Call("aten.softmax.int", {scores, -1});
    weights_ = *call_.arg("average_attn_weights").AsBool()
                   ? Call("aten.mean.dim", {shares, Argument::Ints({1})})
                   : shares;
    return Call("aten.matmul.default", {shares, v});
  }

  Value* Attend(absl::string_view scope, Value* x) {
    const int64_t heads = *Heads(call_);
    const int64_t depth = *call_.arg("embed_dim").AsInt() / heads;
    Begin(scope, "in_proj");
    x = Linear(x, "qkv_weight", "qkv_bias");
    Begin(scope, "attention");
    x = Call("aten.unflatten.int", {x, 2, Argument::Ints({3, heads, depth})});
    x = Call("aten.permute.default", {x, Argument::Ints({2, 0, 3, 1, 4})});
    Value* q = Call("aten.select.int", {x, 0, 0});
    Value* k = Call("aten.select.int", {x, 0, 1});
    Value* v = Call("aten.select.int", {x, 0, 2});
    Value* hidden = HiddenKeys();
    if (call_.op() == kAttention && !call_.result(1)->uses().empty()) {
      x = AttendOpenly(q, k, v, hidden, depth);
    } else {
      Value* seen = hidden == nullptr
                        ? nullptr
                        : Call("aten.logical_not.default", {hidden});
      x = Call("aten.scaled_dot_product_attention.default", {q, k, v, seen});
    }
    x = Call("aten.transpose.int", {x, 1, 2});
    x = Call("aten.flatten.using_ints", {x, 2});
    Begin(scope, "out_proj");
    return Linear(x, "proj_weight", "proj_bias");
  }

  Value* FeedForward(Value* x) {
    Begin("", "linear1");
    x = Linear(x, "ffn_weight_1", "ffn_bias_1");
    Begin("", "activation");
    x = Call(*call_.arg("use_gelu").AsBool() ? "aten.gelu.default"
                                             : "aten.relu.default",
             {x});
    Begin("", "linear2");
    return Linear(x, "ffn_weight_2", "ffn_bias_2");
  }

  Value* Normalize(Value* x, int half) {
    Begin("", absl::StrCat("norm", half));
    return Call(
        "aten.layer_norm.default",
        {x, Argument::List{call_.arg("embed_dim")},
         call_.arg(absl::StrCat("norm_weight_", half)),
         call_.arg(absl::StrCat("norm_bias_", half)), call_.arg("eps")});
  }

  Value* Encode(Value* x) {
    const bool norm_first = *call_.arg("norm_first").AsBool();
    for (const int half : {1, 2}) {
      Value* y = norm_first ? Normalize(x, half) : x;
      y = half == 1 ? Attend("self_attn.", y) : FeedForward(y);
      Begin("", absl::StrCat("add", half));
      x = Call("aten.add.Tensor", {x, y});
      if (!norm_first) x = Normalize(x, half);
    }
    return x;
  }

  Node& call_;
  Builder builder_;
  std::string module_;      // "layers.0."
  std::string recurrence_;  // "@1"
  Value* padding_;
  Value* weights_ = nullptr;
  absl::Status status_;
};

// The encoder layers that `nest` feeds, then the call that pads their result.
// Empty if anything else reads one of the nested tensors.
std::vector<Node*> NestedRun(const Node& nest) {
  std::vector<Node*> run;
  for (Node* reader = nest.result()->sole_user(); reader != nullptr;
       reader = reader->result()->sole_user()) {
    run.push_back(reader);
    if (reader->op() == kPad) return run;
    if (reader->op() != kEncoderLayer || !CanSpellOut(*reader)) break;
  }
  return {};
}

absl::Status SpellOutNestedRun(Node& nest, Graph& graph) {
  const std::vector<Node*> run = NestedRun(nest);
  if (run.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Value * padding, Builder(&nest, {nest.label()})
                                             .Call("aten.logical_not.default",
                                                   {nest.arg("mask")}));
  graph.ReplaceUses(nest.result(), nest.arg(0).value());
  graph.Erase(&nest);
  for (Node* call : run) {
    ABSL_RETURN_IF_ERROR(call == run.back() ? FillPadding(*call, padding)
                                            : Speller(*call, padding).Run());
  }
  return absl::OkStatus();
}

}  // namespace

bool IsFusedCall(const Node& node) {
  return node.op() == kEncoderLayer || node.op() == kAttention;
}

absl::Status FillPadding(Node& pad, Value* mask) {
  Builder builder(&pad, {pad.label()});
  ABSL_ASSIGN_OR_RETURN(mask, builder.Call("aten.ne.Scalar", {mask, 0}));
  ABSL_ASSIGN_OR_RETURN(mask,
                        builder.Call("aten.unsqueeze.default", {mask, -1}));
  ABSL_ASSIGN_OR_RETURN(Value * filled,
                        builder.Call("aten.masked_fill.Scalar",
                                     {pad.arg(0), mask, pad.arg("padding")}));
  builder.graph().ReplaceUses(pad.result(), filled);
  builder.graph().Erase(&pad);
  return absl::OkStatus();
}

absl::Status SpellOutFusedCalls(Graph& graph) {
  const auto nests = [](const Node* node) {
    return !node->erased() && node->op() == kNest;
  };
  for (Node* node : graph.AllNodes()) {
    if (nests(node)) ABSL_RETURN_IF_ERROR(SpellOutNestedRun(*node, graph));
  }
  // Plain operators cannot take the nested tensors that remain.
  if (absl::c_any_of(graph.AllNodes(), nests)) return absl::OkStatus();
  for (Node* node : graph.AllNodes()) {
    if (IsFusedCall(*node) && CanSpellOut(*node)) {
      ABSL_RETURN_IF_ERROR(Speller(*node, nullptr).Run());
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::unfusing
