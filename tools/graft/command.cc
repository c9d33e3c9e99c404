#include "graft/tools/graft/command.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/cord.h"

namespace graft::cli {
namespace {

// Payloads, since a library may return any status code.
constexpr absl::string_view kUsage = "graft.cli.usage";
constexpr absl::string_view kCheckMissed = "graft.cli.check_missed";

absl::Status Marked(absl::Status status, absl::string_view mark) {
  status.SetPayload(mark, absl::Cord());
  return status;
}

std::vector<std::unique_ptr<Command>>& Commands() {
  static absl::NoDestructor<std::vector<std::unique_ptr<Command>>> commands;
  return *commands;
}

}  // namespace

Option Reads(Content content, Option option) {
  option.file = {.content = content, .written = false};
  return option;
}

Option Writes(Content content, Option option) {
  option.file = {.content = content, .written = true};
  return option;
}

absl::Status UsageError(absl::string_view message) {
  return Marked(absl::InvalidArgumentError(message), kUsage);
}

absl::Status CheckMissed(absl::string_view message) {
  return Marked(absl::FailedPreconditionError(message), kCheckMissed);
}

int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  if (status.GetPayload(kUsage)) return 2;
  return status.GetPayload(kCheckMissed) ? 3 : 1;
}

bool RegisterCommand(std::unique_ptr<Command> command) {
  const auto name = [](const std::unique_ptr<Command>& each) {
    return each->Describe().name;
  };
  const auto place =
      std::ranges::upper_bound(Commands(), name(command), {}, name);
  Commands().insert(place, std::move(command));
  return true;
}

const std::vector<std::unique_ptr<Command>>& RegisteredCommands() {
  return Commands();
}

}  // namespace graft::cli
