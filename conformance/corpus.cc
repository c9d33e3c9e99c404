#include "graft/conformance/corpus.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <set>
#include <system_error>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"

namespace graft::conformance {
namespace {

using ::google::protobuf::RepeatedPtrField;
using ::google::protobuf::TextFormat;

constexpr int kGoldenVersion = 1;

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    status.Update(absl::InvalidArgumentError(absl::StrCat(
        "line ", line + 1, ", column ", column + 1, ": ", message)));
  }

  absl::Status status;
};

template <typename Message>
absl::StatusOr<Message> ParseText(absl::string_view text) {
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  Message message;
  if (!parser.ParseFromString(text, &message)) return error.status;
  return message;
}

std::vector<std::string> ValuesOf(const Axis& axis) {
  std::vector<std::string> values(axis.values().begin(), axis.values().end());
  for (int i = 0; i < axis.count(); ++i) values.push_back(absl::StrCat(i));
  return values;
}

// A misspelt condition would silently drop the step that it guards.
absl::Status CheckCondition(const RepeatedPtrField<std::string>& condition,
                            const Case& spec) {
  for (const std::string& clause : condition) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(clause, absl::MaxSplits('=', 1));
    const auto axis = absl::c_find_if(spec.grid(), [&](const Axis& each) {
      return each.name() == parts.first;
    });
    for (absl::string_view value : absl::StrSplit(parts.second, '|')) {
      if (axis == spec.grid().end() ||
          !absl::c_linear_search(ValuesOf(*axis), value)) {
        return absl::InvalidArgumentError(
            absl::StrCat("the condition \"", clause, "\" is off the grid"));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCase(const Case& spec) {
  for (const Axis& axis : spec.grid()) {
    if (ValuesOf(axis).empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the axis ", axis.name(), " has no values"));
    }
  }
  for (const Step& step : spec.step()) {
    ABSL_RETURN_IF_ERROR(CheckCondition(step.when(), spec));
    if (step.has_error() &&
        (step.error().code().empty() || step.error().message().empty())) {
      return absl::InvalidArgumentError("an error needs a code and a message");
    }
  }
  for (const Divergence& divergence : spec.divergence()) {
    ABSL_RETURN_IF_ERROR(CheckCondition(divergence.when(), spec));
    if (divergence.reason().empty()) {
      return absl::InvalidArgumentError("a divergence needs a reason");
    }
  }
  for (const KnownFailure& failure : spec.known_failure()) {
    ABSL_RETURN_IF_ERROR(CheckCondition(failure.when(), spec));
    if (failure.reason().empty() || failure.message().empty()) {
      return absl::InvalidArgumentError(
          "a known failure needs a reason and a message");
    }
  }
  return absl::OkStatus();
}

bool Holds(const RepeatedPtrField<std::string>& condition,
           const Variant& variant) {
  return absl::c_all_of(condition, [&](const std::string& clause) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(clause, absl::MaxSplits('=', 1));
    const std::vector<std::string> values = absl::StrSplit(parts.second, '|');
    return absl::c_linear_search(values, variant.parameters.at(parts.first));
  });
}

absl::StatusOr<Step> FillIn(const Step& step, const Variant& variant) {
  std::map<std::string, std::string> replacements;
  for (const auto& [name, value] : variant.parameters) {
    replacements[absl::StrCat("${", name, "}")] = absl::CEscape(value);
  }
  std::string text;
  if (!TextFormat::PrintToString(step, &text)) {
    return absl::InternalError("a step cannot be printed");
  }
  absl::StrReplaceAll(replacements, &text);
  if (const size_t at = text.find("${"); at != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("the grid lacks the axis ",
                     text.substr(at, text.find('}', at) - at + 1)));
  }
  return ParseText<Step>(text);
}

// One variant, without steps, for each point; the last axis varies fastest.
std::vector<Variant> GridOf(const Case& spec) {
  std::vector<Variant> points = {
      {.case_name = spec.name(), .original = spec.original()}};
  for (const Axis& axis : spec.grid()) {
    std::vector<Variant> extended;
    for (const Variant& point : points) {
      for (const std::string& value : ValuesOf(axis)) {
        Variant& variant = extended.emplace_back(point);
        absl::StrAppend(&variant.point, point.point.empty() ? "" : ",",
                        axis.name(), "=", value);
        variant.parameters[axis.name()] = value;
      }
    }
    points = std::move(extended);
  }
  return points;
}

absl::Status AppendVariants(const Case& spec, std::vector<Variant>& variants) {
  ABSL_RETURN_IF_ERROR(CheckCase(spec));
  for (Variant& variant : GridOf(spec)) {
    for (const Step& step : spec.step()) {
      if (!Holds(step.when(), variant)) continue;
      ABSL_ASSIGN_OR_RETURN(variant.steps.emplace_back(),
                            FillIn(step, variant));
    }
    for (const KnownFailure& failure : spec.known_failure()) {
      if (Holds(failure.when(), variant)) variant.known_failure = failure;
    }
    variants.push_back(std::move(variant));
  }
  return absl::OkStatus();
}

absl::StatusOr<Golden> ReadGolden(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string packed, ReadFile(path));
  constexpr size_t kMaxRatio = 1032;  // Of DEFLATE.
  uint32_t size = 0;                  // A gzip file ends with it.
  if (packed.size() >= sizeof(size)) {
    std::memcpy(&size, &packed[packed.size() - sizeof(size)], sizeof(size));
  }
  std::string bytes(std::min<size_t>(size, kMaxRatio * packed.size()), '\0');
  const std::unique_ptr<libdeflate_decompressor,
                        void (*)(libdeflate_decompressor*)>
      decompressor(libdeflate_alloc_decompressor(),
                   libdeflate_free_decompressor);
  Golden golden;
  if (libdeflate_gzip_decompress(decompressor.get(), packed.data(),
                                 packed.size(), bytes.data(), bytes.size(),
                                 nullptr) != LIBDEFLATE_SUCCESS ||
      !golden.ParseFromString(bytes) || golden.version() != kGoldenVersion) {
    return absl::DataLossError(
        absl::StrCat(path, " is damaged, or of another version"));
  }
  return golden;
}

}  // namespace

std::string Variant::name() const {
  return absl::StrCat(case_name, point.empty() ? "" : "/", point);
}

absl::StatusOr<std::vector<Variant>> ParseSuite(absl::string_view text) {
  ABSL_ASSIGN_OR_RETURN(const Suite suite, ParseText<Suite>(text));
  std::vector<Variant> variants;
  std::set<std::string> names;
  for (const Case& spec : suite.case_()) {
    if (spec.name().empty() || !names.insert(spec.name()).second) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the case name \"", spec.name(), "\" is empty or taken"));
    }
    ABSL_RETURN_IF_ERROR(
        InContext(spec.name(), AppendVariants(spec, variants)));
  }
  return variants;
}

absl::StatusOr<std::vector<Variant>> ReadCases(const std::string& concern) {
  std::set<std::filesystem::path> paths;
  std::error_code no_folder;
  for (const auto& entry :
       std::filesystem::directory_iterator(concern + "/cases", no_folder)) {
    if (entry.path().extension() == ".textproto") paths.insert(entry.path());
  }
  std::vector<Variant> variants;
  for (const std::filesystem::path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    absl::StatusOr<std::vector<Variant>> suite = ParseSuite(text);
    if (!suite.ok()) return InContext(path.string(), suite.status());
    for (Variant& variant : *suite) {
      variant.concern = concern;
      variant.suite = path.stem();
      variants.push_back(std::move(variant));
    }
  }
  if (variants.empty()) {
    return absl::NotFoundError(absl::StrCat("no cases in ", concern, "/cases"));
  }
  return variants;
}

absl::StatusOr<Recording> ReadRecording(const Variant& variant) {
  const absl::StatusOr<Golden> golden =
      ReadGolden(absl::StrCat(variant.concern, "/goldens/", variant.suite, "/",
                              variant.case_name, ".binpb.gz"));
  if (golden.ok()) {
    for (const Recording& recording : golden->recording()) {
      if (recording.point() == variant.point) return recording;
    }
  }
  return absl::NotFoundError(
      absl::StrCat(golden.ok() ? "the golden file lacks this point of the grid"
                               : golden.status().message(),
                   "; run: tools/bazel run //tools/regen_goldens -- ",
                   std::filesystem::path(variant.concern).filename().string(),
                   "/", variant.suite, "/", variant.case_name));
}

absl::Status Judge(const Variant& variant, const absl::Status& outcome) {
  if (!variant.known_failure.has_value()) return outcome;
  if (outcome.ok()) {
    return absl::FailedPreconditionError(
        "the case passes: remove its known_failure");
  }
  if (absl::StrContains(outcome.message(), variant.known_failure->message())) {
    return absl::OkStatus();
  }
  return InContext("not the known failure", outcome);
}

absl::StatusOr<Ledger> ReadLedger(const std::string& concern) {
  const std::string path = concern + "/ledger.textproto";
  if (!std::filesystem::exists(path)) return Ledger();
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Ledger> ledger = ParseText<Ledger>(text);
  if (!ledger.ok()) return InContext(path, ledger.status());
  return ledger;
}

absl::Status CheckLedger(const Ledger& ledger,
                         absl::Span<const Variant> variants) {
  std::set<std::string> without_row;
  for (const Variant& variant : variants) without_row.insert(variant.original);
  without_row.erase("");
  for (const Ledger::Row& row : ledger.row()) {
    if (without_row.erase(row.test()) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(row.test(), " has no case, or has two rows"));
    }
    if (row.status() == Ledger::Row::UNSPECIFIED ||
        (row.status() != Ledger::Row::EXACT && row.reason().empty())) {
      return absl::InvalidArgumentError(absl::StrCat(
          row.test(), " needs a status and, unless it is exact, a reason"));
    }
  }
  if (without_row.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(*without_row.begin(), " has no row in the ledger"));
}

}  // namespace graft::conformance
