#ifndef GRAFT_MODEL_PT2_REMAINDER_H_
#define GRAFT_MODEL_PT2_REMAINDER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/ir/type.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/expression.h"
#include "graft/model/pt2/input_constraints.h"
#include "graft/model/pt2/tree_spec.h"

namespace graft::pt2 {

// What an archive holds that a Graph has no place for, kept so that a save
// loses nothing. It is empty for a model that no file stands behind.
struct Remainder {
  // A symbolic number: parsed, and as the archive spells it, with its hint.
  struct Symbolic {
    Expression expression;
    Json spelling;
  };
  struct Scalar {
    std::string
        target;  // Of the node that made it, in case its name is reused.
    Symbolic value;
  };
  struct Input {
    Type type;
    Json strides;
    int64_t offset = 0;
  };

  // The program's JSON, less its graph and its signature.
  Json program;
  TreeSpec in_spec;
  // The same, as one level of arguments by name instead of (args, kwargs).
  TreeSpec arguments;
  TreeSpec out_spec;
  InputConstraints constraints;

  absl::flat_hash_map<std::string, Symbolic> sizes;  // By Dim::expression.
  absl::flat_hash_map<std::string, Scalar> scalars;  // By value name.
  absl::flat_hash_map<std::string, Input> inputs;    // By value name.
  absl::flat_hash_map<std::string, std::string> module_stacks;  // By layer.
  absl::flat_hash_set<std::string> non_persistent_buffers;
  absl::flat_hash_set<std::string> untrained_parameters;

  // The sample inputs as they came, if graft could not write them again.
  Bytes sample_record;
  std::map<std::string, Bytes> extra_files;
  // What else the archive offers, which a save would lose: "the program 'x'".
  std::vector<std::string> other_contents;
  // The device that it was exported on, if that is not the CPU.
  std::string device;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_REMAINDER_H_
