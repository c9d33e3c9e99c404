// State, aliasing, control flow, errors, the plan cache and threads.

#include <sys/resource.h>

#include <cstdint>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// `body` sees the input %x, a weight %w and their convolution %y.
std::string AfterConvolution(absl::string_view body,
                             absl::string_view input = "f32[2,8,6,6]") {
  return absl::Substitute(R"(graph(%x: $0) {
    %w: f32[8,8,3,3] = get_attr "w"
    %y = aten.conv2d(%x, %w, padding=1) @"conv"
    $1
  })",
                          input, body);
}

TEST(PlanTest, AChainIsReorderedOnceInAndOnceOut) {
  const std::string text = AfterConvolution(R"(
    %a = aten.conv2d(%y, %w)
    %b = aten.max_pool2d(%a, 2)
    %c = aten.hardswish(%b)
    return %c)");
  const Plan plan = ExpectAgreement(text);
  EXPECT_THAT(Steps(plan), ElementsAre("reorder", "convolution", "convolution",
                                       "pooling", "eltwise", "reorder"));
  EXPECT_TRUE(plan.steps[4].in_place);
  EXPECT_THAT(plan.ToString(), HasSubstr("reuses #"));
  EXPECT_THAT(Steps(ExpectAgreement(text, {{.onednn = false}})),
              ElementsAre("libtorch", "libtorch", "libtorch", "libtorch"));

  const at::Tensor image =
      Noise({2, 8, 6, 6}).contiguous(at::MemoryFormat::ChannelsLast);
  EXPECT_THAT(Steps(ExpectAgreement(text, {.inputs = {image}})),
              Not(Contains("reorder")));
}

TEST(PlanTest, ALongChainTakesLittleMemoryToPlan) {
  constexpr int kLinks = 2500;  // Copied at each link, they take 2 GiB.
  std::string body = "%t0 = aten.tanh(%y)";
  for (int i = 1; i <= kLinks; ++i) {
    absl::SubstituteAndAppend(&body, R"(
      %m$0 = aten.mul(%t$1, 1.01)
      %a$0 = aten.add(%m$0, 0.1)
      %t$0 = aten.tanh(%a$0))",
                              i, i - 1);
  }
  absl::StrAppend(&body, " return %t", kLinks);
  const auto peak_mib = []() -> int64_t {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
  };
  const int64_t before = peak_mib();
  EXPECT_THAT(Kernels(ExpectAgreement(AfterConvolution(body))),
              Not(Contains("libtorch")));
  EXPECT_LT(peak_mib() - before, 800);
}

TEST(PlanTest, OverwritesOnlyWhatIsDead) {
  const Plan plan = ExpectAgreement(AfterConvolution(R"(
    %k: f32[2,8,1,1] = get_attr "k"
    %alive = aten.mul.Tensor(%y, 4)
    %swapped = aten.add.Tensor(%k, %y)
    %input = aten.add.Tensor(%x, %x)
    return %alive, %swapped, %input)"),
                                    {{.fuse = false}});
  ASSERT_GE(plan.steps.size(), 5);
  EXPECT_FALSE(plan.steps[2].in_place);
  EXPECT_TRUE(plan.steps[3].in_place && plan.steps[3].swapped);
  EXPECT_FALSE(plan.steps[4].in_place);
}

TEST(AliasingTest, WritesAreSeenThroughEveryView) {
  for (const char* body : {
           R"(%flat = aten.flatten.using_ints(%y, 1)
              %r = aten.relu_(%y)
              %z = aten.conv2d(%y, %w)
              return %flat, %r, %z)",
           R"(%part = aten.slice(%y, 1, 0, 2)
              %r = aten.relu_(%part)
              %z = aten.conv2d(%y, %w)
              return %z, %part)",
           R"(%copy = aten.clone(%y)
              %t = aten.transpose.int(%y, 1, 3)
              %r = aten.mul_(%t, 3)
              %z = aten.add.Tensor(%copy, %y)
              return %z, %copy, %t)",
           R"(%mask = aten.gt.Scalar(%y, 0)
              %r = aten.masked_fill_.Scalar(%y, %mask, 2)
              %z = aten.conv2d(%y, %w)
              return %z, %y)",
           R"(%r = aten.add_(%x, %y)
              %z = aten.conv2d(%x, %w)
              %view = aten.select.int(%x, 1, 3)
              return %z, %r, %view)",
           R"(%zeros = aten.zeros([2, 8, 6, 6])
              %r = aten.add_(%zeros, %y)
              %z = aten.conv2d(%zeros, %w)
              return %z, %zeros)",
           R"(%k: f32[1,8,1,1] = get_attr buffer "k"
              %part = aten.slice(%k, 1, 0, 2)
              %r = aten.add_(%part, 1)
              %z = aten.conv2d(%y, %w)
              %scaled = aten.mul.Tensor(%z, %k)
              return %scaled)",
           R"(%r = aten.mul_(%w, 2)
              %z = aten.conv2d(%y, %w)
              return %z)",
       }) {
    ExpectAgreement(AfterConvolution(body));
  }
}

TEST(AliasingTest, AMaskThatIsBuiltInPlaceIsBuiltOnce) {
  constexpr absl::string_view kMask = R"(
    %mask = aten.new_zeros(%y, [6, 6])
    %row = aten.select.int(%mask, 0, 1)
    %filled = aten.fill_.Scalar(%row, 3)
    %z = aten.add.Tensor(%y, %mask))";
  EXPECT_THAT(Kernels(ExpectAgreement(
                  AfterConvolution(absl::StrCat(kMask, "\nreturn %z")))),
              ElementsAre("convolution", "binary"));
  ExpectAgreement(AfterConvolution(absl::StrCat(kMask, R"(
    %changed = aten.add_(%row, 1)
    return %z, %mask)")));
}

TEST(AliasingTest, TheCallerMayWriteWhatItGets) {
  const Model model = MakeModel(AfterConvolution(R"(
    %batch = aten.sym_size.int(%x, 0)
    %by_shape = aten.ones([%batch])
    %by_weight = aten.abs(%w)
    return %y, %by_shape, %by_weight)"));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  const Values inputs = MakeInputs(model);
  ASSERT_OK_AND_ASSIGN(const Values first, engine.Run(inputs));
  const Values expected = DeepCopy(first);
  for (const c10::IValue& output : first) output.toTensor().fill_(7);
  ASSERT_OK_AND_ASSIGN(const Values second, engine.Run(inputs));
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(second[i].toTensor().equal(expected[i].toTensor())) << i;
    EXPECT_TRUE(first[i].toTensor().eq(7).all().item<bool>()) << i;
  }
}

TEST(DataTest, RandomAndDataDependentNodesRunOnEveryCall) {
  const Plan plan = ExpectAgreement(AfterConvolution(R"(
    %dropped = aten.dropout(%y, 0.5, True)
    %noise = aten.randn([2, 8, 6, 6])
    %sum = aten.add.Tensor(%dropped, %noise)
    %z = aten.conv2d(%sum, %w)
    %mask = aten.gt.Scalar(%noise, 0)
    %some = aten.index(%y, [%mask])
    return %z, %some)"));
  EXPECT_EQ(std::ranges::count(Steps(plan), "convolution"), 2);
}

TEST(ControlFlowTest, BranchesOnDataRunTuned) {
  const Model model = MakeModel(AfterConvolution(R"(
    %total = aten.sum(%x)
    %positive = aten.gt.Scalar(%total, 0)
    %z = higher_order.cond(%positive) {
      %a = aten.conv2d(%y, %w)
      return %a
    } {
      %b = aten.conv2d(%x, %w, stride=2)
      return %b
    }
    return %z)"));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  const at::Tensor x = Noise({2, 8, 6, 6}).abs();
  for (const auto& [input, size] : {std::pair(x, 4), std::pair(x.neg(), 2)}) {
    const Plan plan = ExpectAgreement(model, {.inputs = {input}});
    EXPECT_EQ(std::ranges::count(Steps(plan), "convolution"), 2);
    EXPECT_EQ(engine.Run({input}).value()[0].toTensor().size(2), size);
  }
}

TEST(ControlFlowTest, BranchesOnShapesCostNothing) {
  EXPECT_THAT(Kernels(ExpectAgreement(AfterConvolution(R"(
    %rank = aten.dim(%y)
    %batched = aten.eq.int(%rank, 4)
    %z = prim.If(%batched) {
      %a = aten.relu_(%y)
      return %a
    } {
      return %x
    }
    return %z)"))),
              ElementsAre("convolution"));
}

TEST(ControlFlowTest, AScriptedBatchNormFollowsItsTrainingFlag) {
  for (const bool training : {false, true}) {
    Model model = MakeModel(AfterConvolution(R"(
      %training: b8[] = get_attr buffer "training"
      %mean: f32[8] = get_attr buffer "mean"
      %variance: f32[8] = get_attr buffer "variance"
      %flag: bool = prim.If(%training) {
        return True
      } {
        return False
      }
      %z = aten.batch_norm(%y, None, None, %mean, %variance, %flag, 0.1, 1e-5, False)
      %shifted = aten.add.Tensor(%mean, 1)
      return %z, %shifted)"));
    Value* flag = model.graph().FindValue("training");
    flag->set_type(Type::Of(Type::Kind::kBool));
    model.graph().SetAttribute(
        flag->node(), {Attribute::Role::kBuffer, MakePayload(training)});
    const Plan plan = ExpectAgreement(model);
    EXPECT_EQ(plan.Count(PlanStep::Kind::kFallback) > 0, training);
  }
}

TEST(ControlFlowTest, ABranchThatCannotBePlannedIsUndone) {
  ExpectAgreement(AfterConvolution(R"(
    %rank = aten.dim(%y)
    %batched = aten.eq.int(%rank, 4)
    %z = prim.If(%batched) {
      %a = aten.mul_(%y, 2)
      %b = aten.dropout(%a, 0.5, True)
      return %b
    } {
      return %x
    }
    return %z, %y)"));
}

TEST(ControlFlowTest, ALoopIsPlannedOnceForAllItsTurns) {
  const Model model = MakeModel(AfterConvolution(R"(
    %z = prim.Loop(40, True, %y) { (%i: int, %carried)
      %shifted = aten.add.Scalar(%carried, %i)
      %a = aten.conv2d(%shifted, %w, padding=1)
      %b = aten.mul.Tensor(%a, 0.01)
      return True, %b
    }
    return %z)"));
  EXPECT_THAT(ExpectAgreement(model).ToString(), HasSubstr("40 times"));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK(engine.Run(MakeInputs(model)));
  EXPECT_EQ(engine.stats().plans_built, 1);
}

TEST(ControlFlowTest, AutocastIsLeftToLibTorch) {
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[3,8]) {
    %w: f32[8,8] = get_attr "w"
    %y = higher_order.wrap_with_autocast("cpu", bf16, True, False) {
      %a = aten.linear(%x, %w)
      return %a
    }
    return %y
  })");
  EXPECT_THAT(Steps(plan), ElementsAre("libtorch"));
}

TEST(PlanTest, AWeightThatItsOwnerChangesIsPackedAgain) {
  const Model model = MakeModel(AfterConvolution("return %y"));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(const Values before, engine.Run(MakeInputs(model)));
  AttributeValue(*model.graph().FindValue("w"))->toTensor().neg_();
  ASSERT_OK_AND_ASSIGN(const Values after, engine.Run(MakeInputs(model)));
  EXPECT_TRUE(
      after.front().toTensor().allclose(before.front().toTensor().neg()));
}

TEST(ErrorTest, IsTheInterpretersAndLeavesTheEngineUsable) {
  const Model model = MakeModel(R"(graph(%x, %ids) {
    %w: f32[8,8,3,3] = get_attr "w"
    %table: f32[3,4] = get_attr "table"
    %y = aten.conv2d(%x, %w) @"conv"
    %z = aten.embedding(%table, %ids) @"lookup"
    return %y, %z
  })");
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(const Interpreter oracle, Interpreter::Create(model));
  const at::Tensor image = Noise({1, 8, 5, 5});
  const at::Tensor ids = Noise({5}, at::kLong);
  for (const Values& bad :
       {Values{image, ids.add(3)}, Values{Noise({1, 7, 5, 5}), ids},
        Values{Noise({1, 8, 2, 2}), ids}, Values{image.to(at::kDouble), ids},
        Values{image, ids.add(3)}, Values{image}}) {
    const absl::Status expected = oracle.Run(bad).status();
    ASSERT_FALSE(expected.ok());
    EXPECT_EQ(engine.Run(bad).status(), expected);
    EXPECT_OK(engine.Run({image, ids}));
  }
  EXPECT_FALSE(Engine::Create(model, {.method = "missing"}).ok());
}

TEST(ProfileTest, TimesEveryStep) {
  const Model model = MakeModel(AfterConvolution("return %y"));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(const Plan plan, engine.Profile(MakeInputs(model), 3));
  EXPECT_THAT(plan.steps, Each(::testing::Field(&PlanStep::milliseconds,
                                                ::testing::Gt(0))));
  EXPECT_EQ(plan.steps[1].flops, 2 * (2 * 8 * 6 * 6) * (8 * 3 * 3));
  EXPECT_THAT(plan.ProfileToString(), HasSubstr("conv: conv2d"));
}

constexpr absl::string_view kSequenceModel = R"(graph(%x) {
  %w: f32[16,16] = get_attr "w"
  %t = aten.t(%w)
  %a = aten.matmul(%x, %t)
  %b = aten.softmax.int(%a, -1)
  %c = aten.linear(%b, %w)
  %y = aten.add.Tensor(%c, %x)
  return %y
})";

TEST(ServingTest, MemoryIsBoundedOverThousandsOfShapes) {
  const Model model = MakeModel(kSequenceModel);
  ASSERT_OK_AND_ASSIGN(const Engine engine,
                       Engine::Create(model, {.max_plans = 4}));
  ASSERT_OK(engine.Run({Noise({5000, 16})}));
  const EngineStats first = engine.stats();
  // Both layers have the same weights.
  EXPECT_LE(first.packed_weight_bytes, 32 * 16 * sizeof(float));
  for (int64_t shape = 0; shape < 2000; ++shape) {
    ASSERT_OK(engine.Run({Noise({1 + shape / 100, 1 + shape % 100, 16})}));
  }
  const EngineStats last = engine.stats();
  EXPECT_EQ(last.plans, 4);
  EXPECT_EQ(last.plans_built, 2001);
  EXPECT_EQ(last.packed_weight_bytes, first.packed_weight_bytes);
  EXPECT_LT(last.arena_bytes, first.arena_bytes);

  ASSERT_OK(engine.Run({Noise({20, 99, 16})}));
  EXPECT_EQ(engine.stats().plans_built, 2001);
}

TEST(ServingTest, ThreadsShareOneEngineAndGetTheSameBytes) {
  const Model model = MakeModel(AfterConvolution(R"(
    %v: f32[8,2,3,3] = get_attr "v"
    %a = aten.conv2d(%y, %v, padding=1, groups=4)
    %b = aten.softmax.int(%a, 1)
    %z = aten.add.Tensor(%b, %y)
    return %z)",
                                                 "f32[1,8,?,9]"));
  ASSERT_OK_AND_ASSIGN(const Engine engine,
                       Engine::Create(model, {.max_plans = 3}));
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> expected;
  for (int64_t height = 3; height < 8; ++height) {
    inputs.push_back(Noise({1, 8, height, 9}));
    expected.push_back(engine.Run({inputs.back()}).value()[0].toTensor());
  }
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (size_t call = 0; call < 60; ++call) {
        const size_t which = (thread + call / 3) % inputs.size();
        ASSERT_OK_AND_ASSIGN(const Values outputs, engine.Run({inputs[which]}));
        ASSERT_TRUE(outputs[0].toTensor().equal(expected[which]));
      }
    });
  }
}

}  // namespace
}  // namespace graft::tuned
