#include "graft/freezing/module/optimize_module.h"

#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>

#include <optional>
#include <string>

#include "graft/freezing/module/freeze_module.h"
#include "graft/ir/builder.h"
#include "graft/ir/testing.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/script_module.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// In training mode.
jit::Module ConvBatchNorm() {
  jit::Module module("__torch__.Block");
  module.register_attribute("training", c10::BoolType::get(), true);
  module.register_parameter("weight", at::randn({3, 2, 1, 1}), false);
  module.register_parameter("offset", at::randn({1}).requires_grad_(), false);
  module.register_buffer("mean", at::randn({3}));
  module.register_buffer("variance", at::rand({3}).add(0.5));
  module.define(R"(
def features(self, x):
  y = torch.conv2d(x, self.weight)
  y = torch.batch_norm(y, None, None, self.mean, self.variance, self.training,
                       0.1, 1e-5, False)
  return torch.dropout(y, 0.5, self.training)
def forward(self, x):
  return self.features(x).relu() + self.offset
)");
  return module;
}

std::string CodeOf(const jit::Module& module, const std::string& method) {
  return module.get_method(method).graph()->toString(false);
}

TEST(OptimizeModuleTest, FoldsEveryKeptMethodAndLeavesTheSourceTraining) {
  jit::Module module = ConvBatchNorm();
  FoldReport report;
  ASSERT_OK_AND_ASSIGN(jit::Module fast,
                       OptimizeForInference(module, {.preserve = {"features"}},
                                            Storage::kCopy, &report));
  EXPECT_TRUE(module.is_training());
  EXPECT_EQ(report.fired["fold_conv_batch_norm"], 2);
  module.eval();
  const at::Tensor x = at::randn({2, 2, 3, 3});
  for (const char* method : {"forward", "features"}) {
    EXPECT_THAT(CodeOf(fast, method), Not(HasSubstr("prim::GetAttr")));
    EXPECT_THAT(CodeOf(fast, method), Not(HasSubstr("aten::dropout")));
    const at::Tensor actual = fast.run_method(method, x).toTensor();
    EXPECT_FALSE(actual.requires_grad());
    EXPECT_TRUE(
        actual.allclose(module.run_method(method, x).toTensor(), 1e-4, 1e-5));
  }
}

TEST(FreezeModuleTest, AnAttributeThatAWrittenConstantAliasesStays) {
  jit::Module module("__torch__.Aliased");
  module.register_buffer("a", at::rand({2}));
  module.define("def forward(self, x):\n  return x.add_(1) * self.a\n");
  jit::Graph& graph = *module.get_method("forward").graph();
  const jit::WithInsertPoint first(graph.nodes().front());
  graph.inputs()[1]->replaceAllUsesWith(graph.insertConstant(module.attr("a")));
  const at::Tensor before = module.attr("a").toTensor().clone();
  ASSERT_OK_AND_ASSIGN(jit::Module frozen, FreezeModule(module));
  ASSERT_TRUE(frozen.hasattr("a"));
  frozen.forward({before});
  EXPECT_TRUE(frozen.attr("a").toTensor().equal(before.add(1)));
  EXPECT_TRUE(module.attr("a").toTensor().equal(before));
}

// PyTorch's own freezing crashes on this, so the corpus cannot hold it.
TEST(FreezeModuleTest, AnAttributeThatAForkReturnsMayBeWritten) {
  jit::Module module("__torch__.Forking");
  module.register_buffer("a", at::rand({2}));
  module.define(R"(
def read(self):
  return self.a
def forward(self, x):
  return x.add_(1) * 2
)");
  // Only Python can compile a fork.
  jit::Graph& graph = *module.get_method("forward").graph();
  const jit::WithInsertPoint first(graph.nodes().front());
  jit::Node* fork =
      graph.insertNode(graph.create(c10::prim::fork, {graph.inputs()[0]}));
  fork->g_(c10::attr::Subgraph, module.get_method("read").graph());
  fork->output()->setType(c10::FutureType::create(c10::TensorType::get()));
  graph.inputs()[1]->replaceAllUsesWith(
      graph.insert(c10::aten::wait, {fork->output()}));
  ASSERT_OK_AND_ASSIGN(const jit::Module frozen, FreezeModule(module));
  EXPECT_TRUE(frozen.hasattr("a"));
}

TEST(FreezeModuleTest, AModuleInAListStaysWhole) {
  const jit::Module block = ConvBatchNorm();
  c10::impl::GenericList blocks(block.type());
  blocks.push_back(block._ivalue());
  jit::Module module("__torch__.Listed");
  module.register_attribute("blocks", c10::ListType::create(block.type()),
                            blocks);
  module.register_module("first", block);
  module.define(
      "def forward(self, x):\n  return self.blocks[0].mean + "
      "self.first.mean\n");
  ASSERT_OK_AND_ASSIGN(const jit::Module frozen, FreezeModule(module));
  ASSERT_TRUE(frozen.hasattr("first"));
  EXPECT_TRUE(frozen.attr("first").toModule().hasattr("variance"));
}

// A rule may write add.Tensor of a number, which TorchScript itself never does.
TEST(OptimizeModuleTest, CudnnAddsNoNumberThatIsComputed) {
  jit::Module module("__torch__.Shifted");
  module.register_buffer("weight", at::rand({2, 2, 1, 1}));
  module.define(R"(
def forward(self, x):
  return torch.relu(torch.conv2d(x, self.weight) + x.size(0))
)");
  ASSERT_OK_AND_ASSIGN(Model model, ModelFromModule(module));
  ASSERT_OK(Freeze(model, {.fold = false}));
  Graph& graph = model.graph();
  Node* add = graph.NodesWithTarget("aten.add.Scalar").at(0);
  ASSERT_OK_AND_ASSIGN(
      Value * sum,
      Builder(add).Call("aten.add.Tensor", {add->arg(0), add->arg(1)}));
  graph.ReplaceUses(add->result(), sum);
  graph.Erase(add);
  ASSERT_OK_AND_ASSIGN(const FoldReport report,
                       RunFrozenPass(FrozenPass::kFuseCudnnConvRelu, model));
  EXPECT_FALSE(report.fired.contains("fuse_cudnn_conv_relu"));
}

TEST(OptimizeModuleTest, OnlySharingFollowsTheSource) {
  for (const Storage storage : {Storage::kCopy, Storage::kShare}) {
    jit::Module module = ConvBatchNorm();
    module.eval();
    ASSERT_OK_AND_ASSIGN(jit::Module frozen, Freeze(module, {}, storage));
    const at::Tensor x = at::randn({1, 2, 1, 1});
    const at::Tensor before = frozen.forward({x}).toTensor();
    module.attr("offset").toTensor().detach().add_(1);
    EXPECT_EQ(frozen.forward({x}).toTensor().equal(before),
              storage == Storage::kCopy);
  }
}

TEST(FreezeModuleTest, KeptClassesOutliveTheSource) {
  std::optional<jit::Module> frozen;
  {
    jit::Module module("__torch__.Root");
    module.register_module("block", ConvBatchNorm());
    module.define("def forward(self, x):\n  return self.block.forward(x)\n");
    ASSERT_OK_AND_ASSIGN(frozen, FreezeModule(module, {.preserve = {"block"}}));
  }
  const c10::IValue y = frozen->attr("block").toModule().run_method(
      "features", at::randn({2, 2, 1, 1}));
  EXPECT_THAT(y.toTensor().sizes(), ElementsAre(2, 3, 1, 1));
}

TEST(FreezeModuleTest, TheFlagsOfAReturnedSubmoduleStayLive) {
  jit::Module flagged("__torch__.Flagged");
  flagged.register_attribute("flag", c10::BoolType::get(), false);
  jit::Module module("__torch__.Root");
  module.register_module("sub", flagged);
  module.define("def forward(self):\n  return self.sub.flag, self.sub\n");
  ASSERT_OK_AND_ASSIGN(jit::Module frozen, FreezeModule(module));
  frozen.forward({}).toTupleRef().elements()[1].toModule().setattr("flag",
                                                                   true);
  EXPECT_TRUE(frozen.forward({}).toTupleRef().elements()[0].toBool());
}

TEST(FreezeModuleTest, HooksOfTheRootStayWithWhatTheyRead) {
  jit::Module module = ConvBatchNorm();
  module.eval();
  module.define(
      "def count(self, inputs: Tuple[Tensor]):\n  self.mean.add_(1)\n");
  jit::Function* hook = module.type()->findMethod("count");
  module.type()->unsafeRemoveMethod("count");
  module.type()->addForwardPreHook(hook);
  ASSERT_OK_AND_ASSIGN(const jit::Module frozen, Freeze(module));
  EXPECT_TRUE(frozen.hasattr("mean"));
  ASSERT_EQ(HooksOf(*frozen.type()).size(), 1);
  EXPECT_THAT(BodyOf(*HooksOf(*frozen.type())[0]).toString(),
              HasSubstr("aten::add_"));
}

}  // namespace
}  // namespace graft
