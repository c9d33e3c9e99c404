#ifndef GRAFT_MODEL_TORCHSCRIPT_SCRIPT_SOURCE_H_
#define GRAFT_MODEL_TORCHSCRIPT_SCRIPT_SOURCE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/model/torchscript/graph_reader.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/storage.h"
#include "graft/model/torchscript/type_table.h"

namespace graft {

// What a TorchScript model has besides graphs: its module, which gives the
// methods their signatures and holds what they do not read, and its extra
// files.
class ScriptSource : public Source {
 public:
  // What passes unchanged from a file to each model that is made of it.
  struct Heritage {
    jit::ExtraFilesMap extra_files = {};
    std::vector<std::string> offers = {};  // See OffersOf().
  };

  // A model of `module` with a source of this kind. May throw.
  static absl::StatusOr<Model> Read(const jit::Module& module, Storage storage,
                                    Heritage heritage, Code code = Code::kAny);
  // The source of `model`, which must be a TorchScript model.
  static absl::StatusOr<const ScriptSource*> Of(const Model& model);

  const ScriptObject& module() const { return module_; }
  const TypeTable& types() const { return types_; }
  const Heritage& heritage() const { return heritage_; }

  Format format() const override { return Format::kTorchScript; }
  absl::Status Write(const Model& model,
                     const std::string& path) const override;
  absl::Status CheckInputs(const Graph& graph,
                           absl::Span<const c10::IValue> inputs) const override;
  absl::StatusOr<Kernel> KernelFor(const Node& node) const override;

 private:
  ScriptObject module_;
  TypeTable types_;
  Heritage heritage_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SCRIPT_SOURCE_H_
