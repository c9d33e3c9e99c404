#include "graft/bindings/c/boundary.h"

#include <algorithm>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "graft/bazel/version.h"
#include "graft/model/exceptions.h"

struct GraftStatus {
  GraftCode code;
  std::string message;
};

namespace graft::c {
namespace {

constexpr absl::string_view kCheckFailed = "graft/check_failed";

// Not a std::exception, which a job would take for a fault of the model's.
struct Cancelled {};

// For when there is no memory for another status. Its text needs none either.
GraftStatus* OutOfMemory() {
  static absl::NoDestructor<GraftStatus> status(
      GraftStatus{GRAFT_RESOURCE_EXHAUSTED, "out of memory"});
  return status.get();
}

GraftCode CodeOf(const absl::Status& status) {
  if (status.GetPayload(kCheckFailed)) return GRAFT_CHECK_FAILED;
  if (absl::IsOutOfRange(status)) return GRAFT_INVALID_ARGUMENT;
  for (const GraftCode code :
       {GRAFT_CANCELLED, GRAFT_INVALID_ARGUMENT, GRAFT_NOT_FOUND,
        GRAFT_PERMISSION_DENIED, GRAFT_RESOURCE_EXHAUSTED,
        GRAFT_FAILED_PRECONDITION, GRAFT_UNIMPLEMENTED, GRAFT_DATA_LOSS}) {
    if (status.raw_code() == code) return code;
  }
  return GRAFT_INTERNAL;
}

absl::Status Run(std::initializer_list<Required> arguments,
                 absl::FunctionRef<absl::Status()> body) {
  for (const auto& [pointer, name] : arguments) {
    if (pointer == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("`", name, "` is null"));
    }
  }
  try {
    return CatchExceptions(body);
  } catch (const Cancelled&) {
    return absl::CancelledError("the progress function cancelled the job");
  } catch (...) {
    return absl::InternalError("something threw an unknown kind of exception");
  }
}

}  // namespace

GraftStatus* Call(std::initializer_list<Required> arguments,
                  absl::FunctionRef<absl::Status()> body) noexcept {
  try {
    const absl::Status status = Run(arguments, body);
    if (status.ok()) return nullptr;
    return new GraftStatus{CodeOf(status), std::string(status.message())};
  } catch (...) {
    return OutOfMemory();
  }
}

absl::Status CheckFailed(absl::string_view message) {
  absl::Status status = absl::AbortedError(message);
  status.SetPayload(kCheckFailed, absl::Cord());
  return status;
}

Progress CancellingProgress(GraftProgress progress, void* context) {
  if (progress == nullptr) return {};
  return [=](absl::string_view stage, size_t done, size_t total) {
    if (!progress(context, std::string(stage).c_str(), done, total)) {
      throw Cancelled();  // NOLINT(bugprone-std-exception-baseclass)
    }
  };
}

absl::Status CheckOptionsSize(const void* options, size_t given, size_t known) {
  constexpr size_t kLargest = 4096;
  if (given < known || given > kLargest) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the options' `size` is ", given, "; set it to their sizeof, ", known));
  }
  const auto* bytes = static_cast<const char*>(options);
  if (std::any_of(bytes + known, bytes + given, [](char c) { return c; })) {
    return absl::UnimplementedError(
        absl::StrCat("the options set a field that graft ", kVersion,
                     " does not have; use a later libgraft.so"));
  }
  return absl::OkStatus();
}

}  // namespace graft::c

const char* graft_version() {
  static const absl::NoDestructor<std::string> version(graft::kVersion);
  return version->c_str();
}

GraftCode graft_status_code(const GraftStatus* status) {
  return status == nullptr ? GRAFT_OK : status->code;
}

const char* graft_status_message(const GraftStatus* status) {
  return status == nullptr ? "" : status->message.c_str();
}

void graft_status_free(GraftStatus* status) {
  if (status != graft::c::OutOfMemory()) delete status;
}
