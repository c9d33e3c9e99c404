// Whatever the interpreter runs, the engine runs: ATen's operators, in their
// composite and their decomposed forms, after each kind of tuned layer.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "graft/ir/testing.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;

// Each reads %y, whose sizes are [$N, 8, ...] with $S elements in a channel, or
// a value of kHelpers. Not every call suits every rank.
constexpr absl::string_view kCalls = R"(
abs(%y); acos(%p); add.Tensor(%y, %p, alpha=2); addcdiv(%y, %y, %p)
addcmul(%y, %y, %p); asin(%p); atan(%y); atan2(%y, %p); ceil(%y); celu(%y)
clamp(%y, -1, 1); clamp.Tensor(%y, %p); clamp_max(%y, 0.5); clip(%y, 0)
copysign.Tensor(%p, %y); cos(%y); cosh(%y); div.Tensor(%y, %p); elu(%y)
div.Tensor_mode(%y, %p, rounding_mode="floor"); erf(%y); erfc(%y); exp(%y)
exp2(%y); expm1(%y); floor(%y); fmod.Scalar(%y, 0.7); gelu(%y); hardshrink(%y)
hardsigmoid(%y); hardswish(%y); hardtanh(%y); hypot(%y, %p); leaky_relu(%y)
lerp.Scalar(%y, %p, 0.3); log(%p); log10(%p); log1p(%p); log2(%p); mish(%y)
log_sigmoid(%y); masked_fill.Scalar(%y, %mask, 2); maximum(%y, %p); neg(%y)
minimum(%y, %p); nan_to_num(%y); pow.Tensor_Scalar(%y, 3); prelu(%y, %c)
pow.Tensor_Tensor(%p, %y); reciprocal(%p); remainder.Scalar(%y, 0.7); round(%y)
rsqrt(%p); rsub.Scalar(%y, 1); selu(%y); sign(%y); silu(%y); sin(%y); sinh(%y)
softplus(%y); sqrt(%p); square(%y); tan(%p); threshold(%y, 0.1, 2); trunc(%y)
where.self(%mask, %y, %p); where(%mask); isnan(%y); isinf(%y); eq.Tensor(%y, %y)
logical_not(%mask); logical_xor(%mask, %y); bitwise_not(%mask); tril(%y)
__and__.Tensor(%mask, %mask); dropout(%y, 0.5, False); dropout(%y, 0.5, True)

abs_(%y); add_.Tensor(%y, %p); clamp_(%y, 0); copy_(%y, %p); cumsum_(%y, 1)
fill_.Scalar(%y, 1); masked_fill_.Scalar(%y, %mask, 0); triu_(%y); zero_(%y)
detach_(%y); squeeze_(%y); unsqueeze_(%y, 0); transpose_(%y, 0, 1); uniform_(%y)
resize_(%y, [3]); index_put_(%y, [%mask], %one); index_fill_.int_Scalar(%y, 1, %i, 0)

group_norm(%y, 2, %c, %c); native_group_norm(%y, %c, %c, $N, 8, $S, 2, 1e-2)
native_group_norm(%p, None, None, $N, 8, $S, 1, 1e-2); rms_norm(%y, [$L], None, 1e-2)
layer_norm(%y, [$L], None, None, 1e-2); native_layer_norm(%y, [$L], None, None, 1e-2)
batch_norm(%y, %c, %c, %c, %variance, False, 0.1, 1e-5, False)
batch_norm(%y, %c, %c, None, None, True, 0.1, 1e-2, False)
native_batch_norm(%y, %c, %c, %c, %variance, False, 0.1, 1e-5)
_native_batch_norm_legit_no_training(%y, %c, %c, %c, %variance, 0.1, 1e-5)
_native_batch_norm_legit.no_stats(%y, %c, %c, True, 0.1, 1e-2)
instance_norm(%y, %c, %c, None, None, True, 0.1, 1e-2, False)
softmax.int(%y, 1); _softmax(%y, -1, False); _safe_softmax(%y, 1)
log_softmax.int(%y, -1); _log_softmax(%y, 1, False); glu(%y, 1)

all.dim(%mask, 1); any(%mask); amax(%y, [1]); amin(%y, [-1], True); aminmax(%y)
argmax(%y, 1); argmin(%y); max(%y); max.dim(%y, 1); min.dim(%y, -1, True)
mean(%y); mean.dim(%y, [-1]); mean.dim(%y, [-1, -2], True); sum(%y)
sum.dim_IntList(%y, [1]); prod.dim_int(%p, 1); std.correction(%y, [1])
var.correction(%y, [1]); var_mean.correction(%y, [0, 1]); logsumexp(%y, [1])
linalg_vector_norm(%y, 2, [1]); norm.ScalarOpt_dim(%y, 1, [1]); cumsum(%y, 1)
cumprod(%p, -1); diff(%y, 1, 1); median.dim(%y, 1); sort(%y, 1); topk(%y, 2, 1)

max_pool1d(%y, 2); max_pool2d(%y, 2); max_pool3d(%y, 2); avg_pool1d(%y, 2)
max_pool2d_with_indices(%y, 2); max_pool3d_with_indices(%y, 2); avg_pool2d(%y, 2)
avg_pool3d(%y, 2); adaptive_avg_pool1d(%y, 3); adaptive_avg_pool2d(%y, 3)
adaptive_avg_pool3d(%y, 3); _adaptive_avg_pool2d(%y, 2); _adaptive_avg_pool3d(%y, 2)
adaptive_max_pool1d(%y, 2); adaptive_max_pool2d(%y, 3); adaptive_max_pool3d(%y, 3)
upsample_nearest1d(%y, 6); upsample_nearest2d(%y, 6); upsample_nearest3d(%y, 6)
upsample_linear1d(%y, 6, False); upsample_bilinear2d(%y, 6, True)
upsample_bicubic2d(%y, 6, False); upsample_trilinear3d(%y, 6, False)
upsample_nearest2d.vec(%y, None, [2.0, 2.0]); pixel_shuffle(%y, 2)
pixel_unshuffle(%y, 2); channel_shuffle(%y, 2); im2col(%y, 2, 1, 0, 1)
constant_pad_nd(%y, [1, 2]); pad(%y, [1, 1], "circular"); reflection_pad1d(%y, 1)
reflection_pad2d(%y, 1); reflection_pad3d(%y, 1); replication_pad1d(%y, 1)
replication_pad2d(%y, 1); grid_sampler(%y, %grid, 0, 0, False)
grid_sampler_2d(%y, %grid, 0, 0, False)

alias(%y); as_strided(%y, [2, 3], [1, 2]); cat([%y, %p], 1); chunk(%y, 2, 1)
clone(%y); contiguous(%y); clone(%y, memory_format=memory_format("channels_last"))
detach(%y); diagonal(%y, 0, 1, -1); expand_as(%one, %y); flatten.using_ints(%y, 1)
flip(%y, [1]); mT(%y); movedim.int(%y, 1, -1); narrow(%y, 1, 2, 3)
repeat(%y, [2, 1, 1, 1, 2]); reshape(%y, [-1, 4]); roll(%y, 1, 1); roll(%y, 1)
select.int(%y, 1, 2); slice.Tensor(%y, 1, 1, 7, 2); split.Tensor(%y, 3, 1)
split_with_sizes(%y, [3, 5], 1); squeeze(%y); stack([%y, %p], 1); unbind.int(%y)
unflatten.int(%y, 1, [2, 4]); unfold(%y, 1, 3, 2); unsqueeze(%y, 2)
view(%y, [-1]); _unsafe_view(%y, [$N, -1]); view.dtype(%mask, u8)
to.dtype(%y, f64); _to_copy(%y, dtype=f64); type_as(%mask, %y)
zeros_like(%y); full_like(%y, 2); new_ones(%y, [2]); rand_like(%y)
slice_scatter(%y, %y, 1); copy(%y, %p); index.Tensor(%y, [None, %i])
index.Tensor(%y, [%mask]); index_select(%y, 1, %i); gather(%y, 1, %where)
scatter.value(%y, 1, %where, 2); index_put(%y, [%mask], %one); nonzero(%mask)
embedding(%matrix, %where); masked_select(%y, %mask); sym_stride.int(%y, 1)
is_contiguous(%y); view_as_complex(%grid); fft_rfft(%y)

matmul(%y, %yt); bmm(%y, %yt); mm(%y, %yt); einsum("ab...,cb...->ac", [%y, %p])
scaled_dot_product_attention(%y, %p, %y); linear(%yt, %matrix)
cosine_similarity(%y, %p); cdist(%yt, %yt, 1.0)
)";

constexpr std::pair<absl::string_view, absl::string_view> kHelpers[] = {
    {"%p", "= aten.sigmoid(%y)"},
    {"%mask", "= aten.gt.Scalar(%y, 0.1)"},
    {"%where", "= aten.argmax(%y, 1, True)"},
    {"%yt", "= aten.transpose.int(%y, -1, -2)"},
    {"%c", R"(: f32[8] = get_attr "c")"},
    {"%variance", R"(: f32[8] = get_attr "variance")"},
    {"%one", R"(: f32[] = get_attr "one")"},
    {"%i", R"(: i64[3] = get_attr "i")"},
    {"%matrix", R"(: f32[8,8] = get_attr "matrix")"},
    {"%grid", R"(: f32[$N,3,3,2] = get_attr "grid")"},
};

struct Layer {
  absl::string_view input, weight, call;
  absl::string_view batch, area, last;  // Of its result.
};

constexpr Layer kLayers[] = {
    {"2,4,8", "8,4,3", "conv1d(%x, %w)", "2", "6", "6"},
    {"1,4,8", "8,4,3",
     "convolution(%x, %w, None, [1], [0], [1], False, [0], 1)", "1", "6", "6"},
    {"2,4,6,6", "8,4,3,3", "conv2d(%x, %w)", "2", "16", "4"},
    {"1,4,3,6", "8,4,3,3", "conv2d(%x, %w)", "1", "4", "4"},
    {"2,4,3,3", "8,4,3,3", "conv2d(%x, %w)", "2", "1", "1"},
    {"1,4,2,2", "4,8,3,3", "conv_transpose2d.input(%x, %w)", "1", "16", "4"},
    {"2,4,4,4,4", "8,4,1,1,1", "conv3d(%x, %w)", "2", "64", "4"},
    {"1,4,3,6,6", "8,4,3,3,3", "conv3d(%x, %w)", "1", "16", "4"},
    {"3,5", "5,8", "mm(%x, %w)", "3", "1", "8"},
    {"2,8,5", "6,5", "linear(%x, %w)", "2", "6", "6"},
    {"2,8,4,4", "1", "matmul(%x, %x)", "2", "16", "4"},
};

std::string ResultsOf(absl::string_view call) {
  const absl::string_view name = call.substr(0, call.find('('));
  const Schema* schema = DispatcherSchemas().Find(absl::StrCat(
      "aten.", name, absl::StrContains(name, '.') ? "" : ".default"));
  std::string results = "%r0";
  for (size_t i = 1; schema != nullptr && i < schema->results.size(); ++i)
    absl::StrAppend(&results, ", %r", i);
  return results;
}

std::string GraphText(const Layer& layer, absl::string_view call) {
  std::string text = absl::StrCat(
      "graph(%x: f32[", layer.input, "]) {\n%w: f32[", layer.weight,
      "] = get_attr \"w\"\n%y = aten.", layer.call, "\n");
  for (const auto& [name, definition] : kHelpers) {
    if (absl::StrContains(call, name))
      absl::StrAppend(&text, name, definition, "\n");
  }
  const std::string results = ResultsOf(call);
  absl::StrAppend(&text, results, " = aten.", call, "\nreturn ", results, "}");
  return absl::StrReplaceAll(
      text, {{"$N", layer.batch}, {"$S", layer.area}, {"$L", layer.last}});
}

TEST(SweepTest, EachOperatorRunsAfterEachLayer) {
  int tuned = 0;
  int total = 0;
  for (const absl::string_view entry :
       absl::StrSplit(kCalls, absl::ByAnyChar(";\n"), absl::SkipEmpty())) {
    const absl::string_view call = absl::StripAsciiWhitespace(entry);
    absl::Status refusal;
    int ran = 0;
    for (const Layer& layer : kLayers) {
      const std::string text = GraphText(layer, call);
      SCOPED_TRACE(text);
      const Model model = MakeModel(text);
      ASSERT_OK_AND_ASSIGN(const Interpreter interpreter,
                           Interpreter::Create(model));
      if (const auto outputs = interpreter.Run(MakeInputs(model));
          !outputs.ok()) {
        refusal = outputs.status();
        EXPECT_EQ(Engine::Create(model)->Run(MakeInputs(model)).status(),
                  refusal);
        continue;
      }
      ++ran;
      const Plan plan = ExpectAgreement(model);
      tuned += plan.Count(PlanStep::Kind::kKernel) > 0 ? 1 : 0;
      ++total;
      for (const PlanStep& step : plan.steps)
        EXPECT_THAT(step.reason, testing::Not(HasSubstr("region")));
    }
    EXPECT_GT(ran, 0) << call << " suits no layer: " << refusal;
  }
  // The rest read only the sizes of the layer's result.
  EXPECT_GT(tuned, 0.95 * total);
}

TEST(SweepTest, AResultOfAPlanIsNoViewToAutograd) {
  ExpectAgreement(R"(graph(%x: f32[4,4]) {
    %zero: f32[] = get_attr "zero"
    %t = aten.numpy_T(%x)
    %y = aten.matmul(%x, %t)
    %fresh = aten.lift_fresh_copy(%zero)
    %detached = aten.detach_(%fresh)
    return %y, %detached
  })");
}

TEST(SweepTest, ARegionWithAutocastOffIsPlanned) {
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[4,8]) {
    %w: f32[8,8] = get_attr "w"
    %y = higher_order.wrap_with_autocast("cpu", bf16, False, True) {
      %product = aten.linear(%x, %w)
      return %product
    }
    return %y
  })");
  EXPECT_EQ(plan.Count(PlanStep::Kind::kFallback), 0);
}

TEST(SweepTest, ARegionWhosePlanFailsGoesToTheInterpreter) {
  // For this test, sinh is one more operator that fails on a kernel's layout.
  torch::Library kernels(torch::Library::IMPL, "aten", c10::DispatchKey::CPU,
                         __FILE__, __LINE__);
  kernels.impl("sinh", [](const at::Tensor& x) {
    TORCH_CHECK(x.is_contiguous(), "x has another layout");
    return x.mul(2);
  });
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[2,4,6,6]) {
    %w: f32[8,4,3,3] = get_attr "w"
    %calls: f32[] = get_attr buffer "calls"
    %counted = aten.add_.Scalar(%calls, 1)
    %y = aten.conv2d(%x, %w)
    %z = aten.sinh(%y)
    %sum = aten.add.Tensor(%z, %counted)
    return %sum
  })");
  EXPECT_THAT(plan.steps,
              Contains(Field(&PlanStep::reason,
                             AllOf(HasSubstr("the plan of its region failed"),
                                   HasSubstr("x has another layout")))));
}

}  // namespace
}  // namespace graft::tuned
