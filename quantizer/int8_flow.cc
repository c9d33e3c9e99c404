#include "graft/quantizer/int8_flow.h"

#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace graft::quantizer {
namespace {

// The reads that could take their tensor as int8.
class Takers {
 public:
  explicit Takers(const Candidates& found) : found_(found) {}

  void Add(absl::Span<const Read> reads) {
    for (const Read& read : reads) {
      const Value* value = found_.sites[read.site].value;
      sites_[{read.reader, value}] = read.site;
    }
  }

  // The one site through which every reader of `value` could take it as int8.
  std::optional<size_t> CommonSite(const Value& value) const {
    std::optional<size_t> common;
    for (const Use& use : value.uses()) {
      if (use.user->Has(Trait::kAsksForShape)) continue;
      const auto site = sites_.find({use.user, &value});
      if (site == sites_.end() || (common && common != site->second)) {
        return std::nullopt;
      }
      common = site->second;
    }
    return common;
  }

 private:
  const Candidates& found_;
  absl::flat_hash_map<std::pair<const Node*, const Value*>, size_t> sites_;
};

// The reads of each layer whose tensors come from static layers, whoever takes
// its result.
std::vector<std::vector<Read>> PossibleReads(
    const Candidates& found, absl::Span<const Intent> intents,
    absl::FunctionRef<bool(size_t)> has_range) {
  absl::flat_hash_set<const Node*> producers;
  const auto is_offered = [&](const Read& read) {
    return producers.contains(found.sites[read.site].value->node()) &&
           has_range(read.site);
  };
  std::vector<std::vector<Read>> reads(found.layers.size());
  for (size_t i = 0; i < found.layers.size(); ++i) {
    const Candidate& layer = found.layers[i];
    if (intents[i] == Intent::kNotStatic || layer.is_table ||
        (!layer.has_weight() && !absl::c_all_of(layer.inputs, is_offered))) {
      continue;
    }
    reads[i] = layer.inputs;
    // Its result goes back to 16 bits, which only a layer like it widens.
    if (layer.is_half()) continue;
    absl::c_copy_if(layer.residuals, std::back_inserter(reads[i]), is_offered);
    producers.insert(layer.group.last());
  }
  return reads;
}

}  // namespace

Int8Flow TraceInt8(const Candidates& found, absl::Span<const Intent> intents,
                   absl::FunctionRef<bool(size_t site)> has_range) {
  Int8Flow flow = {.reads = PossibleReads(found, intents, has_range),
                   .range_sites = std::vector<size_t>(found.sites.size())};
  absl::c_iota(flow.range_sites, 0);

  // From the outputs back, since a layer's readers come after it.
  Takers takers(found);
  std::vector<std::pair<size_t, size_t>> rearrangements;  // From, to.
  for (size_t i = found.layers.size(); i-- > 0;) {
    const Candidate& layer = found.layers[i];
    std::vector<Read>& reads = flow.reads[i];
    if (reads.empty()) continue;
    if (layer.has_weight()) {
      const bool apart = intents[i] == Intent::kStaticApart;
      takers.Add(absl::MakeConstSpan(reads).subspan(apart ? 1 : 0));
      continue;
    }
    const std::optional<size_t> to =
        takers.CommonSite(*layer.group.last()->result());
    if (!to) {
      reads.clear();
      continue;
    }
    takers.Add(reads);
    if (!layer.is(Role::Kind::kRearrangement)) continue;
    const size_t from = reads[0].site;
    rearrangements.emplace_back(from, *to);
    // What a max pooling discards need not be in range, unless others read it.
    if (found.sites[from].value->sole_user() != nullptr) {
      flow.range_sites[from] = flow.range_sites[*to];
    }
  }
  absl::c_reverse(rearrangements);
  for (const auto& [from, to] : rearrangements) {
    flow.range_sites[to] = flow.range_sites[from];
  }

  for (size_t i = 0; i < found.layers.size(); ++i) {
    std::erase_if(flow.reads[i], [&](const Read& read) {
      const bool is_residual = read.reader != &found.layers[i].base();
      return is_residual && !takers.CommonSite(*found.sites[read.site].value);
    });
  }
  return flow;
}

Int8Flow WidestInt8Flow(const Candidates& found) {
  std::vector<Intent> intents;
  for (const Candidate& layer : found.layers) {
    const bool possible =
        layer.obstacle.empty() && !layer.is(Role::Kind::kRecurrent);
    intents.push_back(possible ? Intent::kStatic : Intent::kNotStatic);
  }
  return TraceInt8(found, intents, [](size_t) { return true; });
}

}  // namespace graft::quantizer
