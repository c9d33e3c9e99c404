// Times graft's convolution kernels against oneDNN's, layer by layer.
//
//   layers [TEXT]    only the layers whose description contains TEXT
//
// Every round runs each contender on each layer once, so that weights come from
// memory, as they do in a network. Activations are channels-last for both.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/cost_model.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/operands.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace graft::kernels {
namespace {

constexpr int kRounds = 15;

struct Shape {
  int64_t in_channels;
  int64_t out_channels;
  int64_t height;
  int64_t width;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t groups = 1;
};

constexpr Shape kShapes[] = {{3, 64, 224, 224, 7, 2},
                             {3, 32, 224, 224, 3, 2},
                             {64, 64, 56, 56, 3},
                             {128, 128, 28, 28, 3},
                             {256, 256, 14, 14, 3},
                             {512, 512, 7, 7, 3},
                             {128, 256, 28, 28, 3, 2},
                             {16, 96, 112, 112},
                             {144, 24, 56, 56},
                             {64, 256, 56, 56},
                             {512, 128, 28, 28},
                             {1024, 256, 14, 14},
                             {96, 576, 14, 14},
                             {512, 2048, 7, 7},
                             {768, 3072, 1, 128},
                             {3072, 768, 1, 197},
                             {96, 96, 112, 112, 3, 2, 96},
                             {144, 144, 56, 56, 3, 1, 144},
                             {576, 576, 14, 14, 3, 1, 576},
                             {1152, 1152, 7, 7, 5, 1, 1152}};

struct Contender {
  double Median() {
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
  }

  std::string name;
  std::function<void()> run;
  std::vector<double> seconds = {};
};

// One convolution with bias and ReLU, with one type of element throughout.
class Layer {
 public:
  Layer(const Shape& shape, Arithmetic arithmetic)
      : shape_(shape),
        arithmetic_(arithmetic),
        slide_{shape.size, shape.stride, 1, shape.size / 2, shape.size / 2},
        height_(slide_.OutputSize(shape.height)),
        width_(slide_.OutputSize(shape.width)) {}

  std::string Description() const {
    return absl::StrFormat("%s %s%dx%d/%d %d>%d at %dx%d",
                           ByArithmetic("fp32", "bf16", "int8"),
                           shape_.groups > 1 ? "depthwise " : "", shape_.size,
                           shape_.size, shape_.stride, shape_.in_channels,
                           shape_.out_channels, shape_.height, shape_.width);
  }

  void Prepare(const dnnl::stream& stream) {
    input_ = Noise(shape_.in_channels * shape_.height * shape_.width);
    output_.resize(shape_.out_channels * height_ * width_);
    weights_ = Noise(WeightCount());
    bias_ = Noise(shape_.out_channels);
    AddOneDnn(stream);
    for (const Algorithm algorithm :
         {Algorithm::kDirect, Algorithm::kDepthwise, Algorithm::kWinograd2,
          Algorithm::kWinograd4}) {
      AddGraft(algorithm);
    }
  }

  void TimeOnce() {
    for (Contender& contender : contenders_) {
      // As if the previous layer had just written the input.
      std::ranges::reverse(input_);
      std::ranges::fill(output_, 0);
      const auto start = std::chrono::steady_clock::now();
      contender.run();
      const std::chrono::duration<double> time =
          std::chrono::steady_clock::now() - start;
      contender.seconds.push_back(time.count());
    }
  }

  // Billions of operations a second, counted as the direct algorithm's.
  void Report() {
    absl::PrintF("%-44s", Description());
    for (Contender& contender : contenders_) {
      absl::PrintF(
          "  %s %.0f", contender.name,
          2e-9 * WeightCount() * height_ * width_ / contender.Median());
    }
    absl::PrintF("\n");
  }

 private:
  template <typename T>
  T ByArithmetic(T floats, T bfloat16, T int8) const {
    return arithmetic_ == Arithmetic::kFloat      ? floats
           : arithmetic_ == Arithmetic::kBfloat16 ? bfloat16
                                                  : int8;
  }

  int64_t WeightCount() const {
    return shape_.out_channels * shape_.in_channels / shape_.groups *
           shape_.size * shape_.size;
  }

  // Floats, whose bytes serve as small integers too.
  std::vector<float> Noise(int64_t count) const {
    std::minstd_rand random;
    std::vector<float> noise(count);
    for (float& x : noise) x = static_cast<int>(random() % 15) - 7;
    return noise;
  }

  void AddGraft(Algorithm algorithm) {
    const Filter filter{shape_.in_channels, shape_.out_channels, shape_.groups,
                        slide_, slide_};
    const std::vector<int8_t> integers(weights_.begin(), weights_.end());
    const std::shared_ptr<Convolution> convolution = Convolution::Create(
        filter,
        {weights_.data(),
         arithmetic_ == Arithmetic::kInt8 ? integers.data() : nullptr,
         bias_.data(), bias_.data(), arithmetic_ == Arithmetic::kBfloat16},
        algorithm);
    if (convolution == nullptr) return;
    const Element element =
        ByArithmetic(Element::kFloat, Element::kBfloat16, Element::kUint8);
    const Images input{.data = input_.data(),
                       .height = shape_.height,
                       .width = shape_.width,
                       .row_stride = shape_.width * shape_.in_channels,
                       .pixel_stride = shape_.in_channels,
                       .element = element};
    const Epilogue epilogue{
        .output = {output_.data(), shape_.out_channels, element},
        .activation = {.min = 0}};
    const bool chosen =
        algorithm == ChooseAlgorithm(filter, input, arithmetic_, true);
    contenders_.push_back(
        {absl::StrFormat("%s%s", AlgorithmName(algorithm), chosen ? "*" : ""),
         [=] { convolution->Run(input, epilogue); }});
  }

  void AddOneDnn(const dnnl::stream& stream) {
    using Memory = dnnl::memory;
    using Type = Memory::data_type;
    using Tag = Memory::format_tag;
    const dnnl::engine engine = stream.get_engine();
    const Type type = ByArithmetic(Type::f32, Type::bf16, Type::u8);
    const Memory::desc input(
        {1, shape_.in_channels, shape_.height, shape_.width}, type, Tag::nhwc);
    const Memory::desc output({1, shape_.out_channels, height_, width_}, type,
                              Tag::nhwc);
    const Memory::desc bias({shape_.out_channels}, Type::f32, Tag::x);
    const Memory::dims sizes = {
        shape_.groups, shape_.out_channels / shape_.groups,
        shape_.in_channels / shape_.groups, shape_.size, shape_.size};
    dnnl::post_ops relu;
    relu.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(relu);
    const Memory::dims padding(2, slide_.pad_before);
    const dnnl::convolution_forward::primitive_desc description(
        engine, dnnl::prop_kind::forward_inference,
        dnnl::algorithm::convolution_direct, input,
        {sizes, ByArithmetic(Type::f32, Type::bf16, Type::s8), Tag::any}, bias,
        output, Memory::dims(2, shape_.stride), padding, padding, attributes);
    Memory plain({sizes, Type::f32, Tag::goihw}, engine, weights_.data());
    Memory packed(description.weights_desc(), engine);
    dnnl::reorder(plain, packed).execute(stream, plain, packed);
    const std::unordered_map<int, Memory> arguments = {
        {DNNL_ARG_SRC, Memory(input, engine, input_.data())},
        {DNNL_ARG_WEIGHTS, packed},
        {DNNL_ARG_BIAS, Memory(bias, engine, bias_.data())},
        {DNNL_ARG_DST, Memory(output, engine, output_.data())}};
    const dnnl::convolution_forward convolution(description);
    contenders_.push_back(
        {"oneDNN", [=] { convolution.execute(stream, arguments); }});
  }

  Shape shape_;
  Arithmetic arithmetic_;
  Slide slide_;
  int64_t height_;  // Of the output.
  int64_t width_;
  std::vector<float> input_;
  std::vector<float> output_;
  std::vector<float> weights_;
  std::vector<float> bias_;
  std::vector<Contender> contenders_;
};

void Compare(std::string_view text) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::stream stream(engine);
  std::vector<Layer> layers;
  for (const Arithmetic arithmetic :
       {Arithmetic::kFloat, Arithmetic::kBfloat16, Arithmetic::kInt8}) {
    if (arithmetic == Arithmetic::kBfloat16 &&
        !AvailableDotProducts().bfloat16) {
      continue;
    }
    for (const Shape& shape : kShapes) {
      const Layer layer(shape, arithmetic);
      if (absl::StrContains(layer.Description(), text)) layers.push_back(layer);
    }
  }
  for (Layer& layer : layers) layer.Prepare(stream);
  for (int round = 0; round < kRounds; ++round) {
    for (Layer& layer : layers) layer.TimeOnce();
  }
  absl::PrintF("Median GOP/s; * marks the cost model's choice.\n");
  for (Layer& layer : layers) layer.Report();
}

}  // namespace
}  // namespace graft::kernels

int main(int argc, char** argv) {
  graft::kernels::Compare(argc > 1 ? argv[1] : "");
}
