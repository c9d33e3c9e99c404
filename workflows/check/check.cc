#include "graft/workflows/check/check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/exceptions.h"
#include "graft/workflows/check/comparison.h"
#include "graft/workflows/check/coverage.h"
#include "graft/workflows/check/python.h"
#include "graft/workflows/check/runner.h"
#include "graft/workflows/check/shrinking.h"
#include "graft/workflows/check/variation.h"

namespace graft {
namespace checking {
namespace {

// Effort is counted in calls and not in seconds, so that a busy machine gives
// the same report.
constexpr int64_t kWorkForEachTrial = 150;
constexpr int64_t kLeastWork = 100'000;
constexpr int64_t kWorkOfShrinking = 60'000;
constexpr int64_t kWorkOfAnAttempt = 5;
// Changes to an example that meet no further condition, before it is dropped.
constexpr int kPatience = 40;
constexpr size_t kSeedsForEachForm = 24;
constexpr int64_t kLargestSeed = 1024;  // In elements.

struct Candidate {
  Theme theme;
  Example example = {};
};

// One form, with admitted examples to make others from.
struct Site {
  Runner runner;
  std::vector<double> named;
  std::vector<Candidate> seeds = {};
};

// What became of one example: a rejection, or else a verdict.
struct Attempt {
  std::optional<Rejection> rejection = {};
  Verdict verdict = {};
  std::vector<Type> types = {};
};

// An empty tensor or a NaN would hide most differences in its descendants.
bool IsGoodSeed(const Example& example) {
  int64_t count = 0;
  for (const Operand& operand : example) {
    for (const TensorSpec& tensor : operand.tensors) {
      count += std::ssize(tensor.elements);
      if (tensor.elements.empty() ||
          !absl::c_all_of(tensor.elements, [](double element) {
            return std::abs(element) <= kModerateLimit;
          })) {
        return false;
      }
    }
  }
  return count <= kLargestSeed;
}

// Odd inputs draw many warnings from LibTorch, and none is about the rule.
class Silence : public c10::WarningHandler {
 public:
  void process(const c10::Warning& /*warning*/) override {}
};

class Search {
 public:
  Search(const Rule& rule, const CheckOptions& options)
      : rule_(rule), options_(options), dice_(options.seed) {
    report_.rule = rule.name;
    for (const auto& [name, capture] : rule.assumes) {
      report_.assumes.push_back(
          capture.empty() ? name : absl::StrCat(name, "(%", capture, ")"));
    }
  }

  absl::StatusOr<CheckReport> Run() && {
    const int64_t budget =
        std::max(kLeastWork, kWorkForEachTrial * options_.trials);
    int64_t exploring = 0;
    while (!IsDone() && work_ < budget) {
      if (options_.progress) {
        options_.progress("checking", report_.tried.trials, options_.trials);
      }
      const int64_t before = work_;
      if (seeded_.empty() || (dice_.Chance(0.2) && 2 * exploring < work_)) {
        ABSL_RETURN_IF_ERROR(Explore());
        if (!seeded_.empty()) exploring += work_ - before;
      } else {
        ABSL_RETURN_IF_ERROR(Exploit());
      }
    }
    Conclude();
    return std::move(report_);
  }

 private:
  bool IsDone() const {
    return report_.counterexample || report_.tried.trials >= options_.trials;
  }

  absl::StatusOr<Site*> ChooseSite() {
    ABSL_ASSIGN_OR_RETURN(Form form, ChooseForm(rule_.pattern, dice_));
    work_ += std::ssize(form.calls);
    const std::string key = PrintGraph(form.graph);
    if (const auto known = sites_.find(key); known != sites_.end()) {
      return &known->second;
    }
    std::vector<double> named = NamedNumbers(rule_.pattern, form);
    ABSL_ASSIGN_OR_RETURN(Runner runner, Runner::Create(std::move(form)));
    return &sites_.emplace(key, Site{std::move(runner), std::move(named)})
                .first->second;
  }

  // What suits one form mostly suits another, under the same names.
  Candidate Borrow(const Site& lender, const Site& site) {
    const Candidate& seed = dice_.Pick(lender.seeds);
    const std::vector<Slot>& lent = lender.runner.form().slots;
    Candidate candidate = {.theme = seed.theme};
    for (const Slot& slot : site.runner.form().slots) {
      Operand& operand = candidate.example.emplace_back();
      for (size_t i = 0; i < lent.size(); ++i) {
        if (lent[i].value->name() == slot.value->name() &&
            lent[i].type == slot.type &&
            lent[i].takes_number == slot.takes_number) {
          operand = seed.example[i];
          operand.alias_of.reset();
        }
      }
    }
    return candidate;
  }

  // Guesses a fresh example, then changes it for as long as that meets more of
  // the rule's conditions.
  absl::Status Explore() {
    const absl::StatusOr<Site*> chosen = ChooseSite();
    if (!chosen.ok()) {
      work_ += kWorkForEachTrial;
      unrunnable_ = chosen.status().message();
      return absl::OkStatus();
    }
    Site& site = **chosen;
    Candidate best = !seeded_.empty() && dice_.Chance(0.4)
                         ? Borrow(*dice_.Pick(seeded_), site)
                         : Candidate{.theme = Theme::Draw(site.named, dice_)};
    ABSL_ASSIGN_OR_RETURN(std::optional<Rejection> nearest, Try(site, best));
    for (int idle = 0;
         nearest && nearest->unmet != kDoesNotRun && idle < kPatience; ++idle) {
      Candidate next = best;
      Vary(nearest->blamed, dice_, next.theme, next.example);
      ABSL_ASSIGN_OR_RETURN(std::optional<Rejection> rejection,
                            Try(site, next));
      if (rejection && rejection->unmet > nearest->unmet) continue;
      if (rejection && rejection->unmet < nearest->unmet) idle = 0;
      nearest = std::move(rejection);
      best = std::move(next);
    }
    return absl::OkStatus();
  }

  absl::Status Exploit() {
    Site& site = *dice_.Pick(seeded_);
    Candidate candidate = dice_.Pick(site.seeds);
    for (int changes = dice_.OneOf({1, 1, 2, 2, 3}); changes > 0; --changes) {
      Vary({}, dice_, candidate.theme, candidate.example);
    }
    return Try(site, candidate).status();
  }

  absl::StatusOr<Verdict> Judge(Instance& instance, const Example& example) {
    using enum Counterexample::Kind;
    ABSL_ASSIGN_OR_RETURN(Verdict verdict,
                          Compare(instance, example, options_.strict_aliasing));
    const auto& found = verdict.counterexample;
    if (!options_.with_rewriter || !found ||
        (found->kind != kFailure && found->kind != kWrites &&
         found->kind != kAliasing)) {
      return verdict;
    }
    needs_rewriter_ = true;
    ABSL_ASSIGN_OR_RETURN(const bool replaced, ApplyRewriter(rule_, instance));
    if (!replaced) return Verdict();
    return Compare(instance, example, options_.strict_aliasing);
  }

  absl::StatusOr<Attempt> Evaluate(const Site& site, Candidate& candidate,
                                   bool with_python = false) {
    work_ += kWorkOfAnAttempt;
    const auto rejected = [](int unmet, absl::string_view reason) {
      return Attempt{.rejection = Rejection{.unmet = unmet,
                                            .reason = std::string(reason)}};
    };
    Example& example = candidate.example;
    absl::StatusOr<std::vector<Type>> types =
        site.runner.Complete(candidate.theme, dice_, example, work_);
    if (!types.ok()) return rejected(kDoesNotRun, types.status().message());
    ABSL_ASSIGN_OR_RETURN(Admission admission,
                          Instantiate(rule_, unconditional_, site.runner.form(),
                                      example, *types));
    if (!admission.instance) {
      return Attempt{.rejection = std::move(admission.rejection)};
    }
    absl::StatusOr<Verdict> verdict = Judge(*admission.instance, example);
    if (absl::IsUnimplemented(verdict.status())) {
      unrunnable_ = verdict.status().message();
      work_ += kWorkForEachTrial;
      return rejected(kDoesNotRun, unrunnable_);
    }
    ABSL_RETURN_IF_ERROR(verdict.status());
    work_ += verdict->runs * std::ssize(site.runner.form().calls);
    if (!verdict->skipped.empty()) return rejected(0, verdict->skipped);
    if (auto& found = verdict->counterexample; found && with_python) {
      found->python = ToPython(*admission.instance, example, found->kind);
    }
    return Attempt{.verdict = *std::move(verdict), .types = *std::move(types)};
  }

  // Evaluates a candidate, and enters it in the report.
  absl::StatusOr<std::optional<Rejection>> Try(Site& site,
                                               Candidate& candidate) {
    ABSL_ASSIGN_OR_RETURN(Attempt attempt, Evaluate(site, candidate));
    if (attempt.rejection) {
      if (!nearest_ || attempt.rejection->unmet < nearest_->unmet) {
        nearest_ = attempt.rejection;
      }
      return std::move(attempt.rejection);
    }
    CountTrial(site.runner.form(), candidate.example, attempt.types,
               report_.tried);
    needs_copy_ |= attempt.verdict.needs_copy;
    KeepAsSeed(site, candidate);
    if (const auto& found = attempt.verdict.counterexample) {
      report_.counterexample = Minimize(site, candidate, *found);
    }
    return std::nullopt;
  }

  void KeepAsSeed(Site& site, const Candidate& candidate) {
    if (site.seeds.empty()) {
      seeded_.push_back(&site);
    } else if (!IsGoodSeed(candidate.example)) {
      return;
    }
    // The first stays, as one that no variation has worn down.
    if (site.seeds.size() < kSeedsForEachForm) {
      site.seeds.push_back(candidate);
    } else {
      site.seeds[1 + dice_.Below(kSeedsForEachForm - 1)] = candidate;
    }
  }

  Counterexample Minimize(const Site& site, const Candidate& candidate,
                          Counterexample smallest) {
    const auto still_fails = [&](Example& example, bool with_python) {
      Candidate smaller = {candidate.theme, std::move(example)};
      const absl::StatusOr<Attempt> attempt =
          Evaluate(site, smaller, with_python);
      example = std::move(smaller.example);
      if (!attempt.ok()) return false;
      const auto& found = attempt->verdict.counterexample;
      if (!found || found->kind != smallest.kind) return false;
      if (with_python) smallest = *found;
      return true;
    };
    const int64_t budget = work_ + kWorkOfShrinking;
    Example example = Shrink(candidate.example, [&](Example& smaller) {
      return work_ < budget && still_fails(smaller, /*with_python=*/false);
    });
    still_fails(example, /*with_python=*/true);
    return smallest;
  }

  void Conclude() {
    report_.tried.forms = static_cast<int>(seeded_.size());
    if (report_.tried.trials == 0) {
      report_.untested =
          !unrunnable_.empty() || !nearest_
              ? unrunnable_
              : absl::StrCat(
                    "no inputs were found that it admits; the nearest "
                    "miss: ",
                    nearest_->reason);
      return;
    }
    if (report_.counterexample) return;
    if (!unrunnable_.empty()) {
      report_.notes.push_back("some forms of it were not tested: " +
                              unrunnable_);
    }
    if (report_.tried.trials < options_.trials) {
      report_.notes.push_back(
          "inputs that it admits are hard to find, so there were fewer trials "
          "than were asked for");
    }
    if (needs_rewriter_) {
      report_.notes.emplace_back(
          "on some inputs it is right only because the rewriter refuses the "
          "match or mends it");
    }
    if (needs_copy_) {
      report_.notes.push_back(
          "a result shares memory only in the replacement; the rewriter adds a "
          "copy where that could be seen");
    }
  }

  const Rule& rule_;
  const Pattern unconditional_ = WithoutConditions(rule_.pattern);
  const CheckOptions& options_;
  Dice dice_;
  std::map<std::string, Site> sites_;  // By the text of the form.
  std::vector<Site*> seeded_;
  int64_t work_ = 0;
  std::optional<Rejection> nearest_;
  std::string unrunnable_;
  bool needs_copy_ = false;
  bool needs_rewriter_ = false;
  CheckReport report_;
};

}  // namespace
}  // namespace checking

absl::StatusOr<CheckReport> CheckRule(const Rule& rule,
                                      const CheckOptions& options) {
  if (options.trials < 1 || !rule.replacement) {
    return absl::InvalidArgumentError(
        rule.replacement
            ? "there has to be at least one trial"
            : absl::StrCat("rule ", rule.name, " has no replacement"));
  }
  checking::Silence silence;
  const c10::WarningUtils::WarningHandlerGuard warnings(&silence);
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const absl::Cleanup restore = [&generator, state = generator.get_state()] {
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state);
  };
  absl::StatusOr<CheckReport> report =
      CatchExceptions([&] { return checking::Search(rule, options).Run(); });
  if (!report.ok()) return InContext("rule " + rule.name, report.status());
  return report;
}

}  // namespace graft
