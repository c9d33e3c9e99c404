#include <ATen/ops/ones.h>

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "graft/ir/text.h"
#include "graft/model/io/json.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/pt2/testing.h"

namespace graft::pt2 {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr char kWeights[] = "data/weights/model_weights_config.json";

absl::Status Check(absl::string_view name, Values inputs) {
  const Model model = LoadModel(ProgramPath(name)).value();
  return CheckInputs(model, model.graph(), std::move(inputs)).status();
}

TEST(ReadingTest, EveryProgramGivesEagerPyTorchsAnswers) {
  for (const std::string& name : ProgramNames()) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath(name)));
    ExpectClose(CallTwice(model), EagerOutputs(name));
  }
}

TEST(ReadingTest, EveryReleaseGivesEagerPyTorchsAnswer) {
  for (const char* release :
       {"2.6", "2.7", "2.8", "2.9", "2.10", "2.12", "2.14", "2.16"}) {
    const std::string stem =
        absl::StrCat("model/pt2/testdata/releases/", release);
    const at::Tensor answer = ReadOutputs(stem + ".npy").value().at("0");
    for (const char* suffix : {".pt2", ".decomposed.pt2"}) {
      SCOPED_TRACE(stem + suffix);
      ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(stem + suffix));
      ExpectClose(CallTwice(model), {{"0/0", answer}, {"1/0", answer}});
      EXPECT_THAT(Describe(model), HasSubstr("@\"bn\""));
      ASSERT_OK_AND_ASSIGN(const std::string saved, Saved(model));
      EXPECT_EQ(Unzip(saved, "archive_format")["extra/note.txt"], "kept");
    }
  }
}

TEST(ReadingTest, AnArchiveMayBeZippedAgainUnderAnyName) {
  const std::string path =
      Put(NewFolder() + "/modèle final (2).ZIP",
          ReadFile("model/pt2/testdata/releases/rezipped.zip").value());
  const at::Tensor answer =
      ReadOutputs("model/pt2/testdata/releases/2.14.npy").value().at("0");
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(path));
  ExpectClose(CallTwice(model), {{"0/0", answer}, {"1/0", answer}});
}

TEST(ReadingTest, StateKeepsItsRolesAndTies) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("state")));
  EXPECT_THAT(Describe(model), AllOf(HasSubstr("get_attr \"fc.bias\""),
                                     HasSubstr("get_attr buffer \"scratch\""),
                                     HasSubstr("get_attr constant \"plain\"")));
  EXPECT_TRUE(AttributeTensor(model, "fc.weight")
                  .is_alias_of(AttributeTensor(model, "tied.weight")));
  EXPECT_EQ(AttributeTensor(model, "window").storage_offset(), 2);
  EXPECT_FALSE(AttributeTensor(model, "scratch").is_contiguous());
}

TEST(ReadingTest, WeightsAreMappedAndWritesStayInMemory) {
  const std::string path = NewFile(ReadFile(ProgramPath("state")).value());
  ASSERT_OK_AND_ASSIGN(const Bytes file, MapFile(path));
  ASSERT_OK_AND_ASSIGN(const Model model, ReadPt2(file));
  const at::Tensor bias = AttributeTensor(model, "fc.bias");
  const size_t offset = static_cast<char*>(bias.data_ptr()) - file.data();
  EXPECT_LT(offset, file.size());
  bias.zero_();
  EXPECT_EQ(ReadFile(path), ReadFile(ProgramPath("state")));
}

TEST(ReadingTest, AModelSurvivesTheRewritingOfItsFile) {
  // Small files are read, and large ones copied.
  for (const size_t padding : {0, 4 << 20}) {
    Records records = RecordsOf("state");
    records["extra/padding"] = std::string(padding, 'p');
    const std::string file = Zip(records);
    const std::string path = NewFile(file);
    ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(path));
    ASSERT_OK_AND_ASSIGN(const Model mapped,
                         LoadModel(path, {.map_file = true}));
    Put(path, std::string(file.size(), 0));
    ExpectClose(CallTwice(model), EagerOutputs("state"));
    EXPECT_FALSE(AttributeTensor(mapped, "fc.bias").any().is_nonzero());
    Put(path, "");
    ExpectClose(CallTwice(model), EagerOutputs("state"));
  }
}

TEST(ReadingTest, SymbolicSizesBecomeInfix) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("dynamic")));
  const std::vector<Value*> inputs = model.graph().inputs();
  EXPECT_EQ((*inputs[1]->type().shape)[0].expression,
            "2*" + (*inputs[0]->type().shape)[0].expression);
}

TEST(ReadingTest, RangesAndRelatedSizesAreChecked) {
  const auto check = [](int64_t rows, int64_t doubled) {
    return Check("dynamic", {at::ones({rows, 4}), at::ones({doubled}), 9});
  };
  EXPECT_OK(check(4, 8));
  EXPECT_OK(check(16, 32));
  EXPECT_THAT(check(3, 6), FailsWith("'y' has size 6", "8 <= 2*s"));
  EXPECT_THAT(check(17, 34), FailsWith("input '", "torch.export.Dim"));
  EXPECT_THAT(check(5, 11), FailsWith("'y' has size 11", "10"));
}

TEST(ReadingTest, GuardsAreChecked) {
  EXPECT_OK(Check("guarded", {at::ones({9}), at::ones({1})}));
  EXPECT_THAT(Check("guarded", {at::ones({5}), at::ones({5})}),
              FailsWith("L['x'].size()[0] > L['rest']['y'].size()[0]"));
}

TEST(ReadingTest, AConstantInputTakesNoOtherValue) {
  ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(ProgramPath("structure")));
  Values inputs = *model.sample_inputs();
  EXPECT_OK(Check("structure", inputs));
  inputs[3] = 4;
  EXPECT_THAT(Check("structure", inputs), FailsWith("'times' is 4", "for 3"));
}

TEST(ReadingTest, ATrailingDictNamesOutputs) {
  ASSERT_OK_AND_ASSIGN(Model model, LoadModel(ProgramPath("named_outputs")));
  EXPECT_THAT(TrailingOutputKeys(model), ElementsAre("sin", "cos"));
  ASSERT_OK_AND_ASSIGN(model, LoadModel(ProgramPath("arguments")));
  EXPECT_THAT(TrailingOutputKeys(model), IsEmpty());
}

TEST(ReadingTest, ResultsHaveTheKeysThatLeadToThem) {
  const auto keys = [](absl::string_view name, size_t count) {
    return ResultKeys(LoadModel(ProgramPath(name)).value(), Values(count));
  };
  EXPECT_THAT(keys("named_outputs", 3), ElementsAre("", "1.sin", "1.cos"));
  EXPECT_THAT(keys("named_tuple", 2), ElementsAre("left", "right"));
  EXPECT_THAT(keys("structure", 4),
              ElementsAre("total", "rest.0", "rest.1", "rest.2"));
  c10::Dict<std::string, int64_t> dict;
  dict.insert("logits", 1);
  EXPECT_THAT(ResultKeys(Model(Graph()), {dict}), ElementsAre("logits"));
}

TEST(ReadingTest, StackTracesLoseTheirFolders) {
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      LoadEdited(
          "state", kProgram, "/graph_module/graph/nodes/0/metadata/stack_trace",
          R"("File \"/secret/a.py\", line 3\nFile \"C:\\secret\\b.py\"")"));
  ASSERT_OK_AND_ASSIGN(const std::string path, Saved(model));
  EXPECT_THAT(ReadFile(path).value(),
              AllOf(HasSubstr(R"(\"a.py\", line 3\nFile \"b.py\")"),
                    Not(HasSubstr("secret"))));
}

TEST(ReadingTest, AnExportOnAGpuLoadsOnTheCpu) {
  Records records = RecordsOf("arguments");
  ASSERT_GT(absl::StrReplaceAll({{"\"cpu\"", "\"cuda\""}}, &records[kProgram]),
            0);
  ASSERT_OK_AND_ASSIGN(const Model model, Load(records));
  ExpectClose(CallTwice(model), EagerOutputs("arguments"));
}

TEST(ReadingTest, AnUnknownOperatorLoadsAndSavesButDoesNotRun) {
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      LoadEdited("state", kProgram, "/graph_module/graph/nodes/0/target",
                 R"("torch.ops.mine.op.default")"));
  ASSERT_OK_AND_ASSIGN(const std::string path, Saved(model));
  EXPECT_EQ(Describe(LoadModel(path).value()), Describe(model));
  EXPECT_THAT(CallTwice(model).status(), FailsWith("mine.op"));
}

TEST(ReadingTest, AWeightMustLieInsideItsRecord) {
  const auto edited = [](const char* field, const char* value) {
    return LoadEdited("state", kWeights,
                      absl::StrCat("/config/fc.bias/tensor_meta/", field),
                      value)
        .status();
  };
  EXPECT_THAT(edited("sizes/0/as_int", "5"),
              FailsWith("'fc.bias'", "20 bytes"));
  EXPECT_THAT(edited("strides/0/as_int", "2"), FailsWith("28 bytes"));
  EXPECT_THAT(edited("storage_offset/as_int", "1"), FailsWith("20 bytes"));
  EXPECT_THAT(edited("storage_offset/as_int", "-1"), FailsWith("offset"));
  EXPECT_THAT(edited("strides/0/as_int", "-1"), FailsWith("strides"));
  EXPECT_THAT(edited("strides/0/as_int", "4611686018427387904"),
              FailsWith("strides"));
  EXPECT_THAT(edited("sizes/0/as_int", "4611686018427387904"),
              FailsWith("limit"));
  EXPECT_THAT(edited("dtype", "99"), FailsWith("dtype number 99"));
}

TEST(ReadingTest, AZeroByteWeightIsAnErrorNotZeros) {
  Records records = RecordsOf("state");
  records["data/weights/weight_0"].clear();
  EXPECT_THAT(Load(records).status(),
              FailsWith("has 0 for it", "meta or fake"));
}

TEST(ReadingTest, PickledWeightsAreNotUnpickled) {
  EXPECT_THAT(
      LoadEdited("state", kWeights, "/config/fc.bias/use_pickle", "true")
          .status(),
      FailsWith("'fc.bias'", "does not unpickle", "run_decompositions()"));
}

TEST(ReadingTest, DamageIsNamed) {
  const auto edited = [](const char* pointer, const char* value) {
    return LoadEdited("state", kProgram, pointer, value).status();
  };
  EXPECT_THAT(edited("/schema_version/major", "7"), FailsWith("version is 7"));
  EXPECT_THAT(edited("/graph_module/graph/nodes", "3"), FailsWith("an array"));
  EXPECT_THAT(edited("/graph_module/graph/nodes/0/inputs/0/arg/as_tensor/name",
                     R"("no\nsuch")"),
              FailsWith("aten.add_", "before it is defined"));
  EXPECT_THAT(edited("/graph_module/graph/nodes/0/target",
                     R"("torch.ops.higher_order.auto_functionalized_v2")"),
              FailsWith("without run_decompositions()"));
  EXPECT_THAT(edited("/graph_module/metadata/custom",
                     R"("{\"graft\": {\"version\": 2}}")"),
              FailsWith("upgrade graft"));

  Records records = RecordsOf("state");
  records.erase(kWeights);
  EXPECT_THAT(Load(records).status(), FailsWith("lacks its record"));

  std::string file = ReadFile(ProgramPath("state")).value();
  EXPECT_THAT(LoadModel(NewFile(file.substr(0, file.size() / 2))).status(),
              FailsWith("truncated"));
  file[file.find(records["data/weights/weight_0"])] ^= 1;
  EXPECT_THAT(LoadModel(NewFile(file)).status(), FailsWith("checksum"));
}

TEST(ReadingTest, CompressionDoesNotNest) {
  Records records = RecordsOf("state");
  records["data/sample_inputs/model.pt"] =
      ReadFile("model/pt2/testdata/releases/rezipped.zip").value();
  EXPECT_THAT(Load(records).status(), FailsWith("sample inputs", "compressed"));
}

TEST(ReadingTest, NestingIsBounded) {
  Records records = RecordsOf("subgraphs");
  Json program = ParseJson(records[kProgram]).value();
  Json& graph = program["graph_module"]["graph"];
  Json body =
      ParseJson(R"({"inputs": [], "outputs": [], "nodes": []})").value();
  for (int i = 0; i <= kMaxNesting; ++i) {
    Json node = ParseJson(R"({"target": "torch.ops.higher_order.wrap",
        "outputs": [], "inputs": [{"arg": {"as_graph": {}}}]})")
                    .value();
    node["inputs"][0]["arg"]["as_graph"]["graph"] = body;
    body["nodes"] = Json::array({std::move(node)});
  }
  graph["nodes"].push_back(body["nodes"][0]);
  records[kProgram] = DumpJson(program);
  EXPECT_THAT(Load(records).status(), FailsWith("nest more than 200"));
}

}  // namespace
}  // namespace graft::pt2
