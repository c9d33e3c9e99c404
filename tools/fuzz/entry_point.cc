// What libFuzzer calls. $GRAFT_FUZZ_TARGET chooses the parser.

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "absl/log/absl_log.h"
#include "graft/tools/fuzz/targets.h"

namespace {

const graft::FuzzTarget& ChosenTarget() {
  const char* name = std::getenv("GRAFT_FUZZ_TARGET");
  for (const graft::FuzzTarget& target : graft::FuzzTargets()) {
    if (name != nullptr && target.name == name) return target;
  }
  ABSL_LOG(QFATAL) << "set GRAFT_FUZZ_TARGET to a target of tools/fuzz/run";
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const graft::FuzzTarget& target = ChosenTarget();
  target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
