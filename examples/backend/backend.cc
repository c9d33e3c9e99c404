// A toy back end for the imaginary Acme accelerator. docs/backend.md walks
// through it.
//
//   backend MODEL LOGS [conv_relu|linear_gelu]
//
// The last argument plants a fault in that kernel. The exit status is 0 if the
// search blames exactly the kernel that has one.

#include <ATen/ops/conv2d.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "graft/freezing/freeze.h"
#include "graft/model/declared_operators.h"
#include "graft/model/model_file.h"
#include "graft/numeric_suite/logged/compare_logged.h"
#include "graft/numeric_suite/logged/tensor_logger.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"
#include "graft/workflows/partition/partition_model.h"

namespace {

// 1. The operators, and the rules that fuse into them.

constexpr char kConvRelu[] =
    "acme::conv_relu(Tensor x, Tensor weight, Tensor? bias, int[] stride, "
    "int[] padding, int[] dilation, int groups) -> Tensor";
constexpr char kLinearGelu[] =
    "acme::linear_gelu(Tensor x, Tensor weight, Tensor? bias) -> Tensor";

constexpr char kRules[] = R"(graft rules 1
rule conv_relu {
  family relu = aten.relu, aten.relu_
  match (%x, %w, %b, %stride, %padding, %dilation, %groups) {
    %sum = aten.conv2d(%x, %w, %b, %stride, %padding, %dilation, %groups)
    %y = relu(%sum)
    return %y
  }
  replace (%x, %w, %b, %stride, %padding, %dilation, %groups) {
    %y = acme.conv_relu(%x, %w, %b, %stride, %padding, %dilation, %groups)
    return %y
  }
}
rule linear_gelu {
  match (%x, %w, %b) {
    %sum = aten.linear(%x, %w, %b)
    %y = aten.gelu(%sum)
    return %y
  }
  replace (%x, %w, %b) {
    %y = acme.linear_gelu(%x, %w, %b)
    return %y
  }
})";

absl::StatusOr<graft::Model> Fuse(const graft::Model& original) {
  for (const char* schema : {kConvRelu, kLinearGelu}) {
    ABSL_RETURN_IF_ERROR(graft::DeclareOperator({.schema = schema}));
  }
  ABSL_ASSIGN_OR_RETURN(graft::Model model, original.Clone());
  ABSL_RETURN_IF_ERROR(graft::OptimizeForInference(model).status());
  ABSL_ASSIGN_OR_RETURN(const std::vector<graft::Rule> rules,
                        graft::ParseRules(kRules, model.graph().schemas()));
  ABSL_ASSIGN_OR_RETURN(const graft::RewriteReport report,
                        graft::ApplyRules(rules, model.graph()));
  absl::PrintF("Fused %d pairs of calls.\n", report.total_fired());
  return model;
}

// 2. The device. Its kernels are LibTorch's, and one of them may be broken.

std::string& FaultyKernel() {
  static std::string name;
  return name;
}

at::Tensor ConvRelu(const at::Tensor& x, const at::Tensor& weight,
                    const std::optional<at::Tensor>& bias,
                    at::IntArrayRef stride, at::IntArrayRef padding,
                    at::IntArrayRef dilation, int64_t groups) {
  at::Tensor y = at::conv2d(x, weight, bias, stride, padding, dilation, groups);
  // The fault: with a stride, the loop ends one column early.
  if (FaultyKernel() == "acme.conv_relu" && stride.back() > 1) {
    y.select(-1, -1).zero_();
  }
  return y.relu_();
}

at::Tensor LinearGelu(const at::Tensor& x, const at::Tensor& weight,
                      const std::optional<at::Tensor>& bias) {
  const at::Tensor sum = at::linear(x, weight, bias);
  // The fault: a cheap likeness of GELU, where the model has the exact one.
  if (FaultyKernel() == "acme.linear_gelu") {
    return sum.mul(sum.mul(1.702).sigmoid());
  }
  return at::gelu(sum);
}

TORCH_LIBRARY(acme, library) {
  library.def(kConvRelu, ConvRelu);
  library.def(kLinearGelu, LinearGelu);
}

// It has no pooling, no embeddings and no attention.
graft::Support DeviceSupport() {
  return graft::SupportOperators(
      {"acme.conv_relu", "acme.linear_gelu", "aten.conv2d", "aten.linear",
       "aten.add", "aten.relu", "aten.layer_norm", "aten.view", "aten.reshape",
       "aten.transpose", "aten.contiguous", "aten.flatten"});
}

// 3. Partition the model, serve its regions, and log what the device computes.

absl::Status RunAndLog(const graft::Model& fused, const graft::Dataset& inputs,
                       const std::filesystem::path& logs) {
  ABSL_ASSIGN_OR_RETURN(
      const graft::PartitionedModel parts,
      graft::PartitionModel(fused, {.supports = DeviceSupport()}));
  size_t on_device = 0;
  for (const graft::Region& region : parts.regions) {
    on_device += region.nodes.size();
  }
  absl::PrintF("%d regions hold %d calls, and %d stay on the host.\n",
               parts.regions.size(), on_device, parts.left_out.size());

  // A real back end compiles region.model.graph() here.
  graft::TensorLogger logger(fused.graph());
  const auto compile = [&logger](const graft::Region& region)
      -> absl::StatusOr<graft::RegionFunction> {
    ABSL_ASSIGN_OR_RETURN(graft::Interpreter program,
                          graft::Interpreter::Create(region.model));
    return [&logger, device = std::make_shared<graft::Interpreter>(
                         std::move(program))](graft::Values arguments) {
      return device->Run(std::move(arguments), &logger);
    };
  };
  ABSL_ASSIGN_OR_RETURN(const graft::Model served,
                        graft::ServeRegions(parts, compile));
  ABSL_ASSIGN_OR_RETURN(const graft::Interpreter host,
                        graft::Interpreter::Create(served));

  std::error_code ignored;  // Writing the file reports it.
  std::filesystem::create_directories(logs, ignored);
  for (size_t call = 0; call < inputs.size(); ++call) {
    ABSL_ASSIGN_OR_RETURN(graft::Values arguments, inputs.Read(call));
    ABSL_RETURN_IF_ERROR(host.Run(std::move(arguments)).status());
    ABSL_RETURN_IF_ERROR(graft::WriteTensorFile(
        logger.Take(), logs / absl::StrFormat("%04d.safetensors", call)));
  }
  return absl::OkStatus();
}

// 4. Find the faulty kernels. This runs the original model, and no Acme kernel:
// `fused` only says which kernel made each logged tensor.

absl::StatusOr<std::set<std::string>> FindFaults(const graft::Model& original,
                                                 const graft::Graph& fused,
                                                 const graft::Dataset& inputs,
                                                 const std::string& logs) {
  constexpr double kRoundingDb = 80;  // float32 kernels do better than this.
  ABSL_ASSIGN_OR_RETURN(const graft::LoggedCalls logged,
                        graft::OpenLoggedCalls(logs, inputs.size()));
  ABSL_ASSIGN_OR_RETURN(const graft::Comparison comparison,
                        graft::CompareWithLogged(original, inputs, logged));
  absl::PrintF("Compared %d layers. The output is at %.1f dB.\n",
               comparison.layers.size(), comparison.output.sqnr_db);

  const graft::TensorNames names(fused);
  std::set<std::string> kernels;
  for (const graft::LayerComparison* row : comparison.WorstFirst()) {
    if (!row->local || row->local->sqnr_db >= kRoundingDb) break;
    const graft::Node* call = names.Absorber(row->layer.name);
    const std::string kernel(call != nullptr ? call->op() : "a merged call");
    absl::PrintF("  %5.1f dB  %s, from %s\n", row->local->sqnr_db,
                 row->layer.name, kernel);
    kernels.insert(kernel);
  }
  return kernels;
}

absl::Status Main(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments.size() > 3) {
    return absl::InvalidArgumentError(
        "usage: backend MODEL LOGS [conv_relu|linear_gelu]");
  }
  std::set<std::string> planted;
  if (arguments.size() == 3) {
    planted.insert(FaultyKernel() = "acme." + arguments[2]);
  }
  ABSL_ASSIGN_OR_RETURN(const graft::Model original,
                        graft::LoadModel(arguments[0]));
  if (!original.sample_inputs()) {
    return absl::NotFoundError("the model has no sample inputs");
  }
  const auto inputs = graft::Dataset::FromMemory({*original.sample_inputs()});

  ABSL_ASSIGN_OR_RETURN(const graft::Model fused, Fuse(original));
  ABSL_RETURN_IF_ERROR(RunAndLog(fused, inputs, arguments[1]));
  ABSL_ASSIGN_OR_RETURN(
      const std::set<std::string> found,
      FindFaults(original, fused.graph(), inputs, arguments[1]));
  for (const std::string& kernel : found) {
    absl::PrintF("The fault is in %s.\n", kernel);
  }
  if (found.empty()) absl::PrintF("Every kernel is right.\n");
  return found == planted ? absl::OkStatus()
                          : absl::InternalError("that is not what was planted");
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Main({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
