#include "graft/tools/graft/quantize/progress_log.h"

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

namespace graft::cli {

Progress WithLog(Progress bar, bool every_stage) {
  if (isatty(STDERR_FILENO) != 0) return bar;
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kInterval(5);
  struct Line {
    Clock::time_point time = Clock::now();
    std::string stage;
  };
  return [=, last = std::make_shared<Line>()](absl::string_view stage,
                                              size_t done, size_t total) {
    if (Clock::now() - last->time < kInterval &&
        (!every_stage || stage == last->stage)) {
      return;
    }
    *last = {.stage = std::string(stage)};
    absl::FPrintF(stderr, "%s: %d of %d\n", stage, done, total);
  };
}

}  // namespace graft::cli
