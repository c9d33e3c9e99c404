#ifndef GRAFT_MODEL_PT2_PT2_SOURCE_H_
#define GRAFT_MODEL_PT2_PT2_SOURCE_H_

#include <string>
#include <utility>

#include "graft/model/model.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/pt2/remainder.h"
#include "graft/model/source.h"

namespace graft::pt2 {

inline constexpr int kSchemaMajor = 8;
inline constexpr int kSchemaMinor = 20;

class Pt2Source final : public Source {
 public:
  // Null unless `model` came from an archive.
  static const Remainder* RemainderOf(const Model& model) {
    const auto* source = dynamic_cast<const Pt2Source*>(model.source());
    return source == nullptr ? nullptr : &source->remainder_;
  }

  explicit Pt2Source(Remainder remainder) : remainder_(std::move(remainder)) {}

  Format format() const override { return Format::kExported; }

  absl::Status Write(const Model& model,
                     const std::string& path) const override {
    return WritePt2(model, path);
  }

  absl::Status CheckInputs(
      const Graph& graph, absl::Span<const c10::IValue> inputs) const override {
    return remainder_.constraints.Check(graph, inputs);
  }

  void ArrangeInputs(const Graph& graph, Stack& inputs) const override {
    remainder_.constraints.Arrange(graph, absl::MakeSpan(inputs));
  }

 private:
  Remainder remainder_;
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_PT2_SOURCE_H_
