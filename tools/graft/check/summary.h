// What `graft check` prints of one rule.

#ifndef GRAFT_TOOLS_GRAFT_CHECK_SUMMARY_H_
#define GRAFT_TOOLS_GRAFT_CHECK_SUMMARY_H_

#include <string>

#include "graft/workflows/check/report.h"
#include "nlohmann/json_fwd.hpp"

namespace graft::cli {

nlohmann::ordered_json ToJson(const CheckReport& report);
std::string ToText(const CheckReport& report);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_CHECK_SUMMARY_H_
