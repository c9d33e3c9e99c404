#ifndef GRAFT_QUANTIZER_CONVERT_H_
#define GRAFT_QUANTIZER_CONVERT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"

namespace graft {

// What became of one fused group.
struct LayerChoice {
  bool is_quantized() const { return precision != proto::Settings::FLOAT; }

  std::string name;                // That of its conv, say.
  std::vector<std::string> fused;  // All of its layers, `name` first.
  Precision precision = proto::Settings::FLOAT;
  std::string reason = {};      // Why it is in float.
  int64_t weight_elements = 0;  // 0 for an add, a cat or a pooling.
  // The names of the nearest choices whose results it reads.
  std::vector<std::string> reads = {};
  int weight_bits = 32;    // Of each of those elements, as stored.
  bool is_table = false;   // An embedding.
  bool can_group = false;  // It could be GROUPED.
  // Of a table that is also a layer's weight: that layer, which it follows.
  std::string tied_to = {};
};

struct QuantizedModel {
  // The names of `layers`, by what became of them.
  std::vector<std::string> quantized() const;
  std::vector<std::string> kept_float() const;

  Model model;
  // Every convolution, linear or recurrent layer and embedding; every other
  // call with a large weight; and those without one that are in int8 or that a
  // rule gives a precision. In the model's order.
  std::vector<LayerChoice> layers;
  // With a rule for each of `layers` that could be quantized. It gives the same
  // model again.
  Recipe recipe;
};

// Turns a prepared model into quantized ones. It remembers ranges and quantized
// weights, so a further recipe costs little more than a copy of the graph. Not
// thread-safe.
//
// A tensor is quantized only for a layer that reads it as int8. So a layer in
// float reads float, and the model's outputs are never rounded.
class Converter {
 public:
  // `prepared` and `patterns` must outlive the converter. `statistics` may be
  // empty if no recipe is static, smooths or corrects a bias.
  static absl::StatusOr<Converter> Create(
      const Model& prepared, Statistics statistics,
      const PatternTable& patterns = PatternTable::Default());

  Converter(Converter&& other) noexcept;
  Converter& operator=(Converter&& other) noexcept;
  ~Converter();

  const PatternTable& patterns() const;

  // Gives it the calibration inputs themselves, which a recipe needs if
  // NeedsData(). Call it once at most, before Convert(). It fails, naming the
  // file, if they hold a NaN.
  absl::Status SetData(
      Dataset data,
      std::function<void(absl::string_view stage, size_t done, size_t total)>
          progress = {});

  // Fails with NotFound if a rule selects nothing, with InvalidArgument if one
  // of a rule's settings bears on none of its layers, and with
  // FailedPrecondition if nothing gets quantized.
  absl::StatusOr<QuantizedModel> Convert(const Recipe& recipe);

 private:
  class Impl;
  explicit Converter(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// Fails as Convert() would for a rule that cannot be followed. It needs no
// statistics, so a typo can be found before a long calibration.
absl::Status CheckSelectors(
    const Model& prepared, const Recipe& recipe,
    const PatternTable& patterns = PatternTable::Default());

// Fails if one of the recipe's defaults bears on no layer of this model.
// Convert() lets that pass, so that one recipe can serve many models.
absl::Status CheckDefaults(
    const Model& prepared, const Recipe& recipe,
    const PatternTable& patterns = PatternTable::Default());

// The first of the int8 `layers` whose weights are tiny for one input channel,
// as they are where that channel dwarfs the others and so ruins their rounding.
// It is all that can be known of the error without inputs.
absl::StatusOr<std::optional<std::string>> FindSuspectLayer(
    const Model& prepared, absl::Span<const LayerChoice> layers,
    const PatternTable& patterns = PatternTable::Default());

// One conversion.
absl::StatusOr<QuantizedModel> Convert(
    const Model& prepared, Statistics statistics, const Recipe& recipe = {},
    const PatternTable& patterns = PatternTable::Default());

}  // namespace graft

#endif  // GRAFT_QUANTIZER_CONVERT_H_
