#include "graft/numeric_suite/report/fill_page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/numeric_suite/report/theme.h"
#include "nlohmann/json.hpp"

namespace graft {

std::string FillPage(absl::string_view html, absl::string_view style,
                     const nlohmann::ordered_json& data,
                     absl::string_view script) {
  // Without "<", nothing in the data can end its element or open a comment.
  const std::string text = absl::StrReplaceAll(
      data.dump(-1, ' ', /*ensure_ascii=*/false,
                nlohmann::ordered_json::error_handler_t::replace),
      {{"<", "\\u003c"}});
  return absl::StrReplaceAll(html,
                             {{"/*STYLE*/", absl::StrCat(kPageTheme, style)},
                              {"/*DATA*/", text},
                              {"/*SCRIPT*/", script}});
}

}  // namespace graft
