#include "graft/rewriter/rewriter.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/pattern_plan.h"
#include "graft/matcher/root_index.h"
#include "graft/matcher/search.h"
#include "graft/rewriter/lineage.h"
#include "graft/rewriter/patience.h"
#include "graft/rewriter/substitution.h"

namespace graft {
namespace {

absl::Status CheckRule(const Rule& rule) {
  if (!rule.replacement) {
    return absl::InvalidArgumentError(
        Abridged(absl::StrCat("rule ", rule.name, " has no replacement")));
  }
  if (!rule.principal.empty() && rule.pattern.Find(rule.principal) == nullptr) {
    return absl::InvalidArgumentError(
        Abridged(absl::StrCat("rule ", rule.name, " has no %", rule.principal,
                              " for its principal")));
  }
  for (const auto& [name, capture] : rule.assumes) {
    if (!absl::c_linear_search(kAssumptions, name) ||
        (!capture.empty() && rule.pattern.Find(capture) == nullptr)) {
      return absl::InvalidArgumentError(
          Abridged(absl::StrCat("rule ", rule.name, " assumes ", name, "(%",
                                capture, "), an unknown assumption or value")));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGranted(const Rule& rule, const RewriteOptions& options) {
  std::set<absl::string_view> missing;
  for (const Assumption& assumption : rule.assumes) {
    if (!absl::c_linear_search(options.assume, assumption.name) &&
        !absl::c_linear_search(options.assume, "all")) {
      missing.insert(assumption.name);
    }
  }
  if (missing.empty()) return absl::OkStatus();
  return Refuse(
      absl::StrCat("the rule is off until its assumptions are "
                   "granted: --assume ",
                   absl::StrJoin(missing, ",")));
}

// The edits of one call. It can take them all back.
class Transaction {
 public:
  // With a `lineage`, Replaced::layers may be incomplete.
  Transaction(Graph& graph, const RewriteOptions& options,
              Lineage* lineage = nullptr)
      : graph_(graph), options_(options), lineage_(lineage) {}

  // Runs each Rule::prepare once, and counts the edits.
  absl::Status Prepare(absl::Span<const Rule> rules, int& edits) {
    std::vector<decltype(Rule::prepare)> done = {nullptr};
    for (const Rule& rule : rules) {
      if (absl::c_linear_search(done, rule.prepare)) continue;
      done.push_back(rule.prepare);
      KeepOriginal();
      ABSL_ASSIGN_OR_RETURN(const int made, rule.prepare(graph_));
      edits += made;
    }
    first_new_id_ = graph_.node_id_limit();
    return absl::OkStatus();
  }

  // A fresh analysis may prove more than one that has tracked many edits.
  void Analyze() {
    effects_.reset();
    effects_ = Effects::Tracking(graph_);
  }

  Search StartSearch() const {
    Search search(graph_, &*effects_, options_.max_steps);
    search.ExcludeNewNodes();
    return search;
  }

  // What became of a rule at one root; nothing, if neither part is set.
  struct Outcome {
    std::optional<Replaced> replaced = {};
    std::optional<Refusal> refusal = {};
  };

  // Replaces the first match at `root` that is `wanted` and that `rule` takes.
  absl::StatusOr<Outcome> Try(const Rule& rule, Node* root, Search& search,
                              absl::FunctionRef<bool(const Match&)> wanted) {
    Outcome outcome;
    RewriteLog* log = options_.log;
    if (log != nullptr && log->full()) return outcome;
    absl::Status error;
    const auto visit = [&](const Match& match) {
      if (!wanted(match)) return true;
      KeepOriginal();
      // The matched nodes lose their names when they are erased.
      const std::string label = log != nullptr ? LabelOf(rule, match) : "";
      const absl::Status granted = CheckGranted(rule, options_);
      absl::StatusOr<Replaced> replaced =
          !granted.ok() ? granted
                        : Substitute(rule, match, *effects_,
                                     {options_.infer_types, lineage_});
      if (replaced.ok()) {
        outcome = {.replaced = *std::move(replaced)};
        edited_ = true;
        if (log != nullptr) log->Admit(rule.name, label);
      } else if (IsRefusal(replaced.status())) {
        if (outcome.refusal) return true;
        outcome.refusal = {rule.name, LabelOf(rule, match),
                           Abridged(replaced.status().message())};
      } else if (!IsSkip(replaced.status())) {
        error = InContext(LabelOf(rule, match), replaced.status());
      }
      return error.ok() && !outcome.replaced;
    };
    const size_t size = graph_.num_nodes();
    const absl::Status search_error =
        search.ForEachMatchAt(root, rule.pattern, 0, visit);
    error.Update(search_error);
    if (error.ok() && outcome.replaced) error = ForeseeGrowth(rule, size);
    if (!error.ok()) return InContext(absl::StrCat("rule ", rule.name), error);
    return outcome;
  }

  // Checks the graph, and restores it if that or `status` is an error.
  absl::Status Finish(absl::Status status) {
    effects_.reset();
    if (lineage_ != nullptr) lineage_->Restore(graph_);
    if (status.ok() && edited_) {
      status = InContext("the rewritten graph is invalid", Verify(graph_));
    }
    if (!status.ok() && original_) graph_ = *std::move(original_);
    return Abridged(status);
  }

 private:
  void KeepOriginal() {
    if (options_.restore_on_error && !original_) original_ = graph_.Clone();
  }

  // After the first rewrite by `rule` that added many nodes to the `size` that
  // the graph had: fails at once if its other matches would not fit either.
  absl::Status ForeseeGrowth(const Rule& rule, size_t size) {
    constexpr size_t kMany = 8;
    if (rule.condition || graph_.num_nodes() < size + kMany ||
        !foreseen_.insert(&rule).second) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Match> matches,
        FindMatches(rule.pattern, graph_, {.max_steps = options_.max_steps}));
    const auto others = absl::c_count_if(matches, [&](const Match& match) {
      return match.root()->id() < first_new_id_;
    });
    return CheckGrowth(graph_.num_nodes() +
                       others * (graph_.num_nodes() - size));
  }

  Graph& graph_;
  const RewriteOptions& options_;
  Lineage* lineage_;
  size_t first_new_id_ = graph_.node_id_limit();
  absl::flat_hash_set<const Rule*> foreseen_;
  std::optional<Effects> effects_;
  std::optional<Graph> original_;
  bool edited_ = false;
};

// Remembers where a graph was edited, to say where new matches may start.
class Worklist : public Graph::Listener {
 public:
  explicit Worklist(Graph& graph) : graph_(graph) { graph_.AddListener(this); }
  Worklist(const Worklist&) = delete;
  Worklist& operator=(const Worklist&) = delete;
  ~Worklist() override { graph_.RemoveListener(this); }

  void Inserted(Node* node) override { touched_.push_back(node); }
  void Changed(Node* node) override { touched_.push_back(node); }
  // What loses a reader may no longer leak.
  void Erasing(Node* node) override {
    for (const Value* value : node->operands()) {
      touched_.push_back(value->node());
    }
  }

  // The nodes that read an edited one at fewer than `depth` removes, in program
  // order. Forgets the edits.
  std::vector<Node*> Take(int depth) {
    listed_.resize(graph_.node_id_limit());
    std::vector<Node*> nodes;
    const auto list = [&](Node* node) {
      if (node->erased() || listed_[node->id()]) return;
      listed_[node->id()] = true;
      nodes.push_back(node);
    };
    absl::c_for_each(std::exchange(touched_, {}), list);
    for (size_t done = 0; depth > 1 && done < nodes.size(); --depth) {
      for (const size_t end = nodes.size(); done < end; ++done) {
        for (const Value* result : nodes[done]->results()) {
          for (const Use& use : result->uses()) list(use.user);
        }
      }
    }
    for (const Node* node : nodes) listed_[node->id()] = false;
    absl::c_sort(nodes, ComesBefore);
    return nodes;
  }

 private:
  Graph& graph_;
  std::vector<Node*> touched_;
  std::vector<bool> listed_;  // By node id; all false between calls of Take().
};

class Driver {
 public:
  Driver(absl::Span<const Rule> rules, Graph& graph,
         const RewriteOptions& options, Transaction& transaction)
      : graph_(graph),
        transaction_(transaction),
        worklist_(graph),
        patience_(graph, options) {
    for (const Rule& rule : rules) {
      Tier& tier = tiers_[rule.priority];
      tier.rules.push_back(&rule);
      tier.patterns.push_back(rule.pattern);
      depth_ = std::max(depth_, rule.pattern.plan().depth);
    }
    for (auto& [priority, tier] : tiers_) tier.roots.emplace(tier.patterns);
  }

  absl::Status Run(RewriteReport& report) {
    report.stop = RewriteReport::Stop::kRoundLimit;
    while (patience_.AllowsRound()) {
      const int64_t earlier = patience_.rewrites();
      ABSL_RETURN_IF_ERROR(Visit(worklist_.Take(depth_), report));
      // An edit can also lift a refusal far away, so only a visit to every node
      // shows that the graph has settled.
      if (earlier == patience_.rewrites()) {
        transaction_.Analyze();
        refusals_.clear();
        ABSL_RETURN_IF_ERROR(Visit(graph_.AllNodes(), report));
      }
      if (earlier == patience_.rewrites() && !over_limit_) {
        report.stop = RewriteReport::Stop::kSettled;
        break;
      }
      if (over_limit_) {
        report.stop = RewriteReport::Stop::kRewriteLimit;
        break;
      }
    }
    report.rounds = patience_.rounds();
    report.endless =
        report.stop != RewriteReport::Stop::kSettled && patience_.endless();
    for (auto& [place, refusal] : refusals_) {
      if (!refusal.first->erased()) {
        report.refusals.push_back(std::move(refusal.second));
      }
    }
    return absl::OkStatus();
  }

 private:
  // The rules of one priority.
  struct Tier {
    std::vector<const Rule*> rules;
    std::vector<Pattern> patterns;
    std::optional<RootIndex> roots;
  };

  absl::Status Visit(absl::Span<Node* const> nodes, RewriteReport& report) {
    if (nodes.empty()) return absl::OkStatus();
    Search search = transaction_.StartSearch();
    const auto within_limit = [&](const Match&) {
      over_limit_ = !patience_.AllowsRewrite();
      return !over_limit_;
    };
    for (auto& [priority, tier] : tiers_) {
      for (Node* root : nodes) {
        if (root->erased()) continue;
        for (const size_t index : tier.roots->PatternsAt(*root)) {
          const Rule& rule = *tier.rules[index];
          ABSL_ASSIGN_OR_RETURN(
              Transaction::Outcome outcome,
              transaction_.Try(rule, root, search, within_limit));
          if (over_limit_) return absl::OkStatus();
          if (outcome.refusal) {
            refusals_[{root->id(), &rule}] = {root, *outcome.refusal};
          } else if (outcome.replaced) {
            ++report.fired[rule.name];
            patience_.CountRewrite();
            break;
          }
        }
      }
    }
    return absl::OkStatus();
  }

  Graph& graph_;
  Transaction& transaction_;
  Worklist worklist_;
  std::map<int, Tier, std::greater<>> tiers_;  // By priority.
  int depth_ = 1;                              // Of the deepest pattern.
  Patience patience_;
  bool over_limit_ = false;
  // By the root's id and the rule.
  std::map<std::pair<size_t, const Rule*>, std::pair<const Node*, Refusal>>
      refusals_;
};

absl::Status ReplaceEach(const Rule& rule, absl::Span<const Match> matches,
                         Transaction& transaction, ReplaceReport& report) {
  if (matches.empty()) return absl::OkStatus();
  transaction.Analyze();
  Search search = transaction.StartSearch();
  for (const Match& match : matches) {
    if (std::ranges::any_of(match.nodes(), &Node::erased)) continue;
    // An earlier replacement may have changed its inputs, so it is found anew.
    bool found = false;
    const auto is_same = [&](const Match& current) {
      const bool same = current.nodes() == match.nodes();
      found = found || same;
      return same;
    };
    ABSL_ASSIGN_OR_RETURN(Transaction::Outcome outcome,
                          transaction.Try(rule, match.root(), search, is_same));
    if (outcome.replaced) {
      report.replaced.push_back(*std::move(outcome.replaced));
    } else if (outcome.refusal) {
      report.refusals.push_back(*std::move(outcome.refusal));
    } else if (!found) {
      report.refusals.push_back(
          {rule.name, LabelOf(rule, match),
           "it no longer matches after an earlier replacement"});
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RewriteReport> ApplyRules(absl::Span<const Rule> rules,
                                         Graph& graph,
                                         const RewriteOptions& options) {
  for (const Rule& rule : rules) ABSL_RETURN_IF_ERROR(CheckRule(rule));
  Lineage lineage;
  Transaction transaction(graph, options, &lineage);
  RewriteReport report;
  absl::Status status = transaction.Prepare(rules, report.prepared);
  if (status.ok())
    status = Driver(rules, graph, options, transaction).Run(report);
  ABSL_RETURN_IF_ERROR(transaction.Finish(std::move(status)));
  return report;
}

absl::StatusOr<ReplaceReport> ReplacePattern(const Rule& rule, Graph& graph,
                                             const RewriteOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckRule(rule));
  Transaction transaction(graph, options);
  ReplaceReport report;
  const auto replace = [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(transaction.Prepare({&rule, 1}, report.prepared));
    const absl::StatusOr<std::vector<Match>> matches =
        FindMatches(rule.pattern, graph, {.max_steps = options.max_steps});
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("rule ", rule.name), matches.status()));
    return ReplaceEach(rule, *matches, transaction, report);
  };
  ABSL_RETURN_IF_ERROR(transaction.Finish(replace()));
  return report;
}

}  // namespace graft
