#include "graft/conformance/freezing/random_network.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"

namespace graft::conformance {
namespace {

using Sizes = std::vector<int64_t>;

Type Floats(const Sizes& sizes) { return Type::Tensor(DType::kFloat32, sizes); }

// Grows a network from its last activation, one random layer at a time.
class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  absl::StatusOr<Model> Generate() && {
    Sizes sizes = {Between(1, 3), OneOf({1, 2, 3, 4, 8})};
    for (int i = OneOf({1, 2, 2, 2, 3}); i > 0; --i) {
      sizes.push_back(Between(4, 9));
    }
    const at::Tensor input = Noise(sizes, -1, 1);
    last_ = graph_.AddParameter(graph_.body(), "x", Floats(sizes));
    for (int convs = Between(1, 4); convs > 0; --convs) {
      Convolution();
      for (int layers = Between(0, 4); layers > 0; --layers) AnyLayer();
    }
    if (Chance(3)) Classifier();
    ABSL_RETURN_IF_ERROR(status_);
    outputs_.emplace_back(last_);
    graph_.SetResults(graph_.body(), outputs_);
    Model model(std::move(graph_));
    model.set_sample_inputs(Values{input});
    return model;
  }

 private:
  // The standard's distributions differ from one library to the next.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool Chance(int one_in) { return Between(1, one_in) == 1; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, choices.size() - 1)];
  }
  at::Tensor Noise(const Sizes& sizes, float low, float high) {
    at::Tensor noise = at::empty(sizes, at::kFloat);
    std::generate_n(noise.data_ptr<float>(), noise.numel(), [&] {
      return low + (high - low) * static_cast<float>(Between(0, 9999)) / 9999;
    });
    return noise;
  }

  Sizes sizes() const { return *last_->type().static_sizes(); }
  int spatial_rank() const { return static_cast<int>(sizes().size()) - 2; }

  Value* Insert(NodeSpec spec) {
    const absl::StatusOr<Node*> node = builder_.Insert(std::move(spec));
    status_.Update(node.status());
    return node.ok() ? (*node)->result() : last_;
  }
  Value* Call(const std::string& op, std::vector<Argument> args,
              const Sizes& result, std::vector<NamedArgument> kwargs = {}) {
    return Insert({.target = "aten." + op,
                   .args = std::move(args),
                   .kwargs = std::move(kwargs),
                   .result_types = {{Floats(result)}}});
  }
  Value* Parameter(const Sizes& sizes, float low, float high) {
    Value*& earlier = parameters_[{sizes, low}];
    if (earlier != nullptr && Chance(3)) return earlier;
    return earlier = Insert({.kind = NodeKind::kGetAttr,
                             .target = graph_.FreshAttributeName("p"),
                             .attribute = {.payload = MakePayload(
                                               Noise(sizes, low, high))}});
  }
  Value* OptionalParameter(int64_t size) {
    return Chance(4) ? nullptr : Parameter({size}, -1, 1);
  }
  Value* Weight(const Sizes& sizes) {
    const int64_t fan_in = c10::multiply_integers(sizes) / sizes.front();
    const float bound = std::sqrt(3.0F / static_cast<float>(fan_in));
    return Parameter(sizes, -bound, bound);
  }
  std::string MaybeInPlace(const std::string& op) {
    return Chance(3) ? op + "_" : op;
  }

  void Convolution() {
    const Sizes in = sizes();
    const bool transposed = Chance(4);
    const bool same_shape = !transposed && Chance(3);
    const int64_t groups = OneOf<int64_t>({1, 1, in[1], in[1] % 2 ? 1 : 2});
    const int64_t channels =
        same_shape ? in[1]
                   : groups * Between(1, std::max<int64_t>(9 / groups, 1));
    Sizes out = {in[0], channels};
    Sizes weight = transposed ? Sizes{in[1], channels / groups}
                              : Sizes{channels, in[1] / groups};
    Sizes strides, paddings, extras, dilations;
    for (size_t axis = 2; axis < in.size(); ++axis) {
      const int64_t kernel = same_shape ? OneOf({1, 3, 3}) : Between(1, 3);
      const int64_t dilation = OneOf({1, 1, 2});
      const int64_t stride = same_shape || in[axis] > 9 ? 1 : Between(1, 2);
      const int64_t reach = dilation * (kernel - 1);
      const int64_t padding = same_shape || in[axis] <= reach
                                  ? (reach + !transposed) / 2
                                  : Between(0, reach / 2);
      extras.push_back(Between(0, stride - 1));
      out.push_back(transposed
                        ? (in[axis] - 1) * stride - 2 * padding + reach +
                              extras.back() + 1
                        : (in[axis] + 2 * padding - reach - 1) / stride + 1);
      weight.push_back(kernel);
      strides.push_back(stride);
      paddings.push_back(padding);
      dilations.push_back(dilation);
    }
    std::vector<NamedArgument> options = {
        {"stride", Argument::Ints(strides)},
        {"padding", Argument::Ints(paddings)},
        {"dilation", Argument::Ints(dilations)},
        {"groups", groups}};
    std::string op = absl::StrCat("conv", spatial_rank(), "d.default");
    if (transposed) {
      options.push_back({"output_padding", Argument::Ints(extras)});
      op = absl::StrCat("conv_transpose", spatial_rank(),
                        spatial_rank() == 1 ? "d.default" : "d.input");
    }
    earlier_.push_back(last_);
    last_ = Call(op, {last_, Weight(weight), OptionalParameter(channels)}, out,
                 options);
  }

  void BatchNorm() {
    const int64_t channels = sizes()[1];
    last_ =
        Call("batch_norm.default",
             {last_, OptionalParameter(channels), OptionalParameter(channels),
              Parameter({channels}, -1, 1), Parameter({channels}, 0.3, 2.5),
              false, 0.1, OneOf({1e-5, 1e-1}), false},
             sizes());
  }

  // A number, or a tensor that varies along the channels or along any axis.
  Argument AnyConstant() {
    if (Chance(4)) return OneOf<Argument>({2, -0.75});
    Sizes shape(sizes().size(), 1);
    const int64_t axis = Chance(3) ? Between(0, shape.size() - 1) : 1;
    shape[axis] = sizes()[axis];
    shape.erase(shape.begin(), shape.begin() + Between(0, axis));
    return Parameter(shape, 0.5, 1.5);
  }

  void Arithmetic(const Argument& other, bool may_divide) {
    const std::string op =
        OneOf({"add", "sub", "mul", may_divide ? "div" : "add"});
    std::vector<NamedArgument> options;
    if ((op == "add" || op == "sub") && Chance(3)) options = {{"alpha", -2}};
    if (other.value() != nullptr && op != "div" && Chance(3)) {
      last_ = Call(op + ".Tensor", {other, last_}, sizes(), options);
    } else {
      last_ =
          Call(MaybeInPlace(op) + ".Tensor", {last_, other}, sizes(), options);
    }
  }

  void Residual() {
    for (Value* earlier : earlier_) {
      if (earlier->type() == last_->type()) return Arithmetic(earlier, false);
    }
  }

  Value* Activation(Value* x, bool in_place) {
    const char* op = OneOf({"relu", "relu", "hardswish", "hardsigmoid",
                            "hardtanh", "silu", "tanh", "leaky_relu"});
    return Call(absl::StrCat(op, in_place ? "_" : "", ".default"), {x},
                *x->type().static_sizes());
  }

  void WriteThroughView() {
    Sizes part = sizes();
    part[1] = Between(1, part[1]);
    Activation(Call("slice.Tensor", {last_, 1, 0, part[1]}, part), true);
  }

  void Pooling() {
    Sizes out = sizes();
    if (*std::min_element(out.begin() + 2, out.end()) < 2) return;
    const bool ceil_mode = Chance(2);
    for (size_t axis = 2; axis < out.size(); ++axis) {
      out[axis] = (out[axis] + ceil_mode) / 2;
    }
    const Argument window = Argument::Ints(Sizes(spatial_rank(), 2));
    last_ = Call(absl::StrCat(OneOf({"max", "avg"}), "_pool", spatial_rank(),
                              "d.default"),
                 {last_, window, window}, out, {{"ceil_mode", ceil_mode}});
  }

  // On the last axis, which for a BatchNorm after it is the wrong one.
  void Linear() {
    Sizes out = sizes();
    out.back() = Chance(2) ? out[1] : Between(1, 7);
    out.back() = std::min<int64_t>(out.back(), 9);
    last_ = Call("linear.default",
                 {last_, Weight({out.back(), sizes().back()}),
                  OptionalParameter(out.back())},
                 out);
  }

  void Classifier() {
    const Sizes in = sizes();
    last_ = Call("flatten.using_ints", {last_, 1},
                 {in[0], c10::multiply_integers(in) / in[0]});
    Linear();
    BatchNorm();
  }

  void AnyLayer() {
    switch (Between(0, 13)) {
      case 0:
        last_ = Activation(last_, Chance(2));
        return;
      case 1:
        return WriteThroughView();
      case 2:
        return Pooling();
      case 3:
        return Linear();
      case 4:
        last_ = Call("dropout.default", {last_, 0.5, false}, sizes());
        return;
      case 5:  // A second reader, at the very end.
        outputs_.emplace_back(last_);
        return;
      case 6:  // A second reader, somewhere in between.
        earlier_.insert(earlier_.begin(), last_);
        return;
      case 7:
      case 8:
        return Residual();
      case 9:
      case 10:
        return Arithmetic(AnyConstant(), true);
      default:
        return BatchNorm();
    }
  }

  std::mt19937 random_;
  Graph graph_{DispatcherSchemas()};
  Builder builder_{graph_.body().output()};
  absl::Status status_;
  Value* last_ = nullptr;
  std::vector<Value*> earlier_;
  std::vector<Argument> outputs_;
  // The latest of each shape and lower bound, for another layer to share.
  std::map<std::pair<Sizes, float>, Value*> parameters_;
};

}  // namespace

absl::StatusOr<Model> RandomNetwork(uint32_t seed) {
  return Generator(seed).Generate();
}

}  // namespace graft::conformance
