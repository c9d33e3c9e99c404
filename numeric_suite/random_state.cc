#include "graft/numeric_suite/random_state.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>

namespace graft {

RandomState::RandomState() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  state_ = generator.get_state();
}

void RandomState::Restore() const {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(state_);
}

}  // namespace graft
