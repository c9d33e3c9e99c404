#ifndef GRAFT_MODEL_PT2_VALUE_WRITER_H_
#define GRAFT_MODEL_PT2_VALUE_WRITER_H_

#include <ATen/core/ivalue.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/lifting.h"
#include "graft/model/pt2/remainder.h"

namespace graft::pt2 {

// Names and describes the values of a program, which must be declared in the
// order in which PyTorch will read them.
//
// The format wants a full type for every value, but PyTorch relies only on the
// inputs'. What is unknown of any other is made up, and listed in guessed(), so
// that graft does not take it for a fact when it loads the file.
class ValueWriter {
 public:
  explicit ValueWriter(const Remainder& remainder) : remainder_(remainder) {}

  // `sample`, which may be null, supplies an unknown dtype or rank.
  absl::Status DeclareInput(const Value& input, const c10::IValue* sample);
  void DeclareState(const Value& value, const StoredTensor& stored);
  // A result of a call, or a parameter of a nested block.
  absl::Status Declare(const Value& value);

  // Enters a declared value in the tables of the archive's `graph`, and returns
  // the argument that refers to it.
  Json Define(const Value& value, Json& graph) const;
  absl::StatusOr<Json> Write(const Argument& argument) const;

  const std::string& name(const Value& value) const {
    return values_.at(&value).name;
  }
  Identifiers& identifiers() { return identifiers_; }
  const Json& guessed() const { return guessed_; }
  // The symbols that any type mentions.
  const std::set<std::string>& symbols() const { return symbols_; }

 private:
  struct Declared {
    std::string name;
    Type::Kind kind;
    Json meta;  // A TensorMeta, SymInt, SymFloat or SymBool.
  };

  Type::Kind KindOf(const Argument& argument) const;
  Type::Kind GuessKind(const Value& value) const;
  bool Mention(const Expression& expression);
  std::optional<Json> KnownSize(const Dim& dim);
  Json InputSize(const Dim& dim, std::optional<int64_t> sample);
  Json NewSymbol(int64_t hint);
  Json Spell(const Expression& expression) const;
  std::optional<Json> KnownScalar(const Value& value, bool input);
  absl::StatusOr<Json> WriteList(const Argument& argument) const;

  const Remainder& remainder_;
  Identifiers identifiers_;
  absl::flat_hash_map<const Value*, Declared> values_;
  std::set<std::string> symbols_;
  absl::flat_hash_map<std::string, int64_t> hints_;  // By symbol.
  int next_symbol_ = 0;
  Json guessed_ = Json::object();
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_VALUE_WRITER_H_
