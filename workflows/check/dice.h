#ifndef GRAFT_WORKFLOWS_CHECK_DICE_H_
#define GRAFT_WORKFLOWS_CHECK_DICE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace graft::checking {

// Seeded random choices. The standard distributions differ between libraries,
// and these do not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // `limit` must be positive.
  size_t Below(size_t limit) { return engine_() % limit; }
  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Below(high - low + 1));
  }
  // In [0, 1).
  double Fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Fraction() < probability; }
  double Sign() { return Chance(0.5) ? 1 : -1; }

  // `items` must not be empty.
  template <typename Items>
  const auto& Pick(const Items& items) {
    return items[Below(std::size(items))];
  }
  template <typename T>
  T OneOf(std::initializer_list<T> items) {
    return items.begin()[Below(items.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_DICE_H_
