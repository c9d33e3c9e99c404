#include "graft/workflows/check/runner.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

constexpr int kGuessesForEachCall = 6;
constexpr int kRetreats = 4;
constexpr absl::string_view kUnsurvivable = "LibTorch would crash on it";
// In units of one call on small tensors.
constexpr int64_t kCostOfFailure = 10;
constexpr int64_t kElementsInUnitOfWork = 256;

absl::StatusOr<c10::IValue> ValueOf(const Operand& operand) {
  if (operand.kind == Operand::Kind::kLiteral) return ToIValue(operand.literal);
  return CatchExceptions([&]() -> absl::StatusOr<c10::IValue> {
    c10::List<at::Tensor> list;
    for (const TensorSpec& spec : operand.tensors) {
      list.push_back(MakeTensor(spec));
    }
    if (operand.kind == Operand::Kind::kTensor) return list.get(0);
    return list;
  });
}

bool HasLowestInteger(const c10::IValue& operand) {
  const std::optional<DType> dtype = TypeOf(operand).dtype;
  return (dtype == DType::kInt32 || dtype == DType::kInt64) &&
         absl::c_linear_search(ElementsOf(operand.toTensor()),
                               FormatOf(*dtype)->lowest);
}

// aten.batch_norm checks this, and the operators behind it rely on that.
bool HasStatisticsThatFit(const Node& call,
                          absl::Span<const c10::IValue> operands) {
  const absl::Span<Value* const> values = call.operands();
  const auto tensor = [&](absl::string_view name) {
    const auto* found = absl::c_find(values, call.arg(name).value());
    const size_t index = found - values.begin();
    return index < operands.size() && operands[index].isTensor()
               ? operands[index].toTensor()
               : at::Tensor();
  };
  const at::Tensor input = tensor("input");
  if (!input.defined() || input.dim() < 2 || input.numel() == 0) return false;
  for (const absl::string_view name :
       {"weight", "bias", "running_mean", "running_var"}) {
    const at::Tensor each = tensor(name);
    const bool is_needed = absl::StartsWith(name, "running") &&
                           call.arg("training").AsBool() != true;
    if (each.defined() ? each.dim() != 1 || each.size(0) != input.size(1)
                       : is_needed) {
      return false;
    }
  }
  return true;
}

}  // namespace

// One run through the form.
class Runner::Pass {
 public:
  Pass(const Runner& runner, const Theme& theme, Dice& dice, Example& example,
       int64_t& work)
      : runner_(runner),
        form_(runner.form_),
        theme_(theme),
        dice_(dice),
        example_(example),
        work_(work),
        values_(form_.graph.value_id_limit()),
        types_(values_.size()) {}

  absl::StatusOr<std::vector<Type>> Run() {
    size_t begin = 0;
    for (size_t call = 0; call < form_.calls.size(); ++call) {
      size_t end = begin;
      while (end < form_.slots.size() &&
             form_.slots[end].reader == form_.calls[call]) {
        ++end;
      }
      if (absl::Status status = Satisfy(call, begin, end); !status.ok()) {
        Retreat(*form_.calls[call]);
        return status;
      }
      begin = end;
    }
    return std::move(types_);
  }

 private:
  // The slots from `begin` to `end` are those that the call is first to read.
  absl::Status Satisfy(size_t call, size_t begin, size_t end) {
    for (int guess = 1;; ++guess) {
      absl::Status status = Bind(begin, end);
      if (status.ok()) status = Call(call);
      if (status.ok()) return status;
      work_ += kCostOfFailure;
      if (begin == end || guess == kGuessesForEachCall) return status;
      // The first guesses keep the earlier operands, which the later ones are
      // made to fit.
      const size_t from = guess <= 3 && end - begin > 1 ? begin + 1 : begin;
      for (size_t i = from + dice_.Below(end - from) * (guess % 2); i < end;
           ++i) {
        example_[i] = {};
      }
    }
  }

  absl::Status Bind(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      types_[form_.slots[i].value->id()] = {};
    for (size_t i = begin; i < end; ++i) {
      const Slot& slot = form_.slots[i];
      if (example_[i].kind == Operand::Kind::kUnbound) {
        example_[i] = Propose(slot, types_, theme_, dice_);
      }
      FollowAlias(example_, i);
      ABSL_ASSIGN_OR_RETURN(c10::IValue value, ValueOf(example_[i]));
      Set(*slot.value, std::move(value));
    }
    return absl::OkStatus();
  }

  absl::Status Call(size_t call) {
    const Node& node = *form_.calls[call];
    Stack operands;
    for (const Value* operand : node.operands()) {
      operands.push_back(values_[operand->id()]);
    }
    ABSL_RETURN_IF_ERROR(CheckSurvivable(node, operands));
    Stack results;
    ABSL_RETURN_IF_ERROR(runner_.calls_[call].Run(operands, results));
    for (const Value* result : node.results()) {
      c10::IValue& value = results[result->index()];
      if (value.isTensor() && value.toTensor().defined()) {
        const int64_t count = value.toTensor().numel();
        work_ += count / kElementsInUnitOfWork;
        if (count > kMaxElements) {
          return absl::ResourceExhaustedError("its tensors are too large");
        }
      }
      Set(*result, std::move(value));
    }
    ++work_;
    return absl::OkStatus();
  }

  void Set(const Value& value, c10::IValue content) {
    types_[value.id()] = TypeOf(content);
    values_[value.id()] = std::move(content);
  }

  // Unbinds something that `call` depends on, for the next pass. Later operands
  // are the likelier choice, since less was made to fit them.
  void Retreat(const Node& call) {
    if (call.operands().empty()) return;
    const std::vector<size_t> slots =
        form_.SlotsBehind(*dice_.Pick(call.operands()));
    if (slots.empty()) return;
    example_[slots[std::max(dice_.Below(slots.size()),
                            dice_.Below(slots.size()))]] = {};
  }

  const Runner& runner_;
  const Form& form_;
  const Theme& theme_;
  Dice& dice_;
  Example& example_;
  int64_t& work_;
  Stack values_;
  std::vector<Type> types_;
};

absl::StatusOr<Runner> Runner::Create(Form form) {
  Runner runner(std::move(form));
  for (const Node* node : runner.form_.calls) {
    ABSL_ASSIGN_OR_RETURN(NodeCall call, NodeCall::Prepare(*node, nullptr));
    runner.calls_.push_back(std::move(call));
  }
  return runner;
}

absl::StatusOr<std::vector<Type>> Runner::Complete(const Theme& theme,
                                                   Dice& dice, Example& example,
                                                   int64_t& work) const {
  example.resize(form_.slots.size());
  for (int retreats = 0;; ++retreats) {
    absl::StatusOr<std::vector<Type>> types =
        Pass(*this, theme, dice, example, work).Run();
    if (types.ok() || retreats == kRetreats) return types;
  }
}

absl::Status CheckSurvivable(const Node& call,
                             absl::Span<const c10::IValue> operands) {
  const auto calls = [&](absl::string_view part) {
    return absl::StrContains(call.op(), part);
  };
  bool survives = true;
  if (calls("div") || calls("remainder") || calls("fmod")) {
    survives = absl::c_none_of(operands, HasLowestInteger);
  } else if (calls("_batch_norm")) {
    survives = HasStatisticsThatFit(call, operands);
  }
  return survives ? absl::OkStatus() : absl::OutOfRangeError(kUnsurvivable);
}

bool IsUnsurvivable(const absl::Status& status) {
  return status.message() == kUnsurvivable;
}

}  // namespace graft::checking
