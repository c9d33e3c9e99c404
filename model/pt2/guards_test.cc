#include <ATen/ops/ones.h>

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graft/model/io/json.h"
#include "graft/model/pt2/expression.h"
#include "graft/model/pt2/testing.h"

namespace graft::pt2 {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

absl::Status Check(const Model& model, Values inputs) {
  return CheckInputs(model, model.graph(), std::move(inputs)).status();
}

// The lengths from 2 to 16 that a model of one vector accepts.
std::vector<int64_t> AcceptedLengths(const Model& model) {
  std::vector<int64_t> lengths;
  for (int64_t length = 2; length <= 16; ++length) {
    if (Check(model, {at::ones({length})}).ok()) lengths.push_back(length);
  }
  return lengths;
}

// It was exported at length 4.
Model WithGuard(const std::string& code) {
  return LoadEdited("power_of_two", kProgram, "/guards_code",
                    DumpJson(Json::array({code})))
      .value();
}

TEST(GuardsTest, RarerOperatorsAreRead) {
  EXPECT_THAT(AcceptedLengths(LoadModel(ProgramPath("power_of_two")).value()),
              ElementsAre(2, 4, 8, 16));
  EXPECT_THAT(AcceptedLengths(LoadModel(ProgramPath("rare_guards")).value()),
              ElementsAre(2, 3, 4, 8, 11, 12));
}

TEST(GuardsTest, EveryWayToReachAnInputIsRead) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       LoadModel(ProgramPath("guarded_fields")));
  const bool guarded[] = {false, true, true, false, true, true};
  for (size_t i = 0; i < std::size(guarded); ++i) {
    Values inputs(std::size(guarded), at::ones({6}));
    inputs[i] = at::ones({7});
    if (guarded[i]) {
      EXPECT_THAT(Check(model, inputs), FailsWith("for inputs where")) << i;
    } else {
      EXPECT_OK(Check(model, inputs)) << i;
    }
  }
}

TEST(GuardsTest, OnlyTheExportedSizesPassAGuardThatCannotBeEvaluated) {
  std::string too_long = "True";
  while (too_long.size() < 5000) too_long += " and True";
  for (const std::string& code :
       {std::string("is_prime(L['x'].size()[0])"),
        std::string("L['other'].size()[0] > 0"),
        std::string("L['x'].numel() > 0"), std::string("L['x'].size()[3] > 0"),
        std::string("L['x'].size()[0] ** 500 > 0"), too_long}) {
    SCOPED_TRACE(code.substr(0, 40));
    const Model model = WithGuard(code);
    EXPECT_THAT(AcceptedLengths(model), ElementsAre(4));
    EXPECT_THAT(Check(model, {at::ones({7})}),
                FailsWith("'x' has size 7", "cannot evaluate", "here 4"));
    EXPECT_THAT(AcceptedLengths(LoadModel(Saved(model).value()).value()),
                ElementsAre(4));
  }
}

TEST(GuardsTest, KeywordsAndStrictExportsHaveTheirOwnSpelling) {
  for (const char* input : {"L['kwargs']['x']", "L['flat_args'][0]"}) {
    EXPECT_THAT(
        AcceptedLengths(WithGuard(absl::StrCat(input, ".size()[0] < 5"))),
        ElementsAre(2, 3, 4));
  }
}

TEST(GuardsTest, AnExampleMayHaveBeenCroppedFromALargerTensor) {
  EXPECT_THAT(AcceptedLengths(WithGuard("L['x']._base.size()[1] != 1")),
              SizeIs(15));
  EXPECT_THAT(
      AcceptedLengths(WithGuard("L['x']._base.size()[0] == L['x'].size()[0]")),
      ElementsAre(4));
}

TEST(GuardsTest, ASizeThatCannotBeReadIsTheExportedOne) {
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      LoadEdited("power_of_two", kProgram,
                 "/graph_module/graph/tensor_values/x/sizes/0/as_expr/expr_str",
                 "\"Novel(Symbol('s0'))\""));
  EXPECT_THAT(AcceptedLengths(model), ElementsAre(4));
}

TEST(GuardsTest, FloatsAreDoubles) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("scaled")));
  const auto check = [&](int64_t x, int64_t y) {
    return Check(model, {at::ones({1, 1, x}), at::ones({1, 1, y})});
  };
  // In Python, int(0.7 * 10) is 7 and int(0.7 * 90) is 62.
  EXPECT_OK(check(10, 7));
  EXPECT_THAT(check(10, 6), FailsWith("for inputs where"));
  EXPECT_OK(check(90, 62));
  EXPECT_THAT(check(90, 63), FailsWith("for inputs where"));
}

std::optional<double> ValueOf(absl::string_view text) {
  const std::optional<Expression> expression = Expression::Parse(text);
  if (!expression) return std::nullopt;
  const auto value = expression->Evaluate([](const std::string& symbol) {
    return symbol == "s" ? std::optional<int64_t>(7) : std::nullopt;
  });
  if (!value) return std::nullopt;
  return std::visit([](auto number) { return static_cast<double>(number); },
                    *value);
}

TEST(ExpressionTest, EvaluatesAsPythonDoesInEverySpelling) {
  const std::pair<const char*, double> cases[] = {
      {"2*s - 3 - 1", 10},
      {"-s // 2", -4},
      {"-s % 3", 2},
      {"2*(s//2)", 6},
      {"s//(2*2)", 1},
      {"-2**2 + 2**3**2", 508},
      {"max(1, s, 3) == 7 and not s < 2 or False", 1},
      {"math.floor(s / 2) + math.ceil(0.5*s)", 7},
      {"Add(FloorDiv(Add(Symbol('s', integer=True), Integer(-1)), Integer(2)), "
       "Integer(1))",
       4},
      {"s | 8 ^ 3 & 1 + 1 << 1", 15},
      {"(s & 3 == 3) + (s >> 1)", 4},
      {"1 if s > 9 else 2 if s > 8 else 3", 3},
      {"Piecewise(ExprCondPair(1, s > 9), ExprCondPair(2, true))", 2},
      {"s == 7 or 1 // 0", 1},
      {"0.1*3 == 0.3", 0},
      {"1 // 0.1", 9},
      {"math.trunc(9.9999999999999995e-8*1e+8*s)", 70},
      {"(2**53 + 1) % 2 + (2.0**53 + 1) % 2", 1},
      {"2**100 // 2**99", 2},
      {"round(2.5) + round(3.5) + round(2.675, 2)", 6 + 2.67},
      {"torch._sym_sqrt(s + 2) + math.log2(8) + math.cos(0)", 7},
      {"-math.inf < s and s != math.nan", 1},
      {"ModularIndexing(s, 2, 2) + CeilDiv(s, 2)", 5},
      {"IsNonOverlappingAndDenseIndicator(2, s, 1, 2)", 1},
      {"IsNonOverlappingAndDenseIndicator(2, s, 8, 1)", 0},
  };
  for (const auto& [text, value] : cases) {
    ASSERT_EQ(ValueOf(text), value) << text;
    EXPECT_EQ(ValueOf(Expression::Parse(text)->ToInfix()), value) << text;
    EXPECT_EQ(ValueOf(Expression::Parse(text)->ToSympy()), value) << text;
  }
}

TEST(ExpressionTest, HasNoValueForWhatItDoesNotUnderstand) {
  for (const std::string& text :
       {std::string(), std::string("s // 0"), std::string("t + 1"),
        std::string("9 > s > 3"), std::string("0.5 & 1"),
        std::string("math.sqrt(-s)"), std::string("__import__('os')"),
        std::string(4000, '('), std::string(4000, '-') + "1"}) {
    EXPECT_EQ(ValueOf(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace graft::pt2
