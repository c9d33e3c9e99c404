#include "graft/model/torchscript/script_archive.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/model/io/atomic_file.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/provenance.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

using ::c10::ivalue::Tuple;

// A debug record is (format, texts, ranges), where a range is
// (offset, ((lines, file, first line), start, end), tag). Lines and file are
// indices into the texts, the first of which is empty.
std::vector<char> WithGraftsSourcesAlone(absl::string_view pickled) {
  std::vector<c10::IValue> record =
      Contents(jit::unpickle(pickled.data(), pickled.size()));
  const std::vector<c10::IValue> texts = Contents(record.at(1));
  std::vector<c10::IValue> kept(texts.size(), "");
  std::vector<c10::IValue> ranges = Contents(record.at(2));
  const c10::IValue nowhere =
      Tuple::create(Tuple::create(c10::List<int64_t>(), 0, 0), 0, 0);
  for (c10::IValue& range : ranges) {
    std::vector<c10::IValue> parts = Contents(range);
    const std::vector<c10::IValue> source =
        Contents(Contents(parts.at(1)).at(0));
    if (texts.at(source.at(1).toInt()).toStringRef() != kProvenanceFile) {
      parts[1] = nowhere;
      range = Tuple::create(std::move(parts));
      continue;
    }
    kept[source[1].toInt()] = texts[source[1].toInt()];
    for (const c10::IValue& line : Contents(source[0])) {
      kept.at(line.toInt()) = texts[line.toInt()];
    }
  }
  return jit::pickle(Tuple::create(record[0], Tuple::create(std::move(kept)),
                                   Tuple::create(std::move(ranges))));
}

void CopyRecords(caffe2::serialize::PyTorchStreamReader& from,
                 caffe2::serialize::PyTorchStreamWriter& to) {
  for (const std::string& name : from.getAllRecords()) {
    // The writer derives this one from the others.
    if (name == caffe2::serialize::kSerializationIdRecordName) continue;
    const auto [data, size] = from.getRecord(name);
    const bool is_code = absl::StartsWith(name, "code/");
    if (is_code && absl::EndsWith(name, ".debug_pkl")) {
      const std::vector<char> record =
          WithGraftsSourcesAlone({static_cast<const char*>(data.get()), size});
      to.writeRecord(name, record.data(), record.size(), /*compress=*/true);
    } else {
      to.writeRecord(name, data.get(), size, /*compress=*/is_code);
    }
  }
  to.writeEndOfFile();
}

// True if saving a value of `type` may save another class than `root`.
bool BringsCode(const c10::TypePtr& type, const c10::TypePtr& root) {
  using enum c10::TypeKind;
  const c10::TypeKind kind = type->kind();
  if (kind == ClassType) return type != root;
  return kind == InterfaceType || kind == AnyType ||
         std::ranges::any_of(type->containedTypes(), [&](const auto& part) {
           return BringsCode(part, root);
         });
}

// False if graft has written all the code, as is usual after freezing.
bool HasAuthorsCode(const jit::Module& module) {
  const c10::ClassTypePtr root = module.type();
  bool found = !HooksOf(*root).empty();
  const auto look_at = [&](const c10::TypePtr& type) {
    found |= BringsCode(type, root);
  };
  std::ranges::for_each(root->containedTypes(), look_at);
  for (jit::Function* method : root->methods()) {
    found |= !IsCallable(*method);
    jit::Graph& body = BodyOf(*method);
    for (const jit::Value* input : body.inputs()) look_at(input->type());
    ForEachNode(*body.block(), [&](jit::Node& node) {
      for (const jit::Value* output : node.outputs()) look_at(output->type());
      if (node.kind() == c10::prim::isinstance) {
        std::ranges::for_each(node.tys(c10::attr::types), look_at);
      }
    });
  }
  return found;
}

}  // namespace

absl::Status SaveArchive(const jit::Module& module,
                         const jit::ExtraFilesMap& extra_files,
                         const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  // The first error is kept from LibTorch's writer, which ends the process if a
  // write fails in its destructor.
  absl::Status status;
  const auto append = [&](const void* bytes, size_t size) {
    if (status.ok()) {
      status = file.Append({static_cast<const char*>(bytes), size});
    }
    return size;
  };
  if (HasAuthorsCode(module)) {
    // LibTorch has no way to leave a record out, so the archive is copied.
    std::stringstream saved;
    module.save(saved, extra_files);
    caffe2::serialize::PyTorchStreamReader reader(&saved);
    caffe2::serialize::PyTorchStreamWriter writer(append);
    CopyRecords(reader, writer);
  } else {
    jit::ExportModule(module, append, extra_files);
  }
  ABSL_RETURN_IF_ERROR(status);
  return file.Commit();
}

}  // namespace graft
