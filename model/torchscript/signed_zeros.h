#ifndef GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_
#define GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// TorchScript merges the constants that compare equal, and 0.0 equals -0.0.
class SignedZeros {
 public:
  // Notes the tensors of `constant`. False if one would be merged with an
  // earlier one whose zeros have other signs.
  bool Admit(const c10::IValue& constant);

 private:
  bool AdmitTensor(const at::Tensor& tensor);

  // By dtype, size and the bits of the first element's magnitude.
  absl::flat_hash_map<std::tuple<at::ScalarType, int64_t, uint64_t>,
                      std::vector<at::Tensor>>
      admitted_;
};

// The same goes for numbers, but not for attributes. This moves the constants
// that are -0.0 into attributes of one class.
class NegativeZeros {
 public:
  // Makes `method`, a method of `owner` that is yet to be run, read them from
  // attributes that this adds to `owner`.
  void MoveOutOf(jit::Graph& method, c10::ClassType& owner);
  // Gives those attributes their values in `module`, an instance of `owner`.
  void SetIn(c10::ivalue::Object& module) const;

 private:
  std::vector<std::pair<std::string, c10::IValue>> attributes_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_
