#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "graft/ir/core_schemas_text.h"
#include "graft/ir/schema.h"

namespace graft {
namespace {

class CoreRegistry : public SchemaRegistry {
 public:
  CoreRegistry() {
    for (absl::string_view line : absl::StrSplit(kCoreSchemasText, '\n')) {
      const std::pair<absl::string_view, absl::string_view> parts =
          absl::StrSplit(line, '#');
      if (parts.first.empty()) continue;
      Schema schema = ParseSchema(parts.first).value();
      for (const auto& [tag, trait] :
           {std::pair("pointwise", Trait::kPointwise),
            std::pair("random", Trait::kRandom),
            std::pair("unannotated", Trait::kUnannotatedEffects)}) {
        if (absl::StrContains(parts.second, tag)) schema.traits.Add(trait);
      }
      std::string target = schema.target;
      schemas_.emplace(std::move(target), std::move(schema));
    }
  }

  const Schema* Find(absl::string_view target) const override {
    auto found = schemas_.find(target);
    return found == schemas_.end() ? nullptr : &found->second;
  }

 private:
  absl::flat_hash_map<std::string, Schema> schemas_;
};

}  // namespace

const SchemaRegistry& CoreSchemas() {
  static const absl::NoDestructor<CoreRegistry> kRegistry;
  return *kRegistry;
}

}  // namespace graft
