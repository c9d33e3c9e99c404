#ifndef GRAFT_NUMERIC_SUITE_RANDOM_STATE_H_
#define GRAFT_NUMERIC_SUITE_RANDOM_STATE_H_

#include <ATen/core/Tensor.h>

namespace graft {

// The state of LibTorch's generator when this was made. Restoring it between
// two models gives both the same random numbers, which would else count as
// error. May throw.
class RandomState {
 public:
  RandomState();
  void Restore() const;

 private:
  at::Tensor state_;
};

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_RANDOM_STATE_H_
