// The handles of a model and of its data.

#ifndef GRAFT_BINDINGS_C_MODEL_H_
#define GRAFT_BINDINGS_C_MODEL_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graft/bindings/c/graft.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"

struct GraftModel {
  explicit GraftModel(graft::Model source);

  std::shared_ptr<const graft::Model> model;
  std::vector<std::string> input_names;
  std::vector<std::string> input_types;
};

struct GraftDataset {
  // Valid for as long as this handle is, unchanged.
  graft::Dataset View() const;

  std::shared_ptr<const graft::Model> model;
  std::string path = {};
  std::optional<graft::Dataset> files = {};
  std::vector<graft::Values> calls = {};  // If there are no files.
  graft::Values labels = {};              // One for each of `calls`.
};

#endif  // GRAFT_BINDINGS_C_MODEL_H_
