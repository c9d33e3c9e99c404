#include "graft/model/exceptions.h"

#include <c10/util/Exception.h>

#include <new>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"

namespace graft {

absl::Status StatusFromException(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return absl::ResourceExhaustedError("out of memory");
  }
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  absl::string_view text = torch_error != nullptr
                               ? torch_error->what_without_backtrace()
                               : error.what();
  text = text.substr(0, text.find("\nException raised from"));
  // A missing kernel's message goes on to list every back end.
  text = text.substr(0, text.find(" This could be because the operator"));
  std::string line = absl::StrJoin(absl::StrSplit(text, '\n'), " ");
  absl::RemoveExtraAsciiWhitespace(&line);
  return absl::InvalidArgumentError(line);
}

}  // namespace graft
