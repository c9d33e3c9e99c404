// How a call's arguments reach an archive's graph.

#include <ATen/ops/arange.h>
#include <ATen/ops/scalar_tensor.h>

#include <string>
#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/pt2/testing.h"
#include "graft/model/tensors/torch_save.h"
#include "graft/runtime/interpreter.h"

namespace graft::pt2 {
namespace {

using ::absl_testing::IsOkAndHolds;
using c10::IValue;

IValue Tuple(std::vector<IValue> items) {
  return c10::ivalue::Tuple::create(std::move(items));
}

IValue Dict(const std::vector<std::pair<IValue, IValue>>& entries) {
  c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
  for (const auto& [key, value] : entries) dict.insert(key, value);
  return dict;
}

IValue Full(double number) {
  return at::scalar_tensor(number, c10::kFloat).repeat({4});
}

at::Tensor Ramp(at::IntArrayRef sizes) {
  return at::arange(c10::multiply_integers(sizes), c10::kFloat).view(sizes);
}

absl::StatusOr<Values> Call(const Model& model, Values inputs) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  return interpreter.Run(std::move(inputs));
}

// The first element of a program's last result, for a file that holds `saved`.
absl::StatusOr<float> ResultFor(absl::string_view name, const IValue& saved) {
  const Model model = LoadModel(ProgramPath(name)).value();
  ABSL_ASSIGN_OR_RETURN(
      Values inputs, ReadInputs(model, NewFile(WriteTorchSave(saved).value())));
  ABSL_ASSIGN_OR_RETURN(const Values results, Call(model, std::move(inputs)));
  return results.back().toTensor()[0].item<float>();
}

TEST(BindingTest, ADictIsReadByItsKeysInAnyOrder) {
  for (const IValue& dict : {Dict({{0, Full(5)}, {1, Full(3)}}),
                             Dict({{1, Full(3)}, {0, Full(5)}})}) {
    for (const IValue& saved : {Tuple({dict}), dict, Dict({{"d", dict}}),
                                Tuple({Tuple({dict}), Dict({})}),
                                Tuple({Tuple({}), Dict({{"d", dict}})})}) {
      EXPECT_THAT(ResultFor("one_dict", saved), IsOkAndHolds(2)) << saved;
    }
  }
}

TEST(BindingTest, DictsMayShareKeysAndLieInLists) {
  const IValue first = Dict({{1, Full(1)}, {0, Full(3)}});
  const IValue second = Dict({{0, Full(3)}});
  const IValue rows = Tuple({Dict({{"k", Full(4)}}), Dict({{"k", Full(5)}})});
  EXPECT_THAT(ResultFor("keyed", Tuple({first, second, rows})),
              IsOkAndHolds(5432));
  EXPECT_THAT(
      ResultFor("keyed",
                Tuple({first, Dict({{"rows", rows}, {"second", second}})})),
      IsOkAndHolds(5432));
}

TEST(BindingTest, TheGraphsOwnInputsMayBeGivenFlat) {
  EXPECT_THAT(ResultFor("one_dict", Dict({{"d_0", Full(5)}, {"d_1", Full(3)}})),
              IsOkAndHolds(2));
  EXPECT_THAT(
      ResultFor("keyed", Tuple({Full(3), Full(1), Full(3), Full(4), Full(5)})),
      IsOkAndHolds(5432));
}

TEST(BindingTest, NothingIsGuessed) {
  const auto error = [](const IValue& argument) {
    return ResultFor("one_dict", Tuple({argument}));
  };
  EXPECT_THAT(error(Tuple({Full(5), Full(3)})),
              FailsWith("'d' is not a dict", "{'d': {1: _, 0: _}}"));
  EXPECT_THAT(error(Dict({{0, Full(5)}})), FailsWith("'d_1' is missing"));
  EXPECT_THAT(error(Dict({{0, Full(5)}, {1, Full(3)}, {2, Full(0)}})),
              FailsWith("'d' has '2'"));
  EXPECT_THAT(ResultFor("one_dict", Dict({{"0", Full(5)}, {"1", Full(3)}})),
              FailsWith("may be positions"));
}

TEST(BindingTest, AnAttributeThatWasNoneStaysNone) {
  const auto result = [](const IValue& mask) {
    return ResultFor("guarded_fields",
                     Tuple({Tuple({Full(0), Full(0)}),
                            Dict({{"rows", Full(0)}, {"mask", mask}}), Full(0),
                            Dict({{"a]b", Full(0)}}), Full(7)}));
  };
  EXPECT_THAT(result(IValue()), IsOkAndHolds(8));
  EXPECT_THAT(result(Full(1)), FailsWith("'batch.mask' was exported as None"));
}

TEST(BindingTest, AnObjectMayBeAListOfItsFields) {
  EXPECT_THAT(
      ResultFor("guarded_fields",
                Tuple({Tuple({Full(0), Full(0)}), Tuple({Full(0), IValue()}),
                       Full(0), Dict({{"a]b", Full(0)}}), Full(7)})),
      IsOkAndHolds(8));
}

TEST(LayoutTest, InputsMayHaveAnyStrides) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("layouts")));
  const at::Tensor plain = Ramp({4, 3});
  for (const at::Tensor& image :
       {Ramp({2, 4, 3}).permute({2, 0, 1}), Ramp({3, 2, 9}).slice(2, 1, 9, 2),
        Ramp({4}).expand({3, 2, 4})}) {
    const at::Tensor written = Ramp({4, 3}).t();
    ASSERT_OK_AND_ASSIGN(const Values results,
                         Call(model, {image, plain, written}));
    EXPECT_TRUE(results[0].toTensor().equal(image.reshape({1, -1})));
    EXPECT_TRUE(results[1].toTensor().equal(plain.t().flatten()));
    EXPECT_TRUE(written.equal(plain.t().add(1)));
    EXPECT_TRUE(results[2].toTensor().equal(written.flatten().mul(2)));
  }
}

TEST(LayoutTest, AnInputWithTheExportedLayoutIsNotCopied) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("layouts")));
  const Values given = {Ramp({2, 3, 2, 4})[1], Ramp({3, 4}).t(), Ramp({3, 4})};
  ASSERT_OK_AND_ASSIGN(const Values checked,
                       CheckInputs(model, model.graph(), given));
  for (size_t i = 0; i < given.size(); ++i) {
    EXPECT_TRUE(checked[i].toTensor().is_same(given[i].toTensor())) << i;
  }
}

TEST(LayoutTest, AnInputMayStartAnywhereInItsStorage) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("windows")));
  const at::Tensor row = Ramp({3, 4})[2];
  ASSERT_OK_AND_ASSIGN(const Values results, Call(model, {row}));
  EXPECT_TRUE(results[0].toTensor().equal(row.slice(0, 1).unfold(0, 2, 1)));
}

}  // namespace
}  // namespace graft::pt2
