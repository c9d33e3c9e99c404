#include "graft/model/kernel_check.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/graph.h"
#include "graft/rewriter/declared_schemas.h"

namespace graft {
namespace {

absl::Status NoKernel(const Node& node, absl::string_view why) {
  return absl::UnimplementedError(absl::StrCat(
      "the declared operator ", node.target(), " has no kernel; ", why));
}

// The schemas of the loaded overloads of `name`.
std::set<std::string> Overloads(const std::string& name) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::set<std::string> overloads;
  for (const c10::OperatorName& other : dispatcher.getAllOpNames()) {
    if (other.name != name) continue;
    if (const auto handle = dispatcher.findSchema(other)) {
      overloads.insert(c10::toString(handle->schema()));
    }
  }
  return overloads;
}

}  // namespace

absl::Status CheckKernel(const Node& node) {
  const std::optional<OperatorDeclaration> declaration = DeclarationOf(node);
  if (!declaration) return absl::OkStatus();
  const std::string name = absl::StrReplaceAll(node.op(), {{".", "::"}});
  const std::string overload = node.target().substr(node.op().size() + 1);
  const std::optional<c10::OperatorHandle> handle =
      c10::Dispatcher::singleton().findSchema(
          {name, overload == "default" ? "" : overload});
  if (!handle ||
      !SameSignature(*node.schema(),
                     *node.parent()->graph().schemas().Find(node.target()))) {
    const std::set<std::string> overloads = Overloads(name);
    return NoKernel(node,
                    overloads.empty()
                        ? "load a library that implements it (--op-library)"
                        : absl::StrCat("the model calls ", declaration->schema,
                                       ", but the library has ",
                                       absl::StrJoin(overloads, " and ")));
  }
  if (handle->hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)) {
    return absl::OkStatus();
  }
  return NoKernel(node, "its library defines it, but not for the CPU");
}

}  // namespace graft
