// graft run: calls of a model on either engine.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensor_file.h"
#include "graft/tools/graft/models/result_folder.h"
#include "graft/tools/graft/models/runner.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

// The first few elements.
std::string Preview(const c10::IValue& value) {
  constexpr int64_t kShown = 10;
  if (value.isUnsigned()) return absl::StrCat(value.toUInt());
  if (!value.isTensor()) {
    const std::optional<Argument> literal = ToLiteral(value);
    return literal ? literal->ToString() : "";
  }
  at::Tensor tensor = value.toTensor();
  if (!tensor.defined() || tensor.is_complex() ||
      tensor.layout() != at::kStrided)
    return "";
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  tensor = tensor.flatten();
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(tensor.numel(), kShown); ++i) {
    const c10::Scalar element = tensor[i].item();
    elements.push_back(element.isFloatingPoint()
                           ? absl::StrFormat("%.4g", element.toDouble())
                       : element.isUnsigned() ? absl::StrCat(element.toUInt64())
                                              : absl::StrCat(element.toLong()));
  }
  if (tensor.numel() > kShown) elements.emplace_back("...");
  return absl::StrCat("[", absl::StrJoin(elements, ", "), "]");
}

class RunCommand : public Command {
 public:
  Description Describe() override {
    return {
        "run", "Call a model once, or once for each file of a folder",
        "graft run model.pt2 --inputs image.npy --output logits.safetensors",
        runner_.Describe(
            {Writes(Content::kResults,
                    {"-o,--output", &output_path_,
                     "Write the outputs as safetensors, keyed 0, 1 and so on; "
                     "for a folder of inputs, into a folder",
                     "PATH"})})};
  }

  absl::Status Run(Output output) override {
    ABSL_RETURN_IF_ERROR(runner_.Load());
    if (runner_.has_stream()) return RunStream(output);
    ABSL_ASSIGN_OR_RETURN(const Values inputs, runner_.Inputs());
    ABSL_ASSIGN_OR_RETURN(const Values results, runner_.Run(inputs));
    return Report(results, output_path_, output);
  }

 private:
  absl::Status RunStream(Output output) {
    ABSL_ASSIGN_OR_RETURN(const Dataset calls, runner_.OpenStream());
    std::optional<ResultFolder> folder;
    if (!output_path_.empty()) {
      ABSL_RETURN_IF_ERROR(
          folder.emplace(output_path_).Prepare(runner_.call(), calls));
    }
    ProgressBar progress;
    for (size_t i = 0; i < calls.size(); ++i) {
      progress.Update("running", i, calls.size());
      ABSL_ASSIGN_OR_RETURN(const Values inputs, calls.Read(i));
      ABSL_ASSIGN_OR_RETURN(const Values results,
                            runner_.Run(inputs, calls.NameOf(i)));
      nlohmann::ordered_json& call = output.json["calls"].emplace_back();
      call["inputs"] = calls.NameOf(i);
      absl::StrAppend(&output.text, Printable(calls.NameOf(i)), "\n");
      ABSL_RETURN_IF_ERROR(Report(results, folder ? folder->StagedPath(i) : "",
                                  {output.text, call}));
    }
    return folder ? folder->Commit() : absl::OkStatus();
  }

  // Writes them too, unless `path` is empty.
  absl::Status Report(const Values& results, const std::string& path,
                      Output output) const {
    const std::vector<std::string> keys = ResultKeys(runner_.model(), results);
    std::vector<NamedValue> stored;
    std::map<std::string, std::string> stored_keys;
    nlohmann::ordered_json& list = output.json["outputs"] =
        nlohmann::ordered_json::array();
    for (const c10::IValue& value : Flatten(results)) {
      const std::string name = absl::StrCat(list.size());
      const std::string& key = keys[list.size()];
      const std::string type = TypeOf(value).ToString();
      list.push_back({{"name", name}, {"type", type}});
      if (!key.empty()) list.back()["key"] = key;
      absl::StrAppend(&output.text, name,
                      key.empty() ? "" : " (" + Printable(key) + ")", ": ",
                      type, " ", Printable(Preview(value)), "\n");
      if (value.isTensor() || value.isScalar() || value.isUnsigned()) {
        stored.push_back({name, value});
        if (!key.empty()) stored_keys[name] = key;
      } else if (!path.empty()) {
        Warn(absl::StrCat("output ", name, " is of type ", type,
                          ", which safetensors cannot hold"));
      }
    }
    return path.empty() ? absl::OkStatus()
                        : WriteTensorFile(stored, path, stored_keys);
  }

  Runner runner_;
  std::string output_path_;
};

const bool kRegistered = RegisterCommand(std::make_unique<RunCommand>());

}  // namespace
}  // namespace graft::cli
