#include "graft/model/tensors/file_kind.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/io/zip_reader.h"
#include "graft/model/tensors/pickle.h"

namespace graft {
namespace {

using enum FileKind;

constexpr absl::string_view kExportLine =
    "torch.export.save(torch.export.export(model.eval(), (x,)), 'model.pt2')";

absl::StatusOr<FileKind> IdentifyTorchSave(const Bytes& pickled) {
  ABSL_ASSIGN_OR_RETURN(const Pickle pickle, Pickle::Parse(pickled.view()));
  const Pickled& root = pickle.root();
  const absl::string_view callee =
      root.callee == nullptr ? "" : absl::string_view(root.callee->text);
  if (absl::EndsWith(callee, ".ExportedProgram")) return kSavedProgram;
  if (absl::StartsWith(callee, "torch.fx.") ||
      (root.state != nullptr && root.state->Find("_modules") != nullptr)) {
    return kSavedModule;
  }
  return root.entries.empty() ? kSavedTensors : kSavedDict;
}

absl::StatusOr<FileKind> IdentifyZip(const Bytes& file) {
  ABSL_ASSIGN_OR_RETURN(const ZipReader zip, ZipReader::Open(file));
  const std::vector<std::string> names = zip.Names();
  const auto any_name = [&](absl::string_view part) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return absl::StrContains(name, part);
    });
  };
  const std::optional<std::string> root = zip.FolderOf("archive_format");
  if (zip.FolderOf("serialized_exported_program.json") ||
      (root && !zip.Names(*root + "models/").empty())) {
    return kExported;
  }
  if (any_name("data/aotinductor/")) return kAotInductor;
  if (root) return kExported;
  if (const std::optional<std::string> folder = zip.FolderOf("data.pkl")) {
    if (zip.Has(*folder + "constants.pkl")) return kTorchScript;
    ABSL_ASSIGN_OR_RETURN(const Bytes pickled, zip.Read(*folder + "data.pkl"));
    return IdentifyTorchSave(pickled);
  }
  return any_name(".npy") ? kNpz : kOtherZip;
}

bool IsSafetensors(absl::string_view bytes) {
  // The header's length, in eight bytes, and then the header.
  return bytes.size() > 8 && bytes[8] == '{' &&
         LoadLittleEndian<uint32_t>(bytes, 4) == 0;
}

// ONNX has no magic number. A ModelProto starts with field 1, its IR version,
// and goes on with one of fields 2 to 8.
bool IsOnnx(absl::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] >= 1 &&
         bytes[1] < 32 &&
         absl::StrContains("\x12\x1a\x22\x28\x32\x3a\x42", bytes[2]);
}

absl::string_view Describe(FileKind kind) {
  switch (kind) {
    case kExported:
      return "a torch.export archive";
    case kTorchScript:
      return "a TorchScript model";
    case kSafetensors:
      return "a safetensors file, which has tensors but no graph";
    case kNpy:
    case kNpz:
      return "a NumPy file, which has arrays but no graph";
    case kSavedTensors:
      return "data from torch.save, which has no graph";
    case kSavedDict:
      return "a state_dict or checkpoint, which has weights but no graph";
    case kSavedModule:
      return "a pickled nn.Module, which needs its Python source";
    case kSavedProgram:
      return "an ExportedProgram pickled by torch.save";
    case kBarePickle:
      return "a Python pickle, or a state_dict in torch.save's format from "
             "before PyTorch 1.6";
    case kAotInductor:
      return "an AOTInductor package, which has compiled code but no graph";
    case kExecuTorch:
      return "an ExecuTorch program";
    case kOnnx:
      return "an ONNX model";
    case kGguf:
      return "a GGUF model";
    case kLfsPointer:
      return "a Git LFS pointer, not the file itself; fetch that with `git lfs "
             "pull`";
    case kWebPage:
      return "a web page, not the file itself; download that again";
    case kCompressed:
      return "a compressed or tar archive; unpack it first";
    case kOtherZip:
      return "a zip file that PyTorch did not write; unpack it first";
    case kEmpty:
      return "an empty file";
    case kUnknown:
      break;
  }
  return "not a kind of file that graft reads";
}

}  // namespace

absl::StatusOr<FileKind> IdentifyFile(const Bytes& file) {
  const absl::string_view bytes = file.view();
  const auto has = [&](size_t offset, absl::string_view magic) {
    return offset <= bytes.size() &&
           absl::StartsWith(bytes.substr(offset), magic);
  };
  if (bytes.empty()) return kEmpty;
  if (IsSafetensors(bytes)) return kSafetensors;
  if (ZipReader::Recognizes(bytes)) return IdentifyZip(file);
  if (has(0, "\x93NUMPY")) return kNpy;
  if (has(0, "GGUF")) return kGguf;
  if (has(4, "ET12")) return kExecuTorch;
  if (has(0, "\x80\x02") || has(0, "\x80\x03") || has(0, "\x80\x04") ||
      has(0, "\x80\x05")) {
    return kBarePickle;
  }
  // gzip, bzip2, xz, Zstandard and tar.
  if (has(0, "\x1f\x8b") || has(0, "BZh") || has(1, "7zXZ") ||
      has(0, "\x28\xb5\x2f\xfd") || has(257, "ustar")) {
    return kCompressed;
  }
  if (IsOnnx(bytes)) return kOnnx;
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(bytes.substr(0, 1024), "\xef\xbb\xbf"));
  if (absl::StartsWith(text, "version https://git-lfs")) return kLfsPointer;
  if (absl::StartsWithIgnoreCase(text, "<!doctype html") ||
      absl::StartsWithIgnoreCase(text, "<html")) {
    return kWebPage;
  }
  return kUnknown;
}

bool HoldsTensors(FileKind kind) {
  return kind == kSafetensors || kind == kNpy || kind == kNpz ||
         kind == kSavedTensors || kind == kSavedDict;
}

absl::Status CheckNameOfTorchScript(absl::string_view path) {
  for (const absl::string_view extension :
       {".pt2", ".safetensors", ".npy", ".npz", ".onnx", ".gguf", ".pte"}) {
    if (!absl::EndsWithIgnoreCase(path, extension)) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "this is TorchScript, whose code runs when it is opened, under the "
        "name "
        "of a ",
        extension, " file; if you trust it, rename it to end in .pt"));
  }
  return absl::OkStatus();
}

absl::Status NotAModel(FileKind kind) {
  std::string remedy =
      absl::StrCat("to make a model, in Python: ", kExportLine);
  if (kind == kSavedDict) {
    remedy = absl::StrCat(
        "in Python: model.load_state_dict(torch.load(path)); ", kExportLine);
  } else if (kind == kSavedModule) {
    remedy = absl::StrCat(
        "in Python: model = torch.load(path, weights_only=False); ",
        kExportLine);
  } else if (kind == kSavedProgram) {
    remedy = "in Python: torch.export.save(program, 'model.pt2')";
  }
  return absl::InvalidArgumentError(
      absl::StrCat("this is ", Describe(kind), "; ", remedy));
}

absl::Status NotTensors(FileKind kind) {
  return absl::InvalidArgumentError(
      absl::StrCat("this is ", Describe(kind),
                   "; tensors come in .safetensors, .npz or .npy, or from "
                   "torch.save((x,), 'inputs.pt')"));
}

}  // namespace graft
