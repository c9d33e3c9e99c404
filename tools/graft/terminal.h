#ifndef GRAFT_TOOLS_GRAFT_TERMINAL_H_
#define GRAFT_TOOLS_GRAFT_TERMINAL_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace graft::cli {

// `text` with control characters escaped, so that a name from a file can
// neither break a line nor command the terminal.
std::string Printable(absl::string_view text);

// One line on standard error.
void Warn(absl::string_view message);

// Rows in aligned columns, the first row being the heading. Columns of numbers
// align to the right. Cells pass through Printable().
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// A bar on standard error, drawn only if that is a terminal, and wiped at the
// end.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(absl::string_view stage, size_t done, size_t total);
  // Calls Update(), as long as the bar lives.
  std::function<void(absl::string_view, size_t, size_t)> AsProgress();
  // Makes room for other lines.
  void Wipe();

 private:
  bool enabled_;
  bool drawn_ = false;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_TERMINAL_H_
