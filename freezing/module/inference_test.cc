// What stock LibTorch sees of a module that graft has frozen or saved.

#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <caffe2/serialize/inline_container.h>

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "graft/freezing/module/freeze_module.h"
#include "graft/freezing/module/optimize_module.h"
#include "graft/ir/testing.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/script_module.h"

namespace graft {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

jit::Module Counter() {
  jit::Module module("__torch__.Counter");
  module.register_attribute("calls", c10::IntType::get(), 0);
  module.define(R"(
def forward(self, x):
  self.calls += 1
  return x * self.calls
def reset(self):
  self.calls = 0
)");
  return module;
}

jit::Module Offering() {
  jit::Module module("__torch__.Offering");
  module.register_module("counter", Counter());
  module.register_module("spare", Counter());
  module.register_attribute("label", c10::StringType::get(), "cat");
  module.define(R"(
def _helper(self, x):
  return self.counter.forward(x)
def _exported(self, x):
  return x + 1
def encode(self, x):
  return self._helper(x)
def forward(self, x):
  return self.encode(x)
)");
  return module;
}

TEST(InferenceTest, KeepsAllThatAModuleOffers) {
  ASSERT_OK_AND_ASSIGN(jit::Module fast, OptimizeForInference(Offering()));
  EXPECT_TRUE(fast.find_method("encode"));
  EXPECT_TRUE(fast.find_method("_exported"));
  EXPECT_FALSE(fast.find_method("_helper"));
  EXPECT_EQ(fast.attr("label"), "cat");
  const at::Tensor x = at::ones({1});
  EXPECT_TRUE(fast.attr("spare").toModule().forward({x}).toTensor().equal(x));
  fast.forward({x});
  fast.attr("counter").toModule().run_method("reset");
  EXPECT_TRUE(fast.forward({x}).toTensor().equal(x));
}

TEST(InferenceTest, DropsOnRequestOrInFreezing) {
  ASSERT_OK_AND_ASSIGN(const jit::Module fast,
                       OptimizeForInference(Offering(), {.drop = {"encode"}}));
  EXPECT_FALSE(fast.find_method("encode"));
  EXPECT_THAT(
      OptimizeForInference(Offering(), {.drop = {"decode"}}).status().message(),
      HasSubstr("encode"));
  ASSERT_OK_AND_ASSIGN(const jit::Module frozen, Freeze(Offering()));
  EXPECT_EQ(frozen.get_methods().size(), 1);
}

TEST(InferenceTest, AMethodThatCannotBeKeptIsNamed) {
  jit::Module module = Counter();
  module.define("def me(self):\n  return self\n");
  EXPECT_THAT(OptimizeForInference(module).status().message(),
              HasSubstr("reset, me"));
  EXPECT_OK(OptimizeForInference(module, {.drop = {"me"}}));
}

TEST(InferenceTest, ASavedFileNamesNoFolder) {
  const jit::Module module = Offering();
  const std::string text = "/home/author/net.py(3): forward\n";
  const jit::SourceRange range(
      std::make_shared<jit::Source>(text, "/home/author/net.py"), 0,
      text.size());
  const jit::Module spare = module.attr("spare").toModule();
  for (jit::Node* node : spare.get_method("forward").graph()->nodes()) {
    node->setSourceRange(range);
  }
  ASSERT_OK_AND_ASSIGN(const Model model, ModelFromModule(module));
  const std::string path = testing::TempDir() + "no_folder.pt";
  ASSERT_OK(model.source()->Write(model, path));
  caffe2::serialize::PyTorchStreamReader archive(path);
  for (const std::string& name : archive.getAllRecords()) {
    const auto [data, size] = archive.getRecord(name);
    EXPECT_THAT(std::string(static_cast<const char*>(data.get()), size),
                Not(HasSubstr("author")))
        << name;
  }
}

TEST(InferenceTest, ANegatedZeroKeepsItsSign) {
  jit::Module module("__torch__.Signed");
  module.register_attribute("offset", c10::FloatType::get(), 0.0);
  module.define(R"(
def forward(self, x):
  return torch.copysign(x, self.offset) - torch.copysign(x, -self.offset)
)");
  const at::Tensor x = at::ones({1});
  ASSERT_OK_AND_ASSIGN(jit::Module frozen, FreezeModule(module));
  EXPECT_EQ(frozen.forward({x}).toTensor().item<float>(), 2);
  ASSERT_OK_AND_ASSIGN(frozen, Freeze(module));
  EXPECT_EQ(frozen.forward({x}).toTensor().item<float>(), 2);
}

TEST(InferenceTest, ABufferThatIsPassedBackMayBeWritten) {
  for (const char* body :
       {"x: Tensor):\n  x.add_(1)", "x: List[Tensor]):\n  x[0].add_(1)"}) {
    SCOPED_TRACE(body);
    jit::Module module("__torch__.Lending");
    module.register_buffer("state", at::ones({1}));
    module.define(absl::StrCat("def forward(self, ", body,
                               "\n  return self.state, self.state * 2\n"));
    ASSERT_OK_AND_ASSIGN(jit::Module frozen, Freeze(module));
    const auto call = [&](const at::Tensor& x) {
      const bool in_list = absl::string_view(body).starts_with("x: List");
      return frozen.forward({in_list ? c10::IValue(std::vector{x}) : x})
          .toTuple();
    };
    const at::Tensor state = call(at::ones({1}))->elements()[0].toTensor();
    EXPECT_EQ(call(state)->elements()[1].toTensor().item<float>(), 4);
    EXPECT_TRUE(frozen.hasattr("state"));
  }
}

TEST(InferenceTest, InliningStopsAtTheLimitOnNodes) {
  jit::Module module("__torch__.Doubling");
  module.define("def f0(self, x):\n  return x + 1\n");
  for (int depth = 1; depth <= 40; ++depth) {
    module.define(absl::StrCat("def f", depth, "(self, x):\n  return self.f",
                               depth - 1, "(self.f", depth - 1, "(x))\n"));
  }
  module.define("def forward(self, x):\n  return self.f40(x)\n");
  EXPECT_THAT(FreezeModule(module).status().message(),
              HasSubstr("more than 500000 nodes"));
}

}  // namespace
}  // namespace graft
