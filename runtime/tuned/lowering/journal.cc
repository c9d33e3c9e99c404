#include "graft/runtime/tuned/lowering/journal.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

namespace graft::tuned {

void Journal::Save(void* start, size_t bytes) {
  char* first = static_cast<char*>(start);
  bytes_.insert(bytes_.end(), first, first + bytes);
  runs_.push_back({first, bytes});
}

void Journal::Save(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return;
  Hold(tensor);
  Save(tensor.data_ptr(),
       at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                        tensor.itemsize()));
}

void Journal::Undo(const Mark& mark) {
  size_t end = bytes_.size();
  for (size_t i = runs_.size(); i > mark.runs; --i) {
    const Run& run = runs_[i - 1];
    end -= run.bytes;
    std::memcpy(run.start, bytes_.data() + end, run.bytes);
  }
  Forget(mark);
}

void Journal::Forget(const Mark& mark) {
  runs_.resize(mark.runs);
  bytes_.resize(mark.bytes);
  tensors_.resize(mark.tensors);
}

}  // namespace graft::tuned
