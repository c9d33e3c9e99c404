#ifndef GRAFT_MODEL_PT2_VALUE_READER_H_
#define GRAFT_MODEL_PT2_VALUE_READER_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/remainder.h"

namespace graft::pt2 {

// The values of one of an archive's graphs: their types, and what each name
// stands for. A nested graph has names of its own. May throw.
class ValueReader {
 public:
  // A value that an input or a node defines. The name of a None is empty.
  struct Definition {
    std::string name;
    Type type;
  };

  // `guessed` lists the parts of types that graft made up when it saved.
  ValueReader(const Json& graph, const Json& guessed, Remainder& remainder)
      : graph_(graph), guessed_(guessed), remainder_(remainder) {}

  // The values that `argument` defines: one, or those of a list.
  absl::StatusOr<std::vector<Definition>> Definitions(const Json& argument);
  absl::StatusOr<Definition> OnlyDefinition(const Json& argument);

  absl::Status Bind(const std::string& name, const Argument& meaning);
  // The same, and keeps any symbolic expression that the archive has for it.
  absl::Status Define(const std::string& name, Value* value);

  absl::StatusOr<Argument> Lookup(const std::string& name) const;
  absl::StatusOr<Argument> Read(const Json& argument) const;

  // The archive's TensorMeta for the tensor called `name`, or null.
  const Json* Meta(const std::string& name) const;

 private:
  absl::StatusOr<Type> TensorType(const std::string& name);
  Dim ReadDim(const Json& sym_int);
  void ForgetGuesses(Definition& definition) const;

  const Json& graph_;
  const Json& guessed_;
  Remainder& remainder_;
  absl::flat_hash_map<std::string, Argument> meanings_;
  absl::flat_hash_map<std::string, Dim> dims_;  // By spelling; they recur.
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_VALUE_READER_H_
