#include "graft/model/torchscript/torchscript_file.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>

#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/offers.h"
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

// The compiler's report quotes pages of saved code, and names no remedy.
absl::Status Explain(const absl::Status& error) {
  absl::string_view rest = error.message();
  if (!absl::ConsumePrefix(&rest, "Unknown builtin op: ")) return error;
  const absl::string_view op = rest.substr(0, rest.find('.'));
  return absl::UnimplementedError(absl::StrCat(
      "unknown operator ", op,
      absl::StartsWith(op, "aten::")
          ? "; the model may come from a newer PyTorch than graft's LibTorch"
          : "; load the library that defines it first (--op-library)"));
}

}  // namespace

absl::StatusOr<Model> LoadTorchScript(const std::string& path) {
  absl::StatusOr<Model> model = CatchExceptions([&] {
    jit::ExtraFilesMap extra_files = NamesOfExtraFiles(path);
    const jit::Module module = jit::load(path, std::nullopt, extra_files);
    return ScriptSource::Read(
        module, Storage::kShare,
        {std::move(extra_files), OffersOf(module._ivalue())});
  });
  if (!model.ok()) return Explain(model.status());
  return model;
}

}  // namespace graft
