#include "graft/model/pt2/testing.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/io/json.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/interpreter.h"

namespace graft::pt2 {
namespace {

constexpr absl::string_view kPrograms = "model/pt2/testdata/programs/";

}  // namespace

std::vector<std::string> ProgramNames() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kPrograms)) {
    if (entry.path().extension() == ".pt2")
      names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

std::string ProgramPath(absl::string_view name) {
  return absl::StrCat(kPrograms, name, ".pt2");
}

Records RecordsOf(absl::string_view name) {
  return Unzip(ProgramPath(name), "archive_format");
}

absl::StatusOr<Model> Load(const Records& records) {
  return LoadModel(NewFile(Zip(records)));
}

absl::StatusOr<Model> LoadEdited(absl::string_view name, const char* record,
                                 const std::string& pointer,
                                 absl::string_view value) {
  Records records = RecordsOf(name);
  Json json = ParseJson(records[record]).value();
  json[Json::json_pointer(pointer)] = ParseJson(value).value();
  records[record] = DumpJson(json);
  return Load(records);
}

absl::StatusOr<Outputs> CallTwice(const Model& model) {
  if (!model.sample_inputs()) return absl::NotFoundError("no sample inputs");
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  Outputs outputs;
  for (int call = 0; call < 2; ++call) {
    ABSL_ASSIGN_OR_RETURN(const Values results,
                          interpreter.Run(DeepCopy(*model.sample_inputs())));
    const Values leaves = DeepCopy(Flatten(results));
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].isNone()) continue;
      outputs[absl::StrCat(call, "/", i)] =
          leaves[i].isTensor()
              ? leaves[i].toTensor()
              : at::scalar_tensor(leaves[i].toInt(), c10::kLong);
    }
  }
  return outputs;
}

absl::StatusOr<Outputs> ReadOutputs(const std::string& path,
                                    absl::string_view prefix) {
  ABSL_ASSIGN_OR_RETURN(const auto values, ReadTensorFile(path));
  Outputs outputs;
  for (const NamedValue& value : values) {
    absl::string_view key = value.name;
    if (absl::ConsumePrefix(&key, prefix)) {
      outputs[std::string(key)] = value.value.toTensor();
    }
  }
  return outputs;
}

Outputs EagerOutputs(absl::string_view name) {
  return ReadOutputs(absl::StrCat(kPrograms, "answers.safetensors"),
                     absl::StrCat(name, "/"))
      .value();
}

void ExpectClose(const absl::StatusOr<Outputs>& actual,
                 const Outputs& expected) {
  ASSERT_OK(actual.status());
  ASSERT_FALSE(expected.empty());
  ASSERT_EQ(actual->size(), expected.size());
  for (const auto& [key, tensor] : expected) {
    ASSERT_TRUE(actual->contains(key)) << key;
    const at::Tensor& got = actual->at(key);
    ASSERT_EQ(got.scalar_type(), tensor.scalar_type()) << key;
    ASSERT_EQ(got.sizes().vec(), tensor.sizes().vec()) << key;
    // Another processor may round a 16-bit product the other way.
    const double tolerance = tensor.itemsize() == 2 ? 1e-2 : 1e-5;
    EXPECT_TRUE(tensor.is_floating_point()
                    ? got.allclose(tensor, tolerance, tolerance)
                    : got.equal(tensor))
        << key;
  }
}

absl::StatusOr<std::string> Saved(const Model& model) {
  std::string path = NewFolder() + "/saved.pt2";
  ABSL_RETURN_IF_ERROR(SaveModel(model, path));
  return path;
}

std::string Describe(const Model& model) {
  return PrintGraph(model.graph(), {.metadata = true});
}

Node* FindAttribute(const Model& model, absl::string_view name) {
  for (Node* node : model.graph().AllNodes()) {
    if (node->kind() == NodeKind::kGetAttr && node->target() == name)
      return node;
  }
  return nullptr;
}

at::Tensor AttributeTensor(const Model& model, absl::string_view name) {
  const Node* node = FindAttribute(model, name);
  ABSL_CHECK(node != nullptr) << name;
  return AttributeValue(*node->result())->toTensor();
}

}  // namespace graft::pt2
