#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include <filesystem>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "graft/ir/text.h"
#include "graft/model/dataset.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/model/tensors/element_types.h"
#include "graft/model/tensors/raw_tensor.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {

// LibTorch claims that any vector prints, so GoogleTest needs this one to.
static std::ostream& operator<<(std::ostream& out, const NamedValue& value) {
  return out << value.name;
}

namespace {

std::string Fixture(absl::string_view name) {
  return absl::StrCat("model/tensors/testdata/files/", name);
}

at::Tensor X() { return at::arange(6.0, c10::kFloat).view({2, 3}); }

bool Same(const c10::IValue& value, const at::Tensor& expected) {
  return value.isTensor() && value.toTensor().dtype() == expected.dtype() &&
         value.toTensor().sizes() == expected.sizes() &&
         SpannedBytes(value.toTensor().contiguous()) ==
             SpannedBytes(expected.contiguous());
}

Model ModelTaking(absl::string_view parameters) {
  return Model(ParseGraph(absl::StrCat("graph(", parameters, ") { return %x }"),
                          DispatcherSchemas())
                   .value());
}

std::string TensorFile(const std::vector<NamedValue>& values) {
  std::string path = NewFolder() + "/values.safetensors";
  ABSL_CHECK_OK(WriteTensorFile(values, path));
  return path;
}

std::string WithPickle(absl::string_view pickle) {
  return NewFile(Zip({{"data.pkl", std::string(pickle)}}));
}

TEST(TensorFileTest, EverySpellingOfOneTensorReadsTheSame) {
  for (const char* name :
       {"plain.npy", "fortran.npy", "big_endian.npy", "version_3.npy",
        "parameter.pt", "protocol_5.pt", "subclass.pt"}) {
    ASSERT_OK_AND_ASSIGN(const auto values, ReadTensorFile(Fixture(name)));
    ASSERT_EQ(values.size(), 1) << name;
    EXPECT_EQ(values[0].name, "0") << name;
    EXPECT_TRUE(Same(values[0].value, X())) << name;
    EXPECT_TRUE(values[0].value.toTensor().is_contiguous()) << name;
  }
}

TEST(TensorFileTest, SwapsEachHalfOfAComplexNumber) {
  ASSERT_OK_AND_ASSIGN(const auto values,
                       ReadTensorFile(Fixture("big_endian_complex.npy")));
  EXPECT_TRUE(Same(values[0].value, X().add(c10::complex<double>(0, 1))));
}

TEST(TensorFileTest, TorchSaveKeepsViewsAndPlainValues) {
  ASSERT_OK_AND_ASSIGN(const auto values, ReadTensorFile(Fixture("views.pt")));
  ASSERT_EQ(values.size(), 7);
  EXPECT_TRUE(Same(values[0].value, X().t()));
  EXPECT_TRUE(Same(values[1].value, X()[1].slice(0, 1)));
  EXPECT_TRUE(values[0].value.isAliasOf(values[1].value));
  EXPECT_TRUE(Same(values[2].value, X().to(c10::kUInt16)));
  EXPECT_EQ(values[3].value.toInt(), -(int64_t{1} << 40));
  EXPECT_EQ(values[4].value.toDouble(), 0.5);
  EXPECT_TRUE(values[5].value.isNone());
  EXPECT_EQ(values[6].value.toStringRef(), "é");
}

TEST(TensorFileTest, AnObjectIsTheDataThatItHolds) {
  ASSERT_OK_AND_ASSIGN(const auto values,
                       ReadTensorFile(Fixture("objects.pt")));
  ASSERT_EQ(values.size(), 4);
  for (const auto& [position, object] : values) {
    ASSERT_EQ(object.toGenericDict().size(), 1) << position;
    EXPECT_TRUE(Same(object.toGenericDict().at("x"), X())) << position;
  }
}

TEST(TensorFileTest, ContainersHaveTheTypesThatTorchScriptWants) {
  ASSERT_OK_AND_ASSIGN(const auto values, ReadTensorFile(Fixture("typed.pt")));
  EXPECT_EQ(values[0].value.type()->annotation_str(), "List[int]");
  EXPECT_EQ(values[1].value.type()->annotation_str(), "Dict[int, List[float]]");
}

TEST(TensorFileTest, TensorsSurviveTheRewritingOfTheirFile) {
  const at::Tensor large = at::arange(1e6, c10::kFloat);
  for (const at::Tensor& tensor : {X(), large}) {
    const std::string path = TensorFile({{"x", tensor}});
    ASSERT_OK_AND_ASSIGN(const auto values, ReadTensorFile(path));
    Put(path, "");
    EXPECT_TRUE(Same(values[0].value, tensor));
  }
}

TEST(TensorFileTest, EveryDtypeSurvivesWriting) {
  for (const ElementType& type : kElementTypes) {
    const at::Tensor tensor = X().to(type.scalar_type).t();
    ASSERT_OK_AND_ASSIGN(const std::string saved, WriteTorchSave(tensor));
    ASSERT_OK_AND_ASSIGN(auto values, ReadTensorFile(NewFile(saved)));
    EXPECT_TRUE(Same(values[0].value, tensor)) << type.python;
    if (type.safetensors.empty()) continue;
    ASSERT_OK_AND_ASSIGN(values, ReadTensorFile(TensorFile({{"t", tensor}})));
    EXPECT_TRUE(Same(values[0].value, tensor)) << type.python;
  }
}

TEST(TensorFileTest, PositionsComeInNumericOrder) {
  const at::Tensor empty = at::empty({0, 2});
  ASSERT_OK_AND_ASSIGN(
      const auto values,
      ReadTensorFile(TensorFile({{"a", empty}, {"10", true}, {"2", 0.5}})));
  ASSERT_EQ(values.size(), 3);
  EXPECT_EQ(values[0].value.toTensor().item<double>(), 0.5);
  EXPECT_EQ(values[1].name, "10");
  EXPECT_TRUE(Same(values[2].value, empty));
}

TEST(TensorFileTest, RefusesToWriteWhatItWouldLose) {
  const std::string path = NewFolder() + "/out";
  EXPECT_THAT(WriteTensorFile({{"a", "text"}}, path), FailsWith("'a'"));
  EXPECT_THAT(WriteTensorFile({{"a", 1}, {"a", 2}}, path), FailsWith("two"));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(TensorFileTest, NamesWhatItCannotHold) {
  EXPECT_THAT(ReadTensorFile(Fixture("objects.npy")),
              FailsWith("objects.npy", "Python objects", "np.save"));
  EXPECT_THAT(ReadTensorFile(Fixture("strings.npy")), FailsWith("'<U1'"));
  EXPECT_THAT(ReadTensorFile(Fixture("runs_code.pt")), FailsWith("getpid"));
  EXPECT_THAT(ReadTensorFile(Fixture("sparse.pt")), FailsWith("sparse"));
  EXPECT_THAT(ReadTensorFile(Fixture("module.pt")),
              FailsWith("nn.Module", "torch.save("));
}

TEST(TensorFileTest, EveryTruncationIsAnError) {
  const std::string path = NewFile("");
  for (const char* name :
       {"plain.npy", "compressed.npz", "named.safetensors", "tuple.pt"}) {
    const std::string whole = ReadFile(Fixture(name)).value();
    for (size_t size = 0; size < whole.size(); size += 1 + size / 50) {
      EXPECT_THAT(ReadTensorFile(Put(path, whole.substr(0, size))),
                  FailsWith(path))
          << name << " at " << size;
    }
  }
}

TEST(TensorFileTest, SizesAreCheckedAgainstTheData) {
  const std::string plain = ReadFile(Fixture("plain.npy")).value();
  const auto with_shape = [&](absl::string_view shape) {
    const std::string old_shape = "(2, 3), }" + std::string(30, ' ');
    std::string padded = absl::StrCat(shape, "}");
    padded.resize(old_shape.size(), ' ');
    return ReadTensorFile(
        NewFile(absl::StrReplaceAll(plain, {{old_shape, padded}})));
  };
  EXPECT_OK(with_shape("(6,)"));
  EXPECT_THAT(with_shape("(7,)"), FailsWith("takes 28 bytes"));
  EXPECT_THAT(with_shape("(-2, -3)"), FailsWith("negative"));
  EXPECT_THAT(with_shape("(4294967296, 4294967296)"), FailsWith("limit"));
}

TEST(TensorFileTest, APickleCannotExhaustMemoryOrTheStack) {
  // A list that holds itself.
  EXPECT_THAT(ReadTensorFile(WithPickle("\x80\x02]q\x01h\x01"
                                        "a.")),
              FailsWith("limit"));
  // Pairs of pairs, 60 deep: 2^60 leaves in 300 bytes.
  std::string doubling = "\x80\x02N";
  for (int i = 0; i < 60; ++i) doubling += "q\x01h\x01\x86";
  EXPECT_THAT(ReadTensorFile(WithPickle(doubling + ".")), FailsWith("limit"));
}

TEST(FileKindTest, NamesWhatIsMistakenForAModel) {
  const std::pair<std::string, std::string> files[] = {
      {Fixture("state_dict.pt"), "state_dict or checkpoint"},
      {Fixture("module.pt"), "pickled nn.Module"},
      {Fixture("legacy.pt"), "before PyTorch 1.6"},
      {Fixture("named.safetensors"), "safetensors"},
      {Fixture("positional.npz"), "NumPy"},
      {NewFile(Zip({{"archive_format", "pt2"},
                    {"data/aotinductor/model/a.wrapper.so", ""}})),
       "AOTInductor"},
      {NewFile("\x08\x0a\x12\x07pytorch"), "ONNX"},
      {NewFile("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
       "git lfs pull"},
      {NewFile("\n<!DOCTYPE html>"), "web page"},
      {NewFile("\x1f\x8b\x08"), "unpack"},
      {NewFile(Zip({{"model.pt2", "PK"}})), "unpack"},
      {NewFile(""), "empty"},
      {NewFile("hello"), "not a kind of file"},
  };
  for (const auto& [path, description] : files) {
    EXPECT_THAT(LoadModel(path),
                FailsWith(path, description, "torch.export.save("));
  }
}

TEST(FileKindTest, TorchScriptIsNotOpenedUnderANameThatPromisesData) {
  const std::string script =
      Zip({{"data.pkl", "\x80\x02N."}, {"constants.pkl", "\x80\x02)."}});
  for (const char* name : {"/m.pt2", "/M.PT2", "/m.safetensors"}) {
    EXPECT_THAT(LoadModel(Put(NewFolder() + name, script)),
                FailsWith("this is TorchScript", "rename it"));
  }
}

TEST(ReadInputsTest, BindsByNameOrByPosition) {
  const Model model = ModelTaking("%x: f32[2,3], %mask: b8[2,3]");
  for (const char* name :
       {"named.safetensors", "positional.npz", "compressed.npz", "tuple.pt",
        "dict.pt", "args_and_kwargs.pt", "tokens.pt"}) {
    ASSERT_OK_AND_ASSIGN(const Values inputs, ReadInputs(model, Fixture(name)));
    EXPECT_TRUE(Same(inputs[0], X())) << name;
    EXPECT_TRUE(Same(inputs[1], X().gt(2))) << name;
  }
}

TEST(ReadInputsTest, FindsInputsUnderTheNamesThatExportGivesThem) {
  EXPECT_OK(ReadInputs(ModelTaking("%x, %batch_mask"), Fixture("dict.pt")));
  EXPECT_OK(ReadInputs(ModelTaking("%x"), TensorFile({{"X", X()}})));
  EXPECT_THAT(
      ReadInputs(ModelTaking("%x, %a_mask, %b_mask"), Fixture("dict.pt")),
      FailsWith("no input 'mask'"));
}

TEST(ReadInputsTest, PositionsSkipInputsWithDefaults) {
  ASSERT_OK_AND_ASSIGN(
      const Values inputs,
      ReadInputs(ModelTaking("%x, %n: int = 3, %mask"), Fixture("tuple.pt")));
  EXPECT_EQ(inputs[1].toInt(), 3);
  EXPECT_TRUE(Same(inputs[2], X().gt(2)));
}

TEST(ReadInputsTest, SaysWhatIsWrong) {
  const Model model = ModelTaking("%x: f32[2,3]");
  EXPECT_THAT(ReadInputs(model, TensorFile({{"image", X()}})),
              FailsWith("values.safetensors", "'image'", "takes (x)"));
  EXPECT_THAT(ReadInputs(model, TensorFile({})), FailsWith("'x' is missing"));
  EXPECT_THAT(ReadInputs(model, TensorFile({{"0", X()}, {"x", X()}})),
              FailsWith("twice"));
  EXPECT_THAT(ReadInputs(model, Fixture("tuple.pt")),
              FailsWith("no input '1'"));
  EXPECT_THAT(ReadInputs(model, Fixture("float64.npy")),
              FailsWith("f64", "f32"));
  EXPECT_THAT(ReadInputs(ModelTaking("%x: f32[1,2,3]"), Fixture("plain.npy")),
              FailsWith("batch"));
  EXPECT_THAT(ReadInputs(ModelTaking("%x: f32[6]"), Fixture("float64.npy")),
              FailsWith("that rank"));
}

TEST(DatasetTest, StreamsAFolderInNameOrderPastStrayFiles) {
  const std::string folder = NewFolder();
  ASSERT_OK(WriteTensorFile({{"x", X().neg()}}, folder + "/a é.safetensors"));
  const std::string plain = ReadFile(Fixture("plain.npy")).value();
  for (const char* name : {"b.NPY", "._b.npy", ".DS_Store", "Thumbs.db"}) {
    Put(absl::StrCat(folder, "/", name), plain);
  }
  Put(folder + "/README.md", "Notes");
  Put(folder + "/model.pt", ReadFile(Fixture("module.pt")).value());
  std::filesystem::create_directory(folder + "/old.npy");

  const Model model = ModelTaking("%x");
  ASSERT_OK_AND_ASSIGN(const Dataset dataset, Dataset::Open(model, folder));
  ASSERT_EQ(dataset.size(), 2);
  dataset.Read(0).value()[0].toTensor().zero_();
  EXPECT_TRUE(Same(dataset.Read(0).value()[0], X().neg()));
  EXPECT_TRUE(Same(dataset.Read(1).value()[0], X()));
  EXPECT_THAT(dataset.Read(2), FailsWith("no call 2"));
}

TEST(DatasetTest, ReadsEveryTensorFileAtAnyDepthUnderAnyName) {
  const std::string folder = NewFolder();
  std::filesystem::create_directories(folder + "/cats/old");
  std::filesystem::create_directory_symlink(folder, folder + "/cats/loop");
  int64_t count = 0;
  for (const char* name : {".hidden", "a.pt", "b.bin", "cats/c.npy.bak",
                           "cats/old/d.safetensors", "e"}) {
    Put(absl::StrCat(folder, "/", name),
        WriteTorchSave(X().add(count++)).value());
  }
  const Model model = ModelTaking("%x");
  ASSERT_OK_AND_ASSIGN(const Dataset dataset, Dataset::Open(model, folder));
  ASSERT_EQ(dataset.size(), count);
  for (int64_t i = 0; i < count; ++i) {
    EXPECT_TRUE(Same(dataset.Read(i).value()[0], X().add(i))) << i;
  }
}

TEST(DatasetTest, DataInAnotherFormIsAnErrorThatNamesIt) {
  const Model model = ModelTaking("%x");
  const std::string whole = ReadFile(Fixture("parameter.pt")).value();
  const std::pair<std::string, std::string> files[] = {
      {"raw.BIN", std::string(SpannedBytes(X()))},
      {"legacy", ReadFile(Fixture("legacy.pt")).value()},
      {"truncated", whole.substr(0, whole.size() / 2)}};
  for (const auto& [name, content] : files) {
    const std::string folder = NewFolder();
    Put(folder + "/a.pt", whole);
    Put(absl::StrCat(folder, "/", name), content);
    ASSERT_OK_AND_ASSIGN(const Dataset dataset, Dataset::Open(model, folder));
    EXPECT_THAT(dataset.Read(1), FailsWith(name));
  }
}

TEST(DatasetTest, ReportsADamagedFileAndAnEmptyFolder) {
  const Model model = ModelTaking("%x");
  const std::string folder = NewFolder();
  EXPECT_THAT(Dataset::Open(model, folder), FailsWith("no tensor files"));
  EXPECT_THAT(Dataset::Open(model, folder + "/x"), FailsWith("no such file"));
  Put(folder + "/a.npy", "version https://git-lfs");
  ASSERT_OK_AND_ASSIGN(const Dataset dataset, Dataset::Open(model, folder));
  EXPECT_THAT(dataset.Read(0), FailsWith("a.npy", "Git LFS"));
}

TEST(DatasetTest, CallsFromMemoryAreCopies) {
  const Dataset dataset = Dataset::FromMemory({{X()}});
  dataset.Read(0).value()[0].toTensor().zero_();
  EXPECT_TRUE(Same(dataset.Read(0).value()[0], X()));
}

}  // namespace
}  // namespace graft
