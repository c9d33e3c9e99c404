#include "graft/workflows/check/shrinking.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "graft/workflows/check/elements.h"

namespace graft::checking {
namespace {

constexpr int kMaxCandidates = 1500;

int64_t Awkwardness(double number) {
  if (number == 1) return 0;
  if (number == 0 && !std::signbit(number)) return 1;
  if (!std::isfinite(number)) return 5;
  if (number != RoundToDigits(number, 1)) return 4;
  return std::abs(number) >= 1 && std::abs(number) <= 1000 ? 2 : 3;
}

// Compared in order: elements, axes, unusual traits, awkward numbers.
std::array<int64_t, 4> Cost(const Example& example) {
  std::array<int64_t, 4> cost = {};
  for (const Operand& operand : example) {
    cost[2] += static_cast<int>(operand.constant) +
               static_cast<int>(operand.alias_of.has_value());
    for (const TensorSpec& tensor : operand.tensors) {
      // An empty tensor is no simpler to read than one of one element.
      int64_t extent = 1;
      for (const int64_t size : tensor.sizes) {
        extent *= std::max<int64_t>(size, 1);
        cost[2] += static_cast<int>(size == 0);
      }
      cost[0] += extent;
      cost[1] += std::ssize(tensor.sizes);
      cost[2] += static_cast<int>(tensor.dtype != DType::kFloat32) +
                 static_cast<int>(tensor.layout != Layout::kContiguous);
      for (const double each : tensor.elements) cost[3] += Awkwardness(each);
    }
  }
  return cost;
}

class Shrinker {
 public:
  Shrinker(Example example, absl::FunctionRef<bool(Example&)> still_fails)
      : best_(std::move(example)), still_fails_(still_fails) {}

  Example Run() && {
    do {
      improved_ = false;
      ShrinkSizesTogether();
      ShrinkEachTensor(&Shrinker::ShrinkAxes);
      SimplifyOperands();
      if (!improved_) ShrinkEachTensor(&Shrinker::SimplifyElements);
    } while (improved_ && candidates_ < kMaxCandidates);
    return std::move(best_);
  }

 private:
  struct Place {
    size_t operand;
    size_t tensor;
  };

  // Null if mending an example has taken that tensor away.
  const TensorSpec* At(Place place) const {
    const std::vector<TensorSpec>& tensors = best_[place.operand].tensors;
    return place.tensor < tensors.size() ? &tensors[place.tensor] : nullptr;
  }

  bool Try(absl::FunctionRef<void(Example&)> edit) {
    if (candidates_ >= kMaxCandidates) return false;
    Example candidate = best_;
    edit(candidate);
    const std::array<int64_t, 4> limit = Cost(best_);
    if (Cost(candidate) >= limit) return false;
    ++candidates_;
    if (!still_fails_(candidate) || Cost(candidate) >= limit) return false;
    best_ = std::move(candidate);
    improved_ = true;
    return true;
  }

  bool TryOnAll(absl::FunctionRef<void(TensorSpec&)> edit) {
    return Try([&](Example& example) {
      for (Operand& operand : example) {
        for (TensorSpec& tensor : operand.tensors) edit(tensor);
      }
    });
  }

  bool TryOn(Place place, absl::FunctionRef<void(TensorSpec&)> edit) {
    return At(place) != nullptr && Try([&](Example& example) {
             edit(example[place.operand].tensors[place.tensor]);
           });
  }

  void ShrinkEachTensor(void (Shrinker::*shrink)(Place)) {
    for (size_t i = 0; i < best_.size(); ++i) {
      for (size_t j = 0; j < best_[i].tensors.size(); ++j) {
        (this->*shrink)({i, j});
      }
    }
  }

  void ShrinkSizesTogether() {
    std::set<int64_t> sizes;
    for (const Operand& operand : best_) {
      for (const TensorSpec& tensor : operand.tensors) {
        sizes.insert(tensor.sizes.begin(), tensor.sizes.end());
      }
    }
    for (const int64_t from : sizes) {
      for (const int64_t to : std::set<int64_t>{1, 2, from / 2, from - 1}) {
        if (to > 0 && Try([&](Example& e) { ReplaceSize(e, from, to); })) break;
      }
    }
    TryOnAll([](TensorSpec& tensor) {
      if (tensor.sizes.size() > 1 && tensor.sizes.front() == 1) {
        tensor.sizes.erase(tensor.sizes.begin());
      }
    });
  }

  // Keeps a part of one axis, in this tensor alone or in all that would
  // broadcast against it there.
  bool Narrow(Place place, size_t from_end) {
    const int64_t size = At(place)->sizes.rbegin()[from_end];
    const std::set<std::pair<int64_t, int64_t>> parts = {
        {1, 0},
        {(size + 1) / 2, 0},
        {(size + 1) / 2, size / 2},
        {size - 1, 0},
        {size - 1, 1}};
    for (const std::pair<int64_t, int64_t>& part : parts) {
      const auto narrow = [&](TensorSpec& tensor) {
        const size_t rank = tensor.sizes.size();
        if (from_end < rank && tensor.sizes[rank - 1 - from_end] == size) {
          ResizeAxis(tensor, rank - 1 - from_end, part.first, part.second);
        }
      };
      if (part.first > 0 && (TryOnAll(narrow) || TryOn(place, narrow))) {
        return true;
      }
    }
    return false;
  }

  void ShrinkAxes(Place place) {
    const auto has_axis = [&](size_t axis) {
      return At(place) != nullptr && axis < At(place)->sizes.size();
    };
    for (size_t from_end = 0; has_axis(from_end);) {
      if (!Narrow(place, from_end)) ++from_end;
    }
    for (size_t axis = 0; has_axis(axis);) {
      if (At(place)->sizes[axis] != 1 || !TryOn(place, [&](TensorSpec& tensor) {
            tensor.sizes.erase(tensor.sizes.begin() +
                               static_cast<ptrdiff_t>(axis));
          })) {
        ++axis;
      }
    }
  }

  void SimplifyOperands() {
    const auto to_float = [](TensorSpec& t) { t.dtype = DType::kFloat32; };
    const auto compact = [](TensorSpec& t) { t.layout = Layout::kContiguous; };
    TryOnAll(to_float);
    for (size_t i = 0; i < best_.size(); ++i) {
      Try([&](Example& example) { example[i].alias_of.reset(); });
      Try([&](Example& example) { example[i].constant = false; });
      for (size_t j = 0; j < best_[i].tensors.size(); ++j) {
        TryOn({i, j}, to_float);
        TryOn({i, j}, compact);
        if (best_[i].tensors.size() < 2) continue;
        Try([&](Example& example) {
          example[i].tensors.erase(example[i].tensors.begin() +
                                   static_cast<ptrdiff_t>(j));
        });
      }
    }
  }

  // All at once if that will do, and else each half.
  void SimplifyRange(Place place, size_t begin, size_t end) {
    const auto set = [&](auto simpler) {
      return TryOn(place, [&](TensorSpec& tensor) {
        for (size_t i = begin; i < std::min(end, tensor.elements.size()); ++i) {
          tensor.elements[i] = Fit(tensor.dtype, simpler(tensor.elements[i]));
        }
      });
    };
    if (set([](double) { return 1.0; }) || set([](double) { return 0.0; })) {
      return;
    }
    if (end - begin > 1) {
      SimplifyRange(place, begin, (begin + end) / 2);
      SimplifyRange(place, (begin + end) / 2, end);
      return;
    }
    for (const double round : {2.0, 10.0, 100.0, 1000.0}) {
      if (set([&](double x) { return std::copysign(round, x); })) return;
    }
    set([](double x) { return RoundToDigits(x, 1); });
  }

  void SimplifyElements(Place place) {
    SimplifyRange(place, 0, At(place)->elements.size());
  }

  Example best_;
  absl::FunctionRef<bool(Example&)> still_fails_;
  int candidates_ = 0;
  bool improved_ = false;
};

}  // namespace

Example Shrink(Example example, absl::FunctionRef<bool(Example&)> still_fails) {
  return Shrinker(std::move(example), still_fails).Run();
}

}  // namespace graft::checking
