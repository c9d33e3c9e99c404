#ifndef GRAFT_RUNTIME_TUNED_ZERO_PAGES_H_
#define GRAFT_RUNTIME_TUNED_ZERO_PAGES_H_

#include <c10/core/Storage.h>

namespace graft::tuned {

// A copy of `storage` whose pages of zeros take no memory until they are
// written, as the unfilled rows of a language model's cache are. May throw.
c10::Storage CopyWithoutZeroPages(const c10::Storage& storage);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_ZERO_PAGES_H_
