#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graft/ir/dead_code.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/pt2/testing.h"

namespace graft::pt2 {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

at::Tensor Ramp(int64_t rows) {
  return at::arange(4.0 * rows, c10::kFloat).view({rows, 4}).sub(3).div(4);
}

// Each get_attr holds the value given for its name, or a vector of four.
Model FromText(absl::string_view text,
               std::optional<Values> samples = {{Ramp(3)}},
               std::map<std::string, c10::IValue> attributes = {}) {
  Model model(ParseGraph(text, DispatcherSchemas()).value());
  for (Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    attributes.try_emplace(node->target(),
                           Ramp(1)[0].add(static_cast<int64_t>(node->id())));
    model.graph().SetAttribute(node, {node->attribute().role,
                                      MakePayload(attributes[node->target()])});
  }
  model.set_sample_inputs(std::move(samples));
  return model;
}

absl::StatusOr<Model> Reloaded(const Model& model) {
  const absl::StatusOr<std::string> path = Saved(model);
  return path.ok() ? LoadModel(*path) : path.status();
}

// What freezing does: state becomes constant, and what is unread goes.
Model Frozen(absl::string_view name, absl::string_view except = "") {
  Model model = LoadModel(ProgramPath(name)).value();
  for (Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr || node->target() == except)
      continue;
    model.graph().SetAttribute(
        node, {Attribute::Role::kConstant, node->attribute().payload});
  }
  EliminateDeadCode(model.graph());
  return model;
}

// Every call's results lose their types, as a pass's new nodes have none.
Model Untyped(absl::string_view name) {
  Model model = LoadModel(ProgramPath(name)).value();
  for (Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kCallFunction) continue;
    // Without a type, the one result of such a call would be the list itself.
    if (node->op() == "aten.unbind") continue;
    for (Value* result : node->results()) result->set_type({});
  }
  return model;
}

Model WithNestedAttributes() {
  return FromText(R"(graph(%x: f32[n,4]) {
    %w = get_attr "w"
    %sum = aten.sum(%x)
    %positive = aten.gt.Scalar(%sum, 0)
    %y = higher_order.cond(%positive) {
      %again = get_attr "w"
      %inner = get_attr constant "body"
      %a = aten.addcmul(%x, %again, %inner)
      return %a
    } {
      %other = get_attr constant "body"
      %b = aten.sub.Tensor(%x, %other)
      return %b
    }
    %late = get_attr constant "body"
    %z = aten.addcmul(%y, %w, %late)
    return %z
  })");
}

Model WithAwkwardNames() {
  return FromText(R"(graph(%lambda: f32[?,4]) {
    %torch = get_attr "conv.weight"
    %self = get_attr constant "conv"
    %0 = get_attr constant "conv.weight.folded"
    %graph = get_attr buffer "forward"
    %e = get_attr constant "a..b"
    %f = get_attr constant "layer 1.add@1"
    %split, %in = aten.split_with_sizes(%lambda, [1, 2])
    %input = aten.cat([%torch, %self, %0, %graph, %e, %f])
    return %input, [%split, %in]
  })");
}

Model WithAwkwardArguments() {
  return FromText(R"(graph(%x, %n: int, %unused: int = 3) {
    %two = get_attr constant "two"
    %clamped = aten.clamp(%x, max=0.5)
    %rows = aten.sym_size.int(%x, 0)
    %count = operator.mul(%rows, %two)
    %viewed = aten.view(%clamped, [%count, -1])
    %index = aten.arange(%n)
    %picked = aten.index.Tensor(%x, [None, %index])
    %wide = aten.to.dtype(%viewed, f64)
    return %wide, %picked, %x, %count, None
  })",
                  {{Ramp(3), 2, 3}}, {{"two", 2}});
}

std::map<std::string, Model> EditedModels() {
  std::map<std::string, Model> models;
  models.emplace("frozen", Frozen("state", "count"));
  for (const char* name : {"branches", "loops"}) {
    models.emplace(absl::StrCat("frozen_", name), Frozen(name));
  }
  for (const char* name : {"arguments", "dynamic", "data_dependent", "loops"}) {
    models.emplace(absl::StrCat("untyped_", name), Untyped(name));
  }
  models.emplace("nested_attributes", WithNestedAttributes());
  models.emplace("awkward_names", WithAwkwardNames());
  models.emplace("awkward_arguments", WithAwkwardArguments());
  return models;
}

std::vector<std::string> LayersOf(const Model& model) {
  std::vector<std::string> layers;
  for (const Node* node : model.graph().AllNodes()) {
    layers.insert(layers.end(), node->layers().begin(), node->layers().end());
  }
  return layers;
}

bool RunProgram(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = -1;
  return posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(),
                     environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

TEST(WritingTest, StockPyTorchRunsWhatGraftSaves) {
  const char* prefix = std::getenv("GRAFT_PREFIX");
  if (prefix == nullptr) GTEST_SKIP() << "needs the Python of tools/bazel";
  const std::string folder = NewFolder();
  const auto file = [&](absl::string_view name, absl::string_view extension) {
    return absl::StrCat(folder, "/", name, extension);
  };
  std::map<std::string, Model> models = EditedModels();
  for (const std::string& name : ProgramNames()) {
    models.emplace(name, LoadModel(ProgramPath(name)).value());
  }
  for (const std::string release : {"2.6", "2.16.decomposed"}) {
    models.emplace(
        release,
        LoadModel("model/pt2/testdata/releases/" + release + ".pt2").value());
  }
  for (const auto& [name, model] : models) {
    ASSERT_OK(SaveModel(model, file(name, ".pt2")));
  }
  ASSERT_TRUE(RunProgram({absl::StrCat(prefix, "/bin/python"), "-I", "-Wignore",
                          "model/pt2/testdata/run_in_pytorch.py", folder}));

  for (const auto& [name, model] : models) {
    SCOPED_TRACE(name);
    if (const auto error = ReadFile(file(name, ".error")); error.ok()) {
      ADD_FAILURE() << *error;
      continue;
    }
    ExpectClose(ReadOutputs(file(name, ".safetensors")),
                CallTwice(model).value());
    ASSERT_OK_AND_ASSIGN(const Model ours, LoadModel(file(name, ".pt2")));
    ASSERT_OK_AND_ASSIGN(const Model theirs, LoadModel(file(name, ".resaved")));
    EXPECT_EQ(LayersOf(theirs), LayersOf(ours));
  }
}

TEST(WritingTest, ARoundTripChangesNothing) {
  for (const std::string& name : ProgramNames()) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath(name)));
    ASSERT_OK_AND_ASSIGN(const std::string first, Saved(model));
    ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadModel(first));
    ExpectClose(CallTwice(reloaded), EagerOutputs(name));
    EXPECT_EQ(LayersOf(reloaded), LayersOf(model));
    ASSERT_OK_AND_ASSIGN(const std::string second, Saved(reloaded));
    EXPECT_TRUE(ReadFile(first).value() == ReadFile(second).value());
  }
}

TEST(WritingTest, EditedGraphsComeBackWithTheSameAnswers) {
  for (const auto& [name, model] : EditedModels()) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(const Model reloaded, Reloaded(model));
    ASSERT_OK_AND_ASSIGN(const Outputs expected, CallTwice(model));
    ExpectClose(CallTwice(reloaded), expected);
  }
}

TEST(WritingTest, WhatWasUnknownStaysUnknown) {
  ASSERT_OK_AND_ASSIGN(const Model model, Reloaded(FromText(R"(
    graph(%x: f32[n,4]) {
      %a: any = aten.relu(%x)
      %b: tensor = aten.relu(%a)
      %c: f32 = aten.relu(%b)
      %d: f32[?,4] = aten.relu(%c)
      %e: f32[stranger,4] = aten.relu(%d)
      %f: f32["2*n",4] = aten.cat([%e, %e])
      return %f
    })")));
  std::vector<std::string> types;
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    types.push_back(model.graph().FindValue(name)->type().ToString());
  }
  EXPECT_THAT(types,
              ElementsAre("any", "tensor", "f32", "f32[?,4]", "f32[?,4]"));
  EXPECT_EQ((*model.graph().FindValue("f")->type().shape)[0].expression, "2*n");
}

TEST(WritingTest, LayersAndMetadataSurvive) {
  Model model = FromText(R"(graph(%x) {
    %w = get_attr "w"
    %y = aten.mul.Tensor(%x, %w)
    return %y
  })");
  for (const char* name : {"w", "y"}) {
    Node* node = model.graph().FindValue(name)->node();
    node->set_layers({"a;b,c", "é\"\n"});
    node->metadata() = {{"custom", name[0] == 'w' ? "not JSON" : R"({"k":1})"},
                        {"mine", "\"x\""},
                        {"nn_module_stack", "L__self__,,Net"}};
  }
  ASSERT_OK_AND_ASSIGN(const Model reloaded, Reloaded(model));
  for (const char* name : {"w", "y"}) {
    const Node& before = *model.graph().FindValue(name)->node();
    const Node& after = *reloaded.graph().FindValue(name)->node();
    EXPECT_EQ(after.layers(), before.layers());
    EXPECT_EQ(after.metadata(), before.metadata());
  }
}

TEST(WritingTest, TiesSurviveEvenBetweenAWeightAndAConstant) {
  ASSERT_OK_AND_ASSIGN(const Model model, Reloaded(Frozen("state", "count")));
  EXPECT_TRUE(AttributeTensor(model, "count")
                  .is_alias_of(AttributeTensor(model, "window")));
  EXPECT_EQ(FindAttribute(model, "fc.bias")->attribute().role,
            Attribute::Role::kConstant);
  EXPECT_EQ(FindAttribute(model, "norm.weight"), nullptr);
}

TEST(WritingTest, ASliceIsSavedWithoutTheRestOfItsStorage) {
  const at::Tensor slice = Ramp(100'000)[500];
  const auto graph = [&](absl::string_view call) {
    return FromText(absl::StrCat("graph(%x) {\n%w = get_attr \"w\"\n%y = ",
                                 call, "\nreturn %y\n}"),
                    {{Ramp(1)}}, {{"w", slice}});
  };
  ASSERT_OK_AND_ASSIGN(const std::string path, Saved(graph("aten.relu(%w)")));
  EXPECT_LT(std::filesystem::file_size(path), 10'000);
  EXPECT_TRUE(AttributeTensor(LoadModel(path).value(), "w").equal(slice));

  const Model strided = graph("aten.as_strided(%w, [4], [1], 8)");
  ASSERT_OK_AND_ASSIGN(const Model reloaded, Reloaded(strided));
  ExpectClose(CallTwice(reloaded), CallTwice(strided).value());
}

TEST(WritingTest, ConstraintsSurvive) {
  ASSERT_OK_AND_ASSIGN(const Model model, Reloaded(Frozen("guarded")));
  EXPECT_THAT(CheckInputs(model, model.graph(), {at::ones({5}), at::ones({5})})
                  .status(),
              FailsWith("exported for inputs where"));
}

TEST(WritingTest, GuardsSurviveAChangeOfTheInputs) {
  ASSERT_OK_AND_ASSIGN(Model model, LoadModel(ProgramPath("guarded_fields")));
  model.graph().Erase(model.graph().inputs().front()->node());
  model.set_sample_inputs(std::nullopt);
  ASSERT_OK_AND_ASSIGN(model, Reloaded(model));
  Values inputs(5, at::ones({6}));
  EXPECT_OK(CheckInputs(model, model.graph(), inputs).status());
  inputs[0] = at::ones({5});
  EXPECT_THAT(CheckInputs(model, model.graph(), inputs).status(),
              FailsWith("L['pair_right'].size()[0] % 2"));
}

TEST(WritingTest, WhatElseAnArchiveOffersIsNotLost) {
  for (const auto& [record, name] :
       {std::pair("models/decoder.json", "the program 'decoder'"),
        std::pair("data/aotinductor/model/model.so", "data/aotinductor")}) {
    Records records = RecordsOf("state");
    records[record] = "{}";
    ASSERT_OK_AND_ASSIGN(const Model model, Load(records));
    EXPECT_THAT(Saved(model), FailsWith(name, "would be lost"));
  }
}

TEST(WritingTest, ASubmodulesSignatureStaysWhileItsValuesDo) {
  const auto saved_program = [](absl::string_view output) {
    const Model model =
        LoadEdited(
            "float16", kProgram, "/graph_module/module_call_graph/1/signature",
            absl::StrCat(R"({"in_spec": "preserved", "outputs": [)",
                         R"({"as_tensor": {"name": ")", output, "\"}}]}"))
            .value();
    return Unzip(Saved(model).value(), "archive_format")[kProgram];
  };
  EXPECT_THAT(saved_program("linear"), HasSubstr("preserved"));
  EXPECT_THAT(saved_program("gone"), Not(HasSubstr("preserved")));
}

TEST(WritingTest, WrittenMemoryIsNotSplitByDtype) {
  const at::Tensor state = Ramp(1);
  const auto model = [&](absl::string_view call) {
    return FromText(absl::StrCat(R"(graph(%x) {
      %real = get_attr buffer "real"
      %bits = get_attr buffer "bits"
      %y = )",
                                 call, "(%real, %x)  return %y, %bits }"),
                    {{Ramp(1)}},
                    {{"real", state}, {"bits", state.view(c10::kInt)}});
  };
  EXPECT_OK(Saved(model("aten.add.Tensor")));
  EXPECT_THAT(Saved(model("aten.add_.Tensor")), FailsWith("'real' and 'bits'"));
}

TEST(WritingTest, AModelCanReplaceItsOwnFile) {
  const std::string path = NewFile(ReadFile(ProgramPath("state")).value());
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(path));
  ASSERT_OK(SaveModel(model, path));
  ExpectClose(CallTwice(model), EagerOutputs("state"));
  ExpectClose(CallTwice(LoadModel(path).value()), EagerOutputs("state"));
}

TEST(WritingTest, WhatTheFormatCannotHoldLeavesTheFileAlone) {
  const std::string path = NewFile("old");
  EXPECT_THAT(
      SaveModel(FromText("graph(%x) { return %x }", std::nullopt), path),
      FailsWith(path, "'x'", "sample inputs"));
  EXPECT_THAT(SaveModel(FromText(R"(graph(%x) {
                %y = call_method "relu"(%x)
                return %y
              })"),
                        path),
              FailsWith("'relu'"));
  EXPECT_THAT(SaveModel(FromText(R"(graph(%x) {
                %w = get_attr "w"
                return %w
              })",
                                 {{Ramp(1)}}, {{"w", Ramp(1).to_sparse()}}),
                        path),
              FailsWith("'w'", "dense"));
  EXPECT_THAT(ReadFile(path), IsOkAndHolds("old"));
}

}  // namespace
}  // namespace graft::pt2
