// Groups, tables, 16-bit models, scales for channels, and rounding with data.

#include <ATen/ops/linspace.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/ops/groups.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/quantizer/quantize.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using proto::Settings;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// `mix` makes many correlated channels of a few, as real layers' inputs are.
constexpr char kPerceptron[] = R"(graph(%x: f32[64,8]) {
  %m: f32[50,8] = get_attr "mix.weight"
  %u: f32[40,50] = get_attr "fc1.weight"
  %bias: f32[40] = get_attr "fc1.bias"
  %v: f32[40,24] = get_attr "fc2.weight"
  %h: f32[64,50] = aten.linear(%x, %m) @"mix"
  %a: f32[64,40] = aten.linear(%h, %u, %bias) @"fc1"
  %r: f32[64,40] = aten.relu_(%a)
  %y: f32[64,24] = aten.matmul(%r, %v) @"fc2"
  return %y
})";

constexpr char kConvolutions[] = R"(graph(%x: f32[4,2,12,12]) {
  %m: f32[16,2,1,1] = get_attr "mix.weight"
  %u: f32[16,1,3,3] = get_attr "depthwise.weight"
  %v: f32[16,8,3,2] = get_attr "grouped.weight"
  %bias: f32[16] = get_attr "grouped.bias"
  %h: f32[4,16,12,12] = aten.conv2d(%x, %m) @"mix"
  %a: f32[4,16,12,12] = aten.conv2d(%h, %u, None, [1,1], [1,1], [1,1], 16) @"depthwise"
  %s: f32[4,16,12,12] = aten.add.Tensor(%a, %h)
  %r: f32[4,16,12,12] = aten.silu(%s)
  %y: f32[4,16,6,10] = aten.conv2d(%r, %v, %bias, [2,1], [1,0], [1,2], 2) @"grouped"
  return %y
})";

constexpr char kLanguageModel[] = R"(graph(%x: f32[32,100]) {
  %table: f32[100,48] = get_attr "words.weight"
  %w: f32[48,48] = get_attr "fc.weight"
  %ids: i64[32] = aten.argmax(%x, 1)
  %e: f32[32,48] = aten.embedding(%table, %ids) @"words"
  %h: f32[32,48] = aten.linear(%e, %w) @"fc"
  HEAD
  return %y
})";
constexpr char kHead[] = R"(%y: f32[32,100] = aten.linear(%h, %table) @"head")";

Model Build(absl::string_view text) {
  return test::ModelFromText(text).value();
}

Model LanguageModel(absl::string_view head = kHead) {
  return Build(absl::StrReplaceAll(kLanguageModel, {{"HEAD", head}}));
}

// `recipe` has the current version, unless it says otherwise.
absl::StatusOr<QuantizedModel> Quantized(const Model& model,
                                         absl::string_view recipe) {
  ABSL_ASSIGN_OR_RETURN(
      const Recipe parsed,
      ParseRecipe(absl::StrCat(
          recipe.starts_with("version") ? "" : "version: 2 ", recipe)));
  ABSL_ASSIGN_OR_RETURN(QuantizedModel result,
                        Quantize(model, test::RandomInputs(model, 8), parsed));
  ABSL_RETURN_IF_ERROR(Verify(result.model.graph()));
  return result;
}

// On other inputs than it was calibrated on.
double Sqnr(const Model& model, const QuantizedModel& result) {
  return MeasureOutputError(model, result.model,
                            test::RandomInputs(model, 4, /*seed=*/1000))
      .value()
      .sqnr_db;
}

double Sqnr(const Model& model, absl::string_view recipe) {
  return Sqnr(model, Quantized(model, recipe).value());
}

// Those of the tensors that the model holds, each counted once.
size_t StoredBytes(const QuantizedModel& result) {
  absl::flat_hash_set<const void*> seen;
  size_t bytes = 0;
  for (const Node* node : result.model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    const at::Tensor& tensor = AttributeValue(*node->result())->toTensor();
    if (seen.insert(tensor.data_ptr()).second) bytes += tensor.nbytes();
  }
  return bytes;
}

size_t Count(const QuantizedModel& result, absl::string_view target) {
  return result.model.graph().NodesWithTarget(target).size();
}

TEST(Groups, NeedNotDivideARow) {
  const Model model = Build(kPerceptron);
  for (const auto& [bits, least_db] : {std::pair(4, 14), {8, 36}}) {
    for (const int size : {2, 7, 32, 48, 100000}) {
      SCOPED_TRACE(absl::StrCat(bits, " bits in groups of ", size));
      ASSERT_OK_AND_ASSIGN(
          const QuantizedModel result,
          Quantized(model, absl::StrCat("defaults { precision: GROUPED weights "
                                        "{ bits: ",
                                        bits, " group_size: ", size, " } }")));
      EXPECT_GT(Sqnr(model, result), least_db);
      EXPECT_EQ(result.layers[2].weight_bits, bits);
      EXPECT_LT(StoredBytes(result), 3 * (400 + 2000 + 960));
      const Node& last = *result.model.graph().outputs()[0].value()->node();
      EXPECT_EQ(AsBlockRounding(*last.arg(0).value()->node())->columns, 40);
      EXPECT_TRUE(AsGroupedMatrix(*last.arg(1).value()->node())->transposed);
    }
  }
}

TEST(Groups, KeepAnOutlierToItsOwnBlock) {
  const Model model = Build(kPerceptron);
  test::AttributeOf(model, "mix.weight")[3].mul_(100);
  test::AttributeOf(model, "fc1.weight").select(1, 3).div_(100);
  EXPECT_GT(
      Sqnr(model, "defaults { precision: GROUPED weights { group_size: 4 } }"),
      Sqnr(model, "defaults { precision: DYNAMIC_INT8 }") + 8);
}

TEST(Groups, LeaveARecurrentLayerEightBits) {
  const Model model = Build(R"(graph(%x: f32[64,16]) {
    %u: f32[16,16] = get_attr "cell.weight_ih"
    %v: f32[16,16] = get_attr "cell.weight_hh"
    %w: f32[8,16] = get_attr "fc.weight"
    %h: f32[64,16] = aten.rnn_tanh_cell(%x, %x, %u, %v) @"cell"
    %y: f32[64,8] = aten.linear(%x, %w) @"fc"
    return %h, %y
  })");
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel result,
      Quantized(model, "defaults { precision: GROUPED weights { bits: 4 } }"));
  EXPECT_EQ(result.layers[0].precision, Settings::DYNAMIC_INT8);
  ASSERT_OK_AND_ASSIGN(
      const OutputError error,
      MeasureOutputError(model, result.model, test::RandomInputs(model, 1)));
  EXPECT_GT(error.outputs[0].sqnr_db, 30);
  EXPECT_LT(error.outputs[1].sqnr_db, 30);
}

TEST(Tables, AreStoredOnceIfTiedAndKeepEightBits) {
  for (const char* head : {kHead, R"(%t: f32[48,100] = aten.t(%table)
                  %y: f32[32,100] = aten.matmul(%h, %t) @"head")"}) {
    for (const char* recipe :
         {"", "defaults { precision: GROUPED weights { bits: 4 } }",
          "defaults { precision: GROUPED weights { rounding: COMPENSATED } "
          "}"}) {
      SCOPED_TRACE(absl::StrCat(head, recipe));
      const Model model = LanguageModel(head);
      ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                           Quantized(model, recipe));
      ASSERT_THAT(result.quantized(), ElementsAre("words", "fc", "head"));
      EXPECT_EQ(result.layers[0].tied_to, "head");
      EXPECT_EQ(result.layers[0].weight_bits, 8);
      EXPECT_LT(StoredBytes(result), 2 * 100 * 64);
      EXPECT_GT(Sqnr(model, result), 18);
      ASSERT_OK_AND_ASSIGN(
          const QuantizedModel again,
          Quantize(model, test::RandomInputs(model, 8), result.recipe));
      EXPECT_EQ(PrintGraph(again.model.graph()),
                PrintGraph(result.model.graph()));
    }
  }
}

TEST(Tables, FollowTheLayerThatSharesThem) {
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel kept,
      Quantized(LanguageModel(),
                "layers { select: 'head' settings { precision: FLOAT } }"));
  EXPECT_THAT(kept.kept_float(), ElementsAre("words", "head"));
  ASSERT_OK_AND_ASSIGN(
      const QuantizedModel narrow,
      Quantized(LanguageModel(),
                "layers { select: 'head' settings { weights { bits: 4 } } }"));
  EXPECT_EQ(narrow.layers[0].weight_bits, 4);
  EXPECT_LT(StoredBytes(narrow), 100 * 64);
}

TEST(Recipes, OfVersionOneKeepTheirDefaults) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                       Quantized(LanguageModel(), "version: 1"));
  EXPECT_THAT(result.kept_float(), ElementsAre("words"));
  EXPECT_EQ(result.layers[2].precision, Settings::STATIC_INT8);
  EXPECT_EQ(ParseRecipe(PrintRecipe(result.recipe))->version(), 1);
  EXPECT_EQ(ParseRecipe("defaults {}")->version(), 1);
}

TEST(Recipes, NameTheLayerAndTheCauseOfWhatCannotApply) {
  const auto refusal = [](const Model& model, absl::string_view layer,
                          absl::string_view settings) {
    return std::string(
        Quantized(model, absl::StrCat("layers { select: '", layer,
                                      "' settings {", settings, "} }"))
            .status()
            .message());
  };
  const Model convolutions = Build(kConvolutions);
  EXPECT_THAT(refusal(convolutions, "grouped", "precision: GROUPED"),
              AllOf(HasSubstr("\"grouped\""), HasSubstr("only linear layers")));
  EXPECT_THAT(refusal(convolutions, "mix", "weights { group_size: 8 }"),
              HasSubstr("group_size would change nothing in \"mix\""));
  EXPECT_THAT(refusal(LanguageModel(), "head", "weights { rounding: LEARNED }"),
              AllOf(HasSubstr("\"head\""), HasSubstr("embedding's table")));
  EXPECT_THAT(refusal(LanguageModel(), "fc",
                      "smoothing: 0.5 activations { per_channel: true }"),
              HasSubstr("per_channel would change nothing in \"fc\""));

  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(LanguageModel()));
  ASSERT_OK_AND_ASSIGN(
      const Recipe recipe,
      ParseRecipe(
          "defaults { precision: GROUPED weights { rounding: LEARNED } }"));
  EXPECT_THAT(Convert(prepared, {}, recipe).status().message(),
              AllOf(HasSubstr("fc: "), HasSubstr("needs calibration inputs")));
}

// Its channels grow a thousandfold from first to last, and shrink again.
Model UnevenConvolutions() {
  Model model = Build(R"(graph(%x: f32[4,8,8,8]) {
    %u: f32[16,8,1,1] = get_attr "expand.weight"
    %v: f32[16,1,3,3] = get_attr "depthwise.weight"
    %w: f32[8,16,1,1] = get_attr "project.weight"
    %a: f32[4,16,8,8] = aten.conv2d(%x, %u) @"expand"
    %r: f32[4,16,8,8] = aten.relu(%a)
    %b: f32[4,16,6,6] = aten.conv2d(%r, %v, None, [1,1], [0,0], [1,1], 16) @"depthwise"
    %y: f32[4,8,6,6] = aten.conv2d(%b, %w) @"project"
    return %y
  })");
  const at::Tensor sizes = at::linspace(0, 7, 16).exp().view({16, 1, 1});
  test::AttributeOf(model, "expand.weight").mul_(sizes.unsqueeze(1));
  test::AttributeOf(model, "project.weight").div_(sizes);
  return model;
}

TEST(ChannelScales, AreChosenWhereChannelsDiffer) {
  const Model model = UnevenConvolutions();
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(model, ""));
  EXPECT_EQ(Count(result, "aten.mul.Tensor"), 2);
  EXPECT_GT(Sqnr(model, result), 20);
  for (const char* recipe :
       {"version: 1", "defaults { activations { per_channel: false } }"}) {
    EXPECT_LT(Sqnr(model, recipe), 10) << recipe;
  }
}

TEST(ChannelScales, NeedNoSquaresInStoredStatistics) {
  const Model model = UnevenConvolutions();
  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(model));
  ASSERT_OK_AND_ASSIGN(Statistics seen,
                       Calibrate(prepared, test::RandomInputs(model, 8)));
  Statistics older = seen;
  for (TensorStatistics& tensor : *older.mutable_tensors()) {
    tensor.clear_channel_squares();
  }
  ASSERT_OK(MergeStatistics(older, seen));
  EXPECT_TRUE(seen.tensors(0).channel_squares().empty());
  EXPECT_GT(Sqnr(model, Convert(prepared, seen).value()), 20);
}

// Four bits in all but the layer `mix`.
std::string FourBits(absl::string_view settings, absl::string_view rounding) {
  return absl::StrCat("defaults { ", settings,
                      " weights { bits: 4 rounding: ", rounding,
                      " } } layers { select: 'mix' settings { "
                      "precision: FLOAT } }");
}

TEST(Rounding, GetsBetterWithEachMethod) {
  for (const auto& [text, settings] : {std::pair(kPerceptron, ""),
                                       {kPerceptron, "precision: GROUPED"},
                                       {kConvolutions, ""}}) {
    SCOPED_TRACE(absl::StrCat(text, settings));
    const Model model = Build(text);
    const double nearest = Sqnr(model, FourBits(settings, "NEAREST"));
    const double compensated = Sqnr(model, FourBits(settings, "COMPENSATED"));
    EXPECT_GT(compensated, nearest + 1);
    EXPECT_GT(Sqnr(model, FourBits(settings, "LEARNED")), compensated + 0.5);
  }
}

TEST(Rounding, CompensatesOnEveryGrid) {
  const Model model = Build(kPerceptron);
  for (const char* grid : {"per_tensor: true", "affine: true"}) {
    const auto sqnr_db = [&](absl::string_view rounding) {
      return Sqnr(model, FourBits("", absl::StrCat(rounding, " ", grid)));
    };
    EXPECT_GT(sqnr_db("COMPENSATED"), sqnr_db("NEAREST") + 2) << grid;
    EXPECT_GT(sqnr_db("LEARNED"), sqnr_db("NEAREST") + 2) << grid;
  }
}

TEST(Rounding, ProtectsTheWeightsOfLargeChannelsOnceForAllReaders) {
  const Model model = Build(R"(graph(%x: f32[64,64]) {
    %gain: f32[64] = get_attr "gain"
    %u: f32[32,64] = get_attr "query.weight"
    %v: f32[32,64] = get_attr "key.weight"
    %t: f32[64,64] = aten.tanh(%x)
    %h: f32[64,64] = aten.mul.Tensor(%t, %gain)
    %q: f32[64,32] = aten.linear(%h, %u) @"query"
    %k: f32[64,32] = aten.linear(%h, %v) @"key"
    return %q, %k
  })");
  test::AttributeOf(model, "gain").fill_(1).slice(0, 0, 64, 16).fill_(20);
  constexpr char kRecipe[] =
      "defaults { precision: GROUPED weights { bits: 4 rounding: COMPENSATED "
      "} ";
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                       Quantized(model, absl::StrCat(kRecipe, "}")));
  EXPECT_EQ(Count(result, "quantized_decomposed.quantize_per_token.default"),
            1);
  EXPECT_GT(Sqnr(model, result),
            Sqnr(model, absl::StrCat(kRecipe,
                                     "activations { per_channel: false } }")) +
                1);
}

TEST(Rounding, LearnsTheSameAgainAndLeavesStateAlone) {
  const Model model = Build(R"(graph(%x: f32[64,16]) {
    %sum: f32[64,16] = get_attr "sum"
    %u: f32[16,16] = get_attr "mix.weight"
    %v: f32[16,16] = get_attr "fc1.weight"
    %w: f32[16,16] = get_attr "fc2.weight"
    %h: f32[64,16] = aten.linear(%x, %u) @"mix"
    %a: f32[64,16] = aten.linear(%h, %v) @"fc1"
    %s: f32[64,16] = aten.add_.Tensor(%sum, %a)
    %y: f32[64,16] = aten.linear(%s, %w) @"fc2"
    return %y
  })");
  const at::Tensor before = test::AttributeOf(model, "sum").clone();
  const std::string recipe = FourBits("precision: GROUPED", "LEARNED");
  ASSERT_OK_AND_ASSIGN(const QuantizedModel result, Quantized(model, recipe));
  EXPECT_TRUE(test::AttributeOf(model, "sum").equal(before));
  EXPECT_TRUE(test::AttributeOf(result.model, "sum").equal(before));
  EXPECT_EQ(Sqnr(model, result), Sqnr(model, recipe));
  EXPECT_GT(Sqnr(model, result),
            Sqnr(model, FourBits("precision: GROUPED", "NEAREST")));
}

// `text`, with all but its input in `type`.
Model InHalf(absl::string_view text, DType type) {
  const size_t first_call = text.find('\n', text.rfind("get_attr"));
  Model model = Build(absl::StrCat(
      text.substr(0, first_call), " %narrow = aten.to.dtype(%x, ",
      DTypeName(type), ")",
      absl::StrReplaceAll(
          text.substr(first_call),
          {{"f32[", absl::StrCat(DTypeName(type), "[")}, {"%x", "%narrow"}})));
  for (Node* node : model.graph().AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    const auto payload = MakePayload(
        AttributeValue(*node->result())->toTensor().to(ToScalarType(type)));
    model.graph().SetAttribute(node, {.payload = payload});
    node->result()->set_type(payload->type());
  }
  return model;
}

TEST(HalfModels, QuantizeAndKeepTheTypeOfTheirOutputs) {
  const std::string language =
      absl::StrReplaceAll(kLanguageModel, {{"HEAD", kHead}});
  for (const DType type : {DType::kBFloat16, DType::kFloat16}) {
    for (const absl::string_view text :
         std::vector<absl::string_view>{kPerceptron, kConvolutions, language}) {
      for (const char* recipe :
           {"", "defaults { weights { rounding: COMPENSATED } }",
            "layers { select: 'mix' settings { precision: FLOAT } }"}) {
        if (text == language && recipe[0] == 'l') continue;
        SCOPED_TRACE(absl::StrCat(DTypeName(type), text, recipe));
        const Model model = InHalf(text, type);
        ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                             Quantized(model, recipe));
        EXPECT_EQ(result.quantized().size(), recipe[0] == 'l' ? 2 : 3);
        ASSERT_OK_AND_ASSIGN(const Values outputs,
                             Interpreter::Create(result.model)
                                 ->Run(*test::RandomInputs(model, 1).Read(0)));
        EXPECT_EQ(outputs[0].toTensor().scalar_type(), ToScalarType(type));
        EXPECT_GT(Sqnr(model, result), 25);
      }
    }
  }
  // One cast is the model's own; two more enter and leave the three layers.
  EXPECT_EQ(Count(*Quantized(InHalf(kConvolutions, DType::kBFloat16), ""),
                  "aten.to.dtype"),
            3);
  EXPECT_THAT(Quantized(InHalf(kPerceptron, DType::kFloat16),
                        "defaults { precision: FLOAT16 }")
                  .status()
                  .message(),
              HasSubstr("mix: its weight has 16 bits already"));
}

TEST(HalfModels, TakeStoredStatisticsThatLeaveOutTheirLayers) {
  const Model model = Build(R"(graph(%x: f32[64,8]) {
    %u: f32[16,8] = get_attr "wide.weight"
    %v: f32[8,16] = get_attr "narrow.weight"
    %w: bf16[8,16] = aten.to.dtype(%v, bf16)
    %h: f32[64,16] = aten.linear(%x, %u) @"wide"
    %n: bf16[64,16] = aten.to.dtype(%h, bf16)
    %y: bf16[64,8] = aten.linear(%n, %w) @"narrow"
    return %y
  })");
  ASSERT_OK_AND_ASSIGN(const Model prepared, Prepare(model));
  ASSERT_OK_AND_ASSIGN(Statistics stored,
                       Calibrate(prepared, test::RandomInputs(model, 4)));
  ASSERT_EQ(stored.tensors_size(), 2);
  stored.mutable_tensors()->RemoveLast();
  ASSERT_OK_AND_ASSIGN(Converter converter,
                       Converter::Create(prepared, stored));
  for (const char* recipe : {"version: 1", "version: 2"}) {
    ASSERT_OK_AND_ASSIGN(const QuantizedModel result,
                         converter.Convert(ParseRecipe(recipe).value()));
    EXPECT_THAT(result.quantized(), ElementsAre("wide"));
    EXPECT_THAT(result.kept_float(), ElementsAre("narrow"));
  }
  stored.clear_tensors();
  EXPECT_THAT(Converter::Create(prepared, stored).status().message(),
              HasSubstr("other layers"));
}

}  // namespace
}  // namespace graft
