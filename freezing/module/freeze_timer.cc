// For tools/benchmarks/freeze_cost.py: for each line of input, loads the
// TorchScript file that it names, and prints the milliseconds that Freeze()
// takes and the number of BatchNorms that it folds.

#include <torch/csrc/jit/serialization/import.h>

#include <chrono>
#include <iostream>
#include <string>

#include "graft/freezing/module/optimize_module.h"

int main() {
  using Clock = std::chrono::steady_clock;
  for (std::string path; std::getline(std::cin, path);) {
    const torch::jit::Module module = torch::jit::load(path);
    graft::FoldReport report;
    const Clock::time_point start = Clock::now();
    const absl::StatusOr<torch::jit::Module> frozen =
        graft::Freeze(module, {}, graft::Storage::kShare, &report);
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    if (!frozen.ok()) {
      std::cerr << frozen.status() << '\n';
      return 1;
    }
    std::cout << time.count() << ' ' << report.fired["fold_conv_batch_norm"]
              << '\n'
              << std::flush;
  }
}
