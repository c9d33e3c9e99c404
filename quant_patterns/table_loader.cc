// Builds a PatternTable from text.

#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/ops/weighted_layer.h"
#include "graft/quant_patterns/pattern_table.h"
#include "graft/quant_patterns/table.pb.h"
#include "graft/quant_patterns/table_texts.h"
#include "graft/quant_patterns/text_proto.h"

namespace graft {
namespace {

constexpr uint32_t kTableVersion = 1;
// Each optional step doubles the patterns of a chain.
constexpr int kMaxSteps = 8;

absl::StatusOr<absl::string_view> BuiltInText(absl::string_view name) {
  const std::array<std::pair<absl::string_view, absl::string_view>, 8> tables =
      {{{"native", tables::kNative},
        {"x86", tables::kX86},
        {"fbgemm", tables::kFbgemm},
        {"qnnpack", tables::kQnnpack},
        {"onednn", tables::kOnednn},
        {"aten", tables::kAten},
        {"fx_patterns", tables::kFxPatterns},
        {"fx_related", tables::kFxRelated}}};
  for (const auto& [known, text] : tables) {
    if (known == name) return text;
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no built-in table \"", name, "\"; the back ends are ",
      absl::StrJoin(PatternTable::Backends(), ", ")));
}

// "relu" or "to(f16)".
absl::StatusOr<Operator> ParseMethod(absl::string_view text) {
  const size_t open = text.find('(');
  if (open == absl::string_view::npos) return Operator::Method(text);
  absl::string_view argument = text.substr(open + 1);
  const std::optional<DType> dtype = absl::ConsumeSuffix(&argument, ")")
                                         ? DTypeFromName(argument)
                                         : std::nullopt;
  if (!dtype) {
    return absl::InvalidArgumentError(absl::StrCat(
        "method \"", text, "\" must be given a dtype, as in \"to(f16)\""));
  }
  return Operator::Method(text.substr(0, open), dtype);
}

// Refuses the spellings of an ATen operator that no call has.
absl::StatusOr<Operator> ParseFunction(absl::string_view text) {
  absl::string_view name = absl::StripPrefix(text, "torch.ops.");
  if (absl::ConsumePrefix(&name, "aten.") ||
      absl::ConsumePrefix(&name, "aten::")) {
    name = FunctionalName(name.substr(0, name.find('.')));
    if (text != absl::StrCat("aten.", name)) {
      return absl::InvalidArgumentError(
          absl::StrCat("function \"", text, "\" matches no call; \"aten.", name,
                       "\" stands for every overload, in place or not"));
    }
  }
  return Operator::Function(text);
}

// `Listing` is an OperatorSet or a Step.
template <typename Listing>
absl::Status AddOperators(const Listing& listing, std::vector<Operator>& ops) {
  for (const std::string& name : listing.function()) {
    ABSL_ASSIGN_OR_RETURN(ops.emplace_back(), ParseFunction(name));
  }
  for (const std::string& name : listing.module()) {
    ops.push_back(Operator::Module(name));
  }
  for (const std::string& text : listing.method()) {
    ABSL_ASSIGN_OR_RETURN(ops.emplace_back(), ParseMethod(text));
  }
  return absl::OkStatus();
}

absl::StatusOr<Role> ToRole(const proto::OperatorRole& given) {
  // Role::Kind lists the same kinds in the same order, less the unspecified.
  if (given.kind() == proto::OperatorRole::KIND_UNSPECIFIED ||
      !proto::OperatorRole::Kind_IsValid(given.kind())) {
    return absl::InvalidArgumentError("a role needs a kind");
  }
  Role role = {.kind = static_cast<Role::Kind>(given.kind() - 1),
               .input = given.input()};
  if (given.has_weight()) role.weight = given.weight();
  if (given.has_bias()) role.bias = given.bias();
  if (given.has_state_weight()) {
    if (role.kind != Role::Kind::kRecurrent) {
      return absl::InvalidArgumentError(
          "only a role of kind RECURRENT takes a state_weight");
    }
    role.state_weight = given.state_weight();
  }
  if (given.has_weight() && role.kind > Role::Kind::kRecurrent) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a role of kind ", proto::OperatorRole::Kind_Name(given.kind()),
        " takes no weight"));
  }
  return role;
}

// `role` for `op`. A role with a weight need not say where that is in ATen's
// own layers.
absl::StatusOr<Role> WithPositions(Role role, const Operator& op) {
  if (role.weight || role.kind > Role::Kind::kRecurrent) return role;
  const std::optional<WeightedLayer::Layout> layout = LayoutOfOperator(op.name);
  if (!layout || layout->kind != static_cast<WeightedLayer::Kind>(role.kind) ||
      role.input != 0 || role.bias || role.state_weight) {
    return absl::InvalidArgumentError(
        absl::StrCat("the role of \"", op.name, "\" needs a weight"));
  }
  return Role{role.kind, layout->input, layout->weight, layout->bias,
              layout->state_weight};
}

}  // namespace

class PatternTable::Loader {
 public:
  // Reads `text`, after the tables that it extends.
  absl::Status Read(absl::string_view text) {
    proto::Table table;
    ABSL_RETURN_IF_ERROR(ParseTextProto(text, table));
    if (table.ByteSizeLong() == 0) {
      return absl::InvalidArgumentError(
          "the table is empty; `extends: \"x86\"` gives the default one");
    }
    if (table.version() > kTableVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat("the table has version ", table.version(),
                       ", but this graft reads up to ", kTableVersion));
    }
    for (const std::string& name : table.extends()) {
      if (!extended_.insert(name).second) continue;
      ABSL_ASSIGN_OR_RETURN(const absl::string_view base, BuiltInText(name));
      ABSL_RETURN_IF_ERROR(Read(base));
      // A base may have sets that are only for others to use.
      for (const auto& entry : sets_) used_sets_.insert(entry.first);
    }
    for (const auto& [name, set] : table.sets()) {
      ABSL_RETURN_IF_ERROR(AddOperators(set, sets_[name]));
    }
    merged_.MergeFrom(table);
    return absl::OkStatus();
  }

  // Sets are looked up only now, so a table can add to those of its bases.
  absl::StatusOr<PatternTable> Build() {
    for (const proto::Chain& chain : merged_.patterns()) {
      ABSL_RETURN_IF_ERROR(AddChain(chain));
    }
    table_.num_fx_patterns_ = table_.patterns_.size();
    for (const proto::Chain& chain : merged_.aten_patterns()) {
      ABSL_RETURN_IF_ERROR(AddChain(chain));
    }
    for (const proto::OperatorSet& set : merged_.related()) {
      ABSL_RETURN_IF_ERROR(AddRelated(set));
    }
    table_.num_fx_related_ = table_.related_.size();
    for (const proto::OperatorSet& set : merged_.aten_related()) {
      ABSL_RETURN_IF_ERROR(AddRelated(set));
    }
    for (const proto::OperatorRole& role : merged_.aten_roles()) {
      ABSL_RETURN_IF_ERROR(AddRole(role));
    }
    for (const auto& [name, set] : sets_) {
      if (used_sets_.contains(name)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "no step or role uses the set \"", name, "\"; is it misspelled?"));
    }
    return std::move(table_);
  }

 private:
  absl::Status AddSets(
      const google::protobuf::RepeatedPtrField<std::string>& names,
      std::vector<Operator>& ops) {
    for (const std::string& name : names) {
      const auto set = sets_.find(name);
      if (set == sets_.end()) {
        return absl::InvalidArgumentError(
            absl::StrCat("the table has no set \"", name, "\""));
      }
      used_sets_.insert(name);
      absl::c_copy(set->second, std::back_inserter(ops));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<FusionPattern::Step> ToStep(const proto::Step& given) {
    FusionPattern::Step step;
    ABSL_RETURN_IF_ERROR(AddOperators(given, step.choices));
    ABSL_RETURN_IF_ERROR(AddSets(given.set(), step.choices));
    if (step.choices.empty()) {
      return absl::InvalidArgumentError("a step names no operator");
    }
    step.operands.assign(given.operand().begin(), given.operand().end());
    if (step.operands.empty()) step.operands = {0};
    return step;
  }

  absl::Status AddChain(const proto::Chain& chain) {
    if (chain.step_size() > kMaxSteps ||
        std::cmp_greater_equal(chain.base(), chain.step_size())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a chain has from 1 to ", kMaxSteps, " steps, and its base is one"));
    }
    std::vector<FusionPattern> variants = {{.base_index = chain.base()}};
    for (int i = 0; i < chain.step_size(); ++i) {
      const bool optional = chain.step(i).optional();
      if (optional && std::cmp_less_equal(i, chain.base())) {
        return absl::InvalidArgumentError(
            "only a step after a chain's base can be optional");
      }
      ABSL_ASSIGN_OR_RETURN(const FusionPattern::Step step,
                            ToStep(chain.step(i)));
      std::vector<FusionPattern> without;
      if (optional) without = variants;
      for (FusionPattern& variant : variants) variant.steps.push_back(step);
      absl::c_move(without, std::back_inserter(variants));
    }
    absl::c_move(variants, std::back_inserter(table_.patterns_));
    return absl::OkStatus();
  }

  absl::Status AddRelated(const proto::OperatorSet& set) {
    std::vector<Operator>& ops = table_.related_.emplace_back();
    ABSL_RETURN_IF_ERROR(AddOperators(set, ops));
    for (const Operator& op : ops) {
      table_.sets_by_operator_[op].push_back(table_.related_.size() - 1);
    }
    return absl::OkStatus();
  }

  absl::Status AddRole(const proto::OperatorRole& given) {
    ABSL_ASSIGN_OR_RETURN(const Role role, ToRole(given));
    std::vector<Operator> ops;
    for (const std::string& name : given.function()) {
      ABSL_ASSIGN_OR_RETURN(ops.emplace_back(), ParseFunction(name));
    }
    ABSL_RETURN_IF_ERROR(AddSets(given.set(), ops));
    if (ops.empty()) {
      return absl::InvalidArgumentError("a role names no operator");
    }
    for (const Operator& op : ops) {
      ABSL_ASSIGN_OR_RETURN(table_.roles_[op], WithPositions(role, op));
    }
    return absl::OkStatus();
  }

  absl::flat_hash_set<std::string> extended_;
  std::map<std::string, std::vector<Operator>> sets_;
  absl::flat_hash_set<std::string> used_sets_;
  proto::Table merged_;
  PatternTable table_;
};

std::vector<std::string> PatternTable::Backends() {
  return {"native", "x86", "fbgemm", "qnnpack", "onednn"};
}

absl::StatusOr<PatternTable> PatternTable::ForBackend(
    absl::string_view backend) {
  ABSL_ASSIGN_OR_RETURN(const absl::string_view text, BuiltInText(backend));
  return Parse(text);
}

const PatternTable& PatternTable::Default() {
  static const absl::NoDestructor<PatternTable> kTable(
      ForBackend("x86").value());
  return *kTable;
}

absl::StatusOr<PatternTable> PatternTable::Parse(absl::string_view text) {
  Loader loader;
  ABSL_RETURN_IF_ERROR(loader.Read(text));
  return loader.Build();
}

}  // namespace graft
