#ifndef GRAFT_RUNTIME_TUNED_LOWERING_JOURNAL_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_JOURNAL_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <vector>

namespace graft::tuned {

// What memory held before it was written, so that a call that fails can leave
// nothing changed.
class Journal {
 public:
  struct Mark {
    size_t runs = 0;
    size_t bytes = 0;
    size_t tensors = 0;
  };

  Mark mark() const { return {runs_.size(), bytes_.size(), tensors_.size()}; }

  // Keeps the memory of `tensor` alive as long as what is saved after this.
  void Hold(const at::Tensor& tensor) { tensors_.push_back(tensor); }
  void Save(void* start, size_t bytes);
  // Holds it, and saves all from its first element to its last.
  void Save(const at::Tensor& tensor);

  // Both forget what was saved since `mark`.
  void Undo(const Mark& mark);
  void Forget(const Mark& mark);

 private:
  struct Run {
    char* start;
    size_t bytes;
  };

  std::vector<Run> runs_;
  std::vector<char> bytes_;  // Of one run after another.
  std::vector<at::Tensor> tensors_;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_JOURNAL_H_
