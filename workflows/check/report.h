#ifndef GRAFT_WORKFLOWS_CHECK_REPORT_H_
#define GRAFT_WORKFLOWS_CHECK_REPORT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace graft {

// Inputs on which a replacement differs from its pattern.
struct Counterexample {
  enum class Kind : uint8_t {
    kFailure,  // The replacement fails where the pattern runs.
    kWrites,   // They leave an input in different states.
    kDType,
    kShape,
    kValues,
    kAliasing,
  };

  Kind kind = Kind::kValues;
  // "result 0 is inf in the pattern and 100.0 in the replacement".
  std::string difference = {};
  // A whole program that shows it in stock PyTorch.
  std::string python = {};
};

// How much was tried.
struct CheckCoverage {
  int trials = 0;  // Sets of inputs on which both sides were compared.
  int forms = 0;   // Different graphs of the pattern among them.
  std::set<int64_t> ranks = {};
  std::set<std::string> dtypes = {};  // As in graph text.
  // For each kind of input, such as "empty" or "nan", the trials that had one.
  // Every kind is listed, so 0 shows what the rule's conditions kept out.
  std::map<std::string, int> kinds = {};
};

struct CheckReport {
  // True if it was tested, and no difference was found. That is no proof.
  bool holds() const { return !counterexample && untested.empty(); }

  std::string rule = {};
  std::optional<Counterexample> counterexample = {};  // The smallest found.
  std::string untested = {};  // Why it could not be tested; else empty.
  CheckCoverage tried = {};
  std::vector<std::string> assumes = {};  // What the inputs were kept to.
  std::vector<std::string> notes = {};    // What the verdict leaves out.
};

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_CHECK_REPORT_H_
