// The operators of sequence models and their like, new shapes, 16-bit floats
// and grouped weights.

#include <ATen/ops/tensor.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "graft/ir/builder.h"
#include "graft/ir/testing.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"
#include "graft/weights/encoded_weight.h"

namespace graft::tuned {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

// Each call reads %x, and %y, which is channels-last. It must be tuned in each
// width of floats, on the first shape and on one that only a rule foresees.
void ExpectTuned(std::initializer_list<const char*> calls) {
  for (const char* call : calls) {
    for (const auto& [dtype, tolerance] :
         {std::pair("f32", 1e-4), std::pair("bf16", 0.05),
          std::pair("f16", 0.007)}) {
      for (const char* operand : {"%x", "%y"}) {
        const std::string text = absl::StrReplaceAll(
            absl::Substitute(
                R"(graph(%x: $0[?,8,?,6], %ids: i64[3], %flags: b8[6]) {
              %w: $0[8,8,1,1] = get_attr "w"
              %gain: $0[8] = get_attr "gain"
              %row: $0[6] = get_attr "row"
              %y = aten.conv2d(%x, %w)
              $1
              return %z, %y
            })",
                dtype, call),
            {{"%in", operand}});
        SCOPED_TRACE(text);
        const Model model = MakeModel(text);
        const at::ScalarType type =
            ToScalarType(*model.graph().inputs()[0]->type().dtype);
        std::vector<Values> shapes;
        for (const int64_t size : {5, 7}) {
          shapes.push_back({Noise({size - 3, 8, size, 6}, type),
                            Noise({3}, at::kLong), Noise({6}, at::kBool)});
        }
        const Plan plan = ExpectAgreement(model, {.tolerance = tolerance,
                                                  .inputs = shapes[1],
                                                  .earlier_inputs = shapes[0]});
        EXPECT_THAT(Steps(plan), Not(Contains("libtorch"))) << plan.ToString();
      }
    }
  }
}

TEST(FamiliesTest, SoftmaxAndReductions) {
  ExpectTuned(
      {"%z = aten.softmax.int(%in, 1)", "%z = aten.log_softmax.int(%in, -1)",
       "%z = aten._safe_softmax(%in, 2)",
       "%z = aten.sum.dim_IntList(%in, [0, 2])",
       "%z = aten.mean.dim(%in, [-1], True)", "%z = aten.mean.default(%in)",
       "%z = aten.amax(%in, [1, 3])", "%z, %where = aten.min.dim(%in, 0)",
       "%z = aten.var.correction(%in, [1], correction=0)",
       "%z = aten.std.dim(%in, [2, 3], True, True)",
       "%z = aten.linalg_vector_norm(%in, 2, [1], True)"});
}

TEST(FamiliesTest, Normalizations) {
  ExpectTuned({"%z = aten.group_norm(%in, 2, %gain, %gain)",
               "%z = aten.group_norm(%in, 8)",
               "%z = aten.instance_norm(%in, %gain, None, None, None, True, "
               "0.1, 1e-5, False)",
               "%z = aten.rms_norm(%in, [6], %row, 1e-6)"});
}

TEST(FamiliesTest, GathersAndRemaps) {
  ExpectTuned(
      {"%z = aten.index_select(%in, 1, %ids)",
       "%z = aten.index(%in, [None, %ids, None, %ids])",
       "%z = aten.index(%in, [None, None, %ids, %ids])",
       "%at = aten.expand(%ids, [2, 8, 4, 3]) %z = aten.gather(%in, 2, %at)",
       "%table = aten.reshape(%in, [-1, 6]) %z = aten.embedding(%table, %ids)",
       "%z = aten.pad(%in, [1, 2, 0, 3], \"constant\", 1.5)",
       "%z = aten.constant_pad_nd(%in, [-1, 2, 0, 0, 1, 0])",
       "%z = aten.pad(%in, [2, 1, 3, 0], \"reflect\")",
       "%z = aten.replication_pad2d(%in, [2, 1, 3, 0])",
       "%z = aten.pad(%in, [2, 1, 3, 0], \"circular\")",
       "%z = aten.roll(%in, [-3, 8], [2, 3])", "%z = aten.flip(%in, [1, -1])",
       "%z = aten.channel_shuffle(%in, 2)", "%z = aten.pixel_shuffle(%in, 2)",
       "%z = aten.repeat(%in, [2, 1, 2, 1, 3])",
       "%z = aten.repeat_interleave.self_int(%in, 3, 1)",
       "%z = aten.stack([%in, %x], 2)"});
}

TEST(FamiliesTest, Resizing) {
  ExpectTuned(
      {"%z = aten.upsample_nearest2d.vec(%in, None, [2.0, 1.7])",
       "%z = aten._upsample_nearest_exact2d.vec(%in, [4, 11], None)",
       "%z = aten.upsample_bilinear2d.vec(%in, None, False, [1.5, 2.0])",
       "%z = aten.upsample_bilinear2d.default(%in, [3, 13], True)",
       "%z = aten.upsample_bicubic2d.vec(%in, [9, 8], False, None)",
       R"(%line = aten.select.int(%in, 2, 0)
                  %z = aten.upsample_linear1d.vec(%line, None, False, [2.5]))"});
}

TEST(FamiliesTest, MasksAndPositions) {
  ExpectTuned(
      {"%z = aten.masked_fill.Scalar(%in, %flags, -inf)",
       "%z = aten.where.self(%flags, %in, %row)",
       "%hot = aten.gt.Scalar(%x, 0.1) %z = aten.__and__.Tensor(%hot, %flags)",
       "%z = aten.logical_not(%flags)",
       "%hot = aten.gt.Scalar(%x, 1.0) %z = aten.any.dim(%hot, -1, True)",
       "%hot = aten.gt.Scalar(%x, -1.0) %z = aten.all.dim(%hot, 2)",
       "%z = aten.mul.Tensor(%in, %flags)",
       R"(%next = aten.add.Tensor(%ids, 2)
                  %column = aten.unsqueeze(%next, 1)
                  %z = aten.ge.Tensor(%column, %ids))",
       "%z = aten.rsub.Scalar(%ids, 7)", "%z = aten.rsub.Scalar(%in, 1.0)",
       "%z = aten.type_as(%ids, %in)", "%z = aten.to.dtype(%in, f32)",
       "%z = aten.cos(%in)", "%z = aten.exp(%x)"});
}

TEST(FamiliesTest, ProductsOfVariables) {
  ExpectTuned({"%t = aten.transpose.int(%x, 2, 3) %z = aten.matmul(%in, %t)",
               R"(%first = aten.slice(%x, 1, 0, 1)
                  %t = aten.transpose.int(%in, 2, 3)
                  %z = aten.matmul(%t, %first))",
               R"(%keys = aten.slice(%in, 1, 0, 2)
                  %z = aten.scaled_dot_product_attention(%x, %keys, %keys, enable_gqa=True))"});
}

TEST(FamiliesTest, WhatIsNotFiniteComesOutAsOnLibTorch) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const at::Tensor x =
      at::tensor({-kInfinity, -kInfinity, -kInfinity, 1.0F, kInfinity, 2.0F,
                  0.0F, std::numeric_limits<float>::quiet_NaN(), 1.0F, 0.0F,
                  -95.0F, 1e5F, 0.0F, -90.0F, -kInfinity})
          .view({5, 3});
  for (const char* call :
       {"softmax.int(%x, 1)", "log_softmax.int(%x, 1)", "_safe_softmax(%x, 1)",
        "amax(%x, [1])", "amin(%x, [0])", "sum.dim_IntList(%x, [1])", "exp(%x)",
        "log(%x)", "sin(%x)", "to.dtype(%x, f16)", "to.dtype(%x, bf16)",
        "ne.Tensor(%x, %x)"}) {
    const Plan plan = ExpectAgreement(
        absl::StrCat("graph(%x: f32[5,3]) { %z = aten.", call, " return %z }"),
        {.inputs = {x}});
    EXPECT_THAT(Steps(plan), Not(Contains("libtorch"))) << call;
  }
}

TEST(FamiliesTest, ACastToSixteenBitsRounds) {
  ExpectAgreement(R"(graph(%x: f32[3,40]) {
    %narrow = aten.to.dtype(%x, bf16)
    %wide = aten.to.dtype(%narrow, f32)
    %error = aten.sub.Tensor(%wide, %x)
    return %error
  })");
}

TEST(FamiliesTest, AChannelShuffleBetweenConvolutionsIsOneCopy) {
  EXPECT_THAT(Steps(ExpectAgreement(R"(graph(%x: f32[2,3,5,5]) {
    %w: f32[16,3,1,1] = get_attr "w"
    %v: f32[1,16,1,1] = get_attr "v"
    %y = aten.conv2d(%x, %w)
    %groups = aten.view(%y, [2, 2, 8, 5, 5])
    %crossed = aten.transpose.int(%groups, 1, 2)
    %shuffled = aten.reshape(%crossed, [2, 16, 5, 5])
    %z = aten.conv2d(%shuffled, %v)
    return %z
  })")),
              ElementsAre("convolution", "reorder", "convolution"));
}

TEST(FamiliesTest, AGroupedSequenceConvolutionNeedsNoKernelForEachLength) {
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[2,80,19]) {
    %w: f32[80,20,6] = get_attr "w"
    %b: f32[80] = get_attr "b"
    %y = aten.conv1d(%x, %w, %b, padding=3, groups=4)
    %z = aten.gelu(%y)
    return %z
  })");
  EXPECT_THAT(plan.ToString(), ::testing::HasSubstr("convolution direct"));
}

TEST(RecurrentTest, LayersAndCellsOfEachKind) {
  for (const auto& [name, gates] :
       {std::pair("lstm", 4), std::pair("gru", 3), std::pair("rnn_tanh", 1),
        std::pair("rnn_relu", 1)}) {
    const bool lstm = gates == 4;
    for (const int units : {5, 200}) {
      const std::string weights =
          absl::Substitute(R"(
        %in: f32[$0,7] = get_attr "in"
        %back: f32[$0,7] = get_attr "back"
        %deep: f32[$0,$2] = get_attr "deep"
        %own: f32[$0,$1] = get_attr "own"
        %other: f32[$0,$1] = get_attr "other"
        %b: f32[$0] = get_attr "b"
        %d: f32[$0] = get_attr "d")",
                           gates * units, units, 2 * units);
      const auto expect = [&](absl::string_view x, absl::string_view state,
                              absl::string_view call, bool is_cell) {
        const std::string results =
            absl::StrCat(is_cell ? "" : "%y, ", "%last", lstm ? ", %kept" : "");
        const Plan plan = ExpectAgreement(absl::Substitute(
            "graph(%x: f32[$0], %h: f32[$1,$2], %c: f32[$1,$2]) { $3 $4 = "
            "aten.$5$6 return $4 }",
            x, state, units, weights, results, name,
            absl::StrReplaceAll(call, {{"STATE", lstm ? "[%h, %c]" : "%h"}})));
        EXPECT_THAT(Steps(plan), Not(Contains("libtorch")));
      };
      expect(
          "3,4,7", "4,3",
          R"(.input(%x, STATE, [%in, %own, %b, %d, %back, %other, %d, %b, %deep, %other,
                %b, %b, %deep, %own, %d, %d], True, 2, 0.0, True, True, True))",
          false);
      expect(
          "3,50,7", "1,50",
          ".input(%x, STATE, [%in, %own], False, 1, 0.5, False, False, False)",
          false);
      expect(
          "6,1,7", "1,1",
          ".input(%x, STATE, [%in, %own], False, 1, 0.0, False, False, False)",
          false);
      expect("2,7", "2", "_cell(%x, STATE, %in, %own, %b, %d)", true);
    }
  }
}

TEST(RecurrentTest, DropoutBetweenLayersIsLeftToLibTorch) {
  EXPECT_THAT(Steps(ExpectAgreement(R"(graph(%x: f32[3,2,4], %h: f32[2,2,4]) {
    %w: f32[12,4] = get_attr "w"
    %y, %last = aten.gru.input(%x, %h, [%w, %w, %w, %w], False, 2, 0.5, True, False, False)
    return %y
  })")),
              ElementsAre("libtorch"));
}

TEST(NewShapeTest, AnErrorOfItsSizesIsTheInterpreters) {
  for (const char* call :
       {"%z = aten.add.Tensor(%x, %k)", "%z = aten.layer_norm(%x, [4])",
        "%z = aten.cat([%x, %k], 0)", "%z = aten.matmul(%x, %k)",
        "%z = aten.add_(%x, %k)", "%z = aten.pad(%x, [3, 3], \"reflect\")",
        "%z = aten.group_norm(%x, 2)"}) {
    const Model model =
        MakeModel(absl::StrCat("graph(%x, %k) { ", call, " return %z }"));
    ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
    ASSERT_OK_AND_ASSIGN(const Interpreter oracle, Interpreter::Create(model));
    ASSERT_OK(engine.Run({Noise({4, 4}), Noise({4, 4})})) << call;
    const Values bad = {Noise({4, 3}), Noise({4, 4})};
    ASSERT_FALSE(oracle.Run(bad).ok()) << call;
    EXPECT_EQ(engine.Run(bad).status(), oracle.Run(bad).status());
  }
}

TEST(NewShapeTest, AFirstCallThatFailsDoesNotSpoilItsPlan) {
  const Model model = MakeModel(R"(graph(%ids: i64[2]) {
    %table: f32[3,4] = get_attr "table"
    %before = aten.sub.Tensor(%ids, 1)
    %z = aten.embedding(%table, %before)
    return %z
  })");
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  EXPECT_FALSE(engine.Run({at::tensor({9L, 1L})}).ok());
  EXPECT_THAT(Steps(engine.Describe({at::tensor({3L, 1L})}).value()),
              ElementsAre("mask", "gather"));
}

TEST(SixteenBitTest, WeightsStayInSixteenBits) {
  for (const char* dtype : {"bf16", "f16"}) {
    const Model model = MakeModel(absl::Substitute(R"(graph(%x: $0[9,128]) {
      %w: $0[64,128] = get_attr "w"
      %b: $0[64] = get_attr "b"
      %y = aten.linear(%x, %w, %b)
      return %y
    })",
                                                   dtype));
    EXPECT_THAT(Kernels(ExpectAgreement(model, {.tolerance = 0.01})),
                ElementsAre("matmul"));
    ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
    ASSERT_OK(engine.Run(MakeInputs(model)));
    EXPECT_EQ(engine.stats().packed_weight_bytes, 64 * 128 * 2);
  }
}

// One table serves as an embedding, and as the weight of a linear layer whose
// input is rounded in blocks of `block_size`, if that is positive.
Model TiedModel(const Encoding& encoding, int64_t columns, int64_t block_size) {
  Model model =
      MakeModel(absl::Substitute(R"(graph(%ids: i64[7], %x: f32[7,$0]) {
    %w: f32[70,$0] = get_attr "w"
    %rows = aten.embedding(%w, %ids)
    %y = aten.linear(%x, %w)
    return %rows, %y
  })",
                                 columns));
  Graph& graph = model.graph();
  Node* lookup = graph.FindValue("rows")->node();
  Node* linear = graph.FindValue("y")->node();
  Builder builder(lookup);
  const at::Tensor floats = AttributeValue(*graph.FindValue("w"))->toTensor();
  Value* table =
      InsertEncodedWeight(builder, "w", Encode(floats, encoding).value())
          .value()
          ->result();
  graph.SetArgument(lookup, 0, table);
  graph.SetArgument(linear, 1, table);
  if (block_size > 0) {
    graph.SetArgument(linear, 0,
                      InsertBlockRounding(
                          builder, {graph.FindValue("x"), block_size, columns})
                          .value()
                          ->result());
  }
  return model;
}

TEST(GroupedTest, LayersAndTablesRunFromTheirPackedForm) {
  struct Case {
    int64_t columns;
    int64_t group_size;
    int64_t block_size;
  };
  for (const int bits : {4, 8}) {
    for (const auto [columns, group_size, block_size] :
         {Case{256, 32, 32}, Case{256, 64, 32}, Case{256, 16, 32},
          Case{250, 32, 32}, Case{256, 32, 0}, Case{45, 7, 7},
          Case{256, 24, 32}}) {
      SCOPED_TRACE(
          absl::StrCat(bits, " ", columns, " ", group_size, " ", block_size));
      const Model model =
          TiedModel(GroupedEncoding(bits, group_size), columns, block_size);
      const Plan plan = ExpectAgreement(model, {.tolerance = 1e-5});
      EXPECT_EQ(Kernels(plan).size(), group_size == 24 ? 3 : 2)
          << plan.ToString();
      EXPECT_EQ(plan.steps.back().implementation, "grouped");
      ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
      ASSERT_OK(engine.Run(MakeInputs(model)));
      // The rows fill three panels of 32, and each group has a scale.
      EXPECT_LT(engine.stats().packed_weight_bytes,
                96 * (columns + 32) * (bits + 2) / 8);
    }
  }
}

TEST(GroupedTest, NanInABlockReachesItsRowAlone) {
  const Model model = TiedModel(GroupedEncoding(4, 32), 64, 32);
  const Values inputs = MakeInputs(model);
  inputs[1].toTensor()[2][40] = std::numeric_limits<float>::quiet_NaN();
  inputs[1].toTensor()[4][3] = std::numeric_limits<float>::infinity();
  ExpectAgreement(model, {.inputs = inputs});
}

}  // namespace
}  // namespace graft::tuned
