// The runner must be able to fail: these give it wrong answers and bad cases.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "graft/conformance/corpus.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"

namespace graft::conformance {
namespace {

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

Datum Scalar(float value) {
  Datum datum;
  datum.mutable_tensor()->set_dtype("f32");
  datum.mutable_tensor()->set_data(&value, sizeof(value));
  return datum;
}

// Takes `steps` on a model that negates its input, 2, where the golden answer
// is `answer`.
absl::Status RunSteps(const std::string& steps, float answer = -2) {
  ABSL_ASSIGN_OR_RETURN(
      Graph graph,
      ParseGraph("graph(%x: f32[]) { %y: f32[] = aten.neg(%x) return %y }",
                 DispatcherSchemas()));
  const std::string path = testing::TempDir() + "negate.pt2";
  ABSL_RETURN_IF_ERROR(SaveModel(Model(std::move(graph)), path));
  Recording recording;
  const auto record = [&](const std::string& name) {
    NamedDatum* observation = recording.add_observation();
    observation->set_name(name);
    return observation->mutable_datum();
  };
  ABSL_ASSIGN_OR_RETURN(*record("model")->mutable_file(), ReadFile(path));
  *record("inputs")->mutable_tuple()->add_items() = Scalar(2);
  *record("outputs") = Scalar(answer);
  record("written_inputs");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Variant> variants,
                        ParseSuite(absl::StrCat(
                            "case { name: 'a' step { load {} }", steps, "}")));
  return Trial::Run(variants.front(), recording);
}

TEST(TrialTest, ComparesCallsOnEachEngine) {
  EXPECT_OK(RunSteps("step { call {} }"));
  EXPECT_THAT(RunSteps("step { call { engine: TUNED } }", -2.001),
              FailsWith("step 2 (call): tuned engine, call 1"));
  EXPECT_THAT(RunSteps("step { call { engine: REFERENCE } }", -2.001),
              FailsWith("reference engine"));
  EXPECT_THAT(RunSteps("step { call { times: 2 } }"),
              FailsWith("run regen_goldens"));
}

TEST(TrialTest, UsesTheToleranceThatIsStated) {
  const auto within = [](const char* tolerance, float answer) {
    return RunSteps(absl::StrCat("step { call { ", tolerance, " } }"), answer)
        .ok();
  };
  EXPECT_TRUE(within("", -2.00001));
  EXPECT_FALSE(within("", -2.000015));
  EXPECT_FALSE(within("tolerance: 0", -2.000001));
  EXPECT_TRUE(within("tolerance: 0.1", -2.3));
  EXPECT_FALSE(within("tolerance: 0.1 atol: 0", -2.3));
  EXPECT_FALSE(within("atol: 0.1 rtol: 0", -2.2));
}

TEST(TrialTest, CountsWholeOperatorNames) {
  EXPECT_OK(RunSteps("step { count { op: 'aten.n*' is: 1 } }"));
  EXPECT_THAT(
      RunSteps("step { count { op: 'aten.ne' at_least: 1 } }").message(),
      testing::HasSubstr("got 0"));
  EXPECT_THAT(RunSteps("step { count { op: 'aten.neg' } }"),
              FailsWith("needs operators and a number"));
}

TEST(TrialTest, AnErrorMustMatchInCodeAndMessage) {
  const auto expecting = [](const char* code, const char* message) {
    return RunSteps(absl::StrCat("step { on: 'other' call {} error { code: '",
                                 code, "' message: '", message, "' } }"));
  };
  EXPECT_OK(expecting("NOT_FOUND", "other"));
  EXPECT_THAT(expecting("INTERNAL", "other"), FailsWith("expected INTERNAL"));
  EXPECT_THAT(expecting("NOT_FOUND", "else"), FailsWith("expected NOT_FOUND"));
  EXPECT_THAT(RunSteps("step { call {} error { code: 'OK' message: 'x' } }"),
              FailsWith("got OK"));
}

TEST(TrialTest, RefusesACaseThatChecksNothing) {
  EXPECT_THAT(RunSteps("step { save_and_reload {} }"),
              FailsWith("no expected outcome"));
  EXPECT_THAT(RunSteps("step {}"), FailsWith("exactly one action"));
}

TEST(SuiteTest, ExpandsTheGrid) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Variant> variants, ParseSuite(R"pb(
                         case {
                           name: "a"
                           grid {
                             name: "op"
                             values: [ "add", "\"mul\"" ]
                           }
                           grid { name: "seed" count: 3 }
                           step { count { op: "aten.${op}" } }
                           step {
                             when: "seed=0|2"
                             call {}
                           }
                         })pb"));
  ASSERT_EQ(variants.size(), 6);
  EXPECT_EQ(variants[1].name(), "a/op=add,seed=1");
  EXPECT_EQ(variants[1].steps.size(), 1);
  EXPECT_EQ(variants[5].steps.size(), 2);
  EXPECT_EQ(variants[5].steps[0].count().op(0), "aten.\"mul\"");
}

TEST(SuiteTest, RefusesMistakes) {
  for (const auto& [text, message] :
       std::vector<std::pair<std::string, std::string>>{
           {"\ncase { nmae: 'a' }", "line 2, column"},
           {"case { name: 'a' } case { name: 'a' }", "empty or taken"},
           {"case { name: 'a' grid { name: 'x' } }", "has no values"},
           {"case { name: 'a' step { when: 'x=1' } }", "off the grid"},
           {"case { name: 'a' grid { name: 'x' count: 1 } step { when: 'x=1' "
            "}}",
            "off the grid"},
           {"case { name: 'a' step { on: '${x}' } }", "the grid lacks"},
           {"case { name: 'a' step { error {} } }", "a code and a message"},
           {"case { name: 'a' divergence {} }", "needs a reason"},
           {"case { name: 'a' known_failure {} }", "a reason and a message"}}) {
    EXPECT_THAT(ParseSuite(text).status(), FailsWith(message)) << text;
  }
}

TEST(SuiteTest, NamesTheCommandThatRecordsAMissingGolden) {
  EXPECT_THAT(
      Trial::Run({.concern = "conformance/x", .suite = "y", .case_name = "z"}),
      FailsWith("regen_goldens -- x/y/z"));
}

TEST(JudgeTest, AKnownFailureMustFailInTheKnownWay) {
  const Variant variant = {.known_failure =
                               Parse<KnownFailure>("message: 'too slow'")};
  EXPECT_OK(Judge(variant, Mismatch("far too slow")));
  EXPECT_THAT(Judge(variant, Mismatch("wrong")), FailsWith("not the known"));
  EXPECT_THAT(Judge(variant, absl::OkStatus()), FailsWith("remove its"));
  EXPECT_THAT(Judge({}, Mismatch("too slow")), FailsWith("too slow"));
}

TEST(LedgerTest, RowsAndCasesMustAgree) {
  const auto check = [](const std::string& rows) {
    return CheckLedger(Parse<Ledger>(rows), {Variant{.original = "test_a"}});
  };
  EXPECT_OK(check("row { test: 'test_a' status: EXACT }"));
  EXPECT_THAT(check(""), FailsWith("has no row"));
  EXPECT_THAT(check("row { test: 'test_b' }"), FailsWith("has no case"));
  EXPECT_THAT(check("row { test: 'test_a' status: ADAPTED }"),
              FailsWith("a reason"));
}

}  // namespace
}  // namespace graft::conformance
