// Random graphs of layers, views and writes, on the engine and the interpreter.

#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

// $0 and $1 are earlier values. The weights are 8 wide, so that most fit.
constexpr absl::string_view kCalls[] = {
    "conv2d($0, %dense, %bias, padding=1)",
    "conv2d($0, %dense, padding=1)",
    "conv2d($0, %depthwise, %bias, padding=1, groups=8)",
    "conv2d($0, %grouped, padding=1, groups=2)",
    "conv2d($0, %narrowing)",
    "conv2d($0, %widening)",
    "conv_transpose2d.input($0, %dense, padding=1)",
    "linear($0, %matrix, %bias)",
    "matmul($0, $1)",
    "layer_norm($0, [8], %bias, eps=0.1)",
    "batch_norm($0, %bias, None, %bias, %variance, False, 0.1, 1e-5, False)",
    "max_pool2d($0, 3, 1, 1)",
    "adaptive_avg_pool2d($0, 1)",
    "cat([$0, $1], 1)",
    "cat([%v1, $0], 1)",
    "cat([%v1, $0, $1], 1)",
    "cat([$0, $1], -1)",
    "add.Tensor($0, $1)",
    "add.Tensor($0, %bias)",
    "add_($0, $1)",
    "sub.Tensor($0, $1, alpha=0.5)",
    "mul.Tensor($0, $1)",
    "mul_($0, 0.5)",
    "relu($0)",
    "relu_($0)",
    "sigmoid_($0)",
    "abs_($0)",
    "softmax.int($0, 1)",
    "flip($0, [2])",
    "clone($0)",
    "contiguous($0)",
    "contiguous($0, memory_format=memory_format(\"channels_last\"))",
    "transpose.int($0, 1, 3)",
    "permute($0, [0, 2, 3, 1])",
    "slice($0, 1, 4, 12)",
    "slice($0, 1, 0, 4)",
    "slice($0, 3, 0, 16, 2)",
    "select.int($0, 0, 1)",
    "expand($0, [2, 8, 8, 8])",
    "reshape($0, [-1, 8, 8, 8])",
    "reshape($0, [2, 8, 4, -1])",
    "flatten.using_ints($0, 2)",
};

std::string GraphText(absl::string_view body, absl::string_view results) {
  return absl::StrCat(R"(graph(%v0: f32[2,8,8,8]) {
    %dense: f32[8,8,3,3] = get_attr "dense"
    %depthwise: f32[8,1,3,3] = get_attr "depthwise"
    %grouped: f32[8,4,3,3] = get_attr "grouped"
    %narrowing: f32[8,16,1,1] = get_attr "narrowing"
    %widening: f32[8,4,1,1] = get_attr "widening"
    %matrix: f32[8,8] = get_attr "matrix"
    %bias: f32[8] = get_attr "bias"
    %variance: f32[8] = get_attr "variance"
)",
                      body, "    return ", results, "\n}");
}

bool Runs(absl::string_view text) {
  const Model model = MakeModel(text);
  return Interpreter::Create(model)->Run(MakeInputs(model)).ok();
}

std::string RandomGraph(int seed) {
  constexpr size_t kValues = 14;
  std::mt19937 random(seed);
  std::string body = "    %v1 = aten.conv2d(%v0, %dense, padding=1)\n";
  size_t values = 2;
  // Mostly the latest values, so that chains form.
  const auto pick = [&] {
    const size_t reach = random() % 3 == 0 ? values : 2;
    return absl::StrCat("%v", values - 1 - random() % reach);
  };
  while (values < kValues) {
    const std::string first = pick();
    const std::string second = pick();
    const std::string line = absl::StrCat(
        "    %v", values, " = aten.",
        absl::Substitute(kCalls[random() % std::size(kCalls)], first, second),
        "\n");
    if (!Runs(GraphText(body + line, "%v0"))) continue;
    body += line;
    ++values;
  }
  std::string results = absl::StrCat("%v", values - 1);
  for (int more = 0; more < 3; ++more) absl::StrAppend(&results, ", ", pick());
  return GraphText(body, results);
}

TEST(RandomGraphTest, AgreesWithTheInterpreter) {
  int tuned = 0;
  int fallbacks = 0;
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    const std::string text = RandomGraph(seed);
    for (const bool fuse : {true, false}) {
      const Plan plan = ExpectAgreement(text, {{.fuse = fuse}});
      tuned += plan.Count(PlanStep::Kind::kKernel);
      fallbacks += plan.Count(PlanStep::Kind::kFallback);
    }
  }
  EXPECT_GT(tuned, 2 * fallbacks);
}

}  // namespace
}  // namespace graft::tuned
