#include "graft/ops/groups.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/ir/status.h"
#include "graft/ops/quantization.h"

namespace graft {
namespace {

using Granularity = Encoding::Granularity;

constexpr int64_t kNibbleMask = 15;
constexpr int64_t kNibbleBits = 4;
constexpr Encoding kBlocks = {.grid = {DType::kInt8, -127, 127, true},
                              .granularity = Granularity::kRow,
                              .dynamic = true};

// `type`, with `sizes` in place of its last `axes` sizes.
Type WithTail(Type type, int64_t axes, const std::vector<int64_t>& sizes) {
  if (type.rank().value_or(0) < axes) return Type::Tensor(type.dtype);
  type.shape->resize(*type.rank() - axes);
  for (const int64_t size : sizes) type.shape->push_back(Dim::Static(size));
  return type;
}

// A call whose result is as `like`, but for its last `axes` sizes.
absl::StatusOr<Value*> Reshaping(Builder& builder, absl::string_view target,
                                 std::vector<Argument> args, const Value& like,
                                 int64_t axes,
                                 const std::vector<int64_t>& sizes) {
  ABSL_ASSIGN_OR_RETURN(Value * result, builder.Call(target, std::move(args)));
  result->set_type(WithTail(
      Retyped(like, like.type().dtype.value_or(DType::kFloat32)), axes, sizes));
  return result;
}

absl::StatusOr<Value*> JoinGroups(Builder& builder, Value* groups,
                                  int64_t width) {
  return Reshaping(builder, "aten.flatten.using_ints", {groups, -2, -1},
                   *groups, 2, {width});
}

absl::StatusOr<Value*> FirstColumns(Builder& builder, Value* rows,
                                    int64_t columns) {
  return Reshaping(builder, "aten.slice.Tensor", {rows, -1, 0, columns}, *rows,
                   1, {columns});
}

// The call of `op` that makes `argument`, or null.
const Node* MadeBy(const Argument& argument, absl::string_view op) {
  const Value* value = argument.value();
  return value != nullptr && value->node()->op() == op ? value->node()
                                                       : nullptr;
}

// What `node` joins the groups of, or null.
Value* Joined(const Node& node) {
  return node.op() == "aten.flatten" && node.arg("start_dim").AsInt() == -2 &&
                 node.arg("end_dim").AsInt() == -1
             ? node.arg(0).value()
             : nullptr;
}

// Steps back over `x[..., :columns]`, if `node` is that.
std::optional<int64_t> SkipFirstColumns(const Node*& node) {
  const std::optional<int64_t> columns = node->arg("end").AsInt();
  if (node->op() != "aten.slice" || node->arg("dim").AsInt() != -1 ||
      node->arg("start").AsInt() != 0 || node->arg("step").AsInt() != 1 ||
      columns.value_or(0) <= 0 || node->arg(0).value() == nullptr) {
    return std::nullopt;
  }
  node = node->arg(0).value()->node();
  return columns;
}

absl::StatusOr<Value*> Unpack(Builder& builder, Value* bytes,
                              int64_t group_size) {
  const std::optional<std::vector<int64_t>> sizes =
      bytes->type().static_sizes();
  if (!sizes || sizes->size() != 3) {
    return absl::InvalidArgumentError("packed values have three known sizes");
  }
  ABSL_ASSIGN_OR_RETURN(Value * low,
                        Reshaping(builder, "aten.bitwise_and.Scalar",
                                  {bytes, kNibbleMask}, *bytes, 0, {}));
  ABSL_ASSIGN_OR_RETURN(
      Value * high, Reshaping(builder, "aten.bitwise_right_shift.Tensor_Scalar",
                              {bytes, kNibbleBits}, *bytes, 0, {}));
  ABSL_ASSIGN_OR_RETURN(
      Value * groups,
      Reshaping(builder, "aten.cat.default", {Argument::List{low, high}, -1},
                *bytes, 1, {2 * sizes->back()}));
  if (group_size % 2 != 0) {
    ABSL_ASSIGN_OR_RETURN(groups, FirstColumns(builder, groups, group_size));
  }
  return JoinGroups(builder, groups, (*sizes)[1] * group_size);
}

// The bytes whose halves `last` has put side by side, or null.
Value* Unpacked(const Node& last, int64_t group_size) {
  const Node* joined = &last;
  if (group_size % 2 != 0 && SkipFirstColumns(joined) != group_size) {
    return nullptr;
  }
  const Node& node = *joined;
  const Argument::List* halves = node.arg(0).list();
  if (node.op() != "aten.cat" || node.arg("dim").AsInt() != -1 ||
      halves == nullptr || halves->size() != 2) {
    return nullptr;
  }
  const Node* low = MadeBy(halves->front(), "aten.bitwise_and");
  const Node* high = MadeBy(halves->back(), "aten.bitwise_right_shift");
  return low != nullptr && high != nullptr && low->arg(0) == high->arg(0) &&
                 low->arg(1).AsInt() == kNibbleMask &&
                 high->arg(1).AsInt() == kNibbleBits
             ? low->arg(0).value()
             : nullptr;
}

// What `dequantize` restores, if each row of that was rounded by itself.
const Value* RoundedByRow(const Node& dequantize) {
  const std::optional<Coding> decoding = AsDequantize(dequantize);
  if (!decoding || decoding->encoding != kBlocks ||
      decoding->decoded != DType::kFloat32 || !decoding->input.value()) {
    return nullptr;
  }
  const std::optional<Coding> coding =
      AsQuantize(*decoding->input.value()->node());
  if (!coding || coding->encoding != kBlocks ||
      coding->scale != decoding->scale ||
      coding->zero_point != decoding->zero_point) {
    return nullptr;
  }
  const Node& chooser = *coding->scale.value()->node();
  const std::optional<RangeChoice> choice = AsRangeChoice(chooser);
  return choice && choice->encoding == kBlocks &&
                 choice->input == coding->input &&
                 coding->scale.value() == chooser.result(0) &&
                 coding->zero_point.value() == chooser.result(1)
             ? coding->input.value()
             : nullptr;
}

}  // namespace

Encoding GroupedEncoding(int bits, int64_t group_size) {
  return {.grid = bits == 4 ? IntegerGrid{DType::kInt8, -8, 7, true}
                            : IntegerGrid{DType::kInt8, -127, 127, true},
          .granularity = Granularity::kGroup,
          .group_size = group_size};
}

absl::StatusOr<Node*> InsertGroupedMatrix(Builder& builder,
                                          const GroupedMatrix& matrix) {
  Coding coding = {.encoding = matrix.encoding,
                   .input = matrix.values,
                   .scale = matrix.scales,
                   .zero_point = matrix.offset};
  if (matrix.packed) {
    coding.encoding.grid = {DType::kUInt8, 0, kNibbleMask};
    ABSL_ASSIGN_OR_RETURN(coding.input, Unpack(builder, matrix.values,
                                               matrix.encoding.group_size));
  }
  ABSL_ASSIGN_OR_RETURN(const Node* dequantize,
                        InsertDequantize(builder, coding));
  Value* floats = dequantize->result();
  if (matrix.columns) {
    ABSL_ASSIGN_OR_RETURN(floats,
                          FirstColumns(builder, floats, *matrix.columns));
  }
  if (matrix.transposed) {
    Type type = floats->type();
    if (type.shape) absl::c_reverse(*type.shape);
    ABSL_ASSIGN_OR_RETURN(floats, builder.Call("aten.t.default", {floats}));
    floats->set_type(std::move(type));
  }
  return floats->node();
}

std::optional<GroupedMatrix> AsGroupedMatrix(const Node& last) {
  GroupedMatrix matrix;
  const Node* node = &last;
  if (node->op() == "aten.t" && node->arg(0).value() != nullptr) {
    matrix.transposed = true;
    node = node->arg(0).value()->node();
  }
  matrix.columns = SkipFirstColumns(node);
  const std::optional<Coding> coding = AsDequantize(*node);
  if (!coding || coding->encoding.granularity != Granularity::kGroup ||
      coding->decoded != DType::kFloat32 || coding->encoding.group_size < 2) {
    return std::nullopt;
  }
  matrix.values = coding->input.value();
  matrix.scales = coding->scale.value();
  matrix.offset = coding->zero_point.value();
  if (!matrix.values || !matrix.scales || !matrix.offset) return std::nullopt;
  matrix.encoding = coding->encoding;
  matrix.encoding.grid.symmetric = true;
  if (matrix.encoding.element() == DType::kInt8) return matrix;

  const Value* groups = Joined(*matrix.values->node());
  matrix.values = groups == nullptr
                      ? nullptr
                      : Unpacked(*groups->node(), coding->encoding.group_size);
  if (matrix.values == nullptr) return std::nullopt;
  matrix.packed = true;
  matrix.encoding = GroupedEncoding(4, coding->encoding.group_size);
  return matrix;
}

bool UnpacksNibbles(const Node& node) {
  // From a half to the dequantize: a cat, maybe a slice, and a flatten.
  const Node* reader = &node;
  for (int step = 0; step < 4 && !IsDequantize(*reader); ++step) {
    if (reader->results().size() != 1) return false;
    reader = reader->result()->sole_user();
    if (reader == nullptr) return false;
  }
  const std::optional<GroupedMatrix> matrix =
      IsDequantize(*reader) ? AsGroupedMatrix(*reader) : std::nullopt;
  return matrix && matrix->packed && matrix->values == node.arg(0).value();
}

absl::StatusOr<Node*> InsertBlockRounding(Builder& builder,
                                          const BlockRounding& rounding) {
  const std::vector<int64_t> blocks = {
      CountGroups(rounding.columns, rounding.block_size), rounding.block_size};
  const int64_t width = blocks[0] * blocks[1];
  Value* x = rounding.input;
  if (width > rounding.columns) {
    ABSL_ASSIGN_OR_RETURN(
        x, Reshaping(builder, "aten.constant_pad_nd.default",
                     {x, Argument::Ints({0, width - rounding.columns})}, *x, 1,
                     {width}));
  }
  ABSL_ASSIGN_OR_RETURN(
      x, Reshaping(builder, "aten.unflatten.int",
                   {x, -1, Argument::Ints(blocks)}, *x, 1, blocks));
  ABSL_ASSIGN_OR_RETURN(const Node* choice,
                        InsertRangeChoice(builder, kBlocks, x));
  Coding coding = {.encoding = kBlocks,
                   .input = x,
                   .scale = choice->result(0),
                   .zero_point = choice->result(1)};
  ABSL_ASSIGN_OR_RETURN(const Node* quantize, InsertQuantize(builder, coding));
  coding.input = quantize->result();
  ABSL_ASSIGN_OR_RETURN(const Node* dequantize,
                        InsertDequantize(builder, coding));
  ABSL_ASSIGN_OR_RETURN(x, JoinGroups(builder, dequantize->result(), width));
  if (width > rounding.columns) {
    ABSL_ASSIGN_OR_RETURN(x, FirstColumns(builder, x, rounding.columns));
  }
  return x->node();
}

std::optional<BlockRounding> AsBlockRounding(const Node& last) {
  const Node* node = &last;
  const std::optional<int64_t> columns = SkipFirstColumns(node);
  const Value* restored = Joined(*node);
  const Value* split =
      restored == nullptr ? nullptr : RoundedByRow(*restored->node());
  if (split == nullptr) return std::nullopt;
  node = split->node();
  const std::optional<std::vector<int64_t>> blocks =
      node->arg("sizes").AsInts();
  if (node->op() != "aten.unflatten" || node->arg("dim").AsInt() != -1 ||
      !blocks || blocks->size() != 2 || std::ranges::min(*blocks) <= 0) {
    return std::nullopt;
  }
  const int64_t width = blocks->front() * blocks->back();
  if (columns) {
    node = MadeBy(node->arg(0), "aten.constant_pad_nd");
    if (node == nullptr || *columns >= width ||
        node->arg("value").AsNumber() != 0 ||
        node->arg("pad") != Argument::Ints({0, width - *columns})) {
      return std::nullopt;
    }
  }
  if (node->arg(0).value() == nullptr) return std::nullopt;
  return BlockRounding{.input = node->arg(0).value(),
                       .block_size = blocks->back(),
                       .columns = columns.value_or(width)};
}

std::optional<Lookup> AsLookup(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction || node.op() != "aten.embedding") {
    return std::nullopt;
  }
  return Lookup{.table = node.arg("weight"), .indices = node.arg("indices")};
}

}  // namespace graft
