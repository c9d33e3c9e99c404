// What torch.save writes: a zip file of a pickle and the storages it refers to.
// These functions may throw; see CatchExceptions().

#ifndef GRAFT_MODEL_TENSORS_TORCH_SAVE_H_
#define GRAFT_MODEL_TENSORS_TORCH_SAVE_H_

#include <ATen/core/ivalue.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/zip_reader.h"

namespace graft {

// Reads tensors, numbers, strings and None, in tuples, lists and dictionaries.
// No code in the file is run, so other classes are read as the data that they
// hold: a named tuple is a tuple, a mapping is a dict, a subclass of Tensor is
// its tensor, and any other object is a dict of its attributes. What only a
// function could rebuild is an error that names it.
absl::StatusOr<c10::IValue> ReadTorchSave(Bytes file);
// The same for a record of another zip file. It may not be compressed again,
// which would square the limit on expansion.
absl::StatusOr<c10::IValue> ReadNestedTorchSave(Bytes record);

// The reverse. torch.load reads the result with weights_only=True.
absl::StatusOr<std::string> WriteTorchSave(const c10::IValue& value);

// Fails if one of PyTorch's zip files says that its tensors are big-endian.
absl::Status CheckByteOrder(const ZipReader& zip);

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_TORCH_SAVE_H_
