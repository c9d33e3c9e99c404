// graft diff: what became of each layer.

#include "graft/workflows/diff/diff.h"

#include <memory>
#include <string>

#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/common/page_flag.h"
#include "graft/tools/graft/diff/summary.h"
#include "graft/tools/graft/terminal.h"
#include "graft/workflows/picture/pages.h"

namespace graft::cli {
namespace {

class DiffCommand final : public Command {
 public:
  Description Describe() override {
    return {"diff",
            "List the layers that were folded, replaced or quantized",
            "graft diff model.pt2 int8.pt2 --html diff.html",
            {Reads(Content::kModel,
                   {"BEFORE", &before_, "A .pt2 or TorchScript file"}),
             Reads(Content::kModel, {"AFTER", &after_, "What was made of it"}),
             page_.Describe("both graphs")}};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const Model before, LoadModel(before_));
    ABSL_ASSIGN_OR_RETURN(const Model after, LoadModel(after_));
    ABSL_RETURN_IF_ERROR(InContext(before_, before.FindMethod("").status()));
    ABSL_RETURN_IF_ERROR(InContext(after_, after.FindMethod("").status()));
    ABSL_ASSIGN_OR_RETURN(const ModelDiff diff, DiffModels(before, after));
    for (const std::string& warning : diff.warnings) Warn(warning);
    Summarize(diff, output);
    return page_.Save(
        [&] { return DiffToHtml(diff, before, after, before_, after_); },
        output);
  }

 private:
  std::string before_;
  std::string after_;
  PageFlag page_;
};

const bool kRegistered = RegisterCommand(std::make_unique<DiffCommand>());

}  // namespace
}  // namespace graft::cli
