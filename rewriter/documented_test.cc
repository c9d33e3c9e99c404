// Runs the examples of docs/rules.md and docs/matcher.md.

#include <fstream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/rewriter/declared_schemas.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::Status HasOneDType(const Match& match, const Effects&) {
  const Value* x = match.value("x");
  const Value* y = match.value("y");
  if (x == nullptr || y == nullptr) return Skip();  // A number, not a tensor.
  if (!x->type().dtype || x->type().dtype != y->type().dtype) {
    return Refuse("its operands are not known to have one dtype");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Argument>> Subtract(const Match& match,
                                               const Effects&,
                                               Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(
      Value * difference,
      builder.Call("aten.sub.Tensor", {match["x"], match["y"]}));
  return std::vector<Argument>{difference};
}

absl::StatusOr<RewriteReport> SubtractNegations(Graph& graph) {
  constexpr absl::string_view kPattern = R"(
      graph(%x, %y) {
        %negated = aten.neg(%y)
        %sum = aten.add(%x, %negated)
        return %sum
      })";
  ABSL_ASSIGN_OR_RETURN(
      Pattern pattern,
      Pattern::Parse(kPattern, graph.schemas(), {.commutative = true}));
  const Rule rule = {.name = "add_negation",
                     .pattern = std::move(pattern),
                     .condition = HasOneDType,
                     .replacement = Subtract};
  return ApplyRules({rule}, graph);
}

absl::StatusOr<RewriteReport> ApplyRuleText(absl::string_view text,
                                            Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Rule> rules,
                        ParseRules(text, graph.schemas()));
  return ApplyRules(rules, graph);
}

std::string Read(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<std::string> Examples(const std::string& language,
                                  const std::string& page = "docs/rules.md") {
  std::vector<std::string> examples;
  for (absl::string_view part : absl::StrSplit(Read(page), "```")) {
    if (absl::ConsumePrefix(&part, language + "\n"))
      examples.emplace_back(part);
  }
  return examples;
}

class WritingARule : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<std::string> texts = Examples("text");
    ASSERT_EQ(texts.size(), 3);
    rules_ = texts[0];
    ASSERT_OK_AND_ASSIGN(graph_, ParseGraph(texts[1]));
    rewritten_ = texts[2];
  }

  std::string rules_;
  Graph graph_;
  std::string rewritten_;
};

TEST_F(WritingARule, InText) {
  ASSERT_OK(ApplyRuleText(rules_, graph_));
  EXPECT_EQ(PrintGraph(graph_), rewritten_);
}

TEST_F(WritingARule, InCpp) {
  const std::vector<std::string> examples = Examples("cpp");
  ASSERT_EQ(examples.size(), 2);
  for (const std::string& example : examples) {
    EXPECT_THAT(Read("rewriter/documented_test.cc"), HasSubstr(example));
  }

  Graph untyped = graph_.Clone();
  ASSERT_OK(SubtractNegations(graph_));
  EXPECT_EQ(graph_.NodesWithTarget("aten.sub.Tensor").size(), 1);
  EXPECT_TRUE(graph_.NodesWithTarget("aten.neg.default").empty());

  untyped.inputs()[0]->set_type({});
  ASSERT_OK_AND_ASSIGN(const RewriteReport report, SubtractNegations(untyped));
  EXPECT_THAT(
      report.refusals,
      ElementsAre(Refusal{"add_negation", "flip",
                          "its operands are not known to have one dtype"}));
}

TEST_F(WritingARule, TheOtherExamplesParse) {
  const DeclaredSchemas schemas;
  std::vector<std::string> texts = Examples("rules");
  for (const std::string& clauses : Examples("clauses", "docs/matcher.md")) {
    texts.push_back("rule example {" + clauses +
                    "replace (%y) { return %y } }");
  }
  EXPECT_EQ(texts.size(), 7);
  for (const std::string& text : texts) {
    EXPECT_OK(ParseRules("graft rules 2 " + text, schemas)) << text;
  }
}

// The corpus case rewriter/replacing/documented exports and applies that file.
TEST_F(WritingARule, InPython) {
  EXPECT_THAT(Examples("python"),
              ElementsAre(Read("conformance/rewriter/export_rule.py")));
}

}  // namespace
}  // namespace graft
