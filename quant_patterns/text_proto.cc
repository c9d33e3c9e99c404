#include "graft/quant_patterns/text_proto.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "graft/ir/source_text.h"

namespace graft {
namespace {

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    status_.Update(absl::InvalidArgumentError(absl::StrCat(
        "line ", line + 1, ", column ", column + 1, ": ", message)));
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace

absl::Status ParseTextProto(absl::string_view text,
                            google::protobuf::Message& message) {
  if (IsUtf16(text)) {
    return absl::InvalidArgumentError("the text is UTF-16; save it as UTF-8");
  }
  // To the parser only a line feed ends a comment.
  const std::string lines = absl::StrReplaceAll(WithoutByteOrderMark(text),
                                                {{"\r\n", "\n"}, {"\r", "\n"}});
  FirstError errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  if (!parser.ParseFromString(lines, &message) && errors.status().ok()) {
    return absl::InvalidArgumentError("this is not a textproto");
  }
  return errors.status();
}

}  // namespace graft
