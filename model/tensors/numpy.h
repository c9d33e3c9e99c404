#ifndef GRAFT_MODEL_TENSORS_NUMPY_H_
#define GRAFT_MODEL_TENSORS_NUMPY_H_

#include <ATen/core/Tensor.h>

#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/tensors/safetensors.h"

namespace graft {

// Reads what numpy.save writes, in either byte order and in C or Fortran order,
// as a contiguous tensor. May throw; see CatchExceptions().
absl::StatusOr<at::Tensor> ReadNpy(const Bytes& file);

// The same for numpy.savez, whose unnamed "arr_0" is keyed by position, "0".
absl::StatusOr<TensorsByName> ReadNpz(const ZipReader& zip);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_NUMPY_H_
