// What graft refuses to read. docs/limits.md explains each figure.

#ifndef GRAFT_MODEL_IO_FILE_LIMITS_H_
#define GRAFT_MODEL_IO_FILE_LIMITS_H_

#include <cstdint>

namespace graft {

// The records of a zip file may add up to this many times its own size, plus
// the allowance.
inline constexpr uint64_t kMaxExpansion = 100;
inline constexpr uint64_t kExpansionAllowance = uint64_t{256} << 20;

inline constexpr int kMaxJsonNesting = 2000;
inline constexpr int64_t kMaxJsonValues = 50'000'000;

inline constexpr int64_t kMaxPickleObjects = 5'000'000;

inline constexpr int64_t kMaxTensorRank = 64;
inline constexpr int64_t kMaxTensorElements = int64_t{1} << 40;

}  // namespace graft

#endif  // GRAFT_MODEL_IO_FILE_LIMITS_H_
