#ifndef GRAFT_RUNTIME_TUNED_LOWERING_WEIGHT_CACHE_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_WEIGHT_CACHE_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "graft/runtime/tuned/dataflow/dataflow.h"

namespace graft::tuned {

// Lets the programs for all shapes share one packed form of a layer's weights.
// That lives as long as a program uses it. Thread-safe.
class WeightCache {
 public:
  struct Packed {
    std::shared_ptr<const void> content = {};  // Null if it cannot be packed.
    size_t bytes = 0;
  };

  // What `pack` made for an equal layer and `variant`, or makes now. The
  // variant must decide T.
  template <typename T>
  std::shared_ptr<const T> Get(const Layer& layer, absl::string_view variant,
                               absl::FunctionRef<Packed()> pack) {
    return std::static_pointer_cast<const T>(GetAny(layer, variant, pack));
  }

  size_t bytes() const;

 private:
  // Tensors go by their address, and single numbers by their value.
  using Key = std::tuple<std::string, absl::InlinedVector<int64_t, 40>,
                         Channels, Channels>;
  struct Entry {
    EncodedWeight source;  // Keeps the addresses in the key from being reused.
    Packed packed;
  };

  static Key KeyOf(const Layer& layer, absl::string_view variant);
  std::shared_ptr<const void> GetAny(const Layer& layer,
                                     absl::string_view variant,
                                     absl::FunctionRef<Packed()> pack);

  mutable std::mutex mutex_;  // Guards what follows.
  absl::flat_hash_map<Key, std::weak_ptr<const Entry>> entries_;
};

// The weights of `layer` times its factors, contiguous and with the output
// channels first, even if it is transposed.
at::Tensor FloatWeights(const Layer& layer);

// Its integer_scales, which it must have, times its factors.
std::vector<float> IntegerScales(const Layer& layer);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_WEIGHT_CACHE_H_
