// Graphs side by side, with a list of marks on their nodes.

#ifndef GRAFT_WORKFLOWS_PICTURE_PICTURE_H_
#define GRAFT_WORKFLOWS_PICTURE_PICTURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "graft/ir/graph.h"

namespace graft {

struct Picture {
  // page.css defines them, in this order.
  enum class Colour : uint8_t {
    kBlue,
    kOrange,
    kPurple,
    kRed,
    kGreen,
    kTeal,
    kGrey
  };

  struct Pane {
    std::string title;
    const Graph* graph;
  };
  // A row of the list, and the nodes that it colours, in any pane.
  struct Mark {
    std::string kind;  // "folded". Drawn on the nodes too.
    Colour colour = Colour::kBlue;
    std::string title = {};
    std::string detail = {};
    std::vector<const Node*> nodes = {};
  };

  std::string command;  // "graft diff".
  std::string summary;
  std::vector<Pane> panes;
  std::vector<Mark> marks = {};
};

// Weights are listed with their readers, and what is computed from weights
// alone is drawn only if it is marked. So are quantizes, dequantizes and
// assertions.
std::string PictureToHtml(const Picture& picture);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_PICTURE_PICTURE_H_
