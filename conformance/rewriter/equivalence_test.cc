// Rewriting by equivalent rules never changes what a graph does, however its
// values share memory and whatever writes them.

#include <ATen/ops/arange.h>

#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rewriter.h"
#include "graft/runtime/agreement.h"

namespace graft {
namespace {

constexpr int kGraphs = 3000;

// Small integers, so that every rule is exact.
at::Tensor Matrix(int start) {
  return at::arange(start, start + 4, at::kDouble).view({2, 2});
}

// Writes random graphs of 2 x 2 matrices as text.
class GraphWriter {
 public:
  explicit GraphWriter(int seed) : random_(seed) {}

  std::string Write() {
    std::vector<std::string> values = {"%x", "%y", "%state"};
    const std::string body = Statements(6 + Below(14), values, true);
    std::vector<std::string> outputs = {values.back()};
    for (const std::string& value : values) {
      if (Below(5) == 0) outputs.push_back(value);
    }
    return absl::StrCat("graph(%x: f64[2,2], %y: f64[2,2]) {\n",
                        "%state: f64[2,2] = get_attr buffer \"state\"\n", body,
                        "return ", absl::StrJoin(outputs, ", "), "\n}");
  }

 private:
  // Distributions differ between standard libraries, and this does not.
  size_t Below(size_t limit) { return random_() % limit; }

  std::string Pick(const std::vector<std::string>& values) {
    return values[values.size() - 1 - Below(Below(3) > 0 ? 2 : values.size())];
  }

  std::string Statements(size_t count, std::vector<std::string>& values,
                         bool may_loop) {
    static constexpr const char* kCalls[] = {
        "neg($a)",     "neg($a)",     "neg($a)",    "relu($a)",
        "relu_($a)",   "add($a, $b)", "clone($a)",  "t($a)",
        "t($a)",       "t_copy($a)",  "alias($a)",  "mul_($a, 2)",
        "mul_($a, 2)", "sub_($a, 3)", "add($a, $b)"};
    std::string text;
    for (size_t i = 0; i < count; ++i) {
      const std::string name = absl::StrCat("%v", next_name_++);
      const std::string a = Pick(values);
      const std::string b = Pick(values);
      if (may_loop && Below(15) == 0) {
        absl::StrAppend(&text, Loop(name, a, values));
      } else if (Below(15) == 0) {
        absl::StrAppend(&text, Contiguous(name, a, values));
      } else {
        absl::StrAppend(&text, name, " = aten.",
                        absl::StrReplaceAll(kCalls[Below(std::size(kCalls))],
                                            {{"$a", a}, {"$b", b}}),
                        "\n");
      }
      values.push_back(name);
    }
    return text;
  }

  // Whether this copies depends on strides, which the rules do not keep. So it
  // gets an operand whose strides no rule can change.
  std::string Contiguous(const std::string& name, const std::string& operand,
                         std::vector<std::string>& values) {
    values.push_back(name + "_source");
    return absl::StrReplaceAll(
        R"($n_dense = aten.repeat($a, [1, 1])
           $n_source = aten.permute($n_dense, $order)
           $n = aten.contiguous($n_source)
        )",
        {{"$n", name},
         {"$a", operand},
         {"$order", Below(2) == 0 ? "[0, 1]" : "[1, 0]"}});
  }

  std::string Loop(const std::string& name, const std::string& carried,
                   std::vector<std::string> values) {
    values.push_back(name + "_carried");
    const std::string body = Statements(2 + Below(5), values, false);
    return absl::StrCat(name, ": tensor = prim.Loop(2, True, ", carried,
                        ") { (", name, "_turn: int, ", name,
                        "_carried: tensor)\n", body, "return True, ",
                        Pick(values), "\n}\n");
  }

  std::mt19937 random_;
  int next_name_ = 0;
};

absl::StatusOr<Model> RandomModel(int seed) {
  absl::StatusOr<Graph> graph =
      ParseGraph(GraphWriter(seed).Write(), DispatcherSchemas());
  if (!graph.ok()) return graph.status();
  graph->SetAttribute(graph->FindValue("state")->node(),
                      {Attribute::Role::kBuffer, MakePayload(Matrix(-2))});
  return Model(*std::move(graph));
}

TEST(EquivalentRules, NeverChangeWhatARandomGraphDoes) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> all_rules,
                       LoadRules("conformance/rewriter/equivalences.rules"));
  std::map<std::string, int> fired;
  size_t refusals = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    ASSERT_OK_AND_ASSIGN(const Model original, RandomModel(seed));
    ASSERT_OK_AND_ASSIGN(Model rewritten, original.Clone());
    std::mt19937 random(seed);
    std::vector<Rule> rules;
    for (const Rule& rule : all_rules) {
      if (random() % 3 > 0) continue;
      rules.push_back(rule);
      rules.back().priority = static_cast<int>(random() % 3);
    }
    // Some rules undo others, so the graph need not settle.
    ASSERT_OK_AND_ASSIGN(
        const RewriteReport report,
        ApplyRules(rules, rewritten.graph(), {.max_rounds = 1 + seed % 3}));
    for (const auto& [rule, times] : report.fired) fired[rule] += times;
    refusals += report.refusals.size();

    ASSERT_OK_AND_ASSIGN(
        const Agreement agreement,
        CompareModels(original, rewritten, {Matrix(-3), Matrix(-1)}, 0));
    ASSERT_TRUE(agreement.ok())
        << "seed " << seed << ": " << agreement.mismatch << " after "
        << absl::StrJoin(report.fired, ", ", absl::PairFormatter(" x")) << "\n"
        << PrintGraph(original.graph(), {.types = false})
        << PrintGraph(rewritten.graph(), {.types = false});
  }
  // Refusing everything would pass the above.
  for (const Rule& rule : all_rules)
    EXPECT_GE(fired[rule.name], 5) << rule.name;
  EXPECT_GT(refusals, 100);
}

}  // namespace
}  // namespace graft
