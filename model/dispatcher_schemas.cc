#include "graft/model/dispatcher_schemas.h"

#include <ATen/core/function_schema.h>

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "graft/model/libtorch_operator.h"
#include "graft/model/patterns/libtorch_trial_run.h"
#include "graft/model/patterns/libtorch_weight_evaluator.h"
#include "graft/rewriter/declared_schemas.h"

namespace graft {
namespace {

class LibTorchSchemas : public SchemaRegistry {
 public:
  const Schema* Find(absl::string_view target) const override {
    if (absl::StartsWith(target, "quantized_decomposed.")) {
      return CoreSchemas().Find(target);
    }
    const std::scoped_lock lock(mutex_);
    if (auto known = schemas_.find(target); known != schemas_.end()) {
      return &known->second;
    }
    // A miss is not remembered, since a library may yet add the operator.
    const std::optional<LibTorchOperator> op = FindLibTorchOperator(target);
    if (!op) return nullptr;
    absl::StatusOr<Schema> schema = ParseSchema(c10::toString(*op->schema));
    if (!schema.ok()) return nullptr;
    schema->traits.Add(op->tags);
    return &schemas_.emplace(target, *std::move(schema)).first->second;
  }

 private:
  mutable std::mutex mutex_;  // Guards what follows.
  mutable absl::node_hash_map<std::string, Schema> schemas_;
};

class DispatcherRegistry : public DeclaredSchemas,
                           public LibTorchTrialRunner,
                           public LibTorchWeightEvaluator {
 public:
  using DeclaredSchemas::DeclaredSchemas;
};

}  // namespace

const SchemaRegistry& DispatcherSchemas() {
  static const absl::NoDestructor<LibTorchSchemas> kLibTorch;
  static const absl::NoDestructor<DispatcherRegistry> kRegistry(*kLibTorch);
  return *kRegistry;
}

}  // namespace graft
