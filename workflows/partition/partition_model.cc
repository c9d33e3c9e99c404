#include "graft/workflows/partition/partition_model.h"

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/model_file.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/partition/groups.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

constexpr char kRestFile[] = "rest.txt";

std::string FileOf(size_t region) {
  return absl::StrCat(RegionName(region), ".pt2");
}

// Writes every file into a hidden folder first, and then moves them up.
absl::Status WriteFiles(const PartitionedModel& partitioned,
                        const fs::path& folder) {
  std::string name = folder / ".partition.XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, folder.string());
  }
  const fs::path draft = name;
  const absl::Cleanup discard = [&] {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  };
  const size_t count = partitioned.regions.size();
  for (size_t i = 0; i < count; ++i) {
    ABSL_RETURN_IF_ERROR(
        SaveModel(partitioned.regions[i].model, draft / FileOf(i)));
  }
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(
      draft / kRestFile, PrintGraph(partitioned.rest.graph())));

  const bool replaces = fs::exists(folder / kRestFile);
  for (size_t i = 0; i < count; ++i) {
    fs::rename(draft / FileOf(i), folder / FileOf(i));
  }
  fs::rename(draft / kRestFile, folder / kRestFile);
  size_t stale = count;
  while (replaces && fs::remove(folder / FileOf(stale))) ++stale;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PartitionedModel> PartitionModel(const Model& model,
                                                const BackendSupport& backend) {
  if (!backend.supports && backend.table == nullptr) {
    return absl::InvalidArgumentError(
        "give the operators or the fusion table that the back end supports");
  }
  ABSL_RETURN_IF_ERROR(model.FindMethod("").status());
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  Graph& graph = copy.graph();
  ABSL_RETURN_IF_ERROR(UnshareDequantizes(graph));
  ABSL_ASSIGN_OR_RETURN(
      const Partition partition,
      FindRegions(graph,
                  OptionsForBackend(graph, backend.supports, backend.table)));
  return CutModel(copy, partition);
}

absl::StatusOr<RegionFunction> InterpretRegion(const Region& region) {
  ABSL_ASSIGN_OR_RETURN(Interpreter interpreter,
                        Interpreter::Create(region.model));
  return [shared = std::make_shared<Interpreter>(std::move(interpreter))](
             Values inputs) { return shared->Run(std::move(inputs)); };
}

absl::Status AddSampleInputs(const Values& inputs,
                             PartitionedModel& partitioned) {
  std::vector<Values> samples;  // Each region runs once, and they run in order.
  const auto record =
      [&](const Region& region) -> absl::StatusOr<RegionFunction> {
    ABSL_ASSIGN_OR_RETURN(RegionFunction run, InterpretRegion(region));
    return [&samples, run = std::move(run)](Values given) {
      samples.push_back(DeepCopy(given));
      return run(std::move(given));
    };
  };
  ABSL_ASSIGN_OR_RETURN(const Model served, ServeRegions(partitioned, record));
  ABSL_ASSIGN_OR_RETURN(const Model copy, served.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  ABSL_RETURN_IF_ERROR(CatchExceptions(
      [&] { return interpreter.Run(DeepCopy(inputs)).status(); }));
  for (size_t i = 0; i < samples.size(); ++i) {
    partitioned.regions[i].model.set_sample_inputs(std::move(samples[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SaveRegions(
    const PartitionedModel& partitioned, const std::string& folder) {
  std::error_code error;
  const bool made = fs::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), folder);
  if (absl::Status status =
          CatchExceptions([&] { return WriteFiles(partitioned, folder); });
      !status.ok()) {
    if (made) fs::remove(folder, error);
    return status;
  }
  std::vector<std::string> paths;
  for (size_t i = 0; i < partitioned.regions.size(); ++i) {
    paths.push_back(fs::path(folder) / FileOf(i));
  }
  return paths;
}

}  // namespace graft
