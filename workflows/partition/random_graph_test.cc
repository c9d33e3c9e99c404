// Partitions random graphs of views, in-place writes, state, random draws and
// loops, and requires the same results, inputs and state, bit for bit.

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/partition/partition_model.h"

namespace graft {
namespace {

constexpr int kGraphs = 2000;

// Writes random graphs of 2 x 2 matrices as text.
class GraphWriter {
 public:
  explicit GraphWriter(std::mt19937& random) : random_(random) {}

  std::string Write() {
    std::vector<std::string> values = {"%x", "%y", "%w", "%state"};
    const std::string body = Statements(6 + Below(20), values, true);
    std::erase_if(values, [&](const std::string&) { return Below(3) > 0; });
    return absl::StrCat("graph(%x: f32[2,2], %y: f32[2,2]) {\n",
                        "%w: f32[2,2] = get_attr \"w\"\n",
                        "%state: f32[2,2] = get_attr buffer \"state\"\n", body,
                        "return %x", values.empty() ? "" : ", ",
                        absl::StrJoin(values, ", "), "\n}");
  }

 private:
  // Distributions differ between standard libraries, and this does not.
  size_t Below(size_t limit) { return random_() % limit; }

  std::string Pick(const std::vector<std::string>& values) {
    return values[values.size() - 1 - Below(Below(2) > 0 ? 3 : values.size())];
  }

  std::string Statements(size_t count, std::vector<std::string>& values,
                         bool may_loop) {
    static constexpr const char* kCalls[] = {
        "$n = aten.neg($a)",
        "$n = aten.add($a, $b)",
        "$n = aten.sub($a, $b)",
        "$n = aten.clone($a)",
        "$n = aten.t($a)",
        "$n = aten.alias($a)",
        "$n = aten.contiguous($a)",
        "$n = aten.dropout($a, 0.5, False)",
        "$n = aten.dropout($a, 0.5, True)",
        "$n = aten.relu_($a)",
        "$n = aten.mul_($a, -1.5)",
        "$n = aten.t_($a)",
        "$n_c = aten.neg($b)  $n = aten.add_($a, $n_c)",
        R"($n_r = aten.select.int($a, 0, 1)  $n_w = aten.add_($n_r, 3)
           $n = aten.neg($b))",
        "$n_f = aten.reshape($a, [4])  $n = aten.view($n_f, [2, 2])",
        R"($n_l, $n_h = aten.chunk($a, 2)  $n_w = aten.sub_($n_h, 1)
           $n = aten.cat([$n_h, $n_l]))"};
    std::string text;
    for (size_t i = 0; i < count; ++i) {
      const std::string name = absl::StrCat("%v", next_name_++);
      const std::string a = Pick(values);
      const std::string b = Pick(values);
      absl::StrAppend(
          &text,
          may_loop && Below(20) == 0
              ? Loop(name, a, values)
              : absl::StrReplaceAll(kCalls[Below(std::size(kCalls))],
                                    {{"$n", name}, {"$a", a}, {"$b", b}}),
          "\n");
      values.push_back(name);
    }
    return text;
  }

  std::string Loop(const std::string& name, const std::string& carried,
                   std::vector<std::string> values) {
    values.push_back(name + "_carried");
    const std::string body = Statements(1 + Below(3), values, false);
    return absl::StrCat(name, ": tensor = prim.Loop(2, True, ", carried,
                        ") { (", name, "_turn: int, ", name,
                        "_carried: tensor)\n", body, "return True, ",
                        Pick(values), "\n}");
  }

  std::mt19937& random_;
  int next_name_ = 0;
};

// A third of the calls are unsupported, and a few pairs are grouped.
PartitionOptions RandomOptions(const Graph& graph, std::mt19937& random) {
  absl::flat_hash_set<const Node*> supported;
  std::vector<const Node*> calls;
  for (const Node* node : graph.AllNodes()) {
    if (random() % 3 > 0) supported.insert(node);
    if (node->kind() == NodeKind::kCallFunction &&
        node->parent() == &graph.body()) {
      calls.push_back(node);
    }
  }
  PartitionOptions options = {.supports = [supported](const Node& call) {
    return supported.contains(&call);
  }};
  for (size_t count = random() % 4; count > 0; --count) {
    options.groups.push_back(
        {calls[random() % calls.size()], calls[random() % calls.size()]});
  }
  return options;
}

void ExpectWholeGroupsOfSupportedCalls(const Partition& partition,
                                       const PartitionOptions& options) {
  absl::flat_hash_map<const Node*, const void*> region_of;
  for (const Partition::Stage& stage : partition.stages) {
    EXPECT_EQ(stage.region.empty(), &stage == &partition.stages.back());
    for (const Node* node : stage.region) {
      EXPECT_TRUE(options.supports(*node));
      region_of[node] = &stage;
    }
  }
  for (const auto& pair : options.groups) {
    const void* first = region_of[pair[0]];
    EXPECT_EQ(first, region_of[pair[1]]);
  }
}

// All that two calls let anyone see. The second passes one tensor twice.
Values Observe(const Model& model, const Model& owner) {
  const Values state = {test::AttributeOf(owner, "state"),
                        test::AttributeOf(owner, "w")};
  const Interpreter interpreter = Interpreter::Create(model).value();
  Values seen;
  for (const bool aliased : {false, true}) {
    Values inputs = test::RandomInputs(owner, 1).Read(0).value();
    if (aliased) inputs[1] = inputs[0];
    const Values outputs = interpreter.Run(inputs).value();
    // A write by the caller shows what the outputs share memory with.
    for (const c10::IValue& output : outputs) output.toTensor().add_(1);
    for (const Values& values : {outputs, inputs, state}) {
      for (const c10::IValue& value : DeepCopy(values)) seen.push_back(value);
    }
  }
  return seen;
}

TEST(RandomGraphs, KeepResultsAndStateBitForBit) {
  size_t regions = 0;
  for (int seed = 0; seed < kGraphs && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const std::string text = GraphWriter(random).Write();
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", text));
    ASSERT_OK_AND_ASSIGN(const Model original, test::ModelFromText(text));
    ASSERT_OK_AND_ASSIGN(const Model model, test::ModelFromText(text));
    const PartitionOptions options = RandomOptions(model.graph(), random);
    ASSERT_OK_AND_ASSIGN(const Partition partition,
                         FindRegions(model.graph(), options));
    ExpectWholeGroupsOfSupportedCalls(partition, options);
    ASSERT_OK_AND_ASSIGN(const PartitionedModel parts,
                         CutModel(model, partition));
    ASSERT_OK_AND_ASSIGN(const Model served,
                         ServeRegions(parts, InterpretRegion));
    regions += parts.regions.size();

    const RandomState generator;
    const Values expected = Observe(original, original);
    generator.Restore();
    const Values actual = Observe(served, model);
    ASSERT_EQ(expected.size(), actual.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(MakePayload(expected[i])->SameValue(*MakePayload(actual[i])))
          << "tensor " << i;
      EXPECT_EQ(expected[i].toTensor().strides(),
                actual[i].toTensor().strides());
    }
  }
  EXPECT_GT(regions, 2 * kGraphs);
}

}  // namespace
}  // namespace graft
