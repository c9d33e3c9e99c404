// Runs the three commands on files, as program.cc would after parsing.

#include <ATen/ops/arange.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <variant>

#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/command.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using ::testing::HasSubstr;

constexpr char kRelu[] = "graph(%x) { %y = aten.relu(%x)  return %y }";
constexpr char kClamp[] = "graph(%x) { %y = aten.clamp_min(%x, 0)  return %y }";
constexpr char kAbs[] = "graph(%x) { %y = aten.abs(%x)  return %y }";

class Commands : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::remove(output_);
    ASSERT_OK_AND_ASSIGN(Graph graph, ParseGraph(R"(graph(%x: f32[4]) {
        %a = aten.relu(%x) @"first"
        %b = aten.dropout(%a, 0.25, True) @"drop"
        %c = aten.relu(%b) @"second"
        return %c })",
                                                 DispatcherSchemas()));
    Model model(std::move(graph));
    model.set_sample_inputs(Values{at::arange(-2, 2, at::kFloat)});
    ASSERT_OK(SaveModel(model, model_));
  }

  // Returns the exit status. A switch is on if it is among `given`.
  int Invoke(const std::string& name,
             std::map<std::string, std::string> given) {
    given.insert({{"MODEL", model_}, {"-o,--output", output_}});
    for (const auto& command : RegisteredCommands()) {
      const Command::Description description = command->Describe();
      if (description.name != name) continue;
      for (const Option& option : description.options) {
        if (auto* const* text = std::get_if<std::string*>(&option.target)) {
          **text = given[option.names];
        } else if (auto* const* flag = std::get_if<bool*>(&option.target)) {
          **flag = given.contains(option.names);
        }
      }
      text_.clear();
      json_.clear();
      status_ = command->Run({text_, json_});
      return ExitStatus(status_);
    }
    return -1;
  }

  std::string Saved() const {
    return PrintGraph(LoadModel(output_).value().graph());
  }

  const std::string model_ = testing::TempDir() + "model.pt2";
  const std::string output_ = testing::TempDir() + "output.pt2";
  std::string text_;
  nlohmann::ordered_json json_;
  absl::Status status_;
};

TEST_F(Commands, MatchListsLayersAndInputs) {
  ASSERT_EQ(Invoke("match", {{"--pattern", kRelu}}), 0);
  ASSERT_EQ(json_["matches"].size(), 2);
  EXPECT_EQ(json_["matches"][1]["layers"][0], "second");
  EXPECT_EQ(json_["matches"][0]["inputs"]["x"], "%x");
  EXPECT_TRUE(json_["match_ms"].is_number());
}

TEST_F(Commands, MatchShowsTheNearestMiss) {
  constexpr char kDropout[] =
      "graph(%x) { %y = aten.dropout(%x, 0.5, True)  return %y }";
  ASSERT_EQ(Invoke("match", {{"--pattern", kDropout}}), 0);
  EXPECT_THAT(text_, HasSubstr("dropout at drop has 0.25 in its argument p"));
  ASSERT_EQ(
      Invoke("match", {{"--pattern", kDropout}, {"--ignore-literals", ""}}), 0);
  EXPECT_EQ(json_["matches"].size(), 1);
}

TEST_F(Commands, MatchNamesTheFileAndPlaceOfAnError) {
  const std::string path = testing::TempDir() + "broken.txt";
  std::ofstream(path) << "graph(%x) {\n  %y = aten.relu(%z)\n}";
  EXPECT_EQ(Invoke("match", {{"--pattern", path}}), 1);
  EXPECT_THAT(status_.message(), HasSubstr("broken.txt: line 2, column 18"));
}

// A file of version 2 with one rule, which turns relu into `call`.
std::string RuleFile(const std::string& call, const std::string& clauses,
                     const std::string& before = "") {
  const std::string path = testing::TempDir() + "mine.rules";
  std::ofstream(path)
      << "graft rules 2 " << before
      << " rule mine { match (%x) { %y = aten.relu(%x)  return %y } " << clauses
      << " replace (%x) { %y = " << call << " return %y } }";
  return path;
}

TEST_F(Commands, MatchExplainsTheConditionsOfARule) {
  const std::string rules = RuleFile("aten.abs(%x)", "where size(%x) == [5]");
  ASSERT_EQ(Invoke("match", {{"--rules", rules}}), 0);
  EXPECT_THAT(text_,
              HasSubstr("size(%x) == [5] does not hold: size(%x) is [4]"));
  EXPECT_EQ(json_["misses"][0]["rule"], "mine");
  EXPECT_EQ(Invoke("match", {{"--rules", rules}, {"--pattern", kRelu}}), 2);
}

TEST_F(Commands, RewriteGrantsOnlyTheAssumptionsThatAreNamed) {
  const std::string rules = RuleFile("aten.clamp_min(%x, 0)", "assumes finite");
  ASSERT_EQ(Invoke("rewrite", {{"--rules", rules}}), 0);
  EXPECT_EQ(json_["replaced"], 0);
  ASSERT_EQ(Invoke("rewrite", {{"--rules", rules}, {"--assume", "finite"}}), 0);
  EXPECT_EQ(json_["replaced"], 2);
  EXPECT_EQ(Invoke("rewrite", {{"--rules", rules}, {"--assume", "luck"}}), 2);
}

TEST_F(Commands, RewriteSavesACallOfAnOperatorWithoutAKernelUnchecked) {
  const std::string rules = RuleFile(
      "acme.act(%x)", "", "operator \"acme::act(Tensor x) -> Tensor\"");
  EXPECT_EQ(Invoke("rewrite", {{"--rules", rules}, {"--verify", ""}}), 1);
  EXPECT_THAT(status_.message(), HasSubstr("acme.act.default has no kernel"));
  ASSERT_EQ(Invoke("rewrite", {{"--rules", rules}}), 0);
  EXPECT_THAT(Saved(), HasSubstr("acme.act(%x)"));
}

TEST_F(Commands, RewriteSavesOnlyWhatPassesTheCheck) {
  EXPECT_EQ(Invoke("rewrite", {{"--pattern", kRelu}, {"--replacement", kAbs}}),
            3);
  EXPECT_THAT(status_.message(), HasSubstr("--no-verify"));
  EXPECT_FALSE(std::filesystem::exists(output_));
  ASSERT_EQ(Invoke("rewrite", {{"--pattern", kRelu},
                               {"--replacement", kClamp},
                               {"--verify", ""}}),
            0);
  EXPECT_EQ(json_["replaced"], 2);
  EXPECT_THAT(Saved(), HasSubstr("aten.clamp_min(%x, 0) @\"first\""));
}

TEST_F(Commands, RewriteChangesValuesOnRequestIfTheResultRuns) {
  const auto rewrite = [&](const std::string& call) {
    return Invoke("rewrite", {{"--pattern", kRelu},
                              {"--replacement",
                               "graph(%x) { %y = " + call + " return %y }"},
                              {"--no-verify", ""}});
  };
  EXPECT_EQ(rewrite("nobody.knows(%x)"), 3);
  EXPECT_THAT(status_.message(), HasSubstr("does not run"));
  EXPECT_FALSE(std::filesystem::exists(output_));
  ASSERT_EQ(rewrite("aten.to.dtype(%x, f16)"), 0);
  EXPECT_THAT(Saved(), HasSubstr(": f16[4] = aten.to.dtype"));
}

TEST_F(Commands, MatchAbridgesAVeryLongName) {
  const std::string name(100'000, 'n');
  EXPECT_EQ(Invoke("match", {{"--pattern", "graph(%x) { %y = aten." + name +
                                               "(%x) return %y }"}}),
            0);
  EXPECT_LT(text_.size(), 1000);
  EXPECT_EQ(Invoke("match", {{"--pattern", name}}), 1);
  EXPECT_LT(status_.message().size(), 1000);
}

TEST_F(Commands, RewriteSavesNothingOfRulesThatNeverSettle) {
  const std::string path = testing::TempDir() + "endless.rules";
  const std::string relu = std::string(kRelu).substr(sizeof("graph") - 1);
  std::ofstream(path) << "graft rules 1  rule again { match " << relu
                      << " replace " << relu << " }";
  EXPECT_EQ(Invoke("rewrite", {{"--rules", path}}), 1);
  EXPECT_THAT(status_.message(), HasSubstr("again had fired 200 times"));
  EXPECT_THAT(status_.message(), testing::Not(HasSubstr("--max-rounds")));
  EXPECT_FALSE(std::filesystem::exists(output_));
  EXPECT_EQ(Invoke("rewrite", {{"--rules", path}, {"--once", ""}}), 0);
  EXPECT_EQ(json_["rules"]["again"], 2);
}

TEST_F(Commands, RewriteTakesAPairOrAFile) {
  EXPECT_EQ(Invoke("rewrite", {{"--pattern", kRelu}}), 2);
  EXPECT_EQ(Invoke("rewrite", {{"--pattern", kRelu}, {"--rules", "r"}}), 2);
}

TEST_F(Commands, ModeSwitchesAndSaves) {
  ASSERT_EQ(Invoke("mode", {{"MODE", "eval"}}), 0);
  EXPECT_EQ(json_["switched"]["dropout"], 1);
  EXPECT_THAT(Saved(), HasSubstr("0.25, False) @\"drop\""));
}

}  // namespace
}  // namespace graft::cli
