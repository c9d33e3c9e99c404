#include "graft/workflows/check/proposals.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "graft/workflows/check/elements.h"

namespace graft::checking {
namespace {

constexpr double kLargestNamedSize = 4096;

bool IsOneOf(absl::string_view name,
             std::initializer_list<absl::string_view> names) {
  return absl::c_linear_search(names, name);
}

bool IsWhole(double number) {
  return std::abs(number) <= kLargestNamedSize && number == std::floor(number);
}

class Proposer {
 public:
  Proposer(const Slot& slot, absl::Span<const Type> types, const Theme& theme,
           Dice& dice)
      : slot_(slot), name_(slot.parameter), theme_(theme), dice_(dice) {
    for (const Type& type : types) {
      if (type.static_sizes()) seen_.push_back(&type);
    }
    for (const Value* operand : slot.reader->operands()) {
      const Type& type = types[operand->id()];
      if (type.static_sizes()) siblings_.push_back(&type);
    }
    if (!siblings_.empty()) first_ = *siblings_.front()->static_sizes();
  }

  Operand Propose() {
    if (slot_.hint && dice_.Chance(theme_.hint_share)) return Hinted();
    absl::string_view type = slot_.type;
    if (absl::ConsumeSuffix(&type, "?") && dice_.Chance(0.3)) {
      return Operand::Literal(Argument::None());
    }
    if (!absl::StartsWith(type, "Tensor")) {
      return Operand::Literal(Literal(type));
    }
    if (slot_.takes_number && dice_.Chance(0.2)) {
      return Operand::Literal(Scalar());
    }
    Operand operand = Operand::Tensor(Tensor());
    operand.constant = IsConstant();
    if (absl::EndsWith(type, "]")) ExtendToList(operand);
    return operand;
  }

 private:
  int64_t Rank() const { return std::ssize(first_); }
  int64_t Size() { return dice_.Pick(theme_.sizes); }
  int64_t FirstSize(int64_t axis) {
    if (axis < 0) axis += Rank();
    return axis >= 0 && axis < Rank() ? first_[axis] : Size();
  }
  bool Calls(absl::string_view part) const {
    return absl::StrContains(slot_.reader->op(), part);
  }
  Sizes LatestSibling() const { return *siblings_.back()->static_sizes(); }

  // If the first tensor is one too, little is left to run.
  bool IsConstant() {
    return dice_.Chance(theme_.constant_share * (seen_.empty() ? 0.2 : 1));
  }

  Operand Hinted() {
    Operand operand = *slot_.hint;
    for (TensorSpec& tensor : operand.tensors) {
      operand.constant |= IsConstant();
      if (!tensor.elements.empty()) continue;
      Fill(!IsFloatingPoint(tensor.dtype) ? Flavor::kIndices
           : theme_.positive              ? Flavor::kPositive
                                          : Flavor::kOrdinary,
           theme_.named, dice_, tensor);
    }
    return operand;
  }

  Sizes FreshSizes(int64_t rank) {
    Sizes sizes(rank);
    for (int64_t& size : sizes) size = Size();
    return sizes;
  }

  Sizes Broadcastable(Sizes sizes) {
    for (int64_t& size : sizes) {
      if (dice_.Chance(0.35)) size = size == 1 ? Size() : 1;
    }
    if (dice_.Chance(0.2)) {
      sizes.insert(sizes.begin(), dice_.OneOf<int64_t>({1, Size()}));
    } else if (dice_.Chance(0.6)) {
      sizes.erase(sizes.begin(),
                  sizes.begin() + dice_.Between(0, std::ssize(sizes)));
    }
    return sizes;
  }

  // The batch axes of the first operand, then these two.
  Sizes Batched(int64_t rows, int64_t columns) {
    Sizes sizes(first_.begin(), first_.end() - std::min<int64_t>(Rank(), 2));
    if (dice_.Chance(0.2)) sizes = Broadcastable(sizes);
    sizes.insert(sizes.end(), {rows, columns});
    return sizes;
  }

  Sizes ConvolutionWeight() {
    Sizes sizes = {Size(), FirstSize(1)};
    if (dice_.Chance(0.15)) sizes = {FirstSize(1), 1};
    if (Calls("transpose")) std::swap(sizes[0], sizes[1]);
    for (int64_t axis = 2; axis < Rank(); ++axis) {
      sizes.push_back(
          dice_.Between(1, std::clamp<int64_t>(first_[axis], 1, 3)));
    }
    return sizes;
  }

  // What PyTorch's names for parameters suggest.
  std::optional<Sizes> ConventionalSizes() {
    if (Calls("conv") && name_ == "weight") return ConvolutionWeight();
    if (Calls("linear") && name_ == "weight") {
      return Sizes{Size(), FirstSize(-1)};
    }
    if ((Calls("conv") || Calls("linear")) && name_ == "bias") {
      const Sizes weight = LatestSibling();
      const size_t axis = Calls("transpose") ? 1 : 0;
      return Sizes{axis < weight.size() ? weight[axis] : 1};
    }
    if (Calls("layer_norm") || Calls("rms_norm")) return Sizes{FirstSize(-1)};
    if (Calls("_norm") || Calls("prelu")) return Sizes{FirstSize(1)};
    if (name_ == "mat1") return Sizes{Size(), Size()};
    if (Calls("matmul") || IsOneOf(name_, {"mat2", "batch2"})) {
      first_ = LatestSibling();
      if (slot_.reader->arg(0).value() == slot_.value) {
        return Batched(Size(), FirstSize(-2));
      }
      return Batched(FirstSize(-1), Size());
    }
    if (name_ == "key") return Batched(Size(), FirstSize(-1));
    if (name_ == "value") return LatestSibling();
    if (name_ == "attn_mask") {
      const Sizes value = LatestSibling();
      return Batched(FirstSize(-2), value.size() > 1 ? value.end()[-2] : 1);
    }
    return std::nullopt;
  }

  Sizes TensorSizes() {
    if (siblings_.empty()) {
      if (!seen_.empty() && dice_.Chance(0.6)) {
        const Sizes sizes = *dice_.Pick(seen_)->static_sizes();
        return dice_.Chance(0.8) ? sizes : Broadcastable(sizes);
      }
      return FreshSizes(dice_.OneOf({0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5}));
    }
    if (dice_.Chance(0.8)) {
      if (std::optional<Sizes> sizes = ConventionalSizes()) return *sizes;
    }
    switch (dice_.Below(12)) {
      case 0:
      case 1:
      case 2:
        return Broadcastable(*dice_.Pick(siblings_)->static_sizes());
      case 3:
      case 4:
        return {FirstSize(dice_.OneOf({-1, -1, -1, 0, 1}))};
      case 5:
        return dice_.Chance(0.5) ? Batched(FirstSize(-1), Size())
                                 : Batched(Size(), FirstSize(-1));
      case 6:
        return *dice_.Pick(seen_)->static_sizes();
      case 7:
        return FreshSizes(dice_.Between(0, 4));
      default:
        return LatestSibling();
    }
  }

  TensorSpec Tensor() {
    TensorSpec tensor = {.dtype = theme_.dtype, .sizes = TensorSizes()};
    if (!siblings_.empty() && dice_.Chance(0.7)) {
      tensor.dtype = siblings_.back()->dtype.value_or(theme_.dtype);
      if (FormatOf(tensor.dtype) == nullptr || tensor.dtype == DType::kBool) {
        tensor.dtype = theme_.dtype;
      }
    }
    if (dice_.Chance(0.04)) tensor.dtype = DrawDType(dice_);
    Flavor flavor = theme_.positive || name_ == "running_var"
                        ? Flavor::kPositive
                        : Flavor::kOrdinary;
    if (IsOneOf(name_, {"index", "indices"}) ||
        (name_ == "target" && dice_.Chance(0.5))) {
      tensor.dtype = DType::kInt64;
      flavor = Flavor::kIndices;
    } else if (IsOneOf(name_, {"condition", "mask"}) ||
               (name_ == "attn_mask" && dice_.Chance(0.5))) {
      tensor.dtype = DType::kBool;
      flavor = Flavor::kOrdinary;
    }
    Fill(flavor, theme_.named, dice_, tensor);
    return tensor;
  }

  // Further tensors differ from the first along one axis at most.
  void ExtendToList(Operand& operand) {
    operand.kind = Operand::Kind::kTensorList;
    const size_t rank = operand.tensors.front().sizes.size();
    const size_t axis = dice_.Below(2 * rank + 1);
    for (int64_t more = dice_.Between(0, 3); more > 0; --more) {
      TensorSpec tensor = operand.tensors.front();
      if (axis < rank) tensor.sizes[axis] = Size();
      Fill(Flavor::kOrdinary, theme_.named, dice_, tensor);
      operand.tensors.push_back(std::move(tensor));
    }
  }

  int64_t Axis() {
    const int64_t rank = std::max<int64_t>(Rank(), 1);
    // Some operators, such as unsqueeze, count the axes of their result.
    if (dice_.Chance(0.1)) return dice_.OneOf({rank, -rank - 1});
    return dice_.Chance(0.25) ? -1 : dice_.Between(-rank, rank - 1);
  }

  int64_t Int() {
    if (absl::StrContains(name_, "dim") || absl::StartsWith(name_, "axis")) {
      return Axis();
    }
    if (slot_.position && IsOneOf(name_, {"size", "shape"})) {
      return dice_.OneOf<int64_t>(
          {FirstSize(*slot_.position), FirstSize(*slot_.position), Size(), -1});
    }
    // LibTorch does not always check these before it divides by them.
    if (absl::EndsWith(name_, "groups")) {
      return dice_.Chance(0.7) ? 1 : std::max<int64_t>(FirstSize(1), 1);
    }
    if (IsOneOf(name_, {"stride", "dilation", "step"})) {
      return dice_.OneOf({1, 1, 1, 2});
    }
    if (name_ == "kernel_size") return dice_.Between(1, 3);
    if (absl::EndsWith(name_, "padding")) return dice_.OneOf({0, 0, 1});
    if (name_ == "end" && dice_.Chance(0.2)) {
      return std::numeric_limits<int64_t>::max();
    }
    if (!theme_.named.empty() && dice_.Chance(0.3)) {
      const double number = dice_.Pick(theme_.named);
      if (IsWhole(number)) return static_cast<int64_t>(number);
    }
    return dice_.Chance(0.3) ? FirstSize(Axis()) : dice_.Between(-2, 4);
  }

  double Float() {
    if (!theme_.named.empty() && dice_.Chance(0.3)) {
      return dice_.Pick(theme_.named);
    }
    if (name_ == "eps") return dice_.OneOf({1e-5, 1e-6, 1e-12, 0.1, 0.0});
    if (IsOneOf(name_, {"p", "dropout_p", "momentum"})) {
      return dice_.OneOf({0.0, 0.0, 0.1, 0.5, 1.0});
    }
    return dice_.OneOf({0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -0.5, 0.125, 0.3, 1.7,
                        -2.5, 3.0, 1e-6, 1e-3, 100.0});
  }

  Argument Scalar() {
    if (dice_.Chance(0.55)) return Float();
    if (dice_.Chance(0.04)) {
      return dice_.Sign() * std::numeric_limits<double>::infinity();
    }
    return Int();
  }

  // The same number of elements, with axes merged, split or added.
  Sizes Reshaped() {
    Sizes sizes = first_;
    if (dice_.Chance(0.3)) {
      for (int attempt = 0; attempt < 4 && !seen_.empty(); ++attempt) {
        const Sizes other = *dice_.Pick(seen_)->static_sizes();
        if (CountElements(other) == CountElements(first_)) sizes = other;
      }
    }
    for (int64_t edits = dice_.OneOf({0, 1, 1, 1, 2}); edits > 0; --edits) {
      const int64_t rank = std::ssize(sizes);
      const int64_t axis = dice_.OneOf<int64_t>(
          {0, std::max<int64_t>(rank - 1, 0), dice_.Between(0, rank)});
      if (axis + 1 < rank && dice_.Chance(0.6)) {
        sizes[axis + 1] *= sizes[axis];
        sizes.erase(sizes.begin() + axis);
        continue;
      }
      const int64_t factor =
          axis < rank ? std::max<int64_t>(std::gcd(sizes[axis], Size()), 1) : 1;
      if (axis < rank) sizes[axis] /= factor;
      sizes.insert(sizes.begin() + axis, factor);
    }
    if (!sizes.empty() && dice_.Chance(0.25)) {
      sizes[dice_.Below(sizes.size())] = -1;
    }
    return sizes;
  }

  Sizes Permutation() {
    Sizes axes(Rank());
    std::iota(axes.begin(), axes.end(), 0);
    if (Rank() >= 2 && dice_.Chance(0.4)) {
      std::swap(axes.end()[-1], axes.end()[-2]);
      return axes;
    }
    for (int64_t i = Rank() - 1; i > 0; --i) {
      std::swap(axes[i], axes[dice_.Between(0, i)]);
    }
    return axes;
  }

  Sizes Parts() {
    const int64_t whole = FirstSize(Axis());
    const int64_t part = dice_.Between(0, whole);
    return {part, whole - part};
  }

  Sizes Ints(int64_t length) {
    if (Calls("permute")) return Permutation();
    if (name_ == "split_sizes") return Parts();
    if (name_ == "normalized_shape") {
      return {first_.end() - std::min(Rank(), dice_.OneOf<int64_t>({1, 1, 2})),
              first_.end()};
    }
    if (IsOneOf(name_, {"size", "shape", "sizes"})) {
      if (siblings_.empty()) return TensorSizes();
      if (!Calls("expand") && !Calls("broadcast")) return Reshaped();
      Sizes sizes = first_;
      if (dice_.Chance(0.2)) sizes.insert(sizes.begin(), 1);
      if (dice_.Chance(0.5)) absl::c_replace(sizes, int64_t{1}, Size());
      return sizes;
    }
    if (absl::StrContains(name_, "dim")) {
      length = dice_.OneOf({1, 1, 1, 1, 2, 2, 0});
    } else if (length == 0) {
      length = dice_.OneOf<int64_t>(
          {std::max<int64_t>(Rank() - 2, 1), Rank(), 2, dice_.Between(1, 4)});
    }
    Sizes ints(length);
    for (int64_t& each : ints) each = Int();
    return ints;
  }

  Argument String() {
    if (name_ == "approximate") return dice_.OneOf({"none", "tanh"});
    if (name_ == "rounding_mode") return dice_.OneOf({"trunc", "floor"});
    if (name_ == "padding") return dice_.OneOf({"valid", "same"});
    if (name_ == "reduce") return dice_.OneOf({"sum", "prod", "mean", "amax"});
    return dice_.OneOf({"constant", "reflect", "replicate", "circular"});
  }

  Argument Literal(absl::string_view type) {
    if (const size_t open = type.find('['); open != absl::string_view::npos) {
      const absl::string_view element = type.substr(0, open);
      int64_t length = 0;
      if (!absl::SimpleAtoi(absl::StripSuffix(type.substr(open + 1), "]"),
                            &length)) {
        length = 0;
      }
      if (IsOneOf(element, {"int", "SymInt"})) {
        return Argument::Ints(Ints(length));
      }
      Argument::List list(length > 0 ? length : dice_.Between(1, 3));
      for (Argument& each : list) each = Literal(element);
      return list;
    }
    if (IsOneOf(type, {"int", "SymInt"})) return Int();
    if (IsOneOf(type, {"float", "SymFloat"})) return Float();
    if (IsOneOf(type, {"bool", "SymBool"})) return dice_.Chance(0.4);
    if (type == "str") return String();
    if (type == "ScalarType") {
      if (dice_.Chance(0.2)) return DrawDType(dice_);
      if (seen_.empty() || dice_.Chance(0.3)) return DType::kFloat32;
      return dice_.Pick(seen_)->dtype.value_or(theme_.dtype);
    }
    if (type == "Device") return Symbol{Symbol::Kind::kDevice, "cpu"};
    if (type == "Layout") return Symbol{Symbol::Kind::kLayout, "strided"};
    if (type == "MemoryFormat") {
      return Symbol{Symbol::Kind::kMemoryFormat,
                    dice_.OneOf({"contiguous_format", "preserve_format",
                                 "channels_last"})};
    }
    return type == "Generator" ? Argument::None() : Scalar();
  }

  const Slot& slot_;
  absl::string_view name_;
  const Theme& theme_;
  Dice& dice_;
  std::vector<const Type*> seen_;      // Every tensor so far.
  std::vector<const Type*> siblings_;  // Those that the call reads.
  Sizes first_;                        // Of the first sibling.
};

}  // namespace

DType DrawDType(Dice& dice) {
  return dice.Chance(0.5)
             ? dice.OneOf({DType::kFloat32, DType::kFloat32, DType::kFloat64,
                           DType::kBFloat16, DType::kFloat16})
             : dice.Pick(NumberFormats()).dtype;
}

Theme Theme::Draw(absl::Span<const double> named, Dice& dice) {
  Theme theme = {.dtype = dice.Chance(0.5) ? DType::kFloat32 : DrawDType(dice),
                 .constant_share = dice.OneOf({0.0, 0.0, 0.5, 1.0}),
                 .hint_share = dice.OneOf({1.0, 1.0, 0.8, 0.3}),
                 .positive = dice.Chance(0.25),
                 .named = {named.begin(), named.end()}};
  // With a single size, almost any two tensors fit together.
  for (int count = dice.OneOf({1, 2, 3, 4}); count > 0; --count) {
    theme.sizes.push_back(dice.OneOf({1, 2, 2, 3, 3, 4, 4, 5, 6, 8}));
  }
  if (dice.Chance(0.3)) {
    for (const double number : named) {
      if (number >= 1 && IsWhole(number) && dice.Chance(0.7)) {
        theme.sizes.push_back(static_cast<int64_t>(number));
      }
    }
  }
  return theme;
}

Operand Propose(const Slot& slot, absl::Span<const Type> types,
                const Theme& theme, Dice& dice) {
  return Proposer(slot, types, theme, dice).Propose();
}

}  // namespace graft::checking
