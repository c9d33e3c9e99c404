#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/jit/api/module.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "graft/bindings/c/graft.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/torchscript/script_module.h"
#include "graft/numeric_suite/testing/models.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr char kDigits[] = "examples/digits/model.pt2";

// Owns a handle.
template <typename Handle, void (*kFree)(Handle*)>
class Owner {
 public:
  Owner() = default;
  Owner(Owner&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Owner() { kFree(handle_); }

  Handle** out() {
    kFree(std::exchange(handle_, nullptr));
    return &handle_;
  }
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Handle*() const { return handle_; }

 private:
  Handle* handle_ = nullptr;
};
using CModel = Owner<GraftModel, graft_model_free>;
using CTensors = Owner<GraftTensors, graft_tensors_free>;
using CDataset = Owner<GraftDataset, graft_dataset_free>;
using CReport = Owner<GraftReport, graft_report_free>;
using CEngine = Owner<GraftEngine, graft_engine_free>;
using CSession = Owner<GraftSession, graft_session_free>;

std::pair<GraftCode, std::string> Outcome(GraftStatus* status) {
  const std::unique_ptr<GraftStatus, void (*)(GraftStatus*)> owner(
      status, graft_status_free);
  return {graft_status_code(status), graft_status_message(status)};
}

void Must(GraftStatus* status) {
  ABSL_CHECK(status == nullptr) << graft_status_message(status);
}

auto Invalid(const char* part) {
  return Pair(GRAFT_INVALID_ARGUMENT, HasSubstr(part));
}

CModel Load(const std::string& path) {
  CModel model;
  Must(graft_model_load(path.c_str(), model.out()));
  return model;
}

CModel Load(const Model& model) {
  const std::string path = NewFolder() + "/model";
  ABSL_CHECK_OK(SaveModel(model, path));
  return Load(path);
}

// It outlives the model's handle.
CEngine EngineOf(const CModel& model) {
  CEngine engine;
  Must(graft_engine_create(model, nullptr, engine.out()));
  return engine;
}

CEngine EngineOf(absl::string_view text) {
  return EngineOf(Load(test::ModelFromText(text).value()));
}

CEngine ScriptEngine(const std::string& source) {
  torch::jit::Module module("Script");
  module.register_attribute("last", c10::TensorType::get(), at::zeros({2, 2}));
  module.define(source);
  return EngineOf(Load(ModelFromModule(module).value()));
}

// Four floats, as a 2 by 2 tensor.
struct Square {
  DLTensor View() {
    return {.data = numbers.data(),
            .device = {kDLCPU, 0},
            .ndim = 2,
            .dtype = {kDLFloat, 32, 1},
            .shape = shape.data()};
  }

  std::array<float, 4> numbers = {1, 2, 3, 4};
  std::array<int64_t, 2> shape = {2, 2};
};

std::vector<float> Floats(const DLTensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : std::span(tensor.shape, tensor.ndim)) count *= size;
  const auto* data = static_cast<const float*>(tensor.data);
  return {data, data + count};
}

std::vector<float> Floats(const GraftTensors* tensors, size_t index = 0) {
  return Floats(graft_tensors_data(tensors)[index]);
}

CTensors RunOn(const GraftEngine* engine, const DLTensor& input) {
  CTensors outputs;
  Must(graft_engine_run(engine, &input, 1, outputs.out()));
  return outputs;
}

CTensors RunOn(GraftSession* session, const DLTensor& input) {
  CTensors outputs;
  Must(graft_session_run(session, &input, 1, outputs.out()));
  return outputs;
}

constexpr absl::string_view kDouble = R"(graph(%x: f32[2,2]) {
    %y: f32[2,2] = aten.mul.Tensor(%x, 2)
    return %y })";

TEST(CApi, DescribesAModelsInputs) {
  const CModel model = Load(test::ModelFromText(kDouble).value());
  EXPECT_EQ(graft_model_input_count(model), 1);
  EXPECT_STREQ(graft_model_input_name(model, 0), "x");
  EXPECT_STREQ(graft_model_input_type(model, 0), "f32[2,2]");
  EXPECT_EQ(graft_model_input_name(model, 1), nullptr);
  EXPECT_THAT(graft_version(),
              testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

TEST(CApi, GivesEachFailureACodeAndNoResult) {
  const CModel digits = Load(kDigits);
  GraftModel* model = digits;
  EXPECT_THAT(Outcome(graft_model_load("missing.pt2", &model)),
              Pair(GRAFT_NOT_FOUND, HasSubstr("missing.pt2")));
  EXPECT_EQ(model, nullptr);
  EXPECT_NE(Outcome(graft_model_load(NewFile("text").c_str(), &model)).first,
            GRAFT_OK);
  EXPECT_THAT(Outcome(graft_model_load(nullptr, &model)), Invalid("`path`"));
  EXPECT_THAT(Outcome(graft_model_load(kDigits, nullptr)), Invalid("result"));
  EXPECT_THAT(Outcome(graft_model_save(nullptr, "x")), Invalid("`model`"));
  EXPECT_THAT(Outcome(graft_set_threads(0)), Invalid("`threads`"));
  EXPECT_THAT(Outcome(nullptr), Pair(GRAFT_OK, ""));
}

TEST(CApi, ReadsStridesAndOffsets) {
  const CEngine engine = EngineOf(kDouble);
  std::array<float, 5> numbers = {0, 1, 2, 3, 4};
  std::array<int64_t, 2> strides = {1, 2};
  Square square;
  DLTensor input = square.View();
  input.data = numbers.data();
  input.byte_offset = sizeof(float);
  input.strides = strides.data();
  EXPECT_THAT(Floats(RunOn(engine, input)), ElementsAre(2, 6, 4, 8));
}

TEST(CApi, RefusesABadTensor) {
  const CEngine engine = EngineOf(kDouble);
  Square square;
  std::array<int64_t, 2> negative = {-2, 1};
  const auto with = [&](auto edit) {
    DLTensor input = square.View();
    edit(input);
    CTensors outputs;
    return Outcome(graft_engine_run(engine, &input, 1, outputs.out()));
  };
  EXPECT_THAT(with([](DLTensor& t) { t.device.device_type = kDLCUDA; }),
              Invalid("kDLCPU"));
  EXPECT_THAT(with([](DLTensor& t) { t.data = nullptr; }), Invalid("null"));
  EXPECT_THAT(with([](DLTensor& t) { t.shape = nullptr; }), Invalid("shape"));
  EXPECT_THAT(with([](DLTensor& t) { t.ndim = -1; }), Invalid("shape"));
  EXPECT_THAT(with([](DLTensor& t) { t.ndim = 1; }), Invalid("f32[2,2]"));
  EXPECT_THAT(with([](DLTensor& t) { t.byte_offset = 1; }), Invalid("align"));
  EXPECT_THAT(with([](DLTensor& t) { t.dtype.lanes = 4; }), Invalid("lanes"));
  EXPECT_THAT(with([](DLTensor& t) { t.dtype.bits = 7; }), Invalid("tensor 0"));
  EXPECT_THAT(with([](DLTensor& t) { t.dtype.code = kDLInt; }), Invalid("i32"));
  EXPECT_THAT(with([&](DLTensor& t) { t.strides = negative.data(); }),
              Invalid("negative"));
  CTensors outputs;
  EXPECT_THAT(Outcome(graft_engine_run(engine, nullptr, 1, outputs.out())),
              Invalid("`inputs`"));
  EXPECT_THAT(Outcome(graft_engine_run(engine, nullptr, 0, outputs.out())),
              Invalid("takes 1 input"));
}

TEST(CApi, OutputsAreDenseAndOutliveTheInputs) {
  Square square;
  const CTensors outputs = RunOn(EngineOf(R"(graph(%x: f32[2,2]) {
      %t: f32[2,2] = aten.t(%x)
      %v: f32[4] = aten.view(%x, [4])
      return %t, %v })"),
                                 square.View());
  square.numbers = {};
  EXPECT_THAT(Floats(outputs, 0), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(Floats(outputs, 1), ElementsAre(1, 2, 3, 4));
}

TEST(CApi, AModelThatKeepsAnInputKeepsACopy) {
  const CEngine engine = ScriptEngine(R"(
def forward(self, x):
    before = self.last
    self.last = x
    return before + 0
)");
  Square first;
  RunOn(engine, first.View());
  first.numbers = {};
  EXPECT_THAT(Floats(RunOn(engine, Square().View())), ElementsAre(1, 2, 3, 4));
}

TEST(CApi, FlattensOutputsAndHasNumbersAndNone) {
  const CTensors outputs = RunOn(ScriptEngine(R"(
def forward(self, x):
    return [x + 1], x.dim(), None
)"),
                                 Square().View());
  ASSERT_EQ(graft_tensors_count(outputs), 3);
  const DLTensor* tensors = graft_tensors_data(outputs);
  EXPECT_THAT(Floats(tensors[0]), ElementsAre(2, 3, 4, 5));
  EXPECT_EQ(tensors[1].ndim, 0);
  EXPECT_EQ(*static_cast<const int64_t*>(tensors[1].data), 2);
  EXPECT_EQ(tensors[2].data, nullptr);

  CTensors again;
  Must(graft_engine_run(ScriptEngine(R"(
def forward(self, x, n: int, y: Optional[Tensor]):
    return x * n if y is None else y
)"),
                        tensors, 3, again.out()));
  EXPECT_THAT(Floats(again), ElementsAre(4, 6, 8, 10));
}

TEST(CApi, ASharedTensorOutlivesItsList) {
  DLManagedTensorVersioned* shared = nullptr;
  {
    const CTensors outputs = RunOn(EngineOf(kDouble), Square().View());
    EXPECT_THAT(Outcome(graft_tensors_share(outputs, 1, &shared)),
                Invalid("index 1"));
    Must(graft_tensors_share(outputs, 0, &shared));
    EXPECT_EQ(shared->dl_tensor.data, graft_tensors_data(outputs)->data);
  }
  EXPECT_THAT(Floats(shared->dl_tensor), ElementsAre(2, 4, 6, 8));
  shared->deleter(shared);
}

TEST(CApi, EachSessionHasItsOwnState) {
  CSession session;
  Must(graft_session_create(ScriptEngine(R"(
def forward(self, x):
    return self.last.add_(x)
)"),
                            session.out()));
  Square x;
  const CTensors once = RunOn(session, x.View());
  CSession copy;
  Must(graft_session_copy(session, copy.out()));
  EXPECT_THAT(Floats(RunOn(session, x.View())), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(Floats(once), ElementsAre(1, 2, 3, 4));
  Must(graft_session_reset(session));
  EXPECT_THAT(Floats(RunOn(session, x.View())), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Floats(RunOn(copy, x.View())), ElementsAre(2, 4, 6, 8));
}

TEST(CApi, ThreadsShareAnEngine) {
  const CEngine engine = EngineOf(kDouble);
  const auto run = [&](float n) {
    Square x = {.numbers = {n, n, n, n}};
    for (int call = 0; call < 50; ++call) {
      EXPECT_THAT(Floats(RunOn(engine, x.View())), testing::Each(2 * n));
    }
  };
  const std::jthread other(run, 1.0F);
  run(2.0F);
}

TEST(CApi, OptionsMayGrowButNoneIsIgnored) {
  const CModel model = Load(kDigits);
  struct {
    GraftEngineOptions known;
    int64_t later;
  } options = {};
  CEngine engine;
  const auto create = [&] {
    return Outcome(graft_engine_create(model, &options.known, engine.out()));
  };
  EXPECT_THAT(create(), Invalid("`size`"));
  options.known.size = sizeof options;
  EXPECT_EQ(create().first, GRAFT_OK);
  options.later = 1;
  EXPECT_EQ(create().first, GRAFT_UNIMPLEMENTED);
  options = {{.size = sizeof options, .method = "encode"}};
  EXPECT_THAT(create(), Pair(GRAFT_NOT_FOUND, HasSubstr("encode")));
}

TEST(CApi, OptimizesACopyAndChecksIt) {
  const CModel model = Load(kDigits);
  CModel optimized;
  CReport report;
  Must(graft_optimize(model, nullptr, optimized.out(), report.out()));
  const double error = graft_report_figure(report, "max_abs_error");
  EXPECT_TRUE(error > 0 && error < 1e-4) << error;
  EXPECT_EQ(graft_report_warning(report, 0), nullptr);

  GraftOptimizeOptions options = {.size = sizeof options, .exact = true};
  Must(graft_optimize(model, &options, optimized.out(), report.out()));
  EXPECT_EQ(graft_report_figure(report, "max_abs_error"), 0);

  const CModel no_samples = Load(test::ModelFromText(kDouble).value());
  Must(graft_optimize(no_samples, nullptr, optimized.out(), report.out()));
  EXPECT_TRUE(std::isnan(graft_report_figure(report, "max_abs_error")));
  EXPECT_THAT(graft_report_warning(report, 0), HasSubstr("unchecked"));
  Square square;
  const DLTensor input = square.View();
  options = {.size = sizeof options, .inputs = &input, .input_count = 1};
  Must(graft_optimize(no_samples, &options, optimized.out(), report.out()));
  EXPECT_EQ(graft_report_figure(report, "max_abs_error"), 0);
}

class CQuantize : public testing::Test {
 protected:
  CQuantize() {
    Must(
        graft_dataset_open(model_, "examples/digits/calibration", data_.out()));
  }

  auto Quantize(GraftQuantizeOptions options) {
    options.size = sizeof options;
    return Outcome(
        graft_quantize(model_, &options, result_.out(), report_.out()));
  }

  double Sqnr(const GraftQuantizeOptions& options) {
    EXPECT_THAT(Quantize(options), Pair(GRAFT_OK, ""));
    return graft_report_figure(report_, "output_sqnr_db");
  }

  CModel model_ = Load(kDigits);
  CDataset data_;
  CModel result_;
  CReport report_;
};

TEST_F(CQuantize, FollowsItsOptions) {
  const double int8 = Sqnr({.calibration = data_});
  EXPECT_GT(int8, 35);
  const std::array layers = {"conv1", "block1"};
  EXPECT_GT(Sqnr({.calibration = data_,
                  .keep_float = layers.data(),
                  .keep_float_count = layers.size()}),
            int8 + 1);
  EXPECT_GT(Sqnr({.validation = data_, .float16 = true}), 60);
  EXPECT_LT(Sqnr({.validation = data_, .weights = "int4"}),
            Sqnr({.validation = data_, .weights = "int8"}) - 10);
}

TEST_F(CQuantize, MeetsABudgetOrGivesNoModel) {
  EXPECT_THAT(Quantize({.calibration = data_, .metric = "sqnr", .budget = 44}),
              Pair(GRAFT_OK, ""));
  EXPECT_GE(graft_report_figure(report_, "reached"), 44);
  EXPECT_EQ(
      Quantize({.calibration = data_, .metric = "sqnr", .budget = 200}).first,
      GRAFT_CHECK_FAILED);
  EXPECT_EQ(static_cast<GraftModel*>(result_), nullptr);
}

TEST_F(CQuantize, RefusesOptionsThatItCannotFollow) {
  EXPECT_THAT(Quantize({}), Invalid("`calibration`"));
  EXPECT_THAT(Quantize({.weights = "int3"}), Invalid("int3"));
  EXPECT_THAT(Quantize({.weights = "int4", .group_size = -1}),
              Invalid("group"));
  EXPECT_THAT(Quantize({.dynamic = true, .budget = 1}), Invalid("`metric`"));
  EXPECT_THAT(Quantize({.dynamic = true, .metric = "f1"}), Invalid("cosine"));
  EXPECT_THAT(Quantize({.keep_float_count = 1}), Invalid("`keep_float`"));
  EXPECT_EQ(Quantize({.recipe = "missing"}).first, GRAFT_NOT_FOUND);
}

TEST_F(CQuantize, CalibratesOnCallsInMemory) {
  Must(graft_dataset_create(model_, data_.out()));
  EXPECT_THAT(Quantize({.calibration = data_}), Invalid("no calls"));
  Square square;
  const DLTensor wrong = square.View();
  EXPECT_THAT(Outcome(graft_dataset_add(data_, &wrong, 1, nullptr)),
              Invalid("that rank"));
  {
    CTensors inputs;
    Must(graft_model_read_inputs(model_, "examples/digits/test.safetensors",
                                 inputs.out()));
    Must(graft_dataset_add(data_, graft_tensors_data(inputs), 1, nullptr));
  }
  EXPECT_GT(Sqnr({.calibration = data_}), 35);
}

TEST_F(CQuantize, StopsWhenProgressSaysSo) {
  int calls = 0;
  const GraftProgress progress = [](void* context, const char*, size_t,
                                    size_t) {
    return ++*static_cast<int*>(context) < 2;
  };
  EXPECT_EQ(
      Quantize({.calibration = data_, .progress = progress, .context = &calls})
          .first,
      GRAFT_CANCELLED);
  EXPECT_EQ(calls, 2);
}

TEST(CApi, RefusesARuinedModelUnlessToldOtherwise) {
  ASSERT_OK_AND_ASSIGN(const auto planted,
                       test::PlantedOutlier::Create(/*seed=*/0));
  const CModel model = Load(planted.model);
  const Dataset inputs = test::RandomInputs(planted.model, 16);
  CDataset data;
  Must(graft_dataset_create(model, data.out()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::Tensor x = inputs.Read(i).value()[0].toTensor();
    std::vector<int64_t> shape = x.sizes().vec();
    const DLTensor input = {.data = x.data_ptr(),
                            .device = {kDLCPU, 0},
                            .ndim = static_cast<int32_t>(shape.size()),
                            .dtype = {kDLFloat, 32, 1},
                            .shape = shape.data()};
    Must(graft_dataset_add(data, &input, 1, nullptr));
  }
  // Whose defaults do not cure an outlier.
  const std::string recipe = NewFile("version: 1");
  GraftQuantizeOptions options = {
      .size = sizeof options, .calibration = data, .recipe = recipe.c_str()};
  CModel result;
  EXPECT_THAT(Outcome(graft_quantize(model, &options, result.out(), nullptr)),
              Pair(GRAFT_CHECK_FAILED, HasSubstr("ruins")));
  options.no_verify = true;
  EXPECT_THAT(Outcome(graft_quantize(model, &options, result.out(), nullptr)),
              Pair(GRAFT_OK, ""));
}

}  // namespace
}  // namespace graft
