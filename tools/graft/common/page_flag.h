#ifndef GRAFT_TOOLS_GRAFT_COMMON_PAGE_FLAG_H_
#define GRAFT_TOOLS_GRAFT_COMMON_PAGE_FLAG_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// --html, of the commands that draw a model.
struct PageFlag {
  Option Describe(absl::string_view marked);
  // Does nothing if the flag was not given.
  absl::Status Save(absl::FunctionRef<std::string()> draw, Output output) const;

  std::string path;
};

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMON_PAGE_FLAG_H_
