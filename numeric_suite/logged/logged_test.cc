#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graft/freezing/freeze.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/numeric_suite/logged/compare_logged.h"
#include "graft/numeric_suite/logged/tensor_logger.h"
#include "graft/numeric_suite/logged/tensor_names.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Log = std::map<std::string, at::Tensor>;

constexpr double kRoundingDb = 100;

constexpr char kNetwork[] = R"(graph(%x: f32[2,3,6,6]) {
  %w1: f32[3,3,3,3] = get_attr "w1"
  %w2: f32[3,3,3,3] = get_attr "w2"
  %mean: f32[3] = get_attr buffer "mean"
  %var: f32[3] = get_attr buffer "var"
  %a: f32[2,3,6,6] = aten.conv2d(%x, %w1, padding=1) @"conv1"
  %b: f32[2,3,6,6] = aten.batch_norm(%a, None, None, %mean, %var, False, 0.1, 1e-5, False) @"bn1"
  %c: f32[2,3,6,6] = aten.relu_(%b) @"relu"
  %d: f32[2,3,6,6] = aten.conv2d(%c, %w2, padding=1) @"conv2"
  %e: f32[2,3,6,6] = aten.add_(%d, %c) @"add"
  %f: f32[2,108] = aten.flatten.using_ints(%e, 1) @"flatten"
  %g: f32[2,108] = aten.tanh(%f) @"tanh"
  return %g })";

constexpr char kProjections[] = R"(graph(%x: f32[2,8]) {
  %wq: f32[4,8] = get_attr "wq"
  %wk: f32[4,8] = get_attr "wk"
  %q: f32[2,4] = aten.linear(%x, %wq) @"q"
  %k: f32[2,4] = aten.linear(%x, %wk) @"k"
  %flat: f32[8] = aten.view(%q, [-1]) @"view"
  return %flat, %k })";

MATCHER_P(Fails, message, "") {
  const absl::Status& status = arg.status();
  *result_listener << status;
  return !status.ok() && testing::Value(status.ToString(), message);
}

Model Parse(absl::string_view text) {
  return test::ModelFromText(text).value();
}

Dataset Inputs(const Model& model) { return test::RandomInputs(model, 2); }

std::vector<Log> LogsOf(const Model& model) {
  const Model copy = model.Clone().value();
  const Interpreter interpreter = Interpreter::Create(copy).value();
  const Dataset inputs = Inputs(model);
  TensorLogger logger(model.graph());
  std::vector<Log> logs(inputs.size());
  for (size_t i = 0; i < logs.size(); ++i) {
    EXPECT_OK(interpreter.Run(inputs.Read(i).value(), &logger));
    for (const auto& [name, value] : logger.Take()) {
      logs[i][name] = value.toTensor();
    }
  }
  return logs;
}

std::vector<NamedValue> Named(const Log& log) {
  std::vector<NamedValue> values;
  for (const auto& [name, tensor] : log) values.push_back({name, tensor});
  return values;
}

absl::StatusOr<Comparison> CompareLogs(const Model& model,
                                       const std::vector<Log>& logs) {
  return CompareWithLogged(model, Inputs(model),
                           [&](size_t call) { return Named(logs[call]); });
}

std::vector<std::string> Names(const Comparison& comparison) {
  std::vector<std::string> names;
  for (const auto& row : comparison.layers) names.push_back(row.layer.name);
  return names;
}

std::vector<std::string> LocallyWrong(const Comparison& comparison) {
  std::vector<std::string> names;
  for (const LayerComparison& row : comparison.layers) {
    if (row.local->sqnr_db < kRoundingDb) names.push_back(row.layer.name);
  }
  return names;
}

Model Rewritten(const Model& model, const std::string& rule) {
  Model copy = model.Clone().value();
  const std::vector<Rule> rules =
      ParseRules("graft rules 1\n" + rule, copy.graph().schemas()).value();
  EXPECT_EQ(ApplyRules(rules, copy.graph()).value().total_fired(), 1);
  const std::string path = NewFolder() + "/model.pt2";
  EXPECT_OK(SaveModel(copy, path));
  return LoadModel(path).value();
}

TEST(Logged, AFaultIsLocalToItsLayerAndCumulativeAfterIt) {
  const Model model = Parse(kNetwork);
  const Model faulty = Parse(kNetwork);
  test::AttributeOf(faulty, "w2")[0].mul_(1.1);
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareLogs(model, LogsOf(faulty)));
  EXPECT_THAT(Names(found), ElementsAre("conv1", "bn1", "relu", "conv2", "add",
                                        "flatten", "tanh"));
  EXPECT_THAT(LocallyWrong(found), ElementsAre("conv2"));
  EXPECT_EQ(found.layers[2].cumulative->sqnr_db, kIdenticalSqnrDb);
  EXPECT_LT(found.layers.back().cumulative->sqnr_db, 60);
  EXPECT_DOUBLE_EQ(found.output.sqnr_db,
                   found.layers.back().cumulative->sqnr_db);
}

TEST(Logged, AFusedDevicePairsWithTheUnfusedModelAndTheReverse) {
  const Model model = Parse(kNetwork);
  Model folded = Parse(kNetwork);
  ASSERT_OK(Freeze(folded));
  ASSERT_OK_AND_ASSIGN(Comparison found, CompareLogs(model, LogsOf(folded)));
  EXPECT_THAT(LocallyWrong(found), IsEmpty());
  EXPECT_EQ(found.layers[0].layer.name, "bn1");
  EXPECT_THAT(found.layers[0].layer.operators,
              ElementsAre("conv2d", "batch_norm"));

  ASSERT_OK_AND_ASSIGN(found, CompareLogs(folded, LogsOf(model)));
  EXPECT_THAT(LocallyWrong(found), IsEmpty());
  ASSERT_EQ(found.unmatched.size(), 1);
  EXPECT_EQ(found.unmatched[0].reason,
            "the model fuses conv1 into a call whose result is named bn1");
}

TEST(Logged, SaysWhenAFusedKernelHasItsFirstLayersName) {
  const Model model = Parse(kNetwork);
  std::vector<Log> logs = LogsOf(model);
  for (Log& log : logs) log = {{"conv1", log["relu"]}};
  ASSERT_OK_AND_ASSIGN(const Comparison found, CompareLogs(model, logs));
  EXPECT_THAT(found.layers[0].note, HasSubstr("agrees with relu at 300.0 dB"));
}

TEST(Logged, APrincipalLayerDoesNotChangeWhatANameMeans) {
  const Model model = Parse(R"(graph(%x: f32[4]) {
      %a: f32[4] = aten.neg(%x) @"first"
      %b: f32[4] = aten.add(%a, 1) @"second"
      return %b })");
  const Model fused = Rewritten(model, R"(rule r {
      principal %b
      match (%x) { %a = aten.neg(%x)  %b = aten.add(%a, 1)  return %b }
      replace (%x) { %b = aten.rsub.Scalar(%x, 1)  return %b } })");
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareLogs(model, LogsOf(fused)));
  EXPECT_THAT(Names(found), ElementsAre("second"));
  EXPECT_THAT(LocallyWrong(found), IsEmpty());
}

TEST(Logged, MergedLayersPairWithTheirParts) {
  const Model model = Parse(kProjections);
  Model frozen = Parse(kProjections);
  ASSERT_OK(Freeze(frozen, {.folds = {.target = Target::kCuda}}));
  const Model by_rule = Rewritten(model, R"(rule merge {
      match (%x, %a, %b) {
        %q = aten.linear(%x, %a)  %k = aten.linear(%x, %b)  return %q, %k }
      replace (%x, %a, %b) {
        %w = aten.cat([%a, %b])
        %y = aten.linear(%x, %w)
        %p, %k = aten.chunk(%y, 2, -1)
        %q = aten.contiguous(%p)
        return %q, %k } })");
  for (const Model* merged : {&std::as_const(frozen), &by_rule}) {
    ASSERT_OK_AND_ASSIGN(Comparison found, CompareLogs(*merged, LogsOf(model)));
    EXPECT_THAT(Names(found), testing::UnorderedElementsAre("q", "k", "view"));
    EXPECT_THAT(LocallyWrong(found), IsEmpty());

    // A device that has only the merged call, and gets its second half wrong.
    std::vector<Log> logs = LogsOf(*merged);
    for (Log& log : logs) {
      ASSERT_TRUE(log.contains("q+k"));
      log = {{"q+k", log["q+k"]}};
      log["q+k"].slice(1, 4).add_(0.5);
    }
    ASSERT_OK_AND_ASSIGN(found, CompareLogs(model, logs));
    EXPECT_THAT(Names(found), ElementsAre("q", "k"));
    EXPECT_THAT(LocallyWrong(found), ElementsAre("k"));
  }
}

TEST(Logged, StateCarriesOverAndTheModelIsUntouched) {
  const Model model = Parse(R"(graph(%x: f32[4]) {
      %sum: f32[4] = get_attr buffer "sum"
      %w: f32[4] = get_attr "w"
      %v: f32[4] = aten.alias(%w) @"view"
      %a: f32[4] = aten.add_(%sum, %x) @"accumulate"
      %low: f32[2], %high: f32[2] = aten.chunk(%a, 2) @"halves"
      %b: f32[4] = aten.mul(%sum, %v) @"scale"
      return %b })");
  const at::Tensor sum = test::AttributeOf(model, "sum").clone();
  const at::Tensor weight = test::AttributeOf(model, "w").clone();
  std::vector<Log> logs = LogsOf(model);
  ASSERT_OK_AND_ASSIGN(const Comparison found, CompareLogs(model, logs));
  EXPECT_THAT(Names(found),
              ElementsAre("view", "accumulate", "halves", "halves:1", "scale"));
  EXPECT_THAT(LocallyWrong(found), IsEmpty());
  logs[0]["view"].zero_();
  ASSERT_OK(CompareLogs(model, logs));
  EXPECT_TRUE(test::AttributeOf(model, "sum").equal(sum));
  EXPECT_TRUE(test::AttributeOf(model, "w").equal(weight));
}

TEST(Logged, ErrorsNameTheLayer) {
  const Model model = Parse(kNetwork);
  const auto with = [&](const std::string& name, const at::Tensor& tensor) {
    return CompareLogs(model, {{{name, tensor}}, {{name, tensor}}});
  };
  const at::Tensor relu = LogsOf(model)[0]["relu"];
  EXPECT_THAT(with("relu", relu.permute({0, 2, 3, 1})),
              Fails(AllOf(HasSubstr("layer relu"), HasSubstr("f32[2,6,6,3]"),
                          HasSubstr("f32[2,3,6,6]"))));
  EXPECT_THAT(with("relu", relu[0]), Fails(HasSubstr("layer relu")));
  EXPECT_THAT(with("relu", relu.to(at::kChar)),
              Fails(HasSubstr("real numbers")));
  EXPECT_THAT(with("relu+add", relu), Fails(HasSubstr("layer relu+add")));
  EXPECT_THAT(with("rule", relu), Fails(HasSubstr("no layer rule")));
}

TEST(Logged, ReadsOneFileForEachCall) {
  const Model model = Parse(kNetwork);
  const std::string folder = NewFolder();
  const std::vector<Log> logs = LogsOf(model);
  ASSERT_OK(WriteTensorFile(Named(logs[0]), folder + "/a.safetensors"));
  EXPECT_THAT(OpenLoggedCalls(folder, 2), Fails(HasSubstr("each call")));
  EXPECT_FALSE(OpenLoggedCalls(folder + "/missing", 1).ok());
  ASSERT_OK(WriteTensorFile(Named(logs[1]), folder + "/b.safetensors"));
  ASSERT_OK_AND_ASSIGN(const LoggedCalls files, OpenLoggedCalls(folder, 2));
  ASSERT_OK_AND_ASSIGN(const Comparison found,
                       CompareWithLogged(model, Inputs(model), files));
  EXPECT_EQ(found.calls, 2);
  EXPECT_THAT(LocallyWrong(found), IsEmpty());
}

}  // namespace
}  // namespace graft
