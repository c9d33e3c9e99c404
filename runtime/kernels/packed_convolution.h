// What the algorithms behind Convolution share.

#ifndef GRAFT_RUNTIME_KERNELS_PACKED_CONVOLUTION_H_
#define GRAFT_RUNTIME_KERNELS_PACKED_CONVOLUTION_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

// With fewer pixels for each, threads divide a layer's channels instead.
inline constexpr int64_t kLeastRowsPerThread = 48;

class PackedConvolution : public Convolution {
 public:
  Algorithm algorithm() const final { return algorithm_; }
  size_t packed_bytes() const final { return packed_.bytes(); }

 protected:
  struct Call {
    const Images& input;
    int64_t height;  // Of the output.
    int64_t width;
    Finishing finishing;
  };

  PackedConvolution(const Filter& filter, const Weights& weights,
                    Algorithm algorithm);

  // Sets weight_sums_.
  void SumWeights(const int8_t* weights);
  Call NewCall(const Images& input, const Epilogue& epilogue) const;

  const Filter filter_;
  const Algorithm algorithm_;
  const Arithmetic arithmetic_;
  // For each output channel, and kSpareColumns more.
  std::vector<float> bias_;
  std::vector<float> scales_;         // Of integer weights.
  std::vector<int32_t> weight_sums_;  // For Staged::kByteQuads.
  Buffer packed_;
};

class RowwiseConvolution : public PackedConvolution {
 public:
  const Filter& filter() const { return filter_; }

  // Some rows of the output of a single image, on this thread. It reads no rows
  // of the input but those under them.
  virtual void RunRows(const Images& input, const Epilogue& epilogue,
                       Range rows) const = 0;

 protected:
  using PackedConvolution::PackedConvolution;
};

// The inputs, padding included, that `outputs` read along an axis.
constexpr Range InputsOf(const Slide& slide, Range outputs) {
  return {outputs.begin * slide.stride - slide.pad_before,
          (outputs.end - 1) * slide.stride - slide.pad_before + slide.extent()};
}

// Stores the factor of one input channel in one column of a panel.
template <typename Factor, int64_t kPerWord = sizeof(Word) / sizeof(Factor)>
void SetFactor(Word* panel, int64_t width, int64_t column, int64_t channel,
               Factor value) {
  const int64_t index =
      (channel / kPerWord * width + column) * kPerWord + channel % kPerWord;
  std::memcpy(reinterpret_cast<char*>(panel) + index * sizeof(value), &value,
              sizeof(value));
}

std::unique_ptr<Convolution> PackDirect(const Filter& filter,
                                        const Weights& weights);
std::unique_ptr<Convolution> PackDepthwise(const Filter& filter,
                                           const Weights& weights);
std::unique_ptr<Convolution> PackWinograd(const Filter& filter,
                                          const Weights& weights,
                                          Algorithm algorithm);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_PACKED_CONVOLUTION_H_
