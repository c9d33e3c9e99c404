// Operators that a user declares, with no kernel at hand.

#ifndef GRAFT_REWRITER_DECLARED_SCHEMAS_H_
#define GRAFT_REWRITER_DECLARED_SCHEMAS_H_

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/ir/node.h"
#include "graft/ir/schema.h"

namespace graft {

struct OperatorDeclaration {
  // In PyTorch's notation: "acme::scaled_relu(Tensor x, float by) -> Tensor".
  // As there, the operator writes and aliases only what its marks say.
  std::string schema;
  // Optional. Graph text with an input for each parameter, whose results have
  // the dtypes and shapes of the operator's; their values play no part. Without
  // it, a rewrite gives a result the type of the value that it replaces.
  std::string results_like = {};
};

// The key of a call's metadata under which a .pt2 keeps the declared schema.
inline constexpr absl::string_view kSchemaKey = "graft.schema";

// A registry to which operators can be added. DispatcherSchemas() is one.
// Thread-safe.
class DeclaredSchemas : public SchemaRegistry {
 public:
  // `base` must outlive it, and its operators come first.
  explicit DeclaredSchemas(const SchemaRegistry& base = CoreSchemas())
      : base_(base) {}

  const Schema* Find(absl::string_view target) const override;

  // Fails if the operator is already known with another signature. It is const
  // because graphs share their registry, and no schema that they use changes.
  absl::Status Declare(const OperatorDeclaration& declaration) const;
  std::optional<OperatorDeclaration> FindDeclaration(
      absl::string_view target) const;

 private:
  struct Entry {
    Schema schema;
    OperatorDeclaration declaration;
  };

  const SchemaRegistry& base_;
  mutable std::mutex mutex_;  // Guards what follows.
  mutable std::map<std::string, Entry, std::less<>> entries_;
};

// How the operator that `node` calls was declared, if it was.
std::optional<OperatorDeclaration> DeclarationOf(const Node& node);

// True if the two agree in their parameters, defaults, results and marks.
bool SameSignature(const Schema& a, const Schema& b);

}  // namespace graft

#endif  // GRAFT_REWRITER_DECLARED_SCHEMAS_H_
