#include "graft/model/torchscript/torchscript_file.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>

#include <optional>
#include <utility>

#include "absl/strings/strip.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/script_source.h"

namespace graft {
namespace {

// LibTorch reads only the extra files that it is asked for by name.
jit::ExtraFilesMap NamesOfExtraFiles(const std::string& path) {
  caffe2::serialize::PyTorchStreamReader archive(path);
  jit::ExtraFilesMap files;
  for (const std::string& record : archive.getAllRecords()) {
    absl::string_view name = record;
    if (absl::ConsumePrefix(&name, "extra/")) files.emplace(name, "");
  }
  return files;
}

}  // namespace

absl::StatusOr<Model> LoadTorchScript(const std::string& path) {
  return CatchExceptions([&] {
    jit::ExtraFilesMap extra_files = NamesOfExtraFiles(path);
    const jit::Module module = jit::load(path, std::nullopt, extra_files);
    return ScriptSource::Read(module, Storage::kShare, std::move(extra_files));
  });
}

}  // namespace graft
