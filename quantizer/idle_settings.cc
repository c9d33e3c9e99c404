#include "graft/quantizer/idle_settings.h"

#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/quantizer/selection.h"
#include "graft/quantizer/treatment.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

bool IsStatic(const Settings& settings) {
  return settings.precision() == Settings::STATIC_INT8;
}

bool IsInt8(const Settings& settings) {
  return IsStatic(settings) || settings.precision() == Settings::DYNAMIC_INT8;
}

bool IsGrouped(const Settings& settings) {
  return settings.precision() == Settings::GROUPED;
}

bool RoundsByToken(const Candidate& layer, const Settings& settings) {
  return settings.precision() == Settings::DYNAMIC_INT8 && layer.is_linear() &&
         settings.activations().per_token();
}

bool HasInt8Weight(const Candidate& layer, const Settings& settings) {
  return layer.has_weight() && IsInt8(settings);
}

// A scaled input has the range of its extremes, as with MIN_MAX.
bool IsObserved(const Candidate& layer, const Settings& settings) {
  return IsStatic(settings) && !settings.activations().has_range() &&
         (!(Smooths(layer, settings) || EvensChannels(layer, settings)) ||
          settings.activations().observer() == Settings::MIN_MAX);
}

// What some settings ask of a layer. Turning a thing off asks nothing.
using Wish = std::optional<double>;

Wish If(bool asked, double value = 1) {
  return asked ? Wish(value) : std::nullopt;
}

struct Field {
  absl::string_view name;
  absl::string_view needs;
  Wish (*wish)(const Settings&);
  bool (*bears)(const Candidate&, const Settings&);
};

constexpr auto kFields = std::to_array<Field>({
    {"observer", "static int8 without smoothing, per_channel or a given range",
     [](const Settings& s) {
       return If(s.activations().has_observer(), s.activations().observer());
     },
     IsObserved},
    {"percentile", "static int8 with the observer PERCENTILE",
     [](const Settings& s) {
       return If(s.activations().has_percentile(),
                 s.activations().percentile());
     },
     [](const Candidate& layer, const Settings& s) {
       return IsObserved(layer, s) &&
              s.activations().observer() == Settings::PERCENTILE;
     }},
    {"symmetric", "int8",
     [](const Settings& s) { return If(s.activations().symmetric()); },
     [](const Candidate&, const Settings& s) { return IsInt8(s); }},
    {"reduce_range", "int8",
     [](const Settings& s) { return If(s.activations().reduce_range()); },
     [](const Candidate&, const Settings& s) { return IsInt8(s); }},
    {"per_token", "a linear layer in dynamic int8",
     [](const Settings& s) { return If(s.activations().per_token()); },
     RoundsByToken},
    {"range", "a layer with a weight in static int8, without smoothing",
     [](const Settings& s) { return If(s.activations().has_range()); },
     [](const Candidate& layer, const Settings& s) {
       return layer.has_weight() && IsStatic(s) && !Smooths(layer, s);
     }},
    {"per_channel",
     "a linear layer or a convolution that is not transposed, without "
     "smoothing, a given range or per_token; in groups, also a rounding other "
     "than NEAREST",
     [](const Settings& s) { return If(s.activations().per_channel()); },
     [](const Candidate& layer, const Settings& s) {
       return EvensChannels(layer, s) || MayProtectChannels(layer, s);
     }},
    {"bits", "a layer with a weight in integers",
     [](const Settings& s) { return If(s.weights().bits() == 4); },
     [](const Candidate& layer, const Settings& s) {
       return HasInt8Weight(layer, s) || IsGrouped(s);
     }},
    {"group_size", "a linear layer or an embedding in groups",
     [](const Settings& s) {
       return If(s.weights().has_group_size(), s.weights().group_size());
     },
     [](const Candidate&, const Settings& s) { return IsGrouped(s); }},
    {"rounding",
     "a convolution that is not transposed, or a linear layer that shares no "
     "embedding's table, in integers",
     [](const Settings& s) {
       return If(s.weights().rounding() != Settings::NEAREST,
                 s.weights().rounding());
     },
     Compensates},
    {"weights", "a layer with a weight in int8, without groups",
     [](const Settings& s) {
       return If(s.weights().per_tensor() || s.weights().affine() ||
                 s.weights().reduce_range());
     },
     HasInt8Weight},
    {"bias_correction",
     "an int8 linear layer, or a convolution that is not transposed, whose "
     "call takes a constant bias",
     [](const Settings& s) { return If(s.bias_correction()); },
     [](const Candidate& layer, const Settings& s) {
       return (IsInt8(s) || IsGrouped(s)) && CanCorrectBias(layer);
     }},
    {"smoothing", "a linear layer in int8",
     [](const Settings& s) { return If(s.smoothing() > 0, s.smoothing()); },
     [](const Candidate& layer, const Settings& s) {
       return (IsInt8(s) || IsGrouped(s)) && layer.is_linear();
     }},
});

bool KeepsFloat(const Recipe::Rule& rule) {
  return rule.settings().precision() == Settings::FLOAT;
}

// Why `layer` cannot have `precision`; empty if it can.
absl::string_view Objection(const Candidate& layer, Precision precision) {
  if (!layer.obstacle.empty()) return layer.obstacle;
  if (layer.is_table) {
    return precision == Settings::GROUPED || precision == Settings::FLOAT16
               ? ""
               : "an embedding is GROUPED or FLOAT16";
  }
  if (precision == Settings::GROUPED && layer.has_weight() &&
      !layer.can_group()) {
    return "only linear layers and embeddings have groups";
  }
  if (precision == Settings::STATIC_INT8) {
    return layer.is(Role::Kind::kRecurrent)
               ? "a recurrent layer is DYNAMIC_INT8 or FLOAT16"
               : "";
  }
  return layer.has_weight() ? "" : "it has no weight";
}

// The layers, each with the settings that it would have if no rule kept it in
// float.
class Layers {
 public:
  using Test = absl::FunctionRef<bool(const Candidate&, const Settings&)>;

  static absl::StatusOr<Layers> Under(Recipe recipe, const Candidates& found,
                                      const Graph& graph) {
    for (Recipe::Rule& rule : *recipe.mutable_layers()) {
      if (KeepsFloat(rule)) rule.mutable_settings()->clear_precision();
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Selection> selections,
                          Select(recipe, found, graph));
    return Layers(found, std::move(selections));
  }

  bool Any(Test test) const {
    for (size_t i = 0; i < selections_.size(); ++i) {
      if (test(found_.layers[i], selections_[i].settings)) return true;
    }
    return false;
  }

  bool Take(const Recipe::Rule& rule, const Field& field) const {
    return field.wish(rule.settings()) &&
           Any([&](const Candidate& layer, const Settings& settings) {
             return Selects(rule, layer) && field.bears(layer, settings);
           });
  }

 private:
  Layers(const Candidates& found, std::vector<Selection> selections)
      : found_(found), selections_(std::move(selections)) {}

  const Candidates& found_;
  std::vector<Selection> selections_;
};

absl::Status CheckPrecision(const Recipe::Rule& rule, const Candidates& found) {
  absl::string_view why = "graft has no quantized form of its operator";
  for (const Candidate& layer : found.layers) {
    if (!Selects(rule, layer)) continue;
    why = rule.settings().has_precision()
              ? Objection(layer, rule.settings().precision())
              : layer.obstacle;
    if (why.empty()) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the rule for \"", rule.select(),
                   "\" cannot be followed: ", why, "; remove the rule"));
}

absl::Status Idle(const Field& field, absl::string_view where) {
  return absl::InvalidArgumentError(absl::StrCat("the setting ", field.name,
                                                 " would change ", where,
                                                 ": it needs ", field.needs));
}

}  // namespace

absl::Status CheckRulesBear(const Recipe& recipe, const Candidates& found,
                            const Graph& graph) {
  if (absl::c_all_of(recipe.layers(), KeepsFloat)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Layers layers,
                        Layers::Under(recipe, found, graph));
  for (const Recipe::Rule& rule : recipe.layers()) {
    if (KeepsFloat(rule)) continue;
    ABSL_RETURN_IF_ERROR(CheckPrecision(rule, found));
    for (const Field& field : kFields) {
      if (!field.wish(rule.settings()) || layers.Take(rule, field)) continue;
      // A saved recipe repeats a module's settings for each of its layers.
      if (rule.exact() &&
          absl::c_any_of(recipe.layers(), [&](const Recipe::Rule& sibling) {
            return sibling.exact() && layers.Take(sibling, field);
          })) {
        continue;
      }
      return Idle(field, absl::StrCat("nothing in \"", rule.select(), "\""));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDefaultsBear(const Recipe& recipe, const Candidates& found,
                               const Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(const Layers layers,
                        Layers::Under(recipe, found, graph));
  const auto is_quantized = [](const Candidate& layer, const Settings& s) {
    return layer.stores_weight() && s.precision() != Settings::FLOAT;
  };
  // Conversion has the better message for this.
  if (!layers.Any(is_quantized)) return absl::OkStatus();
  const Precision precision = recipe.defaults().precision();
  if (precision != Settings::STATIC_INT8 && precision != Settings::FLOAT &&
      !layers.Any([&](const Candidate& layer, const Settings& settings) {
        // Dynamic int8 is all that a recurrent layer can make of groups.
        return layer.stores_weight() &&
               (settings.precision() == precision ||
                (precision == Settings::GROUPED &&
                 layer.is(Role::Kind::kRecurrent) &&
                 settings.precision() == Settings::DYNAMIC_INT8));
      })) {
    return absl::InvalidArgumentError(
        absl::StrCat("no layer would be ", Settings::Precision_Name(precision),
                     ": the recipe's rules give each another precision"));
  }
  for (const Field& field : kFields) {
    const Wish wish = field.wish(recipe.defaults());
    if (wish &&
        !layers.Any([&](const Candidate& layer, const Settings& settings) {
          return is_quantized(layer, settings) &&
                 field.wish(settings) == wish && field.bears(layer, settings);
        })) {
      return Idle(field, "no layer");
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::quantizer
