// Stops a program that has loaded libgraft.so with another release of LibTorch.
// Its classes are laid out differently, so graft's first call of it could
// crash.

#include <caffe2/core/common.h>
#include <dlfcn.h>
#include <torch/headeronly/version.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace graft {
namespace {

// The loader's own exit status for a library that does not suit.
constexpr int kCannotLoad = 127;

// It runs before the constructors that register operators with LibTorch.
[[gnu::constructor(101)]] void CheckLibTorch() {
  const auto& options = caffe2::GetBuildOptions();
  const auto version = options.find("TORCH_VERSION");
  const char* found =
      version == options.end() ? "unknown" : version->second.c_str();
  if (absl::StartsWith(found, absl::StrCat(TORCH_VERSION_MAJOR, ".",
                                           TORCH_VERSION_MINOR, "."))) {
    return;
  }
  Dl_info library = {.dli_fname = "libtorch_cpu.so"};
  dladdr(reinterpret_cast<void*>(&caffe2::GetBuildOptions), &library);
  std::fprintf(stderr,
               "graft: this libgraft.so needs LibTorch %d.%d, but the program "
               "loaded LibTorch %s from %s; use the archive's own LibTorch, or "
               "build graft with yours\n",
               TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR, found,
               library.dli_fname);
  std::_Exit(kCannotLoad);
}

}  // namespace
}  // namespace graft
