// The tensors of an archive. They lie in two groups: parameters and persistent
// buffers are "weights", and the rest "constants". These functions may throw.

#ifndef GRAFT_MODEL_PT2_PAYLOADS_H_
#define GRAFT_MODEL_PT2_PAYLOADS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/io/json.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/io/zip_writer.h"

namespace graft::pt2 {

using Tensors = absl::flat_hash_map<std::string, at::Tensor>;

// Reads both groups of the program called `program`, in the layout of any
// release. Tensors that shared a storage still do.
absl::StatusOr<Tensors> ReadPayloads(const ZipReader& zip,
                                     absl::string_view program);

struct StoredTensor {
  enum class Kind : uint8_t {
    kParameter,
    kBuffer,
    kNonPersistentBuffer,
    kConstant,
  };

  bool is_weight() const { return kind <= Kind::kBuffer; }
  Json Meta(int64_t offset) const;

  std::string name;
  at::Tensor tensor;  // Storable().
  Kind kind = Kind::kConstant;
  bool requires_grad = false;
};

// Writes each storage once, and only the part that its tensors reach unless
// `whole_storages`.
absl::Status WritePayloads(const std::vector<StoredTensor>& tensors,
                           bool whole_storages, ZipWriter& zip);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_PAYLOADS_H_
