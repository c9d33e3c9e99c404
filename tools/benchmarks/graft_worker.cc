// Runs one model on the tuned engine, speaking the protocol of worker.py.
//
//   graft_worker MODEL [--direct | --bf16]    --direct turns Winograd off

#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/runtime/tuned/session.h"

namespace graft {
namespace {

class Worker {
 public:
  Worker(std::string path, EngineOptions options)
      : path_(std::move(path)), options_(std::move(options)) {}

  absl::Status Serve() {
    std::cout << "ready\n";
    // Reading flushes the last answer.
    for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
      const std::vector<std::string> words = absl::StrSplit(line, '\t');
      int calls = 0;
      if (line == "load") {
        ABSL_RETURN_IF_ERROR(Load());
      } else if (engine_ && words.size() == 3 && words[0] == "run") {
        ABSL_RETURN_IF_ERROR(Run(words[1], words[2]));
      } else if (engine_ && words.size() == 2 && words[0] == "time" &&
                 absl::SimpleAtoi(words[1], &calls)) {
        ABSL_RETURN_IF_ERROR(Time(calls));
      } else if (engine_ && words.size() == 2 && words[0] == "stream") {
        ABSL_RETURN_IF_ERROR(Stream(words[1]));
      } else if (engine_ && line == "weights") {
        std::cout << engine_->stats().packed_weight_bytes;
      } else {
        return absl::InvalidArgumentError(absl::StrCat("cannot do: ", line));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Load() {
    session_.reset();
    engine_.reset();
    ABSL_ASSIGN_OR_RETURN(model_, LoadModel(path_));
    ABSL_ASSIGN_OR_RETURN(engine_, Engine::Create(*model_, options_));
    ABSL_ASSIGN_OR_RETURN(session_, Session::Create(*engine_));
    return absl::OkStatus();
  }

  absl::Status Run(const std::string& from, const std::string& to) {
    ABSL_ASSIGN_OR_RETURN(inputs_, ReadInputs(*model_, from));
    ABSL_ASSIGN_OR_RETURN(const Values outputs, session_->Run(inputs_));
    // NumPy has no bfloat16.
    return WriteTensorFile(
        {{"0", Flatten(outputs).at(0).toTensor().to(at::kFloat)}}, to);
  }

  absl::Status Time(int calls) {
    for (int call = 0; call < calls; ++call) {
      ABSL_RETURN_IF_ERROR(PrintSeconds(inputs_));
    }
    return absl::OkStatus();
  }

  absl::Status Stream(const std::string& folder) {
    ABSL_ASSIGN_OR_RETURN(const Dataset calls, Dataset::Open(*model_, folder));
    std::vector<Values> all(calls.size());
    for (size_t i = 0; i < all.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(all[i], calls.Read(i));
    }
    for (const Values& inputs : all) ABSL_RETURN_IF_ERROR(PrintSeconds(inputs));
    return absl::OkStatus();
  }

  absl::Status PrintSeconds(const Values& inputs) {
    const auto start = std::chrono::steady_clock::now();
    ABSL_RETURN_IF_ERROR(session_->Run(inputs).status());
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    std::cout << time.count() << ' ';
    return absl::OkStatus();
  }

  std::string path_;
  EngineOptions options_;
  std::optional<Model> model_;
  std::optional<Engine> engine_;
  std::optional<Session> session_;
  Values inputs_;
};

}  // namespace
}  // namespace graft

int main(int argc, char** argv) {
  const std::string_view flag = argc == 3 ? argv[2] : "";
  graft::EngineOptions options;
  if (flag == "--direct") {
    options.winograd = false;
  } else if (flag == "--bf16") {
    options.precision = graft::EnginePrecision::kBfloat16;
  } else if (argc != 2) {
    std::cerr << "usage: graft_worker MODEL [--direct | --bf16]\n";
    return 2;
  }
  const absl::Status status = graft::Worker(argv[1], options).Serve();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
