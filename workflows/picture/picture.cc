#include "graft/workflows/picture/picture.h"

#include <cstddef>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/abridge.h"
#include "graft/ir/text.h"
#include "graft/numeric_suite/report/fill_page.h"
#include "graft/workflows/diff/node_sets.h"
#include "graft/workflows/picture/page.h"
#include "nlohmann/json.hpp"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;
using NodeSet = absl::flat_hash_set<const Node*>;
// For each node that is drawn, its place in its pane.
using Places = absl::flat_hash_map<const Node*, size_t>;

constexpr size_t kMostWeightsListed = 16;

struct Sources {
  std::set<size_t> drawn;
  std::set<std::string> weights;
};

class PaneWriter {
 public:
  PaneWriter(const Graph& graph, const NodeSet& marked, Places& places)
      : graph_(graph),
        constants_(ConstantNodes(graph)),
        coding_(CodingNodes(graph)),
        marked_(marked),
        places_(places) {}

  Json Write() && {
    WriteBlock(graph_.body());
    return std::move(nodes_);
  }

 private:
  bool IsDrawn(const Node& node) const {
    if (node.kind() == NodeKind::kGetAttr) return false;
    if (marked_.contains(&node)) return true;
    const bool is_edge = node.kind() == NodeKind::kPlaceholder ||
                         node.kind() == NodeKind::kOutput;
    return is_edge ? node.parent()->owner() == nullptr
                   : !constants_.contains(&node) && !coding_.contains(&node) &&
                         !node.Has(Trait::kAssertion);
  }

  void Read(const Node& maker, Sources& sources) {
    if (const auto place = places_.find(&maker); place != places_.end()) {
      sources.drawn.insert(place->second);
      return;
    }
    const Sources& behind = hidden_[&maker];
    sources.drawn.insert(behind.drawn.begin(), behind.drawn.end());
    for (const std::string& weight : behind.weights) {
      if (sources.weights.size() < kMostWeightsListed)
        sources.weights.insert(weight);
    }
  }

  // A call with blocks comes after them, and reads their results.
  void WriteBlock(const Block& block) {
    for (const Node* node : block) {
      Sources sources;
      const bool is_parameter =
          node->kind() == NodeKind::kPlaceholder && block.owner() != nullptr;
      for (const Value* operand :
           (is_parameter ? block.owner() : node)->operands()) {
        Read(*operand->node(), sources);
      }
      for (const Block* nested : node->blocks()) {
        WriteBlock(*nested);
        Read(*nested->output(), sources);
      }
      if (node->kind() == NodeKind::kGetAttr) {
        sources.weights.insert(absl::StrCat(Abridged(node->target()), ": ",
                                            node->result()->type().ToString()));
      }
      if (IsDrawn(*node)) {
        places_[node] = nodes_.size();
        nodes_.push_back(ToJson(*node, sources));
      } else {
        hidden_[node] = std::move(sources);
      }
    }
  }

  // The layer whose module `node` is drawn in. A quantize belongs to none, and
  // goes with a reader.
  std::string Home(const Node* node) const {
    while (coding_.contains(node) && !node->results().empty() &&
           !node->result()->uses().empty()) {
      node = node->result()->uses().front().user;
    }
    return Abridged(node->label());
  }

  Json ToJson(const Node& node, const Sources& sources) const {
    const bool is_input = node.kind() == NodeKind::kPlaceholder;
    const bool is_output = node.kind() == NodeKind::kOutput;
    const Node* owner = node.parent()->owner();
    return {{"name", is_output ? "output" : Abridged(node.label())},
            {"op", is_input    ? "input"
                   : is_output ? ""
                               : absl::StripPrefix(node.op(), "aten.")},
            {"home", is_input || is_output ? "" : Home(&node)},
            {"end", is_input || is_output},
            {"type",
             node.results().empty() ? "" : node.result()->type().ToString()},
            {"text", Abridged(PrintNode(node), 2000)},
            {"inside", owner ? Abridged(owner->label()) : ""},
            {"weights", sources.weights},
            {"reads", sources.drawn}};
  }

  const Graph& graph_;
  const NodeSet constants_;
  const NodeSet coding_;
  const NodeSet& marked_;
  Places& places_;
  absl::flat_hash_map<const Node*, Sources> hidden_;
  Json nodes_ = Json::array();
};

}  // namespace

std::string PictureToHtml(const Picture& picture) {
  NodeSet marked;
  for (const Picture::Mark& mark : picture.marks)
    marked.insert(mark.nodes.begin(), mark.nodes.end());
  Json json = {{"command", picture.command},
               {"summary", picture.summary},
               {"panes", Json::array()},
               {"marks", Json::array()}};
  // One graph may be in two panes.
  std::vector<Places> places(picture.panes.size());
  for (size_t i = 0; i < places.size(); ++i) {
    json["panes"].push_back(
        {{"title", picture.panes[i].title},
         {"nodes",
          PaneWriter(*picture.panes[i].graph, marked, places[i]).Write()}});
  }
  for (const Picture::Mark& mark : picture.marks) {
    std::vector<std::vector<size_t>> nodes(places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      for (const Node* node : mark.nodes) {
        if (const auto place = places[i].find(node); place != places[i].end())
          nodes[i].push_back(place->second);
      }
    }
    json["marks"].push_back({{"kind", mark.kind},
                             {"colour", static_cast<int>(mark.colour)},
                             {"title", mark.title},
                             {"detail", mark.detail},
                             {"nodes", nodes}});
  }
  return FillPage(kPicturePage, kPictureStyle, json,
                  absl::StrCat(kDagre, "\n", kPictureModules, kPictureArranging,
                               kPictureDrawing, kPictureScript));
}

}  // namespace graft
