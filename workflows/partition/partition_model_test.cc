#include "graft/workflows/partition/partition_model.h"

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "graft/ir/testing.h"
#include "graft/model/dataset.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/ops/quantization.h"
#include "graft/quantizer/quantize.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kChain[] = R"(graph(%x: f32[2,4]) {
    %w: f32[4,4] = get_attr "w"
    %a: f32[2,4] = aten.linear(%x, %w) @"fc1"
    %b: f32[2,4] = aten.relu(%a) @"relu"
    %c: f32[2,4] = aten.sin(%b) @"sin"
    %d: f32[2,4] = aten.linear(%c, %w) @"fc2"
    return %d })";

MATCHER_P(Fails, message, "") {
  const absl::Status& status = arg.status();
  *result_listener << status;
  return !status.ok() && testing::Value(status.ToString(), message);
}

Model Parse(absl::string_view text) {
  return test::ModelFromText(text).value();
}

PartitionedModel Cut(const Model& model, const std::vector<std::string>& ops,
                     const PatternTable* table = nullptr) {
  return PartitionModel(model, {SupportOperators(ops), table}).value();
}

at::Tensor Call(const Model& model, const Values& inputs) {
  return Interpreter::Create(model)->Run(inputs).value()[0].toTensor();
}

// Serves each region from the file that it was saved to.
void ExpectSameFromFiles(const Model& model, PartitionedModel parts,
                         const Values& samples, const Values& inputs) {
  ASSERT_OK(AddSampleInputs(samples, parts));
  ASSERT_OK_AND_ASSIGN(const std::vector<std::string> files,
                       SaveRegions(parts, NewFolder()));
  for (size_t i = 0; i < files.size(); ++i) {
    ASSERT_OK_AND_ASSIGN(parts.regions[i].model, LoadModel(files[i]));
  }
  ASSERT_OK_AND_ASSIGN(const Model served,
                       ServeRegions(parts, InterpretRegion));
  EXPECT_TRUE(Call(served, inputs).equal(Call(model, inputs)));
}

TEST(PartitionModel, ATableAddsItsChainsWhole) {
  const Model model = Parse(kChain);
  ASSERT_OK_AND_ASSIGN(const PatternTable table, PatternTable::Parse(R"pb(
                         version: 1
                         aten_patterns {
                           step { function: "aten.linear" }
                           step { function: "aten.relu" }
                         })pb"));
  const PartitionedModel parts = Cut(model, {}, &table);
  ASSERT_EQ(parts.regions.size(), 1);
  EXPECT_THAT(parts.regions[0].nodes, ElementsAre("fc1", "relu"));
  EXPECT_EQ(parts.left_out.size(), 2);
  EXPECT_FALSE(PartitionModel(model, {}).ok());
}

TEST(PartitionModel, QuantizedLayersKeepTheirConversions) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       LoadModel("examples/digits/model.pt2"));
  const Values& inputs = *model.sample_inputs();
  Recipe plain;
  plain.set_version(1);  // Whose defaults give every layer one static range.
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8,
                       Quantize(model, Dataset::FromMemory({inputs}), plain));
  EXPECT_THAT(Cut(int8.model, {"aten.conv2d"}).regions, testing::IsEmpty());

  // The pooling is left out, and so is what it reads and writes through.
  PartitionedModel parts = Cut(int8.model, {}, &PatternTable::Default());
  ASSERT_EQ(parts.regions.size(), 2);
  const Graph& body = parts.regions[0].model.graph();
  EXPECT_EQ(body.NodesWithTarget("aten.conv2d.default").size(), 6);
  ASSERT_EQ(body.outputs().size(), 1);
  EXPECT_TRUE(IsQuantize(*body.outputs()[0].value()->node()));
  for (const Value* input : parts.regions[1].model.graph().inputs()) {
    EXPECT_TRUE(IsDequantize(*input->sole_user()));
  }
  ExpectSameFromFiles(int8.model, std::move(parts), inputs, inputs);
}

TEST(PartitionModel, AGroupedLayerTakesItsWeightAndItsRoundingAlong) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       LoadModel("examples/digits/model.pt2"));
  const Values& inputs = *model.sample_inputs();
  for (const auto& [bits, group_size] : {std::pair(4, 32), {4, 7}, {8, 12}}) {
    Recipe recipe;
    recipe.mutable_defaults()->set_precision(proto::Settings::GROUPED);
    recipe.mutable_defaults()->mutable_weights()->set_bits(bits);
    recipe.mutable_defaults()->mutable_weights()->set_group_size(group_size);
    ASSERT_OK_AND_ASSIGN(
        const QuantizedModel grouped,
        Quantize(model, Dataset::FromMemory({inputs}), recipe));
    EXPECT_THAT(Cut(grouped.model, {"aten.linear"}).regions,
                testing::IsEmpty());

    PartitionedModel parts = Cut(grouped.model, {}, &PatternTable::Default());
    ASSERT_EQ(parts.regions.size(), 2);
    EXPECT_EQ(parts.regions[1].model.graph().inputs().size(), 1);
    EXPECT_EQ(parts.left_out.size(), 2);  // The pooling, and its flatten.
    ExpectSameFromFiles(grouped.model, std::move(parts), inputs, inputs);
  }
}

TEST(PartitionModel, SavedRegionsKeepLayoutsAndDynamicSizes) {
  const Model model = Parse(R"(graph(%x: f32[s0,3]) {
      %n: int = aten.sym_size.int(%x, 0)
      %a: f32["2*s0",3] = aten.cat([%x, %x])
      %b: f32[3,"2*s0"] = aten.t(%a)
      %c: f32["2*s0",3] = aten.permute(%b, [1, 0])
      %d: f32[s0,6] = aten.view(%c, [%n, 6])
      return %d })");
  const at::Tensor x =
      test::AttributeOf(Parse(R"(graph() { %w: f32[5,3] = get_attr "w"
                                           return %w })"),
                        "w");
  ExpectSameFromFiles(model, Cut(model, {"aten.permute", "aten.view"}),
                      {x.slice(0, 0, 2)}, {x});
}

TEST(PartitionModel, AFloatDoesNotCrossIntoARegion) {
  const Model model = Parse(R"(graph(%x: f32[1]) {
      %f: float = aten.item(%x) @"item"
      %y: f32[1] = aten.mul.Scalar(%x, %f) @"mul"
      return %y })");
  EXPECT_THAT(Cut(model, {"aten.mul"}).left_out[1].reason,
              HasSubstr("grouped with item"));
}

TEST(ServeRegions, TheTunedEngineCallsEachRegionOnceInACall) {
  const Model model = Parse(kChain);
  const PartitionedModel parts = Cut(model, {"aten.linear"});
  int calls = 0;
  const auto counted = [&](const Region& region) -> RegionFunction {
    return [&calls, run = InterpretRegion(region).value()](Values inputs) {
      ++calls;
      return run(std::move(inputs));
    };
  };
  ASSERT_OK_AND_ASSIGN(const Model served, ServeRegions(parts, counted));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(served));
  const Dataset data = test::RandomInputs(model, 3);
  for (size_t i = 0; i < data.size(); ++i) {
    const Values inputs = data.Read(i).value();
    ASSERT_OK_AND_ASSIGN(const Values outputs, engine.Run(inputs));
    EXPECT_TRUE(
        outputs[0].toTensor().allclose(Call(model, inputs), 1e-5, 1e-6));
  }
  EXPECT_EQ(calls, 6);
}

TEST(ServeRegions, ErrorsNameTheRegion) {
  const Model model = Parse(kChain);
  const PartitionedModel parts = Cut(model, {"aten.sin"});
  EXPECT_THAT(Interpreter::Create(parts.rest),
              Fails(HasSubstr("nothing serves region_0")));
  EXPECT_FALSE(SaveModel(parts.rest, NewFolder() + "/rest.pt2").ok());
  const auto run =
      [&](const RegionFunction& function) -> absl::StatusOr<Values> {
    const absl::StatusOr<Model> served =
        ServeRegions(parts, [&](const Region&) { return function; });
    if (!served.ok()) return served.status();
    return Interpreter::Create(*served)->Run(
        test::RandomInputs(model, 1).Read(0).value());
  };
  const auto fails = [](const char* text) {
    return Fails(AllOf(HasSubstr("region_0"), HasSubstr(text)));
  };
  EXPECT_THAT(run({}), fails("empty"));
  EXPECT_THAT(run([](const Values&) { return Values(); }), fails("0 results"));
  EXPECT_THAT(run([](Values x) { return Values{x[0].toTensor().t()}; }),
              fails("f32[4,2]"));
  EXPECT_THAT(
      run([](const Values&) -> Values { throw std::runtime_error("on fire"); }),
      fails("on fire"));
}

TEST(SaveRegions, ReplacesAnEarlierPartitionOrChangesNothing) {
  const Model model = Parse(kChain);
  const std::string folder = NewFolder() + "/regions";
  const Model untyped = Parse("graph(%x) { %y = aten.sin(%x)  return %y }");
  EXPECT_FALSE(SaveRegions(Cut(untyped, {"aten.sin"}), folder).ok());
  EXPECT_FALSE(std::filesystem::exists(folder));

  ASSERT_OK(SaveRegions(Cut(model, {"aten.linear"}), folder));
  Put(folder + "/notes", "");
  ASSERT_OK(SaveRegions(Cut(model, {"aten.sin"}), folder));
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("region_0.pt2", "rest.txt",
                                                   "notes"));
}

}  // namespace
}  // namespace graft
