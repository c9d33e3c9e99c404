#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/pt2/annotations.h"
#include "graft/model/pt2/graph_reader.h"
#include "graft/model/pt2/guards.h"
#include "graft/model/pt2/literals.h"
#include "graft/model/pt2/payloads.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/pt2/pt2_source.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {
namespace pt2 {
namespace {

// Where a release keeps each part.
struct Layout {
  std::string program_name;
  std::string program;
  std::string sample_inputs;
  std::string extra_folder;
};

// Also makes the names in `zip` relative to the archive's root folder.
absl::StatusOr<Layout> FindLayout(ZipReader& zip) {
  constexpr absl::string_view kFlatProgram = "serialized_exported_program.json";
  const std::optional<std::string> root = zip.FolderOf("archive_format");
  if (!root) {  // PyTorch 2.6 or 2.7.
    zip.Enter(zip.FolderOf(kFlatProgram).value_or(""));
    return Layout{"model", std::string(kFlatProgram),
                  "serialized_example_inputs.pt", "extra_files/"};
  }
  zip.Enter(*root);
  ABSL_ASSIGN_OR_RETURN(const Bytes version, zip.Read("archive_version"));
  if (version.view() != "0") {
    return absl::UnimplementedError(
        absl::StrCat("its archive version is ", Quoted(version.view()),
                     ", and graft reads version 0; export with PyTorch 2.13"));
  }
  std::vector<std::string> programs;
  for (const std::string& record : zip.Names("models/")) {
    absl::string_view name = absl::StripPrefix(record, "models/");
    if (absl::ConsumeSuffix(&name, ".json")) programs.emplace_back(name);
  }
  const std::string name = programs.size() == 1 ? programs[0] : "model";
  if (programs.size() > 1 && std::ranges::count(programs, name) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it has several programs, ", Quoted(absl::StrJoin(programs, ", ")),
        ", and none is called 'model'; save one with torch.export.save"));
  }
  return Layout{name, absl::StrCat("models/", name, ".json"),
                absl::StrCat("data/sample_inputs/", name, ".pt"), "extra/"};
}

absl::Status CheckVersions(const Json& program, const Json& annotations) {
  const int64_t major =
      Integer(Field(Field(program, "schema_version"), "major"));
  if (major != kSchemaMajor) {
    return absl::UnimplementedError(absl::StrCat(
        "its schema version is ", major, ", and graft reads version ",
        kSchemaMajor, "; export the model with PyTorch 2.6 to 2.16"));
  }
  const Json* version = OptionalField(annotations, "version");
  if (version != nullptr && Integer(*version) > kAnnotationsVersion) {
    return absl::UnimplementedError(
        "a later version of graft saved it; upgrade graft");
  }
  return absl::OkStatus();
}

// One level of arguments by name, from the archive's (args, kwargs).
TreeSpec NamedArguments(const TreeSpec& in_spec, const Json& signature) {
  const Json* names = OptionalField(signature, "forward_arg_names");
  TreeSpec arguments = {.type = std::string(TreeSpec::kTuple),
                        .access = TreeSpec::Access::kField};
  for (const TreeSpec& group : in_spec.children) {
    for (size_t i = 0; i < group.children.size(); ++i) {
      arguments.children.push_back(group.children[i]);
      if (!group.keys.empty()) {
        arguments.keys.push_back(group.keys[i]);
      } else if (names != nullptr && i < Items(*names).size()) {
        arguments.keys.emplace_back(Text(Items(*names)[i]));
      } else {
        arguments.keys.emplace_back(absl::StrCat("args_", i));
      }
    }
  }
  return arguments;
}

absl::Status ReadCallStructure(const Json& graph_module, Remainder& remainder) {
  const Json::array_t& calls = Items(Field(graph_module, "module_call_graph"));
  if (calls.empty()) return Damaged("it has no call signature");
  TreeSpec::FieldNames fields;
  if (const Json* classes =
          OptionalField(graph_module, "treespec_namedtuple_fields")) {
    for (const auto& [name, definition] : Members(*classes)) {
      for (const Json& field : Items(Field(definition, "field_names"))) {
        fields[name].emplace_back(Text(field));
      }
    }
  }
  const Json& signature = Field(calls.front(), "signature");
  ABSL_ASSIGN_OR_RETURN(
      remainder.in_spec,
      TreeSpec::Parse(Text(Field(signature, "in_spec")), fields));
  ABSL_ASSIGN_OR_RETURN(
      remainder.out_spec,
      TreeSpec::Parse(Text(Field(signature, "out_spec")), fields));
  remainder.arguments = NamedArguments(remainder.in_spec, signature);
  return absl::OkStatus();
}

std::vector<std::string> OtherContents(const ZipReader& zip,
                                       const Layout& layout) {
  std::vector<std::string> contents;
  for (const std::string& record : zip.Names("models/")) {
    absl::string_view name = absl::StripPrefix(record, "models/");
    if (record != layout.program && absl::ConsumeSuffix(&name, ".json")) {
      contents.push_back("the program " + Quoted(name));
    }
  }
  for (const absl::string_view folder :
       {"data/aotinductor/", "data/executorch/", "data/mtia"}) {
    if (zip.Names(folder).empty()) continue;
    contents.push_back("the compiled code in " + Quoted(folder));
  }
  return contents;
}

std::optional<Values> AllLeaves(const TreeSpec& tree,
                                const c10::IValue& value) {
  absl::StatusOr<TreeSpec::Leaves> leaves = tree.Flatten(value);
  if (!leaves.ok()) return std::nullopt;
  Values values;
  for (std::optional<c10::IValue>& leaf : *leaves) {
    if (!leaf) return std::nullopt;
    values.push_back(*std::move(leaf));
  }
  return values;
}

// Sample inputs that cannot be read as data do not stop a model from loading.
absl::StatusOr<std::optional<Values>> ReadSampleInputs(const Bytes& record,
                                                       Remainder& remainder) {
  std::optional<Values> inputs;
  if (record.size() == 0) return inputs;
  // A copy, so that a call that writes its inputs leaves the record as it is.
  ABSL_ASSIGN_OR_RETURN(Bytes copy, Bytes::Copy(record.view()));
  const absl::StatusOr<c10::IValue> saved =
      ReadNestedTorchSave(std::move(copy));
  if (saved.ok()) {
    inputs = AllLeaves(remainder.in_spec, *saved);
  } else if (!absl::IsInvalidArgument(saved.status())) {
    return InContext("sample inputs", saved.status());
  }
  if (!inputs || !remainder.in_spec.IsPlain()) remainder.sample_record = record;
  return inputs;
}

absl::StatusOr<Model> ReadArchive(const Bytes& file) {
  ABSL_ASSIGN_OR_RETURN(ZipReader zip, ZipReader::Open(file));
  ABSL_ASSIGN_OR_RETURN(const Layout layout, FindLayout(zip));
  ABSL_ASSIGN_OR_RETURN(const Bytes text, zip.Read(layout.program));
  ABSL_ASSIGN_OR_RETURN(Json program, ParseJson(text.view()));

  if (!Field(program, "graph_module").is_object()) {
    return Damaged("it has no graph");
  }
  Json& graph_module = program["graph_module"];
  if (OptionalField(graph_module, "metadata") == nullptr) {
    graph_module["metadata"] = Json::object();
  }
  ABSL_ASSIGN_OR_RETURN(const Json annotations,
                        TakeAnnotations(graph_module["metadata"]));
  ABSL_RETURN_IF_ERROR(CheckVersions(program, annotations));

  Remainder remainder;
  ABSL_ASSIGN_OR_RETURN(const Tensors tensors,
                        ReadPayloads(zip, layout.program_name));
  ABSL_ASSIGN_OR_RETURN(
      Graph graph, ReadGraph(graph_module, annotations, tensors, remainder));
  ABSL_RETURN_IF_ERROR(ReadCallStructure(graph_module, remainder));
  ReadGuards(program, remainder.arguments, graph, remainder.constraints);
  remainder.other_contents = OtherContents(zip, layout);
  graph_module.erase("graph");
  graph_module.erase("signature");
  remainder.program = std::move(program);

  for (const std::string& record : zip.Names(layout.extra_folder)) {
    ABSL_ASSIGN_OR_RETURN(
        remainder.extra_files[record.substr(layout.extra_folder.size())],
        zip.Read(record));
  }
  std::optional<Values> sample_inputs;
  if (zip.Has(layout.sample_inputs)) {
    ABSL_ASSIGN_OR_RETURN(const Bytes record, zip.Read(layout.sample_inputs));
    ABSL_ASSIGN_OR_RETURN(sample_inputs, ReadSampleInputs(record, remainder));
  }

  std::vector<Method> methods;
  methods.push_back({"forward", std::move(graph)});
  Model model(std::move(methods),
              std::make_shared<Pt2Source>(std::move(remainder)));
  model.set_sample_inputs(std::move(sample_inputs));
  return model;
}

}  // namespace
}  // namespace pt2

absl::StatusOr<Model> ReadPt2(const Bytes& file) {
  return CatchExceptions([&] { return pt2::ReadArchive(file); });
}

}  // namespace graft
