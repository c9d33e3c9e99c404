#include "graft/quant_patterns/operator.h"

#include <cstddef>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"

namespace graft {
namespace {

// "aten.relu" for "aten.relu_.default". A Python function keeps its name.
absl::string_view FunctionName(const Node& node) {
  absl::string_view name = node.target();
  if (node.schema() == nullptr && !absl::StartsWith(name, "aten.") &&
      !absl::StartsWith(name, "quantized.")) {
    return name;
  }
  return FunctionalName(name.substr(0, name.find('.', name.find('.') + 1)));
}

// The name that PyTorch exports a class under: "torch.nn.Conv2d" for
// "torch.nn.modules.conv.Conv2d".
std::string PublicName(absl::string_view name) {
  if (!absl::StartsWith(name, "torch.")) return std::string(name);
  if (const size_t modules = name.find(".modules.");
      modules != absl::string_view::npos) {
    return absl::StrCat(name.substr(0, modules), name.substr(name.rfind('.')));
  }
  return absl::StrReplaceAll(name,
                             {{".observer.", "."}, {".fake_quantize.", "."}});
}

}  // namespace

bool Operator::Matches(const Node& node) const {
  switch (kind) {
    case Kind::kFunction:
      return node.kind() == NodeKind::kCallFunction &&
             FunctionName(node) == name;
    case Kind::kModule:
      return node.kind() == NodeKind::kCallModule &&
             absl::c_any_of(node.ancestry(), [&](const std::string& ancestor) {
               return ancestor == name || PublicName(ancestor) == name;
             });
    case Kind::kMethod:
      return node.kind() == NodeKind::kCallMethod && node.target() == name &&
             (!argument || node.arg(1) == Argument(*argument));
  }
  return false;
}

std::string Operator::ToString() const {
  if (kind == Kind::kFunction) return name;
  if (kind == Kind::kModule) return absl::StrCat(name, "()");
  if (!argument) return absl::StrCat(".", name);
  return absl::StrCat(".", name, "(", DTypeName(*argument), ")");
}

std::optional<Operator> OperatorOf(const Node& node) {
  if (node.kind() == NodeKind::kCallFunction) {
    return Operator::Function(FunctionName(node));
  }
  if (node.kind() == NodeKind::kCallMethod) {
    return Operator::Method(node.target());
  }
  if (node.kind() == NodeKind::kCallModule) {
    return Operator::Module(node.ancestry().empty()
                                ? node.target()
                                : PublicName(node.ancestry().front()));
  }
  return std::nullopt;
}

}  // namespace graft
