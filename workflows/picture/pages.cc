#include "graft/workflows/picture/pages.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/workflows/picture/picture.h"

namespace graft {
namespace {

using enum Picture::Colour;

bool IsMarkedIn(const Graph& graph, const Picture& picture) {
  return std::ranges::any_of(picture.marks, [&](const Picture::Mark& mark) {
    return !mark.nodes.empty() &&
           &mark.nodes.front()->parent()->graph() == &graph;
  });
}

// Values keep their names in a region, and a call without any keeps its layer.
std::string KeyOf(const Node& call) {
  return call.results().empty() ? "@" + call.label()
                                : "%" + call.result()->name();
}

}  // namespace

std::string DiffToHtml(const ModelDiff& diff, const Model& before,
                       const Model& after, absl::string_view before_title,
                       absl::string_view after_title) {
  Picture picture = {"graft diff",
                     absl::StrCat("Calls: ", diff.calls_before, " before, ",
                                  diff.calls_after, " after"),
                     {{std::string(before_title), &before.graph()},
                      {std::string(after_title), &after.graph()}}};
  for (const LayerChange& change : diff.changes) {
    Picture::Mark& mark = picture.marks.emplace_back(
        Picture::Mark{.kind = std::string(KindName(change.kind)),
                      .colour = static_cast<Picture::Colour>(change.kind),
                      .title = absl::StrJoin(change.layers, ", "),
                      .detail = change.detail,
                      .nodes = change.before});
    mark.nodes.insert(mark.nodes.end(), change.after.begin(),
                      change.after.end());
  }
  return PictureToHtml(picture);
}

std::string MatchesToHtml(const MatchReport& report, absl::string_view title) {
  Picture picture = {.command = "graft match"};
  for (const MatchReport::OfRule& found : report.rules) {
    const std::string rule =
        found.rule.empty() ? "" : absl::StrCat("rule ", found.rule, ": ");
    for (const auto& [method, match] : found.matches) {
      std::vector<std::string> layers;
      for (const Node* node : match.nodes()) {
        if (node->kind() != NodeKind::kGetAttr) layers.push_back(node->label());
      }
      picture.marks.push_back({"match",
                               kGreen,
                               match.label(),
                               rule + absl::StrJoin(layers, ", "),
                               {match.nodes().begin(), match.nodes().end()}});
    }
    for (const Miss& miss : found.misses) {
      picture.marks.push_back({"near miss", kOrange,
                               miss.node ? miss.node->label() : "",
                               rule + miss.reason});
      if (miss.node != nullptr) picture.marks.back().nodes = {miss.node};
    }
  }
  std::ranges::stable_partition(picture.marks, [](const Picture::Mark& mark) {
    return mark.colour == kGreen;
  });
  for (const Method& method : report.model.methods()) {
    if (picture.panes.empty()) {
      picture.panes.push_back({std::string(title), &method.graph});
    } else if (IsMarkedIn(method.graph, picture)) {
      picture.panes.push_back({"method " + method.name, &method.graph});
    }
  }
  return PictureToHtml(picture);
}

std::string RegionsToHtml(const Model& model,
                          const PartitionedModel& partitioned,
                          absl::string_view title) {
  constexpr Picture::Colour kInTurn[] = {kBlue,  kOrange, kPurple,
                                         kGreen, kRed,    kTeal};
  Picture picture = {
      "graft partition",
      absl::StrCat("Regions: ", partitioned.regions.size(),
                   ". Calls left out: ", partitioned.left_out.size()),
      {{std::string(title), &model.graph()}}};
  absl::flat_hash_map<std::string, size_t> regions;
  for (const Region& region : partitioned.regions) {
    const size_t index = picture.marks.size();
    picture.marks.push_back(
        {region.name, kInTurn[index % std::size(kInTurn)],
         absl::StrCat(region.nodes.size(),
                      region.nodes.size() == 1 ? " call" : " calls"),
         absl::StrCat("from ", region.nodes.front(), " to ",
                      region.nodes.back())});
    for (const Node* node : region.model.graph().AllNodes()) {
      if (node->kind() == NodeKind::kCallFunction)
        regions[KeyOf(*node)] = index;
    }
  }
  std::map<std::pair<std::string, std::string>, std::string> reasons;
  for (const auto& [node, op, reason] : partitioned.left_out)
    reasons[{node, op}] = reason;
  for (const Node* node : model.graph().AllNodes()) {
    if (const auto region = regions.find(KeyOf(*node));
        region != regions.end()) {
      picture.marks[region->second].nodes.push_back(node);
    } else if (const auto reason =
                   reasons.find({node->label(), node->target()});
               reason != reasons.end()) {
      picture.marks.push_back(
          {"left out", kGrey, node->label(), reason->second, {node}});
    }
  }
  return PictureToHtml(picture);
}

}  // namespace graft
