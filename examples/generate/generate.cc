// Continues a text with a language model that export.py wrote, always taking
// the likeliest token. It reads and prints token ids.
//
//   generate smollm2.pt2 20 504 3575 282 4649 314

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <cstdint>
#include <iostream>
#include <vector>

#include "absl/strings/numbers.h"
#include "graft/ir/status.h"
#include "graft/model/model_file.h"
#include "graft/runtime/tuned/session.h"

namespace {

absl::Status Generate(const char* path, int64_t count,
                      std::vector<int64_t> tokens) {
  ABSL_ASSIGN_OR_RETURN(const graft::Model model, graft::LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(const graft::Engine engine,
                        graft::Engine::Create(model));
  // A second conversation would be a second session of the same engine.
  ABSL_ASSIGN_OR_RETURN(graft::Session session, graft::Session::Create(engine));
  for (int64_t position = 0; count > 0; --count) {
    const int64_t end = position + std::ssize(tokens);
    ABSL_ASSIGN_OR_RETURN(const graft::Values logits,
                          session.Run({at::tensor(tokens).unsqueeze(0),
                                       at::arange(position, end)}));
    // The session remembers the earlier tokens, so the next call takes only
    // this.
    tokens = {logits.front().toTensor().argmax().item<int64_t>()};
    position = end;
    std::cout << tokens.front() << (count > 1 ? ' ' : '\n') << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<int64_t> numbers;
  bool is_usable = argc > 3;
  for (int i = 2; i < argc; ++i)
    is_usable &= absl::SimpleAtoi(argv[i], &numbers.emplace_back());
  if (!is_usable) {
    std::cerr << "usage: generate MODEL COUNT TOKEN...\n";
    return 2;
  }
  const absl::Status status =
      Generate(argv[1], numbers.front(), {numbers.begin() + 1, numbers.end()});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
