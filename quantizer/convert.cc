#include "graft/quantizer/convert.h"

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/numeric_suite/observers.h"
#include "graft/ops/groups.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/calibration_call.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/emitter.h"
#include "graft/quantizer/half_layers.h"
#include "graft/quantizer/idle_settings.h"
#include "graft/quantizer/int8_flow.h"
#include "graft/quantizer/layer_matrix.h"
#include "graft/quantizer/layer_report.h"
#include "graft/quantizer/learned_tensors.h"
#include "graft/quantizer/moments.h"
#include "graft/quantizer/observed_choices.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/origin.h"
#include "graft/quantizer/selection.h"
#include "graft/quantizer/treatment.h"
#include "graft/quantizer/weights.h"

namespace graft {
namespace {

using proto::Settings;
using quantizer::Candidate;
using quantizer::Candidates;
using quantizer::Int8Flow;
using quantizer::Intent;
using quantizer::LayerTensors;
using quantizer::Read;
using quantizer::Rounding;
using quantizer::Selection;
using quantizer::Site;

using Progress = std::function<void(absl::string_view, size_t, size_t)>;

// A channel this much larger than the rest takes four of their eight bits.
constexpr double kSuspectSpread = 16;

absl::StatusOr<Graph> Unobserved(const Model& prepared) {
  ABSL_ASSIGN_OR_RETURN(const Graph* observed, prepared.FindMethod(""));
  Graph graph = observed->Clone();
  RemoveObservers(graph);
  return graph;
}

std::vector<std::string> NamesOf(absl::Span<const LayerChoice> layers,
                                 bool quantized) {
  std::vector<std::string> names;
  for (const LayerChoice& layer : layers) {
    if (layer.is_quantized() == quantized) names.push_back(layer.name);
  }
  return names;
}

absl::Status CheckAnyQuantized(absl::Span<const LayerChoice> layers) {
  if (!NamesOf(layers, true).empty()) return absl::OkStatus();
  if (layers.empty()) {
    return absl::FailedPreconditionError(
        "nothing was quantized: the model has no convolution, linear or "
        "recurrent layer");
  }
  return absl::FailedPreconditionError(
      absl::StrCat("nothing was quantized: every layer stays in float (",
                   layers[0].name, ": ", layers[0].reason, ")"));
}

Rounding DynamicRounding(const Candidate& layer, const Settings& settings,
                         bool may_be_empty) {
  if (settings.precision() == Settings::GROUPED) {
    return {.encoding = GroupedEncoding(
                8, quantizer::WeightEncoding(layer, settings).group_size),
            .columns = quantizer::InputChannels(layer)};
  }
  if (!settings.activations().per_token() || !layer.is_linear()) {
    return {.encoding = {.grid = ActivationGrid(settings.activations()),
                         .dynamic = true},
            .padded = may_be_empty};
  }
  return {.encoding = {.grid = {DType::kInt8, -127, 127, true},
                       .granularity = Encoding::Granularity::kRow,
                       .dynamic = true}};
}

Rounding StaticRounding(ValueRange range, const Settings& settings) {
  const IntegerGrid grid = ActivationGrid(settings.activations());
  return {.encoding = {.grid = grid}, .fixed = FitGrid(range, grid)};
}

}  // namespace

class Converter::Impl {
 public:
  Impl(Model unobserved, Statistics statistics, const PatternTable& patterns)
      : unobserved_(std::move(unobserved)),
        statistics_(std::move(statistics)),
        patterns_(patterns) {
    for (const TensorStatistics& seen : statistics_.tensors()) {
      seen_[seen.name()] = &seen;
    }
  }

  const PatternTable& patterns() const { return patterns_; }

  void SetData(Dataset data, Progress progress) {
    data_ = std::move(data);
    if (progress) progress_ = std::move(progress);
  }

  absl::StatusOr<QuantizedModel> Convert(const Recipe& recipe) {
    ABSL_RETURN_IF_ERROR(CheckRecipe(recipe));
    quantizer::LearnedTensors learning;
    ABSL_ASSIGN_OR_RETURN(QuantizedModel draft, Build(recipe, learning));
    if (learning.empty()) return draft;
    ABSL_RETURN_IF_ERROR(learning.Learn(unobserved_, draft.model, *data_,
                                        [&](size_t done, size_t total) {
                                          progress_("learning", done, total);
                                        }));
    return Build(recipe, learning);
  }

 private:
  // Enrols layers in `learning`, or gives them what they have learned there.
  absl::StatusOr<QuantizedModel> Build(const Recipe& recipe,
                                       quantizer::LearnedTensors& learning) {
    ABSL_ASSIGN_OR_RETURN(Model model, unobserved_.Clone());
    Graph& graph = model.graph();
    Candidates found = quantizer::FindCandidates(graph, patterns_);
    ABSL_ASSIGN_OR_RETURN(std::vector<Selection> selections,
                          quantizer::Select(recipe, found, graph));
    ABSL_RETURN_IF_ERROR(quantizer::CheckRulesBear(recipe, found, graph));
    if (HasCurrentDefaults(recipe) &&
        recipe.defaults().precision() == Settings::STATIC_INT8) {
      AddObservedChoices(found, selections);
    }
    ABSL_ASSIGN_OR_RETURN(const Int8Flow flow, Settle(found, selections));
    quantizer::LayerReport report =
        quantizer::ReportLayers(model, found, recipe, selections);
    ABSL_RETURN_IF_ERROR(CheckAnyQuantized(report.layers));

    std::vector<size_t> stored;  // The layers whose weights are rounded.
    for (size_t i = 0; i < found.layers.size(); ++i) {
      if (found.layers[i].stores_weight() &&
          selections[i].precision() != Settings::FLOAT) {
        stored.push_back(i);
      }
    }
    ABSL_RETURN_IF_ERROR(RoundWeights(found, selections, stored));
    ABSL_RETURN_IF_ERROR(quantizer::WidenHalfLayers(stored, found, graph));
    quantizer::Emitter emitter(graph);
    for (size_t i = 0; i < found.layers.size(); ++i) {
      const Candidate& layer = found.layers[i];
      const Settings& settings = selections[i].settings;
      if (settings.precision() == Settings::FLOAT) continue;
      if (layer.stores_weight()) {
        const LayerTensors tensors =
            learning.Enrol(layer, settings, *weights_.Find(layer, settings));
        ABSL_RETURN_IF_ERROR(
            InContext(layer.name, emitter.Store(layer, tensors)));
      }
      ABSL_RETURN_IF_ERROR(
          InContext(layer.name, RoundReads(found, i, settings, flow, emitter)));
    }
    quantizer::RecordOrigin(
        {.recipe = report.recipe,
         .default_patterns = &patterns_ == &PatternTable::Default()},
        found.layers[stored.back()].base());
    EliminateDeadCode(graph);
    return QuantizedModel{std::move(model), std::move(report.layers),
                          std::move(report.recipe)};
  }

  // Null unless calibration saw the tensor, and all of it was finite.
  const TensorStatistics* Seen(const Site& site) const {
    const auto seen = seen_.find(site.name);
    return seen != seen_.end() && seen->second->count() > 0 &&
                   seen->second->non_finite() == 0
               ? seen->second
               : nullptr;
  }

  // Likewise, and null unless it saw the channels that `layer` sums over.
  const TensorStatistics* SeenChannels(const Candidates& found,
                                       const Candidate& layer) const {
    if (layer.inputs.empty() || !layer.has_weight()) return nullptr;
    const Site& input = found.sites[layer.inputs[0].site];
    const TensorStatistics* seen = Seen(input);
    return seen != nullptr && input.channel_axis == layer.channel_axis() &&
                   seen->channel_sum_size() == quantizer::InputChannels(layer)
               ? seen
               : nullptr;
  }

  void AddObservedChoices(const Candidates& found,
                          std::vector<Selection>& selections) {
    for (size_t i = 0; i < found.layers.size(); ++i) {
      const Candidate& layer = found.layers[i];
      const TensorStatistics* channels = SeenChannels(found, layer);
      if (channels == nullptr) continue;
      const Settings& settings = selections[i].settings;
      const auto [choice, is_new] =
          choices_.try_emplace({layer.name, settings.SerializeAsString()});
      if (is_new) {
        choice->second =
            quantizer::ChooseFromStatistics(found, layer, settings, *channels);
      }
      selections[i].Choose(choice->second);
    }
  }

  // Sees to it that the store has the tensors of each of `layers`.
  absl::Status RoundWeights(const Candidates& found,
                            absl::Span<const Selection> selections,
                            absl::Span<const size_t> layers) {
    const auto round = [&](size_t index, const InputMoments* moments) {
      const Candidate& layer = found.layers[index];
      return InContext(layer.name,
                       weights_.Round(found, layer, selections[index].settings,
                                      {SeenChannels(found, layer), moments}));
    };
    std::vector<size_t> compensated;
    for (const size_t index : layers) {
      const Candidate& layer = found.layers[index];
      const Settings& settings = selections[index].settings;
      if (weights_.Find(layer, settings) != nullptr) continue;
      if (quantizer::Compensates(layer, settings)) {
        compensated.push_back(index);
      } else {
        ABSL_RETURN_IF_ERROR(round(index, nullptr));
      }
    }
    if (compensated.empty()) return absl::OkStatus();
    if (!data_ || data_->size() == 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          found.layers[compensated.front()].name,
          ": a rounding other than NEAREST needs calibration inputs"));
    }
    return quantizer::GatherMoments(
        unobserved_, patterns_, compensated, *data_,
        [&](size_t index, const InputMoments& moments) {
          return round(index, &moments);
        },
        [&](size_t done, size_t total) { progress_("rounding", done, total); });
  }

  // Moves a layer to float if calibration gave its input no range.
  absl::Status SettleWeighted(const Candidate& layer, const Site& input,
                              Selection& selection) const {
    const Settings& settings = selection.settings;
    const bool needs_range = settings.precision() == Settings::STATIC_INT8 &&
                             !settings.activations().has_range();
    const bool needs_channels =
        settings.precision() != Settings::FLOAT16 &&
        !layer.is(Role::Kind::kRecurrent) &&
        (settings.bias_correction() || quantizer::Smooths(layer, settings) ||
         quantizer::EvensChannels(layer, settings));
    if (!needs_range && !needs_channels) return absl::OkStatus();
    const auto seen = seen_.find(input.name);
    if (seen == seen_.end()) {
      return absl::FailedPreconditionError(absl::StrCat(
          layer.name, ": ",
          needs_range ? "static int8 needs"
                      : "smoothing, per_channel and bias correction need",
          " statistics; prepare and calibrate the model"));
    }
    if (needs_range && Seen(input) == nullptr) {
      selection.KeepFloat(seen->second->non_finite() > 0
                              ? "its input was not finite in calibration"
                              : "it never ran in calibration");
    }
    return absl::OkStatus();
  }

  // Leaves in `selections` the precision that each layer ends up with.
  absl::StatusOr<Int8Flow> Settle(const Candidates& found,
                                  std::vector<Selection>& selections) const {
    std::vector<Intent> intents(found.layers.size(), Intent::kNotStatic);
    for (size_t i = 0; i < found.layers.size(); ++i) {
      const Candidate& layer = found.layers[i];
      Selection& selection = selections[i];
      if (layer.has_weight() && selection.precision() != Settings::FLOAT) {
        ABSL_RETURN_IF_ERROR(SettleWeighted(
            layer, found.sites[layer.inputs[0].site], selection));
      }
      if (selection.precision() != Settings::STATIC_INT8) continue;
      const bool apart = selection.settings.activations().has_range() ||
                         quantizer::Smooths(layer, selection.settings) ||
                         quantizer::EvensChannels(layer, selection.settings);
      intents[i] = apart ? Intent::kStaticApart : Intent::kStatic;
    }
    Int8Flow flow = quantizer::TraceInt8(found, intents, [&](size_t site) {
      return Seen(found.sites[site]) != nullptr;
    });
    for (size_t i = 0; i < found.layers.size(); ++i) {
      if (intents[i] != Intent::kNotStatic && flow.reads[i].empty()) {
        selections[i].KeepFloat("it is not between int8 layers");
      }
    }
    return flow;
  }

  ValueRange RangeOf(const Site& site, const Settings::Activations& settings) {
    const auto [range, is_new] =
        ranges_.try_emplace({site.name, settings.SerializeAsString()});
    if (is_new) range->second = ObservedRange(*Seen(site), settings);
    return range->second;
  }

  // Rounds the input of `layer`, unless it shares that rounding with others,
  // which the result says.
  absl::StatusOr<bool> RoundOwnInput(const Candidate& layer, const Site& input,
                                     const Settings& settings,
                                     quantizer::Emitter& emitter) {
    const LayerTensors& tensors = *weights_.Find(layer, settings);
    if (settings.precision() == Settings::FLOAT16) return false;

    const Settings::Range& given = settings.activations().range();
    // PyTorch's choose_qparams raises on an empty tensor. A TorchScript file
    // carries a function in its place, which does not.
    Rounding rounding =
        DynamicRounding(layer, settings,
                        unobserved_.format() == Format::kExported &&
                            !input.value->type().static_sizes());
    if (settings.precision() == Settings::STATIC_INT8) {
      if (tensors.scales) {
        rounding = StaticRounding(tensors.scales->range, settings);
      } else if (settings.activations().has_range()) {
        rounding = StaticRounding({given.min(), given.max()}, settings);
      } else {
        return true;
      }
    }
    ABSL_RETURN_IF_ERROR(
        tensors.scales ? emitter.RoundScaledInput(
                             layer, input, tensors.scales->factors, rounding)
                       : emitter.RoundRead(input, layer.inputs[0], rounding));
    return false;
  }

  absl::Status RoundReads(const Candidates& found, size_t index,
                          const Settings& settings, const Int8Flow& flow,
                          quantizer::Emitter& emitter) {
    const Candidate& layer = found.layers[index];
    absl::Span<const Read> reads = flow.reads[index];
    if (layer.has_weight()) {
      ABSL_ASSIGN_OR_RETURN(
          const bool shares_input,
          RoundOwnInput(layer, found.sites[layer.inputs[0].site], settings,
                        emitter));
      if (!shares_input && !reads.empty()) reads.remove_prefix(1);
    }
    for (const Read& read : reads) {
      const ValueRange range = RangeOf(found.sites[flow.range_sites[read.site]],
                                       settings.activations());
      ABSL_RETURN_IF_ERROR(emitter.RoundRead(found.sites[read.site], read,
                                             StaticRounding(range, settings)));
    }
    return absl::OkStatus();
  }

  const Model unobserved_;
  const Statistics statistics_;
  const PatternTable& patterns_;
  absl::flat_hash_map<std::string, const TensorStatistics*> seen_;
  // By site and settings.
  std::map<std::pair<std::string, std::string>, ValueRange> ranges_;
  // By layer and settings.
  std::map<std::pair<std::string, std::string>, Settings> choices_;
  quantizer::WeightStore weights_;
  std::optional<Dataset> data_;
  Progress progress_ = [](absl::string_view, size_t, size_t) {};
};

std::vector<std::string> QuantizedModel::quantized() const {
  return NamesOf(layers, true);
}

std::vector<std::string> QuantizedModel::kept_float() const {
  return NamesOf(layers, false);
}

Converter::Converter(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Converter::Converter(Converter&& other) noexcept = default;
Converter& Converter::operator=(Converter&& other) noexcept = default;
Converter::~Converter() = default;

absl::StatusOr<Converter> Converter::Create(const Model& prepared,
                                            Statistics statistics,
                                            const PatternTable& patterns) {
  ABSL_RETURN_IF_ERROR(prepared.FindMethod("").status());
  if (statistics.calls() > 0 || !statistics.tensors().empty()) {
    ABSL_ASSIGN_OR_RETURN(
        statistics,
        CompleteStatistics(prepared, patterns, std::move(statistics)));
    ABSL_RETURN_IF_ERROR(CheckStatistics(statistics));
    ABSL_ASSIGN_OR_RETURN(const Statistics blank, BlankStatistics(prepared));
    ABSL_RETURN_IF_ERROR(CheckSameModel(blank, statistics));
  }
  ABSL_ASSIGN_OR_RETURN(Model unobserved, prepared.Clone());
  RemoveObservers(unobserved.graph());
  return Converter(std::make_unique<Impl>(std::move(unobserved),
                                          std::move(statistics), patterns));
}

absl::StatusOr<QuantizedModel> Converter::Convert(const Recipe& recipe) {
  return CatchExceptions([&] { return impl_->Convert(recipe); });
}

absl::Status Converter::SetData(Dataset data, Progress progress) {
  ABSL_RETURN_IF_ERROR(quantizer::CheckForNaN(data));
  impl_->SetData(std::move(data), std::move(progress));
  return absl::OkStatus();
}

const PatternTable& Converter::patterns() const { return impl_->patterns(); }

absl::Status CheckSelectors(const Model& prepared, const Recipe& recipe,
                            const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(const Graph graph, Unobserved(prepared));
  const Candidates found = quantizer::FindCandidates(graph, patterns);
  ABSL_RETURN_IF_ERROR(quantizer::Select(recipe, found, graph).status());
  return quantizer::CheckRulesBear(recipe, found, graph);
}

absl::Status CheckDefaults(const Model& prepared, const Recipe& recipe,
                           const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(const Graph graph, Unobserved(prepared));
  return quantizer::CheckDefaultsBear(
      recipe, quantizer::FindCandidates(graph, patterns), graph);
}

absl::StatusOr<std::optional<std::string>> FindSuspectLayer(
    const Model& prepared, absl::Span<const LayerChoice> layers,
    const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(const Graph graph, Unobserved(prepared));
  absl::flat_hash_set<absl::string_view> int8;
  for (const LayerChoice& layer : layers) {
    if (layer.is_quantized() && layer.precision != Settings::FLOAT16) {
      int8.insert(layer.name);
    }
  }
  return CatchExceptions([&]() -> absl::StatusOr<std::optional<std::string>> {
    const Candidates found = quantizer::FindCandidates(graph, patterns);
    for (const Candidate& layer : found.layers) {
      if (layer.has_weight() && int8.contains(layer.name) &&
          quantizer::InputChannelSpread(layer) > kSuspectSpread) {
        return layer.name;
      }
    }
    return std::nullopt;
  });
}

absl::StatusOr<QuantizedModel> Convert(const Model& prepared,
                                       Statistics statistics,
                                       const Recipe& recipe,
                                       const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(
      Converter converter,
      Converter::Create(prepared, std::move(statistics), patterns));
  return converter.Convert(recipe);
}

}  // namespace graft
