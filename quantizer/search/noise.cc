#include "graft/quantizer/search/noise.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "graft/ir/status.h"

namespace graft::search {
namespace {

using Layers = absl::Span<const Candidate>;
using Indices = absl::Span<const size_t>;

constexpr char kStage[] = "measuring each layer";

Widths Only(Layers layers, Indices quantized, Width width) {
  Widths widths(layers.size(), Width::kFloat);
  for (const size_t i : quantized) widths[i] = width;
  return widths;
}

// What must be quantized for every tensor that `layer` reads to be rounded. A
// layer without weights is in int8 only between others that are.
Widths WithNeighbours(Layers layers, size_t layer) {
  Widths widths(layers.size(), Width::kFloat);
  std::vector<size_t> pending = InputGroup(layers, layer);
  while (!pending.empty()) {
    const size_t next = pending.back();
    pending.pop_back();
    if (widths[next] != Width::kFloat) continue;
    widths[next] = Width::kInt8;
    if (layers[next].has_weight()) continue;
    for (const auto* side : {&layers[next].sources, &layers[next].readers}) {
      pending.insert(pending.end(), side->begin(), side->end());
    }
  }
  return widths;
}

absl::StatusOr<double> NoiseOf(Trials& trials, size_t index, Width width) {
  const Layers layers = trials.candidates();
  const Candidate& layer = layers[index];
  double noise = 0;
  if (layer.has_weight()) {
    ABSL_ASSIGN_OR_RETURN(noise, trials.Noise(Only(layers, {index}, width)));
  }
  // Residuals, too, are rounded only between int8 layers.
  const bool has_residual =
      layer.narrowest == Width::kInt8 && layer.sources.size() > 1 &&
      layer.choice.fused.size() > 1 &&
      layer.choice.precision == proto::Settings::STATIC_INT8;
  if (layer.has_weight() && !has_residual) return noise;
  Widths widths = WithNeighbours(layers, index);
  ABSL_ASSIGN_OR_RETURN(const double with, trials.Noise(widths));
  widths[index] = Width::kFloat;
  ABSL_ASSIGN_OR_RETURN(const double without, trials.Noise(widths));
  return std::max(noise, with - without);
}

struct Group {
  std::vector<size_t> members;
  double noise = 0;
};

// Layers whose names differ only in numbers, such as the query of each block.
std::vector<std::vector<size_t>> Namesakes(Layers layers, Indices measured,
                                           size_t most) {
  std::map<std::string, std::vector<size_t>> by_name;
  for (const size_t i : measured) {
    if (!layers[i].has_weight()) continue;
    std::string name = layers[i].choice.name;
    std::erase_if(name, absl::ascii_isdigit);
    by_name[name].push_back(i);
  }
  std::vector<std::vector<size_t>> sets;
  for (const auto& [name, members] : by_name) {
    if (sets.size() < most) sets.emplace_back();
    sets.back().insert(sets.back().end(), members.begin(), members.end());
  }
  return sets;
}

// Measures namesakes together, and halves the noisiest group for as long as the
// trials last. So a layer that stands out ends up alone.
absl::Status EstimateInGroups(Trials& trials, Indices measured, Width width,
                              std::vector<double>& noises) {
  const Layers layers = trials.candidates();
  const size_t allowed = trials.affordable_noises();
  size_t used = 0;
  std::vector<Group> groups;
  const auto add = [&](Indices members) -> absl::Status {
    trials.Report(kStage, used++, allowed);
    ABSL_ASSIGN_OR_RETURN(const double noise,
                          trials.Noise(Only(layers, members, width)));
    groups.push_back({{members.begin(), members.end()}, noise});
    return absl::OkStatus();
  };
  for (const auto& members : Namesakes(layers, measured, allowed / 2)) {
    ABSL_RETURN_IF_ERROR(add(members));
  }
  while (used + 2 <= allowed) {
    const auto worst =
        std::ranges::max_element(groups, {}, [](const Group& group) {
          return group.members.size() > 1 ? group.noise : -1;
        });
    if (worst == groups.end() || worst->members.size() == 1) break;
    const std::vector<size_t> members = std::move(worst->members);
    groups.erase(worst);
    ABSL_RETURN_IF_ERROR(add(Indices(members).first(members.size() / 2)));
    ABSL_RETURN_IF_ERROR(add(Indices(members).subspan(members.size() / 2)));
  }
  for (const Group& group : groups) {
    for (const size_t i : group.members) {
      noises[i] = group.noise / static_cast<double>(group.members.size());
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<size_t> InputGroup(Layers layers, size_t layer) {
  std::vector<size_t> group = {layer};
  for (const size_t source : layers[layer].sources) {
    group.push_back(source);
    group.insert(group.end(), layers[source].readers.begin(),
                 layers[source].readers.end());
  }
  return group;
}

absl::StatusOr<std::vector<double>> MeasureNoises(Trials& trials,
                                                  Indices measured,
                                                  Width width) {
  std::vector<double> noises(trials.candidates().size());
  if (measured.size() > trials.affordable_noises()) {
    ABSL_RETURN_IF_ERROR(EstimateInGroups(trials, measured, width, noises));
    return noises;
  }
  for (size_t i = 0; i < measured.size(); ++i) {
    trials.Report(kStage, i, measured.size());
    ABSL_ASSIGN_OR_RETURN(noises[measured[i]],
                          NoiseOf(trials, measured[i], width));
  }
  return noises;
}

}  // namespace graft::search
