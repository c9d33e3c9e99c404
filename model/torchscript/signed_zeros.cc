#include "graft/model/torchscript/signed_zeros.h"

#include <ATen/ops/view_as_real.h>
#include <torch/csrc/jit/ir/constants.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

// By their bodies.
using Forks = absl::flat_hash_map<const jit::Graph*, jit::Node*>;

// `value`, as `graph` sees it once each fork on the way has been passed it.
jit::Value* PassInto(jit::Graph& graph, jit::Value* value, const Forks& forks) {
  if (value->owningGraph() == &graph) return value;
  jit::Node& fork = *forks.at(&graph);
  fork.addInput(PassInto(*fork.owningGraph(), value, forks));
  return graph.addInput()->setType(value->type());
}

}  // namespace

bool SignedZeros::Admit(const c10::IValue& constant) {
  if (constant.isTensor()) return AdmitTensor(constant.toTensor());
  return std::ranges::all_of(
      Contents(constant), [&](const c10::IValue& part) { return Admit(part); });
}

bool SignedZeros::AdmitTensor(const at::Tensor& tensor) {
  if (tensor.is_complex())
    return AdmitTensor(at::view_as_real(tensor.resolve_conj()));
  if (!tensor.is_floating_point() || tensor.is_meta() || tensor.numel() == 0) {
    return true;
  }
  const double first = std::abs(tensor.as_strided({}, {}).item<double>());
  std::vector<at::Tensor>& alike = admitted_[{
      tensor.scalar_type(), tensor.numel(), std::bit_cast<uint64_t>(first)}];
  const auto signs = [](const at::Tensor& x) {
    return x.to(at::kFloat).signbit();
  };
  for (const at::Tensor& earlier : alike) {
    if (earlier.device() == tensor.device() && earlier.equal(tensor)) {
      return signs(earlier).equal(signs(tensor));
    }
  }
  alike.push_back(tensor);
  return true;
}

void NegativeZeros::MoveOutOf(jit::Graph& method, c10::ClassType& owner) {
  std::vector<jit::Node*> constants;
  Forks forks;
  ForEachNode(*method.block(), [&](jit::Node& node) {
    if (const jit::Graph* body = SubgraphOf(node)) forks[body] = &node;
    if (node.kind() == c10::prim::Constant &&
        node.output()->type()->isSubtypeOf(*c10::NumberType::get()) &&
        IsNegativeZero(*jit::toIValue(node.output()))) {
      constants.push_back(&node);
    }
  });
  for (jit::Node* constant : constants) {
    std::string name = absl::StrCat("graft_zero_", attributes_.size());
    while (owner.hasAttribute(name)) name += '_';
    const c10::TypePtr type = constant->output()->type();
    owner.addAttribute(name, type);
    attributes_.emplace_back(name, *jit::toIValue(constant->output()));

    jit::Node* read = method.create(c10::prim::GetAttr, {method.inputs()[0]});
    method.prependNode(read->s_(c10::attr::name, name));
    constant->output()->replaceAllUsesWith(PassInto(
        *constant->owningGraph(), read->output()->setType(type), forks));
    constant->destroy();
  }
}

void NegativeZeros::SetIn(c10::ivalue::Object& module) const {
  for (const auto& [name, value] : attributes_) module.setAttr(name, value);
}

}  // namespace graft
