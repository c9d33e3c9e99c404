#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_CHANNELS_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_CHANNELS_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/hash/hash.h"

namespace graft::tuned {

// A number for each channel of a layer, or none. Immutable. To copy or hash it
// reads no number, and neither does a comparison with a copy.
class Channels {
 public:
  Channels() = default;
  explicit Channels(std::vector<float> values) {
    if (values.empty()) return;
    values_ = std::make_shared<const std::vector<float>>(std::move(values));
    hash_ = absl::HashOf(bytes());
  }

  bool empty() const { return values_ == nullptr; }
  // Null if it is empty.
  const float* data() const { return empty() ? nullptr : values_->data(); }
  const std::vector<float>& values() const {
    static const absl::NoDestructor<std::vector<float>> kNone;
    return empty() ? *kNone : *values_;
  }

  bool operator==(const Channels& other) const {
    return values_ == other.values_ || bytes() == other.bytes();
  }
  template <typename H>
  friend H AbslHashValue(H state, const Channels& channels) {
    return H::combine(std::move(state), channels.hash_);
  }

 private:
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(data()),
            values().size() * sizeof(float)};
  }

  std::shared_ptr<const std::vector<float>> values_;
  size_t hash_ = 0;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_CHANNELS_H_
