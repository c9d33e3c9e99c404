#ifndef GRAFT_RUNTIME_TUNED_LOWERING_FILE_PAGES_H_
#define GRAFT_RUNTIME_TUNED_LOWERING_FILE_PAGES_H_

#include <cstddef>

namespace graft::tuned {

// Stops holding in memory the whole pages of this range that are unchanged
// copies of a mapped file. The content stays what it is: a later read maps them
// again. Does nothing where the system does not say which pages those are.
void ReleaseFilePages(const void* data, size_t bytes);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_LOWERING_FILE_PAGES_H_
