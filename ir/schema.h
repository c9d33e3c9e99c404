#ifndef GRAFT_IR_SCHEMA_H_
#define GRAFT_IR_SCHEMA_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/argument.h"
#include "graft/ir/traits.h"

namespace graft {

// An operator's signature, as data.
struct Schema {
  // A parameter or a result.
  struct Slot {
    std::string name = {};
    std::string type = {};  // Without alias marks: "Tensor?", "SymInt[2]".
    std::optional<Argument> default_value = {};
    bool keyword_only = false;
    // Slots that share a set may share memory; "*" is anything in a container.
    std::vector<std::string> alias_sets = {};
    bool written = false;
  };

  // The position of the parameter called `name`.
  std::optional<size_t> IndexOf(absl::string_view name) const;
  // True if it writes any parameter, and if the first is all that it writes.
  bool Writes() const;
  bool IsInPlace() const;

  std::string target = {};  // "aten.add.Tensor"; no overload is ".default".
  std::vector<Slot> parameters = {};
  std::vector<Slot> results = {};
  bool variadic = false;  // Takes further positional arguments.
  // ParseSchema() gives those of traits.txt, and a registry adds PyTorch's
  // tags.
  Traits traits = {};
};

// Parses PyTorch's notation:
//   aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1)
//       -> Tensor(a!)
absl::StatusOr<Schema> ParseSchema(absl::string_view text);

// Where a graph looks its operators up. Thread-safe.
class SchemaRegistry {
 public:
  virtual ~SchemaRegistry() = default;

  // The schema of `target`, valid as long as the registry; null if unknown.
  virtual const Schema* Find(absl::string_view target) const = 0;
};

// The common ATen operators and `quantized_decomposed`, built in for programs
// without LibTorch. DispatcherSchemas() in model/ knows every operator.
const SchemaRegistry& CoreSchemas();

}  // namespace graft

#endif  // GRAFT_IR_SCHEMA_H_
