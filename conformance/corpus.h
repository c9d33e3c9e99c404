// Reads a concern's folder: cases/*.textproto, goldens/ and ledger.textproto.

#ifndef GRAFT_CONFORMANCE_CORPUS_H_
#define GRAFT_CONFORMANCE_CORPUS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/conformance/corpus.pb.h"
#include "graft/conformance/golden.pb.h"

namespace graft::conformance {

// A case at one point of its grid.
struct Variant {
  // "conv_bn/bias=True,format=traced", or just the case's name.
  std::string name() const;

  std::string concern = {};  // The folder: "conformance/freezing".
  std::string suite = {};
  std::string case_name = {};
  std::string point = {};
  std::string original = {};
  std::map<std::string, std::string> parameters = {};
  // Those whose condition holds, with the parameters filled in.
  std::vector<Step> steps = {};
  std::optional<KnownFailure> known_failure = {};
};

// The variants of the cases in `text`, which is a Suite.
absl::StatusOr<std::vector<Variant>> ParseSuite(absl::string_view text);
// The variants of every suite of `concern`. Fails if there are none.
absl::StatusOr<std::vector<Variant>> ReadCases(const std::string& concern);

absl::StatusOr<Recording> ReadRecording(const Variant& variant);

// What `outcome`, the result of running `variant`, means for its test: a known
// failure must happen, and any other must not.
absl::Status Judge(const Variant& variant, const absl::Status& outcome);

// Empty if `concern` has no ledger.
absl::StatusOr<Ledger> ReadLedger(const std::string& concern);
// Checks that each row is complete and has a case, and that each original that
// a case names has a row.
absl::Status CheckLedger(const Ledger& ledger,
                         absl::Span<const Variant> variants);

}  // namespace graft::conformance

#endif  // GRAFT_CONFORMANCE_CORPUS_H_
