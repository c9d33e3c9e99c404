#include "graft/ir/traits.h"

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/traits_text.h"

namespace graft {
namespace {

// The headings of traits.txt, in the order of Trait.
constexpr auto kHeadings =
    std::to_array<absl::string_view>({"pointwise",
                                      "random",
                                      "unannotated_effects",
                                      "returns_argument",
                                      "rewrites_elements",
                                      "reshapes_in_place",
                                      "keeps_statistics",
                                      "compares_identity",
                                      "reveals_identity",
                                      "static_shapes",
                                      "keeps_rank",
                                      "view_or_query",
                                      "asks_for_shape",
                                      "fill",
                                      "reads_number",
                                      "converts",
                                      "ambient",
                                      "assertion",
                                      "primitive",
                                      "branch",
                                      "wrapper",
                                      "affine",
                                      "attention",
                                      "average",
                                      "batched_matmul",
                                      "dropout",
                                      "layer_norm",
                                      "sigmoid",
                                      "softmax"});
static_assert(kHeadings.size() == static_cast<size_t>(Trait::kSoftmax) + 1);

struct Table {
  Table() {
    size_t trait = 0;
    for (absl::string_view line : absl::StrSplit(kTraitsText, '\n')) {
      if (absl::ConsumePrefix(&line, "[") && absl::ConsumeSuffix(&line, "]")) {
        trait = absl::c_find(kHeadings, line) - kHeadings.begin();
        continue;
      }
      for (const absl::string_view word : absl::StrSplit(
               line.substr(0, line.find('#')), ' ', absl::SkipEmpty())) {
        std::string name = absl::StrContains(word, '.')
                               ? std::string(word)
                               : absl::StrCat("aten.", word);
        by_name[name].Add(static_cast<Trait>(trait));
        by_trait.at(trait).push_back(std::move(name));
      }
    }
  }

  absl::flat_hash_map<std::string, Traits> by_name;
  std::array<std::vector<std::string>, kHeadings.size()> by_trait;
};

const Table& TheTable() {
  static const absl::NoDestructor<Table> kTable;
  return *kTable;
}

}  // namespace

absl::string_view FunctionalName(absl::string_view op) {
  // Python's `operator.and_` and TorchScript's `__is__` work on no tensor in
  // place.
  if (absl::EndsWith(op, "__") || absl::StartsWith(op, "operator.")) return op;
  return absl::StripSuffix(op, "_");
}

std::string InPlaceName(absl::string_view op) {
  return absl::StrCat(FunctionalName(op), "_");
}

Traits ListedTraits(absl::string_view op, absl::string_view target) {
  const auto& by_name = TheTable().by_name;
  Traits traits;
  for (const absl::string_view name : {FunctionalName(op), op, target}) {
    if (const auto listed = by_name.find(name); listed != by_name.end())
      traits.Add(listed->second);
  }
  return traits;
}

absl::Span<const std::string> OperatorsListedAs(Trait trait) {
  return TheTable().by_trait[static_cast<size_t>(trait)];
}

}  // namespace graft
