#include <c10/util/Exception.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/io/zip_writer.h"
#include "graft/model/pt2/annotations.h"
#include "graft/model/pt2/graph_writer.h"
#include "graft/model/pt2/guards.h"
#include "graft/model/pt2/payloads.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/pt2/pt2_source.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {
namespace pt2 {
namespace {

constexpr int kAtenOpset = 10;

// All that goes into the file, made before the file is opened.
struct Contents {
  std::string program;
  std::string sample_inputs;
  std::vector<StoredTensor> tensors;
};

TreeSpec PositionalArguments(size_t count) {
  const std::string tuple(TreeSpec::kTuple);
  return {
      .type = tuple,
      .children = {{.type = tuple, .children = std::vector<TreeSpec>(count)},
                   {.type = std::string(TreeSpec::kDict)}}};
}

Json BlankProgram() {
  Json program = Tagged("opset_version", Tagged("aten", kAtenOpset));
  program["range_constraints"] = Json::object();
  Json& graph_module = program["graph_module"];
  graph_module["metadata"] = Json::object();
  graph_module["module_call_graph"].push_back(Tagged("fqn", ""));
  return program;
}

// The ranges of the symbols that are left, and an open one for each new symbol.
Json Ranges(const Json& original, const WrittenGraph& written,
            const Remainder& remainder) {
  Json ranges = Json::object();
  for (const auto& [key, range] : Members(original)) {
    const std::optional<Expression> size = Expression::Parse(key);
    if (!size || std::ranges::includes(written.symbols, size->Symbols())) {
      ranges[key] = range;
    }
  }
  for (const std::string& symbol : written.symbols) {
    if (ranges.contains(symbol) || !remainder.program.is_null()) continue;
    ranges[symbol] = Tagged("min_val", 0);
    ranges[symbol]["max_val"] = nullptr;
  }
  return ranges;
}

// True if each value that `json` names is still in `graph`.
bool NamesOnlyValuesOf(const Json& graph, const Json& json) {
  if (!json.is_structured()) return true;
  for (const auto& item : json.items()) {
    const Json& value = item.value();
    if ((item.key() == "name" || item.key() == "as_name") &&
        value.is_string() && !graph["tensor_values"].contains(Text(value)) &&
        !graph["sym_int_values"].contains(Text(value))) {
      return false;
    }
    if (!NamesOnlyValuesOf(graph, value)) return false;
  }
  return true;
}

// preserve_module_call_signature names the values at a submodule's boundary,
// which a fold may have removed.
void DropStaleSignatures(const Json& graph, Json& calls) {
  for (size_t i = 1; i < calls.size(); ++i) {
    const Json* signature = OptionalField(calls[i], "signature");
    if (signature == nullptr || NamesOnlyValuesOf(graph, *signature)) continue;
    TORCH_WARN("the submodule ", Quoted(Text(Field(calls[i], "fqn"))),
               " no longer has the inputs and outputs that were preserved, so "
               "its call signature is not saved");
    calls[i]["signature"] = nullptr;
  }
}

// Returns how the inputs nest: as they did, unless a pass changed their number.
absl::StatusOr<TreeSpec> WriteCallStructure(const Graph& graph,
                                            const WrittenGraph& written,
                                            const Remainder& remainder,
                                            Json& program) {
  Json& calls = program["graph_module"]["module_call_graph"];
  DropStaleSignatures(written.graph, calls);
  Json& signature = calls[0]["signature"];
  signature["inputs"] = signature["outputs"] = Json::array();

  const bool from_file = !remainder.program.is_null();
  if (!from_file ||
      remainder.out_spec.CountLeaves() != written.out_spec.CountLeaves()) {
    signature["out_spec"] = written.out_spec.Serialize();
  }
  if (from_file &&
      remainder.in_spec.CountLeaves() == written.input_names.size()) {
    return remainder.in_spec;
  }
  TreeSpec in_spec = PositionalArguments(written.input_names.size());
  signature["in_spec"] = in_spec.Serialize();
  signature["forward_arg_names"] = written.input_names;
  if (!remainder.constraints.guards.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        program["guards_code"],
        GuardsOnFlatInputs(remainder.constraints, graph, written.input_names));
  }
  return in_spec;
}

absl::StatusOr<std::string> SampleRecord(const Model& model,
                                         const TreeSpec& in_spec,
                                         const Remainder& remainder) {
  const std::optional<Values>& samples = model.sample_inputs();
  if (samples && in_spec.IsPlain() &&
      samples->size() == in_spec.CountLeaves()) {
    absl::Span<const c10::IValue> leaves = *samples;
    absl::StatusOr<std::string> record =
        WriteTorchSave(in_spec.Unflatten(leaves));
    ABSL_RETURN_IF_ERROR(InContext("sample inputs", record.status()));
    return record;
  }
  const bool still_fits =
      in_spec.CountLeaves() == remainder.in_spec.CountLeaves();
  return std::string(still_fits ? remainder.sample_record.view() : "");
}

// PyTorch reads a record as one dtype, so views of another are saved apart, and
// would no longer see one another's writes.
absl::Status CheckSharedState(const Model& model,
                              const std::vector<StoredTensor>& tensors) {
  absl::flat_hash_map<const void*, const StoredTensor*> first_views;
  std::optional<Values> written;
  for (const StoredTensor& stored : tensors) {
    const at::Tensor& tensor = stored.tensor;
    const StoredTensor& first =
        *first_views
             .try_emplace(tensor.storage().unsafeGetStorageImpl(), &stored)
             .first->second;
    if (first.tensor.dtype() == tensor.dtype()) continue;
    if (!written) written = Flatten(WrittenState(model));
    if (std::ranges::any_of(*written, [&](const c10::IValue& state) {
          return state.isTensor() && state.toTensor().is_alias_of(tensor);
        })) {
      return absl::InvalidArgumentError(absl::StrCat(
          Quoted(first.name), " and ", Quoted(stored.name),
          " view memory that the model writes as different dtypes, which a "
          ".pt2 "
          "cannot hold; keep one, and call view(dtype) in forward"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Contents> MakeContents(const Model& model,
                                      const Remainder& remainder) {
  if (model.methods().size() != 1) {
    return absl::InvalidArgumentError("a .pt2 holds exactly one method");
  }
  if (!remainder.other_contents.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the model's archive also holds ",
        absl::StrJoin(remainder.other_contents, " and "),
        ", which would be lost; save the program alone with torch.export.save, "
        "and start from that"));
  }
  if (!remainder.device.empty()) {
    TORCH_WARN("the model was exported on ", Quoted(remainder.device),
               " and is saved for the CPU; move it back with "
               "torch.export.passes.move_to_device_pass");
  }
  ABSL_ASSIGN_OR_RETURN(WrittenGraph written, WriteGraph(model, remainder));
  ABSL_RETURN_IF_ERROR(CheckSharedState(model, written.tensors));
  Json program =
      remainder.program.is_null() ? BlankProgram() : remainder.program;
  ABSL_ASSIGN_OR_RETURN(
      const TreeSpec in_spec,
      WriteCallStructure(model.graph(), written, remainder, program));
  program["range_constraints"] =
      Ranges(program["range_constraints"], written, remainder);
  program["schema_version"] = Tagged("major", kSchemaMajor);
  program["schema_version"]["minor"] = kSchemaMinor;
  // The only dialect that allows in-place operators.
  program["verifiers"] = Json::array({"TRAINING"});
  Json& graph_module = program["graph_module"];
  graph_module["graph"] = std::move(written.graph);
  graph_module["signature"] = std::move(written.signature);
  PutAnnotations(std::move(written.annotations), graph_module["metadata"]);

  Contents contents = {.program = DumpJson(program),
                       .tensors = std::move(written.tensors)};
  ABSL_ASSIGN_OR_RETURN(contents.sample_inputs,
                        SampleRecord(model, in_spec, remainder));
  return contents;
}

absl::Status WriteArchive(const Model& model, const Remainder& remainder,
                          const std::string& path) {
  const absl::StatusOr<Contents> contents =
      CatchExceptions([&] { return MakeContents(model, remainder); });
  ABSL_RETURN_IF_ERROR(InContext(path + ": cannot save", contents.status()));

  ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  ZipWriter zip(
      [&file](absl::string_view bytes) { return file.Append(bytes); });
  const std::pair<absl::string_view, absl::string_view> records[] = {
      {"archive_format", "pt2"},
      {"archive_version", "0"},
      {".data/version", "6\n"},
      {"byteorder", "little"},
      {"models/model.json", contents->program},
      {"data/sample_inputs/model.pt", contents->sample_inputs},
  };
  for (const auto& [name, content] : records) {
    ABSL_RETURN_IF_ERROR(zip.Add(name, content));
  }
  ABSL_RETURN_IF_ERROR(
      WritePayloads(contents->tensors, SeesWholeStorages(model.graph()), zip));
  for (const auto& [name, content] : remainder.extra_files) {
    ABSL_RETURN_IF_ERROR(zip.Add("extra/" + name, content.view()));
  }
  ABSL_RETURN_IF_ERROR(zip.Finish());
  return file.Commit();
}

}  // namespace
}  // namespace pt2

absl::Status WritePt2(const Model& model, const std::string& path) {
  const pt2::Remainder blank;
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  return CatchExceptions([&] {
    return pt2::WriteArchive(model, remainder ? *remainder : blank, path);
  });
}

}  // namespace graft
