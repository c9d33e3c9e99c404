// Chooses which layers move from one width to the next.
//
// The noises of different layers add up, nearly. So a stage measures what each
// adds to the output, widens those with the most noise for their cost until the
// budget is met, and then gives back any that turn out not to be needed.

#ifndef GRAFT_QUANTIZER_SEARCH_STAGE_H_
#define GRAFT_QUANTIZER_SEARCH_STAGE_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/quantizer/search/trials.h"

namespace graft::search {

class Stage {
 public:
  // `trials` has started, and must outlive the stage. `from` is not kFloat.
  Stage(Trials& trials, Width from);

  // `base`, with enough of its layers at `from` widened. If no choice meets the
  // budget, the one that comes nearest. One layer always stays quantized.
  absl::StatusOr<Widths> Run(const Widths& base);
  // Widens the layers that make about a third of the noise of those at `from`.
  // False if none is left.
  absl::StatusOr<bool> WidenFurther(Widths& widths);

 private:
  absl::Status Rank();
  double Cost(size_t layer) const;
  absl::StatusOr<bool> Meets(const Widths& widths);
  bool CanWiden(size_t layer, const Widths& widths) const;
  Widths Prefix(Widths widths, size_t count) const;
  absl::StatusOr<Widths> ShortestPrefix(const Widths& base);
  absl::Status GiveBack(const Widths& base, Widths& widths);
  absl::Status AddHeadroom(const Widths& base, Widths& widths);

  Trials& trials_;
  const std::vector<Candidate>& layers_;
  const Width from_;
  const Width to_;
  double elements_ = 0;  // Of all weights.
  // The layers that can be at `from_`; once ranked, the first to widen first.
  std::vector<size_t> order_;
  std::vector<double> noises_;  // Empty until then.
  double median_noise_ = 0;
  std::optional<size_t> spared_;  // From float: the quietest with a weight.
};

}  // namespace graft::search

#endif  // GRAFT_QUANTIZER_SEARCH_STAGE_H_
