#include "graft/model/dataset.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensor_file.h"
#include "graft/model/tensors/tensor_folder.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

using Inputs = std::vector<Value*>;

bool HasDefault(const Value* input) { return !input->node()->args().empty(); }

bool IsPosition(const NamedValue& value) {
  return !value.name.empty() &&
         std::ranges::all_of(value.name, absl::ascii_isdigit);
}

// As torch.export spells an argument's name in the graph.
std::string Identifier(absl::string_view name) {
  std::string identifier = absl::AsciiStrToLower(name);
  std::ranges::replace_if(
      identifier, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return identifier;
}

// The one input for which `matches` holds.
std::optional<size_t> OnlyInput(
    const Inputs& inputs, absl::FunctionRef<bool(absl::string_view)> matches) {
  std::optional<size_t> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!matches(inputs[i]->name())) continue;
    if (found) return std::nullopt;
    found = i;
  }
  return found;
}

std::optional<size_t> InputNamed(const Inputs& inputs, absl::string_view key) {
  const std::string identifier = Identifier(key);
  std::optional<size_t> found =
      OnlyInput(inputs, [&](absl::string_view name) { return name == key; });
  if (found) return found;
  found = OnlyInput(inputs, [&](absl::string_view name) {
    return Identifier(name) == identifier;
  });
  if (found) return found;
  // A key of a dictionary argument, without the argument's own name.
  return OnlyInput(inputs, [&](absl::string_view name) {
    return absl::EndsWith(name, "_" + identifier);
  });
}

// Positions count every input, unless the file has just those without defaults.
std::vector<size_t> InputsByPosition(const Inputs& inputs, size_t num_values) {
  const bool skip_defaults = std::cmp_equal(
      num_values + std::ranges::count_if(inputs, HasDefault), inputs.size());
  std::vector<size_t> indices;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!skip_defaults || !HasDefault(inputs[i])) indices.push_back(i);
  }
  return indices;
}

absl::StatusOr<Values> Bind(const Inputs& inputs,
                            const std::vector<NamedValue>& values) {
  const auto mismatch = [&](absl::string_view cause) {
    const std::string names =
        absl::StrJoin(inputs, ", ", [](std::string* out, const Value* input) {
          out->append(input->name());
        });
    return absl::InvalidArgumentError(absl::StrCat(
        cause, "; the model takes (", names,
        "), so key the file by those names or by position ('0', '1', ...)"));
  };
  const std::vector<size_t> by_position =
      InputsByPosition(inputs, values.size());
  std::vector<std::optional<c10::IValue>> given(inputs.size());
  for (const NamedValue& value : values) {
    std::optional<size_t> index;
    if (size_t position = 0; !IsPosition(value)) {
      index = InputNamed(inputs, value.name);
    } else if (absl::SimpleAtoi(value.name, &position) &&
               position < by_position.size()) {
      index = by_position[position];
    }
    if (!index) return mismatch("there is no input " + Quoted(value.name));
    if (given[*index]) {
      return mismatch(absl::StrCat("input ", Quoted(inputs[*index]->name()),
                                   " is given twice"));
    }
    given[*index] = value.value;
  }

  Values bound;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given[i] && !HasDefault(inputs[i])) {
      return mismatch(
          absl::StrCat("input ", Quoted(inputs[i]->name()), " is missing"));
    }
    if (!given[i]) {
      ABSL_ASSIGN_OR_RETURN(given[i], ToIValue(inputs[i]->node()->arg(0)));
    }
    bound.push_back(*std::move(given[i]));
  }
  return bound;
}

absl::StatusOr<Values> InputsFrom(const Model& model,
                                  const c10::IValue& saved) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  std::optional<Values> bound;
  // A TorchScript method takes containers as they are.
  if (model.format() == Format::kExported) {
    ABSL_ASSIGN_OR_RETURN(bound, BindByStructure(model, saved));
  }
  if (!bound) {
    ABSL_ASSIGN_OR_RETURN(bound, Bind(graph->inputs(), NamedItems(saved)));
  }
  return CheckInputs(model, *graph, *std::move(bound));
}

constexpr char kLabelsKey[] = "labels";

// None if there are none.
c10::IValue LabelsIn(const c10::IValue& saved) {
  for (const NamedValue& item : NamedItems(saved)) {
    if (item.name == kLabelsKey) return item.value;
  }
  return {};
}

// The inputs in `saved`, which is the content of `path` and may hold labels.
absl::StatusOr<Values> InputsBesideLabels(const Model& model, c10::IValue saved,
                                          const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  absl::StatusOr<Values> inputs = CatchExceptions([&] {
    if (!LabelsIn(saved).isNone() && !InputNamed(graph->inputs(), kLabelsKey)) {
      const c10::impl::GenericDict rest = saved.toGenericDict().copy();
      rest.erase(rest.find(kLabelsKey));
      saved = rest;
    }
    return InputsFrom(model, saved);
  });
  ABSL_RETURN_IF_ERROR(InContext(path, inputs.status()));
  return inputs;
}

// "'a', 'b', 'c' and 7 more", without the folder.
std::string NamesIn(const fs::path& folder,
                    const std::vector<std::string>& paths) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(paths.size(), kNamed); ++i) {
    names.push_back(
        Quoted(fs::path(paths[i]).lexically_proximate(folder).string()));
  }
  std::string text = absl::StrJoin(names, ", ");
  if (paths.size() > kNamed) {
    absl::StrAppend(&text, " and ", paths.size() - kNamed, " more");
  }
  return text;
}

absl::StatusOr<std::vector<std::string>> TensorFilesIn(
    const std::string& folder) {
  ABSL_ASSIGN_OR_RETURN(TensorFolder files, ListTensorFolder(folder));
  const std::string others = NamesIn(folder, files.others);
  if (files.data.empty()) {
    return absl::NotFoundError(absl::StrCat(
        folder, ": the folder has no tensor files",
        others.empty() ? "" : ", only ", others,
        "; put one .safetensors, .npz, .npy or .pt file in it for each call"));
  }
  if (!others.empty()) {
    TORCH_WARN(folder, ": only tensor files are read, and so not ", others);
  }
  return std::move(files.data);
}

absl::Status NoSuchCall(size_t index) {
  return absl::OutOfRangeError(absl::StrCat("the dataset has no call ", index));
}

}  // namespace

absl::StatusOr<Values> ReadInputs(const Model& model, const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue saved, ReadTensorTree(path));
  return InputsBesideLabels(model, saved, path);
}

absl::StatusOr<Dataset> Dataset::Open(const Model& model,
                                      const std::string& path) {
  std::error_code ignored;
  if (fs::is_fifo(path, ignored)) {  // It can be read only once.
    ABSL_ASSIGN_OR_RETURN(const c10::IValue saved, ReadTensorTree(path));
    ABSL_ASSIGN_OR_RETURN(Values inputs,
                          InputsBesideLabels(model, saved, path));
    Dataset data = FromMemory({std::move(inputs)});
    data.labels_ = [labels = LabelsIn(saved)](size_t) { return labels; };
    data.names_ = {path};
    return data;
  }
  std::vector<std::string> files = {path};
  if (fs::is_directory(path, ignored)) {
    ABSL_ASSIGN_OR_RETURN(files, TensorFilesIn(path));
  } else {
    ABSL_RETURN_IF_ERROR(MapFile(path).status());
  }
  Dataset data(
      files.size(),
      [&model, files](size_t index) -> absl::StatusOr<Values> {
        if (index >= files.size()) return NoSuchCall(index);
        return ReadInputs(model, files[index]);
      },
      [files](size_t index) -> absl::StatusOr<c10::IValue> {
        ABSL_ASSIGN_OR_RETURN(const c10::IValue saved,
                              ReadTensorTree(files[index]));
        return LabelsIn(saved);
      });
  data.names_ = std::move(files);
  return data;
}

Dataset Dataset::Subset(const std::vector<size_t>& indices) const {
  const auto whole = std::make_shared<const Dataset>(*this);
  Dataset part(
      indices.size(),
      [whole, indices](size_t index) -> absl::StatusOr<Values> {
        if (index >= indices.size()) return NoSuchCall(index);
        return whole->Read(indices[index]);
      },
      [whole, indices](size_t index) {
        return whole->ReadLabels(indices[index]);
      });
  for (const size_t index : indices) part.names_.push_back(NameOf(index));
  return part;
}

absl::StatusOr<c10::IValue> Dataset::ReadLabels(size_t index) const {
  if (index >= size_) return NoSuchCall(index);
  return labels_ ? labels_(index) : c10::IValue();
}

std::string Dataset::NameOf(size_t index) const {
  return index < names_.size() ? names_[index]
                               : absl::StrCat("call ", index + 1);
}

Dataset Dataset::FromMemory(std::vector<Values> calls) {
  const size_t size = calls.size();
  return {size,
          [calls = std::move(calls)](size_t index) -> absl::StatusOr<Values> {
            if (index >= calls.size()) return NoSuchCall(index);
            return DeepCopy(calls[index]);
          }};
}

}  // namespace graft
