#include "graft/model/torchscript/script_module.h"

#include <ATen/ops/randn.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/library.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/torchscript_file.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using ::absl_testing::IsOkAndHolds;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

MATCHER_P(FailsWith, cause, "") {
  *result_listener << arg;
  return absl::StrContains(arg.message(), cause);
}

jit::Module Scripted(const std::string& source) {
  jit::Module module("__torch__.Leaf");
  module.register_attribute("training", c10::BoolType::get(), true);
  module.register_parameter("weight", at::randn({2, 2, 1, 1}), false);
  module.register_buffer("total", at::randn({2}));
  module.define(source + "\n");
  return module;
}

jit::Module Identity() { return Scripted("def forward(self, x):\n  return x"); }

jit::Module Nested() {
  jit::Module module("__torch__.Root");
  module.register_module("conv", Scripted(R"(
def forward(self, x):
  return torch.conv2d(x, self.weight, None, [1, 1])
)"));
  module.define(R"(
def twice(self, x):
  return x * 2
def forward(self, x):
  if bool(x.sum() > 0):
    x = self.conv.forward(x)
  return x.relu()
)");
  return module;
}

std::string NewPath() {
  static int count = 0;
  return absl::StrCat(testing::TempDir(), "/script", count++, ".pt");
}

std::string Save(const Model& model) {
  std::string path = NewPath();
  EXPECT_OK(model.source()->Write(model, path));
  return path;
}

std::string BytesOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Node& Only(const Model& model, absl::string_view target) {
  const absl::Span<Node* const> nodes = model.graph().NodesWithTarget(target);
  TORCH_CHECK(nodes.size() == 1, target, " in ", PrintGraph(model.graph()));
  return *nodes[0];
}

absl::StatusOr<Values> Interpret(const Model& model, Values inputs) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter runner, Interpreter::Create(model));
  return runner.Run(std::move(inputs));
}

// A model of one tensor, with `body` for its graph, as a pass might leave it.
absl::StatusOr<Model> Edited(absl::string_view body) {
  ABSL_ASSIGN_OR_RETURN(Model model, ModelFromModule(Identity()));
  ABSL_ASSIGN_OR_RETURN(
      model.graph(),
      ParseGraph(absl::StrCat("graph(%x: tensor) {\n", body, "\n}"),
                 DispatcherSchemas()));
  return model;
}

void ExpectSavedAsInterpreted(const Model& model, const at::Tensor& x) {
  ASSERT_OK_AND_ASSIGN(const Values expected, Interpret(model, {x.clone()}));
  const Values saved = {jit::load(Save(model)).forward({x.clone()})};
  EXPECT_EQ(CompareValues(Flatten(expected), Flatten(saved), 0).mismatch, "");
}

TEST(ReadTest, MakesPlainCallsInNestedBlocksWithLayerNames) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Nested()));
  ASSERT_THAT(model.methods(), SizeIs(2));
  EXPECT_EQ(model.methods()[0].name, "forward");
  const Node& conv = Only(model, "aten.conv2d.default");
  EXPECT_EQ(conv.parent()->owner()->target(), "prim.If");
  EXPECT_THAT(conv.layers(), ElementsAre("conv"));
  EXPECT_EQ(conv.arg("stride"), Argument::Ints({1, 1}));
  const Node& weight = *conv.arg("weight").value()->node();
  EXPECT_EQ(weight.target(), "conv.weight");
  EXPECT_EQ(weight.attribute().role, Attribute::Role::kParameter);
  EXPECT_THAT(model.methods()[1].graph.NodesWithTarget("aten.mul.Tensor"),
              SizeIs(1));
}

TEST(ReadTest, TracedConvolutionStillRefusesAnUnbatchedInput) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  return torch._convolution(x, self.weight, None, [1, 1], [0, 0], [1, 1], False,
                            [0, 0], 1, False, False, True, True)
)")));
  EXPECT_EQ(Only(model, "aten.conv2d.default").result()->type().rank(), 4);
  ExpectSavedAsInterpreted(model, at::randn({1, 2, 3, 3}));
  EXPECT_ANY_THROW(jit::load(Save(model)).forward({at::randn({2, 3, 3})}));
  ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadTorchScript(Save(model)));
  EXPECT_EQ(PrintGraph(reloaded.graph()), PrintGraph(model.graph()));
}

TEST(ReadTest, LeavesAListThatChangesOutOfLine) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  sizes = [2]
  sizes.append(3)
  return x.reshape(sizes)
)")));
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       Interpret(model, {at::randn({6})}));
  EXPECT_THAT(outputs[0].toTensor().sizes(), ElementsAre(2, 3));
}

TEST(ReadTest, ErrorsOfCallsNameTheirCause) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Scripted(R"(
def forward(self, xs: List[Tensor], strict: bool = True):
  a, b = xs
  assert not strict, "too strict"
  return a + b
)")));
  const at::Tensor x = at::randn({1});
  EXPECT_THAT(Interpret(model, {x}).status(),
              FailsWith("input 'xs' must be List[Tensor]"));
  EXPECT_THAT(Interpret(model, {std::vector{x}}).status(),
              FailsWith("Expected 2 elements"));
  EXPECT_THAT(Interpret(model, {std::vector{x, x}}).status(),
              FailsWith("too strict"));
  EXPECT_OK(Interpret(model, {std::vector{x, x}, false}));
}

TEST(ReadTest, AWarningIsGivenOnce) {
  struct Collector : c10::WarningHandler {
    void process(const c10::Warning& warning) override {
      messages.push_back(warning.msg());
    }
    std::vector<std::string> messages;
  } collector;
  const c10::WarningUtils::WarningHandlerGuard guard(&collector);
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  for _ in range(3):
    torch.warn("careful")
  return x
)")));
  ASSERT_OK(Interpret(model, {at::randn({1})}));
  EXPECT_THAT(collector.messages, ElementsAre("careful"));
}

TEST(StorageTest, OnlySharingLetsAWriteThrough) {
  const jit::Module module =
      Scripted("def forward(self, x):\n  return self.total.add_(x)");
  const at::Tensor total = module.attr("total").toTensor();
  const at::Tensor before = total.clone();
  for (const Storage storage : {Storage::kCopy, Storage::kShare}) {
    ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(module, storage));
    ASSERT_OK_AND_ASSIGN(const Values outputs, Interpret(model, {before}));
    EXPECT_EQ(total.equal(before), storage == Storage::kCopy);
    EXPECT_TRUE(
        jit::load(Save(model)).attr("total").toTensor().equal(before.mul(2)));
  }
}

TEST(StorageTest, AClonesAssignmentsAreItsOwn) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  self.training = not self.training
  return x
)")));
  ASSERT_OK_AND_ASSIGN(const Model clone, model.Clone());
  ASSERT_OK(Interpret(clone, {at::randn({1})}));
  EXPECT_FALSE(jit::load(Save(clone)).is_training());
  EXPECT_TRUE(jit::load(Save(model)).is_training());
}

TEST(TrainingTest, SwitchesOneModelAndNotItsClone) {
  ASSERT_OK_AND_ASSIGN(Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  return self.training
)")));
  ASSERT_OK_AND_ASSIGN(const Model clone, model.Clone());
  EXPECT_THAT(SetScriptTraining(model, false), IsOkAndHolds(1));
  EXPECT_THAT(SetScriptTraining(model, false), IsOkAndHolds(0));
  const Values inputs = {at::randn({1})};
  EXPECT_THAT(Interpret(model, inputs), IsOkAndHolds(ElementsAre(false)));
  EXPECT_THAT(Interpret(clone, inputs), IsOkAndHolds(ElementsAre(true)));
}

TEST(WriteTest, LayersAndMetadataSurviveStockSaves) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Nested()));
  Node& conv = Only(model, "aten.conv2d.default");
  conv.set_layers({"conv", "odd\t\"name\"\n\xc3\xa9"});
  conv.metadata() = {{"layer x", "value\ty"}, {"", ""}};
  const std::string again = NewPath();
  jit::load(Save(model)).save(again);
  ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadTorchScript(again));
  EXPECT_EQ(PrintGraph(reloaded.graph(), {.metadata = true}),
            PrintGraph(model.graph(), {.metadata = true}));
}

TEST(WriteTest, StatedInputTypesAreCheckedAndReadBack) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Identity()));
  Type type = Type::Tensor(DType::kFloat32);
  type.shape = {Dim(), Dim::Static(3)};
  model.graph().inputs()[0]->set_type(type);
  jit::Module saved = jit::load(Save(model));
  EXPECT_NO_THROW(saved.forward({at::randn({5, 3})}));
  for (const at::Tensor& wrong :
       {at::randn({3}), at::randn({5, 4}), at::randn({5, 3}, at::kDouble)}) {
    EXPECT_THAT([&] { saved.forward({wrong}); },
                ThrowsMessage<std::exception>(HasSubstr("of type f32[?,3]")));
  }
  ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadTorchScript(Save(model)));
  EXPECT_EQ(PrintGraph(reloaded.graph()), PrintGraph(model.graph()));
}

TEST(WriteTest, TakesWhatExportedGraphsSay) {
  ASSERT_OK_AND_ASSIGN(const Model model, Edited(R"(
    %i = aten.to.dtype(%x, i32)
    %a = aten.mul.Tensor(%i, 2.5)
    %b = aten.maximum(%i, 0.5)
    %c = aten.sub.Tensor(1, %x)
    %d: tensor, %e: tensor = aten.split.Tensor(%x, 2)
    %n = aten.sym_size.int(%d, 0)
    %m = operator.mul(%n, 2)
    %f = aten.cat([%e, %d])
    %g = aten.reshape(%f, [%m, -1])
    %h, %k = aten.max.dim(%g, 0)
    %r = aten.dim(%x)
    %flat = aten.eq.int(%r, 1)
    %z = prim.If(%flat) { return %h } { return %k }
    return %a, %b, %c, %z)"));
  ExpectSavedAsInterpreted(model, at::randn({4}).mul(3));
}

TEST(WriteTest, NewAttributesTakeNoOldOnesPlace) {
  ASSERT_OK_AND_ASSIGN(Model model, ModelFromModule(Scripted(R"(
def forward(self, x):
  return self.total + x
)")));
  Graph& graph = model.graph();
  Builder builder(graph.body().output());
  std::vector<Argument> results = {graph.outputs()[0]};
  results.emplace_back(builder.Constant("k", MakePayload(at::randn({2}))));
  for (const char* name : {"total", "training", "no.such"}) {
    ASSERT_OK_AND_ASSIGN(
        Node * added,
        builder.Insert({.kind = NodeKind::kGetAttr,
                        .target = name,
                        .attribute = {Attribute::Role::kParameter,
                                      MakePayload(at::randn({2}))}}));
    results.emplace_back(added->result());
  }
  graph.SetResults(graph.body(), results);
  ExpectSavedAsInterpreted(model, at::randn({2}));
}

TEST(WriteTest, QuantizationRunsOnStockLibTorchAndIsReadBack) {
  ASSERT_OK_AND_ASSIGN(const Model model, Edited(R"(
    %a = quantized_decomposed.quantize_per_tensor(%x, 0.02, 3, -128, 127, i8)
    %b = quantized_decomposed.dequantize_per_tensor(%a, 0.02, 3, -128, 127, i8)
    %s, %z = quantized_decomposed.choose_qparams.tensor(%x, 0, 255, 1e-7, u8)
    %c = quantized_decomposed.quantize_per_tensor.tensor(%x, %s, %z, 0, 255, u8)
    %d = quantized_decomposed.dequantize_per_tensor.tensor(%c, %s, %z, 0, 255, u8)
    %t, %y = quantized_decomposed.choose_qparams_symmetric.tensor(%x, -127, 127, 1e-7, i8)
    %u, %w = quantized_decomposed.choose_qparams_per_token(%x, i8)
    %e = quantized_decomposed.quantize_per_token(%x, %u, %w, -128, 127, i8)
    %f = quantized_decomposed.dequantize_per_token(%e, %u, %w, -128, 127, i8, f32)
    %scales = aten.flatten.using_ints(%u)
    %zeros = aten.zeros_like(%scales, dtype=i64)
    %g = quantized_decomposed.quantize_per_channel(%x, %scales, %zeros, 0, -127, 127, i8)
    %h = quantized_decomposed.dequantize_per_channel(%g, %scales, None, 0, -127, 127, i8)
    %i = quantized_decomposed.convert_element_type.no_fuse(%x, f16)
    return %b, %d, %t, %y, %f, %h, %i)"));
  ExpectSavedAsInterpreted(model, at::randn({3, 50}));
  Only(model, "quantized_decomposed.quantize_per_tensor.default")
      .set_layers({"fc"});
  ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadTorchScript(Save(model)));
  for (const Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kCallFunction) continue;
    EXPECT_EQ(Only(reloaded, node->target()).results().size(),
              node->results().size());
  }
  EXPECT_THAT(Only(reloaded, "quantized_decomposed.quantize_per_tensor.default")
                  .layers(),
              ElementsAre("fc"));
}

TEST(WriteTest, RefusesWhatTorchScriptCannotSayAndLeavesNoFile) {
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      Edited("%y = higher_order.wrap() { return %x }\nreturn %y"));
  const std::string path = NewPath();
  EXPECT_THAT(model.source()->Write(model, path),
              FailsWith("higher_order.wrap"));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(FileTest, KeepsExtraFilesAndRepeatsItsBytes) {
  const std::string path = NewPath();
  Nested().save(path, {{"labels.txt", "cat dog"}});
  ASSERT_OK_AND_ASSIGN(Model model, LoadTorchScript(path));
  ASSERT_THAT(SetScriptTraining(model, false), IsOkAndHolds(1));
  jit::ExtraFilesMap extra = {{"labels.txt", ""}};
  jit::load(Save(model), std::nullopt, extra);
  EXPECT_EQ(extra["labels.txt"], "cat dog");
  EXPECT_EQ(BytesOf(Save(model)), BytesOf(Save(model)));
}

TEST(FileTest, AnUnknownOperatorIsNamedWithItsRemedy) {
  const jit::Module module =
      Scripted("def forward(self, x):\n  return x.relu()");
  const std::string path = NewPath();
  {
    torch::Library library(torch::Library::DEF, "gone", std::nullopt, __FILE__,
                           __LINE__);
    library.def("relu(Tensor x) -> Tensor");
    jit::Node* relu =
        module.get_method("forward").graph()->outputs()[0]->node();
    relu->replaceWithNewSymbol(c10::Symbol::fromQualString("gone::relu"));
    relu->destroy();
    module.save(path);
  }
  EXPECT_THAT(LoadTorchScript(path).status(),
              FailsWith("unknown operator gone::relu; load the library"));
}

TEST(FileTest, AFullDiskOrACutFileIsAnError) {
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(Nested()));
  EXPECT_THAT(model.source()->Write(model, "/dev/full"),
              FailsWith("the disk is full"));
  const std::string path = Save(model);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) / 2);
  EXPECT_FALSE(LoadTorchScript(path).ok());
}

}  // namespace
}  // namespace graft
