#ifndef GRAFT_NUMERIC_SUITE_REPORT_FILL_PAGE_H_
#define GRAFT_NUMERIC_SUITE_REPORT_FILL_PAGE_H_

#include <string>

#include "absl/strings/string_view.h"
#include "nlohmann/json_fwd.hpp"

namespace graft {

// `html` with graft's colours and `style` in place of /*STYLE*/, `data` in
// place of /*DATA*/, and `script` in place of /*SCRIPT*/. No text in the data
// can leave its element.
std::string FillPage(absl::string_view html, absl::string_view style,
                     const nlohmann::ordered_json& data,
                     absl::string_view script);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_REPORT_FILL_PAGE_H_
