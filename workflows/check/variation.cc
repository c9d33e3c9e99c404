#include "graft/workflows/check/variation.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/workflows/check/elements.h"

namespace graft::checking {
namespace {

// A change that would make a tensor larger than this is not worth its time.
constexpr int64_t kComfortableElements = 4096;

enum class Change : uint8_t {
  kGuessAgain,
  kConstant,
  kLaterConstant,
  kDType,
  kAllDTypes,
  kLayout,
  kAlias,
  kSize,
  kRank,
  kBroadcast,
  kCopyElements,
  kUniform,
  kElements,
  kAllElements,
  kAllAtLimits,
};

class Variation {
 public:
  Variation(size_t index, Dice& dice, Theme& theme, Example& example)
      : index_(index), dice_(dice), theme_(theme), example_(example) {}

  void Apply(Change change) {
    Operand& operand = example_[index_];
    if (operand.tensors.empty()) return Unbind();
    operand.alias_of.reset();
    TensorSpec& tensor = operand.tensors[dice_.Below(operand.tensors.size())];
    switch (change) {
      case Change::kGuessAgain:
        return Unbind();
      case Change::kConstant:
        operand.constant = !operand.constant;
        return;
      case Change::kLaterConstant:
        for (size_t i = index_; i < example_.size(); ++i) {
          example_[i].constant = !example_[i].tensors.empty();
        }
        return;
      case Change::kDType:
        return Convert(DrawDType(dice_), tensor);
      case Change::kAllDTypes:
        return ConvertAll(tensor.dtype, DrawDType(dice_));
      case Change::kLayout:
        tensor.layout = dice_.OneOf({Layout::kTransposed, Layout::kTransposed,
                                     Layout::kChannelsLast, Layout::kStepped,
                                     Layout::kExpanded, Layout::kContiguous});
        return;
      case Change::kAlias:
        return Alias();
      case Change::kSize:
        return ChangeSize(tensor);
      case Change::kRank:
        return ChangeRank(tensor);
      case Change::kBroadcast:
        return Broadcast(tensor);
      case Change::kCopyElements:
        return CopyElements(tensor);
      case Change::kUniform:
        return Fill(Flavor::kUniform, theme_.named, dice_, tensor);
      case Change::kElements:
        return Sprinkle(DrawFlavor(), theme_.named, dice_, tensor);
      case Change::kAllElements:
        return SprinkleAll();
      case Change::kAllAtLimits:
        return FillAll(dice_.OneOf({Flavor::kEdges, Flavor::kExtreme}));
    }
  }

 private:
  void Unbind() {
    example_[index_] = {};
    theme_.hint_share = std::min(theme_.hint_share, 0.3);
  }

  Flavor DrawFlavor() {
    using enum Flavor;
    return dice_.OneOf({kOrdinary, kOrdinary, kPositive, kTies,     kTies,
                        kSpread,   kSpread,   kOffset,   kNamed,    kZeros,
                        kZeros,    kLarge,    kLarge,    kLarge,    kTiny,
                        kTiny,     kExtreme,  kInfinite, kInfinite, kNan,
                        kNan,      kMask,     kMask,     kUniform,  kEdges,
                        kEdges,    kEdges});
  }

  std::vector<TensorSpec*> AllTensors() {
    std::vector<TensorSpec*> tensors;
    for (Operand& operand : example_) {
      for (TensorSpec& tensor : operand.tensors) tensors.push_back(&tensor);
    }
    return tensors;
  }

  void Convert(DType dtype, TensorSpec& tensor) {
    if (!IsFloatingPoint(std::exchange(tensor.dtype, dtype))) {
      Fill(Flavor::kOrdinary, theme_.named, dice_, tensor);
    }
    for (double& element : tensor.elements) element = Fit(dtype, element);
  }

  void ConvertAll(DType from, DType to) {
    theme_.dtype = to;
    for (TensorSpec* tensor : AllTensors()) {
      if (tensor->dtype == from) Convert(to, *tensor);
    }
    for (Operand& operand : example_) {
      if (operand.literal == Argument(from) && dice_.Chance(0.5)) {
        operand.literal = to;
      }
    }
  }

  void FillAll(Flavor flavor) {
    for (TensorSpec* tensor : AllTensors())
      Fill(flavor, theme_.named, dice_, *tensor);
  }

  void SprinkleAll() {
    const Flavor flavor = DrawFlavor();
    for (TensorSpec* tensor : AllTensors()) {
      if (dice_.Chance(0.8)) Sprinkle(flavor, theme_.named, dice_, *tensor);
    }
  }

  // Equal or opposite elements make ties, and sums that cancel.
  void CopyElements(TensorSpec& tensor) {
    const std::vector<double> source = dice_.Pick(AllTensors())->elements;
    const double sign = dice_.Sign();
    for (size_t i = 0; i < tensor.elements.size() && !source.empty(); ++i) {
      tensor.elements[i] = Fit(tensor.dtype, sign * source[i % source.size()]);
    }
  }

  void Alias() {
    const size_t other = dice_.Below(example_.size());
    const auto [first, second] = std::minmax(other, index_);
    if (first != second && !example_[first].alias_of &&
        example_[first].kind == Operand::Kind::kTensor &&
        example_[second].kind == Operand::Kind::kTensor) {
      example_[second].alias_of = first;
    }
  }

  // Long axes reach the vectorized loops, and the limits of half precision.
  void ChangeSize(TensorSpec& tensor) {
    if (tensor.sizes.empty()) return;
    const size_t axis = dice_.Below(tensor.sizes.size());
    const int64_t from = tensor.sizes[axis];
    const int64_t to = dice_.OneOf<int64_t>(
        {0, 0, 0, 1, 1, 2, 3, 7, 17, 64, 300, dice_.Pick(theme_.sizes)});
    if (to > from && absl::c_any_of(AllTensors(), [&](const TensorSpec* each) {
          Sizes sizes = each->sizes;
          absl::c_replace(sizes, from, to);
          return CountElements(sizes) > kComfortableElements;
        })) {
      return;
    }
    if (dice_.Chance(0.6)) {
      ReplaceSize(example_, from, to);
    } else {
      ResizeAxis(tensor, axis, to);
    }
    // Repeated elements would hide a mix-up of positions.
    for (TensorSpec* each : AllTensors()) {
      if (to > from && absl::c_linear_search(each->sizes, to)) {
        Fill(Flavor::kOrdinary, theme_.named, dice_, *each);
      }
    }
  }

  // Adds or drops a leading axis, in this tensor or in all of its rank.
  void ChangeRank(TensorSpec& chosen) {
    const size_t rank = chosen.sizes.size();
    const bool alone = dice_.Chance(0.4);
    const bool adds = rank == 0 || (rank < 5 && dice_.Chance(0.5));
    const int64_t size = dice_.Between(1, 3);
    for (TensorSpec* tensor : AllTensors()) {
      if (alone ? tensor != &chosen : tensor->sizes.size() != rank) continue;
      if (adds) {
        tensor->sizes.insert(tensor->sizes.begin(), size);
        Fill(Flavor::kOrdinary, theme_.named, dice_, *tensor);
      } else {
        ResizeAxis(*tensor, 0, 1);
        tensor->sizes.erase(tensor->sizes.begin());
      }
    }
  }

  void Broadcast(TensorSpec& tensor) {
    for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
      if (dice_.Chance(0.5)) ResizeAxis(tensor, axis, 1);
    }
  }

  size_t index_;
  Dice& dice_;
  Theme& theme_;
  Example& example_;
};

}  // namespace

void Vary(absl::Span<const size_t> blamed, Dice& dice, Theme& theme,
          Example& example) {
  using enum Change;
  if (!blamed.empty()) {
    const size_t index = dice.Pick(blamed);
    Variation(index, dice, theme, example)
        .Apply(dice.OneOf({kGuessAgain, kGuessAgain, kGuessAgain, kConstant,
                           kConstant, kLaterConstant, kDType, kAllDTypes, kSize,
                           kRank, kUniform, kElements}));
  } else if (!example.empty()) {
    const size_t index = dice.Below(example.size());
    Variation(index, dice, theme, example)
        .Apply(
            dice.OneOf({kGuessAgain,  kGuessAgain,   kConstant,   kDType,
                        kAllDTypes,   kAllDTypes,    kLayout,     kLayout,
                        kAlias,       kSize,         kSize,       kRank,
                        kBroadcast,   kCopyElements, kElements,   kElements,
                        kElements,    kElements,     kElements,   kAllElements,
                        kAllElements, kAllElements,  kAllAtLimits}));
  }
}

}  // namespace graft::checking
