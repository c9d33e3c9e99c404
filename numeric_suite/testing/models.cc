#include "graft/numeric_suite/testing/models.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"

namespace graft::test {
namespace {

constexpr int kChannels = 16;

at::Tensor Normal(const Type& type, absl::string_view name, uint32_t seed) {
  const std::string key = absl::StrCat(name, "/", seed);
  std::seed_seq sequence(key.begin(), key.end());
  std::mt19937 random(sequence);
  std::normal_distribution<float> normal;
  at::Tensor tensor = at::empty(*type.static_sizes());
  float* data = tensor.data_ptr<float>();
  for (int64_t i = 0, size = tensor.numel(); i < size; ++i) {
    data[i] = normal(random);
  }
  return tensor;
}

// With residuals, each odd layer adds the input of the layer before it.
std::string NetworkText(int layers, bool convolutional, bool residual,
                        int rows) {
  const std::string shape =
      convolutional ? "2,16,6,6" : absl::StrCat(rows, ",16");
  std::string text = absl::Substitute("graph(%h0: f32[$0]) {\n", shape);
  for (int i = 0; i < layers; ++i) {
    absl::SubstituteAndAppend(&text, R"(
          %w$0: f32[16,16$1] = get_attr "layer$0.weight"
          %b$0: f32[16] = get_attr "layer$0.bias"
          %y$0: f32[$4] = aten.$2(%h$0, %w$0, %b$0$3) @"layer$0"
        )",
                              i, convolutional ? ",3,3" : "",
                              convolutional ? "conv2d" : "linear",
                              convolutional ? ", padding=[1, 1]" : "", shape);
    std::string result = absl::StrCat("%y", i);
    if (residual && i % 2 == 1) {
      absl::SubstituteAndAppend(
          &text, "%s$0 = aten.add.Tensor(%y$0, %h$1) @\"add$0\"\n", i, i - 1);
      result = absl::StrCat("%s", i);
    }
    absl::SubstituteAndAppend(&text, "%h$0 = aten.relu_($1) @\"relu$2\"\n",
                              i + 1, result, i);
  }
  return absl::StrCat(text, "return %h", layers, "\n}");
}

}  // namespace

absl::StatusOr<Model> ModelFromText(absl::string_view text, uint32_t seed) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseGraph(text, DispatcherSchemas()));
  for (Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    at::Tensor tensor = Normal(node->result()->type(), node->target(), seed);
    if (absl::EndsWith(node->target(), "var")) tensor.abs_().add_(0.5);
    // Weights keep the scale of their input, and biases are small.
    if (tensor.dim() > 1) tensor.mul_(std::sqrt(2.0 / tensor[0].numel()));
    if (absl::EndsWith(node->target(), "bias")) tensor.mul_(0.1);
    graph.SetAttribute(node, {.role = node->attribute().role,
                              .payload = MakePayload(std::move(tensor))});
  }
  return Model(std::move(graph));
}

at::Tensor AttributeOf(const Model& model, absl::string_view name) {
  return AttributeValue(*model.graph().NodesWithTarget(name)[0]->result())
      ->toTensor();
}

Dataset RandomInputs(const Model& model, size_t calls, uint32_t seed) {
  return {calls, [&model, seed](size_t call) -> absl::StatusOr<Values> {
            Values inputs;
            for (const Value* input : model.graph().inputs()) {
              inputs.emplace_back(Normal(
                  input->type(), absl::StrCat(inputs.size(), "/", call), seed));
            }
            return inputs;
          }};
}

absl::StatusOr<PlantedOutlier> PlantedOutlier::Create(uint32_t seed,
                                                      bool mild) {
  std::mt19937 random(seed);
  const int layers = 8 + static_cast<int>(random() % 6);
  const bool residual = seed % 3 == 0;
  const std::string text =
      NetworkText(layers, seed % 2 == 0, residual, mild ? 32 : 128);
  ABSL_ASSIGN_OR_RETURN(Model model, ModelFromText(text, seed));

  int place = static_cast<int>(random() % (layers - 1));
  if (residual) place -= place % 2;  // A tensor that only one layer reads.
  const std::string producer = absl::StrCat("layer", place);
  const std::string reader = absl::StrCat("layer", place + 1);
  const auto channel = static_cast<int64_t>(random() % kChannels);
  const double factor =
      static_cast<double>(mild ? 100 + random() % 400 : 1000 + random() % 4000);
  const at::Tensor bias = AttributeOf(model, producer + ".bias")[channel];
  const at::Tensor column =
      AttributeOf(model, reader + ".weight").select(1, channel);
  if (seed % 4 < 2) {
    AttributeOf(model, producer + ".weight")[channel].mul_(factor);
    bias.abs_().add_(0.5).mul_(factor);
    column.div_(factor);
  } else {
    // No weight shows this kind: only the rounding of the tensor does.
    bias.fill_(factor);
    column.zero_();
  }
  return PlantedOutlier{.model = std::move(model),

                        .layers = layers,
                        .producer = producer,
                        .reader = reader};
}

}  // namespace graft::test
