#include "graft/workflows/reduce/reduce.h"

#include <ATen/core/Tensor.h>
#include <sys/wait.h>
#include <torch/library.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/rewriter/rule_file.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using ::testing::ElementsAre;

TORCH_LIBRARY(planted, library) {
  library.def("crash(Tensor x) -> Tensor", [](const at::Tensor& x) {
    std::raise(SIGSEGV);
    return x.clone();
  });
  // Right on the interpreter, and wrong in the call that follows.
  library.def("flicker(Tensor x) -> Tensor", [](const at::Tensor& x) {
    static int calls = 0;
    return x.mul(++calls);
  });
}

Model WithInputs(const std::string& text) {
  Model model = test::ModelFromText(text).value();
  model.set_sample_inputs(test::RandomInputs(model, 1).Read(0).value());
  return model;
}

// Residual blocks of four calls. Block i ends in `op(i)`.
Model Blocks(int count, const std::function<std::string(int)>& op) {
  std::string text = "graph(%v0: f32[6,24]) {\n";
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&text, absl::Substitute(R"(
        %w$0: f32[24,24] = get_attr "block$0.weight"
        %l$0: f32[6,24] = aten.linear(%v$0, %w$0) @"block$0.fc"
        %r$0: f32[6,24] = aten.relu_(%l$0)
        %a$0: f32[6,24] = aten.add_.Tensor(%r$0, %v$0) @"block$0.add"
        %v$1: f32[6,24] = $2(%a$0))",
                                            i, i + 1, op(i)));
  }
  return WithInputs(absl::StrCat(text, " return %v", count, " }"));
}

Model Planted(const std::string& op, int at = 5, int count = 8) {
  return Blocks(count, [&](int i) { return i == at ? op : "aten.tanh"; });
}

std::vector<std::string> Operators(const Model& model) {
  std::vector<std::string> operators;
  for (const Node* node : model.graph().AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction)
      operators.emplace_back(node->op());
  }
  return operators;
}

Criterion Has(const std::string& text) {
  return Satisfies([text](const Model& model) {
    return absl::StrContains(PrintGraph(model.graph()), text);
  });
}

Values Call(const Model& model) {
  return Interpreter::Create(model)
      .value()
      .Run(DeepCopy(*model.sample_inputs()))
      .value();
}

TEST(ReduceModel, FindsOneCallOfTwoThousandInFewRuns) {
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(Planted("aten.sin", 333, 500), Has("aten.sin")));
  EXPECT_EQ(report.calls_before, 2000);
  EXPECT_THAT(Operators(report.model), ElementsAre("aten.sin"));
  EXPECT_EQ(report.model.graph().inputs()[0]->type().ToString(), "f32[1,1]");
  EXPECT_LE(report.runs, 30);
}

TEST(ReduceModel, FindsWhereANanIsMadeAndNotWhereItShows) {
  const Model model = Planted("aten.tanh");
  test::AttributeOf(model, "block2.weight")[1][2] =
      std::numeric_limits<float>::quiet_NaN();
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(model, Satisfies([](const Model& each) {
                    return Call(each)[0].toTensor().isnan().any().item<bool>();
                  })));
  EXPECT_THAT(Operators(report.model), ElementsAre("aten.linear"));
  EXPECT_EQ(test::AttributeOf(report.model, "block2.weight").sizes(),
            at::IntArrayRef({4, 4}));
}

TEST(ReduceModel, BypassesWhatLiesBetweenTwoCalls) {
  const Model model = Blocks(12, [](int i) {
    return i == 2 ? "aten.sin" : i == 9 ? "aten.cos" : "aten.tanh";
  });
  const auto one_feeds_the_other = [](const Model& each) {
    std::vector<const Node*> fed;
    return std::ranges::any_of(each.graph().AllNodes(), [&](const Node* node) {
      const bool is_fed =
          std::ranges::any_of(node->operands(), [&](const Value* operand) {
            return std::ranges::count(fed, operand->node()) > 0;
          });
      if (is_fed || node->op() == "aten.sin") fed.push_back(node);
      return is_fed && node->op() == "aten.cos";
    });
  };
  ASSERT_OK_AND_ASSIGN(const ReduceReport report,
                       ReduceModel(model, Satisfies(one_feeds_the_other)));
  EXPECT_THAT(Operators(report.model), ElementsAre("aten.sin", "aten.cos"));
}

TEST(ReduceModel, GivesACutValueAsItWasAndWritesNoInput) {
  const Model model = WithInputs(R"(graph(%x: f32[5]) {
      %a: f32[5] = aten.mul.Tensor(%x, 2)
      %b: f32[5] = aten.add_.Tensor(%a, 1)
      %c: f32[5] = aten.neg_(%b)
      return %c })");
  const at::Tensor x = (*model.sample_inputs())[0].toTensor();
  ASSERT_OK_AND_ASSIGN(const ReduceReport report,
                       ReduceModel(model, Has("aten.add_")));
  ASSERT_THAT(Operators(report.model), ElementsAre("aten.clone", "aten.add_"));
  ASSERT_OK_AND_ASSIGN(const ReduceReport last,
                       ReduceModel(model, Has("aten.neg_")));
  ASSERT_THAT(Operators(last.model), ElementsAre("aten.clone", "aten.neg_"));
  EXPECT_EQ(Call(last.model)[0].toTensor().item<float>(),
            -(x[0].item<float>() * 2 + 1));
}

TEST(ReduceModel, ShrinksATableWithItsIndices) {
  Model model = test::ModelFromText(R"(graph(%ids: i64[3]) {
      %w: f32[500,16] = get_attr "table"
      %y: f32[3,16] = aten.embedding(%w, %ids)
      return %y })")
                    .value();
  const at::Tensor ids =
      test::AttributeOf(model, "table")[0].narrow(0, 0, 3).to(at::kLong).fill_(
          499);
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(model, Has("aten.embedding"), {.inputs = Values{ids}}));
  EXPECT_EQ(test::AttributeOf(report.model, "table").numel(), 1);
}

TEST(ReduceModel, OutlivesAKernelThatCrashes) {
  const Criterion crashes = {[](const std::string& file) {
    const pid_t child = fork();
    if (child == 0) _exit(Call(LoadModel(file).value()).empty() ? 1 : 0);
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status);
  }};
  ASSERT_OK_AND_ASSIGN(const ReduceReport report,
                       ReduceModel(Planted("planted.crash"), crashes));
  EXPECT_THAT(Operators(report.model), ElementsAre("planted.crash"));
  // The interpreter crashes too, so that is no fault of the engine's.
  EXPECT_THAT(ReduceModel(Planted("planted.crash"), EngineDiffers()),
              FailsWith("does not hold", "crashed"));
}

TEST(ReduceModel, FindsWhereTheEngineDiffers) {
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(Planted("planted.flicker"), EngineDiffers()));
  EXPECT_THAT(Operators(report.model), ElementsAre("planted.flicker"));
  EXPECT_THAT(ReduceModel(Planted("aten.sin"), EngineDiffers()),
              FailsWith("nothing to reduce"));
}

TEST(ReduceModel, FindsWhereOptimizeDiffers) {
  constexpr FrozenPass kWrong = {.name = "wrong",
                                 .rules = [](const PassContext&) {
                                   return ParseRules(R"(graft rules 2
      rule any {
        match (%x) { %y = aten.sin(%x) return %y }
        replace (%x) { %y = aten.cos(%x) return %y } })",
                                                     DispatcherSchemas());
                                 }};
  const Model model = Planted("aten.sin");
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(model,
                  OptimizeDiffers({.freeze = {.folds = {.add = {kWrong}}}})));
  EXPECT_THAT(Operators(report.model), ElementsAre("aten.sin"));
  EXPECT_THAT(ReduceModel(model, OptimizeDiffers()),
              FailsWith("nothing to reduce"));
}

TEST(ReduceModel, EndsATestThatHangs) {
  const Criterion hangs_without_sin = {[](const std::string& file) {
    while (!Has("aten.sin").holds(file)) pause();
    return true;
  }};
  const Model model = WithInputs(R"(graph(%x: f32[1]) {
      %a: f32[1] = aten.cos(%x)  %b: f32[1] = aten.sin(%a)  return %b })");
  ASSERT_OK_AND_ASSIGN(
      const ReduceReport report,
      ReduceModel(model, hangs_without_sin, {.timeout_seconds = 10}));
  EXPECT_THAT(Operators(report.model), ElementsAre("aten.sin"));
  EXPECT_EQ(report.timed_out, 1);
}

TEST(ReduceModel, KeepsTheBestSoFarThroughAnInterruption) {
  const std::string path = NewFolder() + "/best.pt2";
  int accepted = 0;
  const Criterion counted = Satisfies([&](const Model& each) {
    const bool holds =
        !each.graph().NodesWithTarget("aten.sin.default").empty();
    accepted += holds ? 1 : 0;
    return holds;
  });
  ASSERT_OK_AND_ASSIGN(const ReduceReport report,
                       ReduceModel(Planted("aten.sin"), counted,
                                   {.save_to = path, .interrupted = [&] {
                                      return accepted == 2;
                                    }}));
  EXPECT_TRUE(report.interrupted);
  EXPECT_EQ(report.calls_after, 24);
  EXPECT_EQ(Operators(LoadModel(path).value()).size(), 24);
}

TEST(ReduceModel, ShowsAndSavesNoRealNumberIfAskedToRandomize) {
  constexpr float kSecret = 0.123456F;
  Model model = Planted("aten.sin");
  for (int i = 0; i < 8; ++i)
    test::AttributeOf(model, absl::StrCat("block", i, ".weight"))
        .fill_(kSecret);
  (*model.sample_inputs())[0].toTensor().fill_(kSecret);
  for (Node* node : model.graph().AllNodes())
    node->metadata()["stack_trace"] = "private source";
  const auto tells = [&](const std::string& file) {
    const std::string bytes = ReadFile(file).value();
    return absl::StrContains(bytes, "private source") ||
           absl::StrContains(
               bytes, absl::string_view(reinterpret_cast<const char*>(&kSecret),
                                        sizeof kSecret));
  };
  const std::string path = NewFolder() + "/public.pt2";
  int leaks = 0;
  const Criterion watchful = {.holds =
                                  [&](const std::string& file) {
                                    leaks += tells(file) ? 1 : 0;
                                    return Has("block0.fc").holds(file);
                                  },
                              .own_process = false};
  ASSERT_OK(ReduceModel(model, watchful, {.randomize = true, .save_to = path}));
  EXPECT_EQ(leaks, 0);
  EXPECT_FALSE(tells(path));
  EXPECT_TRUE(
      test::AttributeOf(model, "block0.weight").eq(kSecret).all().item<bool>());
  ASSERT_OK(ReduceModel(model, watchful, {.save_to = path}));
  EXPECT_TRUE(tells(path));

  std::filesystem::remove(path);
  EXPECT_THAT(ReduceModel(model, {tells}, {.randomize = true, .save_to = path}),
              FailsWith("with random weights"));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(ReduceModel, SaysWhatIsMissing) {
  Model model = Planted("aten.sin");
  EXPECT_THAT(ReduceModel(model, CommandSucceeds({"no such program"})),
              FailsWith("no such program: No such file"));
  EXPECT_THAT(ReduceModel(model, {}), FailsWith("no function"));
  model.set_sample_inputs(std::nullopt);
  EXPECT_THAT(ReduceModel(model, Has("")), FailsWith("no sample inputs"));
}

}  // namespace
}  // namespace graft
