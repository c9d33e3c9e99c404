#include "graft/rewriter/patience.h"

#include <utility>
#include <vector>

#include "absl/hash/hash.h"

namespace graft {
namespace {

// Any rules get this many rounds and rewrites.
constexpr int kBaseRounds = 100;
constexpr int64_t kBaseRewrites = 1000;
constexpr int64_t kRewritesPerNode = 20;
// Those that seem to make progress get these too. Erased nodes keep some of
// their memory, which is why there is a limit at all.
constexpr int64_t kFurtherRoundsPerNode = 4;
constexpr int64_t kFurtherRewrites = 1'000'000;
// Most rules have settled by this round, so looking for a cycle starts here.
constexpr int kFirstSampledRound = 8;

// Equal for graphs that differ only in names.
size_t FormOf(const Graph& graph) {
  std::vector<int64_t> positions(graph.value_id_limit());
  int64_t next = 0;
  size_t form = 0;
  const auto add = [&](const Argument& argument) {
    const Argument nameless = argument.MapValues([&](const Value* value) {
      return Argument(Argument::List{"%", positions[value->id()]});
    });
    form = absl::HashOf(form, nameless.ToString());
  };
  for (const Node* node : graph.AllNodes()) {
    const Payload* payload = node->attribute().payload.get();
    form = payload != nullptr ? absl::HashOf(form, payload)
                              : absl::HashOf(form, node->target());
    for (const Argument& argument : node->args()) add(argument);
    for (const NamedArgument& named : node->kwargs()) add(named.argument);
    for (const Value* result : node->results())
      positions[result->id()] = next++;
  }
  return form;
}

}  // namespace

Patience::Patience(const Graph& graph, const RewriteOptions& options)
    : graph_(graph),
      options_(options),
      first_size_(static_cast<int64_t>(graph.num_nodes())),
      largest_size_(graph.num_nodes()) {}

bool Patience::AllowsRound() {
  // A sample costs less than the rewrites since the last one did.
  if (rounds_ >= kFirstSampledRound && rewrites_ >= next_sample_) {
    repeats_ |= !forms_.insert(FormOf(graph_)).second;
    next_sample_ = rewrites_ + static_cast<int64_t>(graph_.num_nodes() / 8) + 1;
  }
  const int64_t further = endless() ? 0 : kFurtherRoundsPerNode * first_size_;
  if (rounds_ >=
      (options_.max_rounds ? *options_.max_rounds : kBaseRounds + further)) {
    return false;
  }
  ++rounds_;
  return true;
}

bool Patience::AllowsRewrite() const {
  if (options_.max_rewrites) return rewrites_ < *options_.max_rewrites;
  const int64_t beyond =
      rewrites_ - kBaseRewrites - kRewritesPerNode * first_size_;
  return beyond < 0 ||
         (!endless() && (options_.max_rounds || beyond < kFurtherRewrites));
}

void Patience::CountRewrite() {
  ++rewrites_;
  if (graph_.num_nodes() <= largest_size_) return;
  largest_size_ = graph_.num_nodes();
  last_growth_ = rounds_;
}

bool Patience::KeepsGrowing() const {
  return std::cmp_greater(largest_size_, 2 * first_size_ + kBaseRounds / 2) &&
         rounds_ > 1 && last_growth_ + 2 >= rounds_;
}

}  // namespace graft
