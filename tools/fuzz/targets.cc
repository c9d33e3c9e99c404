#include "graft/tools/fuzz/targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/text.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/zip_format.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/io/zip_writer.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensor_file.h"
#include "graft/model/tensors/raw_tensor.h"
#include "graft/quantizer/recipe.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

// A file that is deleted with this object.
class ScratchFile {
 public:
  ~ScratchFile() { unlink(path_.c_str()); }
  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() /
                      absl::StrCat("graft-fuzz-", getpid());
};

bool Accepted(const absl::Status& status) {
  ABSL_CHECK(!absl::StrContains(status.message(), '\n')) << status;
  return status.ok();
}

// Checksums would turn nearly every mutation away at the door.
std::string WithoutChecksums(absl::string_view input) {
  constexpr size_t kChecksumOffset = 16;
  std::string file(input);
  for (size_t entry = file.find(zip::kCentralHeader);
       entry != std::string::npos &&
       entry + zip::kCentralHeaderSize <= file.size();
       entry = file.find(zip::kCentralHeader, entry + 1)) {
    file.replace(entry + kChecksumOffset, 4, 4, '\0');
  }
  return file;
}

bool GraphText(absl::string_view input) {
  const absl::StatusOr<Graph> graph = ParseGraph(input);
  if (!Accepted(graph.status())) return false;
  const std::string printed = PrintGraph(*graph, {.metadata = true});
  const absl::StatusOr<Graph> again = ParseGraph(printed);
  ABSL_CHECK_OK(again.status()) << printed;
  ABSL_CHECK_EQ(PrintGraph(*again, {.metadata = true}), printed);
  return true;
}

bool RuleText(absl::string_view input) {
  return Accepted(ParseRules(input).status());
}

bool RecipeText(absl::string_view input) {
  absl::StatusOr<Recipe> recipe = ParseRecipe(input);
  if (!Accepted(recipe.status())) return false;
  const ScratchFile file;
  ABSL_CHECK_OK(SaveRecipe(*recipe, file.path()));
  const absl::StatusOr<Recipe> again = LoadRecipe(file.path());
  ABSL_CHECK_OK(again.status());
  ABSL_CHECK_EQ(again->SerializeAsString(), recipe->SerializeAsString());
  return true;
}

bool TensorFile(absl::string_view input) {
  const ScratchFile file;
  std::ofstream(file.path(), std::ios::binary) << WithoutChecksums(input);
  const absl::StatusOr<std::vector<NamedValue>> values =
      ReadTensorFile(file.path());
  if (!Accepted(values.status())) return false;
  for (const NamedValue& named : *values) {
    if (!named.value.isTensor()) continue;
    const at::Tensor& tensor = named.value.toTensor();
    ABSL_CHECK_LE(tensor.storage_offset() * tensor.itemsize() +
                      SpannedBytes(tensor).size(),
                  tensor.storage().nbytes());
  }
  return true;
}

// Runs nothing: running a model trusts its author.
bool Archive(absl::string_view input) {
  const absl::StatusOr<Model> model =
      ReadPt2(Bytes::Copy(WithoutChecksums(input)).value());
  if (!Accepted(model.status())) return false;
  PrintGraph(model->graph());
  if (model->sample_inputs()) {
    CheckInputs(*model, model->graph(), *model->sample_inputs()).IgnoreError();
  }
  const ScratchFile file;
  if (WritePt2(*model, file.path()).ok()) {
    ABSL_CHECK_OK(ReadPt2(MapFile(file.path()).value()).status());
  }
  return true;
}

// The graph's JSON alone, which can then grow and shrink, in an archive that
// has the weights of the test programs.
bool Program(absl::string_view input) {
  static const absl::NoDestructor<ZipReader> kHost([] {
    ZipReader zip =
        ZipReader::Open(
            MapFile("model/pt2/testdata/programs/state.pt2").value())
            .value();
    zip.Enter("archive/");
    return zip;
  }());
  std::string file;
  ZipWriter zip([&file](absl::string_view bytes) {
    file += bytes;
    return absl::OkStatus();
  });
  for (const std::string& name : kHost->Names()) {
    const Bytes record = kHost->Read(name).value();
    ABSL_CHECK_OK(
        zip.Add(name, name == "models/model.json" ? input : record.view()));
  }
  ABSL_CHECK_OK(zip.Finish());
  return Archive(file);
}

constexpr FuzzTarget kTargets[] = {
    {"graph_text", GraphText}, {"rule_text", RuleText},
    {"recipe", RecipeText},    {"tensor_file", TensorFile},
    {"pt2_archive", Archive},  {"pt2_program", Program},
};

}  // namespace

absl::Span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace graft
