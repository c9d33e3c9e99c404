#include "graft/bindings/c/model.h"

#include <cstddef>
#include <utility>

#include "graft/bindings/c/boundary.h"
#include "graft/bindings/c/tensors.h"
#include "graft/ir/status.h"
#include "graft/model/model_file.h"

using graft::Values;
using graft::c::Call;
using graft::c::Create;

GraftModel::GraftModel(graft::Model source)
    : model(std::make_shared<const graft::Model>(std::move(source))) {
  if (model->methods().empty()) return;
  for (const graft::Value* input : model->graph().inputs()) {
    input_names.emplace_back(input->name());
    input_types.push_back(input->type().ToString());
  }
}

graft::Dataset GraftDataset::View() const {
  if (files) return *files;
  return {calls.size(),
          [this](size_t index) { return graft::DeepCopy(calls.at(index)); },
          [this](size_t index) { return labels.at(index); }};
}

GraftStatus* graft_model_load(const char* path, GraftModel** model) {
  return Create({{path, "path"}}, model,
                [&]() -> absl::StatusOr<std::unique_ptr<GraftModel>> {
                  ABSL_ASSIGN_OR_RETURN(graft::Model loaded,
                                        graft::LoadModel(path));
                  return std::make_unique<GraftModel>(std::move(loaded));
                });
}

GraftStatus* graft_model_save(const GraftModel* model, const char* path) {
  return Call({{model, "model"}, {path, "path"}},
              [&] { return graft::SaveModel(*model->model, path); });
}

size_t graft_model_input_count(const GraftModel* model) {
  return model == nullptr ? 0 : model->input_names.size();
}

const char* graft_model_input_name(const GraftModel* model, size_t index) {
  return index < graft_model_input_count(model)
             ? model->input_names[index].c_str()
             : nullptr;
}

const char* graft_model_input_type(const GraftModel* model, size_t index) {
  return index < graft_model_input_count(model)
             ? model->input_types[index].c_str()
             : nullptr;
}

GraftStatus* graft_model_read_inputs(const GraftModel* model, const char* path,
                                     GraftTensors** inputs) {
  const auto read = [&]() -> graft::c::Tensors {
    ABSL_ASSIGN_OR_RETURN(Values values,
                          graft::ReadInputs(*model->model, path));
    return graft::c::HandOver(std::move(values));
  };
  return Create({{model, "model"}, {path, "path"}}, inputs, read);
}

void graft_model_free(GraftModel* model) { delete model; }

GraftStatus* graft_dataset_open(const GraftModel* model, const char* path,
                                GraftDataset** dataset) {
  const auto open = [&]() -> absl::StatusOr<std::unique_ptr<GraftDataset>> {
    ABSL_ASSIGN_OR_RETURN(graft::Dataset files,
                          graft::Dataset::Open(*model->model, path));
    return std::make_unique<GraftDataset>(model->model, path, std::move(files));
  };
  return Create({{model, "model"}, {path, "path"}}, dataset, open);
}

GraftStatus* graft_dataset_create(const GraftModel* model,
                                  GraftDataset** dataset) {
  return Create({{model, "model"}}, dataset,
                [&]() -> absl::StatusOr<std::unique_ptr<GraftDataset>> {
                  return std::make_unique<GraftDataset>(model->model);
                });
}

GraftStatus* graft_dataset_add(GraftDataset* dataset, const DLTensor* inputs,
                               size_t count, const DLTensor* labels) {
  return Call({{dataset, "dataset"}}, [&]() -> absl::Status {
    if (dataset->files) {
      return absl::FailedPreconditionError(
          "a dataset of files takes no more calls; use graft_dataset_create()");
    }
    const graft::Model& model = *dataset->model;
    ABSL_ASSIGN_OR_RETURN(const graft::Graph* graph, model.FindMethod(""));
    ABSL_ASSIGN_OR_RETURN(Values call, graft::c::Copy(inputs, count));
    ABSL_ASSIGN_OR_RETURN(call, CheckInputs(model, *graph, std::move(call)));
    const absl::StatusOr<Values> label =
        labels == nullptr ? Values(1) : graft::c::Copy(labels, 1);
    ABSL_RETURN_IF_ERROR(graft::InContext("labels", label.status()));
    dataset->labels.resize(dataset->calls.size() + 1);
    dataset->labels.back() = label->front();
    dataset->calls.push_back(std::move(call));
    return absl::OkStatus();
  });
}

void graft_dataset_free(GraftDataset* dataset) { delete dataset; }
