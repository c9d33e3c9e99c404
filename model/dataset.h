#ifndef GRAFT_MODEL_DATASET_H_
#define GRAFT_MODEL_DATASET_H_

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"

namespace graft {

// One call's inputs for the main method of `model`, from a tensor file: the
// arguments of `model(*torch.load(path))`, nested as the model takes them, or
// its inputs keyed by name or by position. They have passed CheckInputs().
absl::StatusOr<Values> ReadInputs(const Model& model, const std::string& path);

// The inputs of many calls, fetched one at a time so that memory stays flat.
class Dataset {
 public:
  using Reader = std::function<absl::StatusOr<Values>(size_t index)>;
  using LabelReader = std::function<absl::StatusOr<c10::IValue>(size_t index)>;

  // A tensor file, or those of a folder and its subfolders in name order. A
  // folder without any is an error, and a warning of LibTorch's names whatever
  // else it holds. A file's tensor "labels" is kept apart, unless the model has
  // such an input. `model` must outlive the result.
  static absl::StatusOr<Dataset> Open(const Model& model,
                                      const std::string& path);
  static Dataset FromMemory(std::vector<Values> calls);
  Dataset(size_t size, Reader reader, LabelReader labels = {})
      : size_(size), reader_(std::move(reader)), labels_(std::move(labels)) {}

  // The calls at `indices`, with their labels and names.
  Dataset Subset(const std::vector<size_t>& indices) const;

  size_t size() const { return size_; }
  // Fresh tensors each time, so a model that writes its inputs does no harm.
  absl::StatusOr<Values> Read(size_t index) const { return reader_(index); }
  // The right answers of a call, or None.
  absl::StatusOr<c10::IValue> ReadLabels(size_t index) const;
  // For an error: the call's file, or else "call 3".
  std::string NameOf(size_t index) const;

 private:
  size_t size_;
  Reader reader_;
  LabelReader labels_;
  std::vector<std::string> names_;  // Empty unless there are files.
};

}  // namespace graft

#endif  // GRAFT_MODEL_DATASET_H_
