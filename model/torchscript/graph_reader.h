#ifndef GRAFT_MODEL_TORCHSCRIPT_GRAPH_READER_H_
#define GRAFT_MODEL_TORCHSCRIPT_GRAPH_READER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/type_table.h"

namespace graft {

// The name of the get_attr that yields the root module itself.
inline constexpr char kSelfAttribute[] = "<self>";

// What is known of a module's methods. Freezing leaves them as Specialize()
// would.
enum class Code : uint8_t { kAny, kSpecialized };

// The callable methods of `root` as graft's graphs, `forward` first. Their
// attributes are the values that `root` holds, and their constants are what
// `constants` makes of the originals. May throw.
absl::StatusOr<std::vector<Method>> ReadMethods(const ScriptObject& root,
                                                Code code,
                                                StateCopier& constants,
                                                TypeTable& types);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_GRAPH_READER_H_
