#include "graft/runtime/tuned/tracing/operators.h"

#include <initializer_list>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/effects.h"
#include "graft/model/autocast.h"

namespace graft::tuned {
namespace {

constexpr absl::string_view kHeavy = R"(
    _convolution addmm baddbmm bmm conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d convolution linear matmul mm
    scaled_dot_product_attention)";

// These may work in place, which changes elements and nothing else.
constexpr absl::string_view kElementwise = R"(
    abs acos add addcdiv addcmul alpha_dropout asin atan atan2 bitwise_and
    bitwise_not bitwise_or bitwise_xor ceil celu clamp clamp_max clamp_min clip
    copy cos cosh cumsum div dropout elu eq erf erfc exp exp2 expm1
    feature_alpha_dropout feature_dropout fill floor floor_divide fmod ge gelu
    gt hardsigmoid hardswish hardtanh le leaky_relu lerp log log10 log1p log2
    logical_and logical_not logical_or logical_xor lt masked_fill mish mul
    nan_to_num ne neg pow reciprocal relu relu6 remainder round rsqrt selu
    sigmoid sign silu sin sinh sqrt square sub tan tanh threshold tril triu
    trunc zero)";

constexpr absl::string_view kViewsAndMetadata = R"(
    __getitem__ _assert_tensor_metadata _unsafe_view alias broadcast_to chunk
    contiguous detach diagonal dim expand expand_as flatten is_contiguous
    is_floating_point len lift_fresh movedim mT narrow numel numpy_T permute
    reshape reshape_as select size slice split split_with_sizes squeeze stride
    swapaxes sym_numel sym_size sym_stride t to transpose type_as unbind
    unflatten unfold unsqueeze view view_as __is__ __isnot__ operator.getitem
    prim.ConstantChunk prim.ListConstruct prim.ListUnpack prim.TupleConstruct
    prim.TupleIndex prim.TupleUnpack prim.device prim.dtype prim.is_cuda
    prim.is_nested prim.layout prim.shape prim.unchecked_cast)";

constexpr absl::string_view kFills = R"(
    full_like new_full new_ones new_zeros ones_like zeros_like)";

constexpr absl::string_view kOthers = R"(
    __and__ __or__ _adaptive_avg_pool2d _adaptive_avg_pool3d _log_softmax
    _native_batch_norm_legit_no_training _safe_softmax _softmax _to_copy
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d all amax amin
    any argmax argmin avg_pool1d avg_pool2d avg_pool3d batch_norm cat
    channel_shuffle clone concat constant_pad_nd diff einsum embedding flip
    gather glu grid_sampler group_norm index index_select isinf isnan
    layer_norm lift_fresh_copy linalg_vector_norm log_sigmoid log_softmax
    logsumexp max max_pool1d max_pool2d max_pool2d_with_indices max_pool3d
    max_pool3d_with_indices maximum mean min minimum native_batch_norm
    native_group_norm native_layer_norm norm
    pad pixel_shuffle pixel_unshuffle prelu reflection_pad1d
    reflection_pad2d repeat replication_pad1d replication_pad2d rms_norm roll
    rsub select_scatter slice_scatter softmax softplus stack std sum
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d var var_mean
    where)";

// Functions besides those that the dispatcher has a schema for.
constexpr absl::string_view kPrimitives = R"(
    prim.NumToTensor prim.Uninitialized prim.abs prim.max prim.min)";

// Functions that have no results, or that effects analysis must keep.
constexpr absl::string_view kAssertions = R"(
    _assert_scalar _assert_tensor_metadata sym_constrain_range
    sym_constrain_range_for_size)";

// Without side effects, but their answer is not in their operands.
constexpr absl::string_view kAmbient = R"(
    _version as_strided data_ptr from_file get_autocast_dtype get_num_threads
    is_autocast_cpu_enabled is_autocast_enabled is_grad_enabled is_set_to
    storage_offset sym_storage_offset)";

constexpr absl::string_view kBranchesAndWrappers = R"(
    higher_order.cond higher_order.hints_wrapper higher_order.invoke_subgraph
    higher_order.strict_mode higher_order.wrap
    higher_order.wrap_with_set_grad_enabled prim.If)";

template <const absl::string_view& List>
bool IsIn(const Node& node) {
  static const absl::NoDestructor<absl::flat_hash_set<absl::string_view>>
      kNames(absl::StrSplit(List, absl::ByAnyChar(" \n"), absl::SkipEmpty()));
  return node.kind() == NodeKind::kCallFunction &&
         kNames->contains(BaseName(node));
}

int WrittenParameters(const Node& node) {
  if (node.schema() == nullptr) return 0;
  return static_cast<int>(
      absl::c_count_if(node.schema()->parameters,
                       [](const Schema::Slot& slot) { return slot.written; }));
}

bool IsQuantization(const Node& node) {
  return absl::StartsWith(node.target(), "quantized_decomposed.");
}

}  // namespace

absl::string_view BaseName(const Node& node) {
  absl::string_view name = node.op();
  if (absl::ConsumePrefix(&name, "aten.") && !absl::EndsWith(name, "__")) {
    absl::ConsumeSuffix(&name, "_");
  }
  return name;
}

bool IsInPlace(const Node& node) {
  return WrittenParameters(node) == 1 &&
         node.schema()->parameters.front().written;
}

bool HasStaticShapes(const Node& node) {
  if (WrittenParameters(node) > 0) {
    return IsInPlace(node) && IsIn<kElementwise>(node);
  }
  return IsIn<kHeavy>(node) || IsIn<kElementwise>(node) ||
         IsViewOrQuery(node) || IsFill(node) || IsIn<kOthers>(node) ||
         IsQuantization(node);
}

bool NeedsTracedStrides(const Node& node, int64_t rank) {
  const absl::string_view name = BaseName(node);
  // These take channels-last for a batch of their own rank alone.
  if (name.starts_with("pixel_")) return rank != 4;
  if (absl::StrContains(name, "pool3d")) return rank != 5;
  return name == "native_group_norm";
}

bool IsViewOrQuery(const Node& node) { return IsIn<kViewsAndMetadata>(node); }

bool IsFill(const Node& node) { return IsIn<kFills>(node); }

bool IsFunction(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction || !node.blocks().empty() ||
      IsIn<kAmbient>(node)) {
    return false;
  }
  if (IsIn<kAssertions>(node) || IsIn<kPrimitives>(node)) return true;
  // A custom operator may keep state of its own.
  const bool known =
      HasStaticShapes(node) || absl::c_any_of(
                                   std::initializer_list<absl::string_view>{
                                       "aten.", "operator.", "torch.", "math."},
                                   [&](absl::string_view prefix) {
                                     return node.target().starts_with(prefix);
                                   });
  const NodeEffects effects = EffectsOf(node);
  return known && !node.results().empty() && WrittenParameters(node) == 0 &&
         effects.writes.empty() && !effects.random && !effects.observable &&
         !effects.barrier;
}

bool IsBranchOrWrapper(const Node& node) {
  if (node.target() == "higher_order.wrap_with_autocast") {
    return node.blocks().size() == 1 &&
           !IsUnderAutocast(*node.blocks().front()->output());
  }
  return IsIn<kBranchesAndWrappers>(node);
}

bool IsHeavy(const Node& node) { return IsIn<kHeavy>(node); }

}  // namespace graft::tuned
