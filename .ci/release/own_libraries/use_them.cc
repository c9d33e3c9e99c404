// Uses the program's own protobuf and Abseil, before graft runs and after.

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/text_format.h"

namespace {

namespace protobuf = ::google::protobuf;

void UseThem() {
  protobuf::Value value;
  const bool parsed = protobuf::TextFormat::ParseFromString(
      absl::StrCat("number_value: ", 7), &value);
  const bool has_grafts_types =
      protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
          "graft.proto.Recipe") != nullptr;
  if (!parsed || value.number_value() != 7 || has_grafts_types) std::abort();
}

const struct BeforeAndAfter {
  BeforeAndAfter() { UseThem(); }
  ~BeforeAndAfter() { UseThem(); }
} kUser;

}  // namespace
