// State: sessions, writes inside a plan, and decoders with a cache.

#include "graft/runtime/tuned/session.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// `body` sees the inputs %x and %at, the state %cache and %count, and %y.
std::string WithState(absl::string_view body) {
  return absl::Substitute(R"(graph(%x: f32[2,4], %at: i64[2]) {
    %w: f32[4,4] = get_attr "w"
    %cache: f32[6,4] = get_attr buffer "cache"
    %count: i64[1] = get_attr buffer "count"
    %y = aten.linear(%x, %w)
    $0
  })",
                          body);
}

Values At(int64_t first, int64_t second) {
  return {Noise({2, 4}), at::tensor({first, second})};
}

TEST(StateTest, ASessionCopiesEveryPageThatIsNotZero) {
  const Model model = MakeModel(R"(graph(%x: f32[1]) {
    %cache: f32[1500001] = get_attr buffer "cache"
    %r = aten.add_(%cache, %x)
    %copy = aten.clone(%cache)
    return %copy
  })");
  const Values nothing = {at::tensor({0.0F})};
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  at::Tensor cache;
  for (const Node* node : model.FindMethod("").value()->AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    cache = AttributeValue(*node->result())->toTensor().zero_();
  }
  for (const int64_t index : {1023, 1 << 20, 1500000}) cache[index] = 1;
  ASSERT_OK_AND_ASSIGN(const Session first, Session::Create(engine));
  ASSERT_OK_AND_ASSIGN(Session second, first.Copy());
  EXPECT_TRUE(second.Run(nothing).value()[0].toTensor().equal(cache));
  EXPECT_TRUE(second.Run({at::tensor({1.0F})})
                  .value()[0]
                  .toTensor()
                  .equal(cache.add(1)));
}

TEST(StateTest, WritesAreStepsAndEarlierReadersSeeTheOldContent) {
  for (const char* body : {
           R"(%r = aten.index_copy_(%cache, 0, %at, %y)
              %z = aten.linear(%cache, %w)
              return %z)",
           R"(%r = aten.index_put_(%cache, [%at], %y)
              %n = aten.add_(%count, 2)
              return %cache, %n)",
           R"(%old = aten.clone(%cache)
              %r = aten.index_copy_(%cache, 0, %at, %y)
              %z = aten.sub.Tensor(%cache, %old)
              return %z, %old)",
           // Fusion moves the product past the write.
           R"(%before = aten.linear(%cache, %w)
              %r = aten.mul_(%cache, 0.5)
              %z = aten.add.Tensor(%before, %cache)
              return %z)",
           R"(%head = aten.slice(%cache, 0, 0, 4)
              %tail = aten.slice(%cache, 0, 2, 6)
              %kept = aten.clone(%tail)
              %shifted = aten.copy_(%head, %kept)
              %last = aten.slice(%cache, 0, 4, 6)
              %r = aten.copy_(%last, %y)
              %z = aten.linear(%cache, %w)
              return %z)",
           R"(%r = aten.add_(%x, %y)
              %z = aten.linear(%x, %w)
              return %z)",
       }) {
    EXPECT_THAT(Steps(ExpectAgreement(WithState(body), {.inputs = At(4, 1)})),
                Not(Contains("libtorch")))
        << body;
  }
}

TEST(StateTest, AChangedCopyThatIsCopiedBackWritesOnlyItsRows) {
  const Plan plan = ExpectAgreement(WithState(R"(
    %changed = aten.index_put(%cache, [%at], %y)
    %z = aten.linear(%changed, %w)
    %r = aten.copy_(%cache, %changed)
    return %z)"),
                                    {.inputs = At(-1, 2)});
  EXPECT_THAT(Steps(plan), ElementsAre("matmul", "update", "matmul"));
}

TEST(StateTest, AWrittenInputMayShareMemoryWithAnother) {
  const Model model = MakeModel(R"(graph(%a: f32[2,4], %b: f32[2,4]) {
    %w: f32[4,4] = get_attr "w"
    %y = aten.linear(%b, %w)
    %r = aten.add_(%a, %y)
    %z = aten.add.Tensor(%y, %b)
    return %z
  })");
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(const Interpreter oracle, Interpreter::Create(model));
  const at::Tensor x = Noise({2, 4});
  for (const Values& inputs : {Values{x, x.neg()}, Values{x, x}}) {
    EXPECT_EQ(CompareValues(oracle.Run(DeepCopy(inputs)).value(),
                            engine.Run(DeepCopy(inputs)).value())
                  .mismatch,
              "");
  }
}

constexpr absl::string_view kCounter = R"(
  %n = aten.add_(%count, 1)
  %r = aten.index_copy_(%cache, 0, %at, %y)
  %sum = aten.sum(%cache)
  %z = aten.add.Tensor(%sum, %count)
  return %z)";

TEST(SessionTest, HasItsOwnStateWhichItCanCopyAndReset) {
  const Model model = MakeModel(WithState(kCounter));
  const Values initial = DeepCopy(WrittenState(model));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(Session session, Session::Create(engine));
  const Values first_call = At(0, 1);
  const Values second_call = At(2, 3);
  const auto run = [](Session& which, const Values& inputs) {
    return which.Run(inputs).value().front().toTensor().item<float>();
  };
  const float first = run(session, first_call);
  ASSERT_OK_AND_ASSIGN(Session copy, session.Copy());
  ASSERT_OK(session.Profile(At(4, 5), 2));
  const float second = run(session, second_call);
  EXPECT_EQ(run(copy, second_call), second);
  EXPECT_NEAR(run(session, second_call), second + 1, 1e-5);
  ASSERT_OK(session.Reset());
  EXPECT_EQ(run(session, first_call), first);
  EXPECT_EQ(CompareValues(initial, WrittenState(model), 0).mismatch, "");
  EXPECT_EQ(engine.Run(first_call).value().front().toTensor().item<float>(),
            first);
}

TEST(SessionTest, ACallThatFailsLeavesItAsItWas) {
  // The second has writes on LibTorch too, and the third one that no journal
  // can undo.
  for (const char* before : {"", "%u = aten.uniform_(%cache, 1.0, 1.0)",
                             "%u = aten.unsqueeze_(%count, 0)"}) {
    for (const bool tuned : {true, false}) {
      const Model model = MakeModel(WithState(absl::StrCat(
          "%old = aten.clone(%cache) ", before, kCounter, ", %old")));
      ASSERT_OK_AND_ASSIGN(const Engine engine,
                           Engine::Create(model, {.onednn = tuned}));
      ASSERT_OK_AND_ASSIGN(Session session, Session::Create(engine));
      ASSERT_OK_AND_ASSIGN(Session untouched, session.Copy());
      EXPECT_THAT(session.Run(At(5, 6)).status().message(),
                  HasSubstr("out of bounds"));
      const Values inputs = At(0, 1);
      EXPECT_EQ(CompareValues(untouched.Run(inputs).value(),
                              session.Run(inputs).value(), 0)
                    .mismatch,
                "")
          << before;
    }
  }
}

// A tiny model of testdata/make_decoders.py, with a text and its logits.
class DecoderTest : public ::testing::TestWithParam<std::string> {
 protected:
  // The logits after each of `ends`, from the last one's end on.
  Values Decode(Session& session, absl::Span<const int64_t> ends) const {
    Values logits;
    int64_t start = 0;
    for (const int64_t end : ends) {
      logits.push_back(session.Run(Call(start, end)).value().front());
      start = end;
    }
    return logits;
  }

  Values Call(int64_t start, int64_t end) const {
    return {Stored("tokens").slice(1, start, end).contiguous(),
            at::arange(start, end)};
  }

  at::Tensor Stored(const char* name) const {
    return stored_.toGenericDict().at(name).toTensor();
  }

  const std::string path_ =
      absl::StrCat("runtime/tuned/tests/testdata/", GetParam());
  const Model model_ = LoadModel(path_ + ".pt2").value();
  const c10::IValue stored_ = ReadTensorTree(path_ + ".safetensors").value();
  const Engine engine_ = Engine::Create(model_).value();
};

INSTANTIATE_TEST_SUITE_P(Families, DecoderTest,
                         ::testing::Values("llama", "qwen3", "gemma", "gpt2"),
                         [](const auto& family) { return family.param; });

TEST_P(DecoderTest, MatchesEagerWithNothingOnLibTorch) {
  ASSERT_OK_AND_ASSIGN(Session session, Session::Create(engine_));
  for (const int64_t length : {1, 7}) {
    ASSERT_OK_AND_ASSIGN(const Plan plan, session.Describe(Call(0, length)));
    EXPECT_THAT(Steps(plan), Not(Contains("libtorch"))) << plan.ToString();
    EXPECT_EQ(std::ranges::count(Steps(plan), "rotary"),
              GetParam() == "gpt2" ? 0 : 4);
    EXPECT_THAT(Steps(plan), Not(Contains("reduction")));
    // No step copies the cache, whose length is 24.
    for (const PlanStep& step : plan.steps) {
      if (step.kind != PlanStep::Kind::kReorder) continue;
      EXPECT_THAT(step.outputs.front().type, Not(HasSubstr("24,4]")));
    }
  }
  const std::vector<int64_t> ends = {7, 8, 9, 12, 13, 23, 24};
  const Values actual = Decode(session, ends);
  Values expected;
  for (const int64_t end : ends)
    expected.emplace_back(Stored("logits").select(1, end - 1));
  // Eager bfloat16 rounds after each of some sixty calls.
  EXPECT_EQ(CompareValues(expected, actual, GetParam() == "llama" ? 0.06 : 1e-5)
                .mismatch,
            "");
}

TEST_P(DecoderTest, PastTheEndOfTheCacheIsAnErrorThatChangesNothing) {
  ASSERT_OK_AND_ASSIGN(Session session, Session::Create(engine_));
  Decode(session, {20});
  ASSERT_OK_AND_ASSIGN(Session untouched, session.Copy());
  EXPECT_THAT(
      session.Run({Call(0, 8)[0], at::arange(17, 25)}).status().message(),
      HasSubstr("index 24 is out of bounds"));
  EXPECT_THAT(session.Run(Call(0, 24)).status().message(), HasSubstr("<= 23"));
  EXPECT_EQ(CompareValues(untouched.Run(Call(20, 21)).value(),
                          session.Run(Call(20, 21)).value(), 0)
                .mismatch,
            "");
}

TEST_P(DecoderTest, EightSessionsOnEightThreadsGiveWhatEachGivesAlone) {
  constexpr int64_t kSessions = 8;
  const auto decode = [&](const Engine& engine, int64_t which) {
    Session session = Session::Create(engine).value();
    return Decode(session, {2 + which, 3 + which, 4 + which, 14, 15});
  };
  std::vector<Values> together(kSessions);
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 0; i < kSessions; ++i) {
      threads.emplace_back([&, i] { together[i] = decode(engine_, i); });
    }
  }
  for (int64_t i = 0; i < kSessions; ++i) {
    ASSERT_OK_AND_ASSIGN(const Engine alone, Engine::Create(model_));
    EXPECT_EQ(CompareValues(decode(alone, i), together[i], 0).mismatch, "")
        << i;
    EXPECT_EQ(engine_.stats().packed_weight_bytes,
              alone.stats().packed_weight_bytes);
  }
}

}  // namespace
}  // namespace graft::tuned
