#include "graft/model/pt2/graph_reader.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "graft/ir/layers.h"
#include "graft/ir/limits.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/model/declared_operators.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/pt2/annotations.h"
#include "graft/model/pt2/guards.h"
#include "graft/model/pt2/higher_order.h"
#include "graft/model/pt2/literals.h"
#include "graft/model/pt2/value_reader.h"

namespace graft::pt2 {
namespace {

using Definition = ValueReader::Definition;
using Jsons = absl::Span<const Json>;

const Json& ObjectOrEmpty(const Json& parent, absl::string_view key) {
  static const absl::NoDestructor<Json> kEmpty(Json::object());
  const Json* object = OptionalField(parent, key);
  return object == nullptr ? *kEmpty : *object;
}

// A node as the archive has it, with the bodies that are still to be read.
struct Call {
  NodeSpec spec;
  Jsons inputs;
  Jsons outputs;
  std::vector<const Json*> bodies;
  std::vector<Argument> captures;
};

class GraphReader {
 public:
  GraphReader(const Json& annotations, const Tensors& tensors,
              Remainder& remainder)
      : guessed_(ObjectOrEmpty(annotations, "guessed")),
        input_metadata_(ObjectOrEmpty(annotations, "inputs")),
        tensors_(tensors),
        remainder_(remainder) {}

  absl::StatusOr<Graph> Read(const Json& graph_module) && {
    const Json& graph = Field(graph_module, "graph");
    const Json& signature = Field(graph_module, "signature");
    ValueReader values(graph, guessed_, remainder_);
    ABSL_RETURN_IF_ERROR(ReadInputs(Items(Field(graph, "inputs")),
                                    Items(Field(signature, "input_specs")),
                                    values));
    ABSL_RETURN_IF_ERROR(ReadNodes(graph, values, graph_.body()));
    ABSL_RETURN_IF_ERROR(ReadOutputs(Items(Field(graph, "outputs")),
                                     Items(Field(signature, "output_specs")),
                                     values));
    ABSL_RETURN_IF_ERROR(Verify(graph_));

    NameLayers(graph_, ModulePath);
    for (const Node* node : graph_.AllNodes()) {
      const auto stack = node->metadata().find(kModuleStackKey);
      if (stack == node->metadata().end() || node->layers().empty()) continue;
      remainder_.module_stacks.try_emplace(node->layers()[0], stack->second);
    }
    return std::move(graph_);
  }

 private:
  absl::StatusOr<Node*> Append(Block& block, NodeSpec spec) {
    if (std::cmp_greater_equal(graph_.num_nodes(), kMaxNodes)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the graph has more nodes than the limit of ", kMaxNodes));
    }
    return graph_.Insert(block.output(), std::move(spec));
  }

  // Appends a placeholder or a get_attr.
  absl::StatusOr<Value*> AppendInput(Block& block, const std::string& name,
                                     NodeSpec spec, ValueReader& values) {
    spec.result_names = {name};
    ABSL_RETURN_IF_ERROR(
        ReadMetadata(ObjectOrEmpty(input_metadata_, name), spec));
    ABSL_ASSIGN_OR_RETURN(const Node* node, Append(block, std::move(spec)));
    ABSL_RETURN_IF_ERROR(values.Define(name, node->result()));
    return node->result();
  }

  absl::StatusOr<Value*> AppendPlaceholder(Block& block,
                                           const Definition& input,
                                           std::vector<Argument> default_value,
                                           ValueReader& values) {
    return AppendInput(block, input.name,
                       {.kind = NodeKind::kPlaceholder,
                        .target = input.name,
                        .args = std::move(default_value),
                        .result_types = std::vector{input.type}},
                       values);
  }

  absl::Status ReadInputs(Jsons inputs, Jsons specs, ValueReader& values) {
    if (inputs.size() != specs.size()) {
      return Damaged("its signature does not match its inputs");
    }
    for (size_t i = 0; i < specs.size(); ++i) {
      const Union spec(specs[i]);
      if (spec.tag == "user_input" || spec.tag == "constant_input") {
        ABSL_RETURN_IF_ERROR(ReadUserInput(inputs[i], spec.value, values));
      }
    }
    for (const Json& json : specs) {
      const Union spec(json);
      if (spec.tag != "user_input" && spec.tag != "constant_input") {
        ABSL_RETURN_IF_ERROR(ReadState(spec, values));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadUserInput(const Json& input, const Json& spec,
                             ValueReader& values) {
    const Union argument(input);
    if (argument.tag != "as_tensor" &&
        !absl::StartsWith(argument.tag, "as_sym_")) {
      ABSL_ASSIGN_OR_RETURN(const Argument constant, ReadLiteral(argument));
      ABSL_ASSIGN_OR_RETURN(const c10::IValue value, ToIValue(constant));
      const Json* name = OptionalField(spec, "name");
      return AppendPlaceholder(
                 graph_.body(),
                 {name == nullptr ? "" : Text(*name), TypeOf(value)},
                 {constant}, values)
          .status();
    }
    ABSL_ASSIGN_OR_RETURN(Definition definition, values.OnlyDefinition(input));
    const Json* meta = values.Meta(definition.name);
    ExportedInput exported;
    if (meta != nullptr) {
      exported = ReadExportedInput(*meta);
      ABSL_RETURN_IF_ERROR(
          InContext("input " + Quoted(definition.name),
                    FixUnreadableSizes(exported, definition.type)));
      NoteDevice(*meta);
    }
    ABSL_ASSIGN_OR_RETURN(
        const Value* value,
        AppendPlaceholder(graph_.body(), definition, {}, values));
    if (meta != nullptr) {
      remainder_.inputs[value->name()] = {
          value->type(), Field(*meta, "strides"), exported.offset};
    }
    if (const auto scalar = remainder_.scalars.find(value->name());
        scalar != remainder_.scalars.end()) {
      const auto& [expression, spelling] = scalar->second.value;
      remainder_.constraints.integer_inputs[value->name()] = expression;
      if (const std::optional<int64_t> hint = HintOf(spelling)) {
        exported.sizes = {*hint};
      }
    }
    remainder_.constraints.exported[value->name()] = std::move(exported);
    return absl::OkStatus();
  }

  void NoteDevice(const Json& meta) {
    const std::string& device = Text(Field(Field(meta, "device"), "type"));
    if (device != "cpu") remainder_.device = device;
  }

  // A literal holds an int64_t, so a larger one, for a uint64 tensor, becomes
  // the Python that computes it.
  absl::StatusOr<Argument> ReadArgument(const Json& json,
                                        const ValueReader& values,
                                        Block& block) {
    const Union argument(json);
    if (argument.tag != "as_int" || !argument.value.is_number_unsigned() ||
        !IsBeyondInt64(argument.value)) {
      return values.Read(json);
    }
    const auto number = argument.value.get<uint64_t>();
    const std::vector<Type> integer = {Type::Of(Type::Kind::kInt)};
    ABSL_ASSIGN_OR_RETURN(
        const Node* even,
        Append(block, {.target = "operator.mul",
                       .args = {static_cast<int64_t>(number / 2), 2},
                       .result_types = integer}));
    ABSL_ASSIGN_OR_RETURN(
        const Node* sum,
        Append(block, {.target = "operator.add",
                       .args = {even->result(), static_cast<int>(number % 2)},
                       .result_types = integer}));
    return Argument(sum->result());
  }

  absl::Status ReadState(const Union& spec, ValueReader& values) {
    const std::string& name = Text(Field(Field(spec.value, "arg"), "name"));
    if (spec.tag == "token") return values.Bind(name, Argument::None());
    if (spec.tag != "parameter" && spec.tag != "buffer" &&
        spec.tag != "tensor_constant") {
      return absl::UnimplementedError(absl::StrCat(
          "input ", Quoted(name), " is of kind ", Quoted(spec.tag),
          ", which graft does not support; export a model of plain tensors"));
    }
    const std::string& target = Text(Field(spec.value, spec.tag + "_name"));
    const auto tensor = tensors_.find(target);
    if (tensor == tensors_.end()) {
      return Damaged(absl::StrCat("it has no data for ", Quoted(target)));
    }
    const Json* meta = values.Meta(name);
    if (meta != nullptr) NoteDevice(*meta);
    Attribute attribute = {.role = Attribute::Role::kConstant,
                           .payload = MakePayload(tensor->second)};
    if (spec.tag == "parameter") {
      attribute.role = Attribute::Role::kParameter;
      if (meta != nullptr && !Flag(Field(*meta, "requires_grad"))) {
        remainder_.untrained_parameters.insert(target);
      }
    } else if (spec.tag == "buffer") {
      attribute.role = Attribute::Role::kBuffer;
      if (!Flag(Field(spec.value, "persistent"))) {
        remainder_.non_persistent_buffers.insert(target);
      }
    }
    ABSL_ASSIGN_OR_RETURN(state_[target],
                          AppendInput(graph_.body(), name,
                                      {.kind = NodeKind::kGetAttr,
                                       .target = target,
                                       .attribute = std::move(attribute)},
                                      values));
    return absl::OkStatus();
  }

  absl::Status ReadOutputs(Jsons outputs, Jsons specs,
                           const ValueReader& values) {
    if (outputs.size() != specs.size()) {
      return Damaged("its signature does not match its outputs");
    }
    std::vector<Argument> results;
    absl::flat_hash_map<const Value*, Value*> stored;
    for (size_t i = 0; i < specs.size(); ++i) {
      const Union spec(specs[i]);
      if (spec.tag == "token") continue;
      ABSL_ASSIGN_OR_RETURN(Argument result,
                            ReadArgument(outputs[i], values, graph_.body()));
      if (spec.tag == "user_output" || spec.tag == "loss_output") {
        // As in eager PyTorch, a result that was written in place is its
        // target.
        const auto target = stored.find(result.value());
        results.push_back(target == stored.end() ? result : target->second);
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(Argument target, MutatedBy(spec, values));
      ABSL_ASSIGN_OR_RETURN(
          const Node* copy,
          Append(graph_.body(),
                 {.target = "aten.copy_.default", .args = {target, result}}));
      if (target.value() == nullptr || result.value() == nullptr) {
        return Damaged("it mutates something that is not a tensor");
      }
      copy->result()->set_type(target.value()->type());
      if (result.value()->type() == target.value()->type()) {
        stored[result.value()] = copy->result();
      }
    }
    graph_.SetResults(graph_.body(), std::move(results));
    return absl::OkStatus();
  }

  absl::StatusOr<Argument> MutatedBy(const Union& spec,
                                     const ValueReader& values) {
    if (spec.tag == "user_input_mutation") {
      return values.Lookup(Text(Field(spec.value, "user_input_name")));
    }
    if (spec.tag == "buffer_mutation" || spec.tag == "parameter_mutation") {
      const bool buffer = spec.tag == "buffer_mutation";
      return Argument(state_[Text(
          Field(spec.value, buffer ? "buffer_name" : "parameter_name"))]);
    }
    return absl::UnimplementedError(absl::StrCat(
        "it has an output of kind ", Quoted(spec.tag),
        ", which graft does not support; export the forward pass alone"));
  }

  absl::Status ReadNodes(const Json& graph, ValueReader& values, Block& block) {
    for (const Json& node : Items(Field(graph, "nodes"))) {
      absl::Status status = ReadNode(node, values, block);
      if (status.ok()) continue;
      // Only the innermost node is named.
      if (std::exchange(failure_located_, true)) return status;
      return InContext(
          "operator " + Quoted(ReadTarget(Text(Field(node, "target")))),
          status);
    }
    return absl::OkStatus();
  }

  absl::Status ReadNode(const Json& json, ValueReader& values, Block& block) {
    Call call;
    call.spec.target = ReadTarget(Text(Field(json, "target")));
    call.inputs = Items(Field(json, "inputs"));
    call.outputs = Items(Field(json, "outputs"));
    ABSL_RETURN_IF_ERROR(
        ReadMetadata(ObjectOrEmpty(json, "metadata"), call.spec));
    if (auto schema = call.spec.metadata.extract(std::string(kSchemaKey))) {
      ABSL_RETURN_IF_ERROR(DeclareOperator({.schema = schema.mapped()}));
    }
    if (call.spec.target == "higher_order.with_effects") {
      ABSL_RETURN_IF_ERROR(DropEffectToken(call, values));
    }
    ABSL_RETURN_IF_ERROR(absl::StartsWith(call.spec.target, kHigherOrderPrefix)
                             ? ReadSlots(call, values)
                             : ReadArguments(call, values, block));

    std::vector<Type>& types = call.spec.result_types.emplace();
    std::vector<std::string> names;
    for (const Json& output : call.outputs) {
      ABSL_ASSIGN_OR_RETURN(std::vector<Definition> definitions,
                            values.Definitions(output));
      for (Definition& definition : definitions) {
        names.push_back(std::move(definition.name));
        types.push_back(std::move(definition.type));
      }
    }
    // Python's None for a call that returns nothing.
    const Schema* schema = graph_.schemas().Find(call.spec.target);
    if (types.size() == 1 && types[0].kind == Type::Kind::kNone &&
        (schema == nullptr || schema->results.empty())) {
      types.clear();
    }
    call.spec.result_names = names;

    ABSL_ASSIGN_OR_RETURN(Node * node, Append(block, std::move(call.spec)));
    for (const Json* body : call.bodies) {
      ABSL_RETURN_IF_ERROR(ReadBody(*body, call.captures, node));
    }
    for (Value* result : node->results()) {
      ABSL_RETURN_IF_ERROR(values.Define(names[result->index()], result));
    }
    return absl::OkStatus();
  }

  // with_effects(token, operator, arguments...) keeps a functional graph in
  // order, which graft's own effects analysis does without it.
  static absl::Status DropEffectToken(Call& call, ValueReader& values) {
    if (call.inputs.size() < 2 || call.outputs.empty()) {
      return Damaged("it lacks a token");
    }
    call.spec.target =
        ReadTarget(Text(Field(Field(call.inputs[1], "arg"), "as_operator")));
    ABSL_ASSIGN_OR_RETURN(const Definition token,
                          values.OnlyDefinition(call.outputs[0]));
    call.inputs.remove_prefix(2);
    call.outputs.remove_prefix(1);
    return values.Bind(token.name, Argument::None());
  }

  absl::Status ReadArguments(Call& call, const ValueReader& values,
                             Block& block) {
    const bool python = IsPythonFunction(call.spec.target);
    for (const Json& input : call.inputs) {
      const std::string& name = Text(Field(input, "name"));
      const Json* kind = OptionalField(input, "kind");
      const bool keyword = kind != nullptr && Integer(*kind) == 2;
      ABSL_ASSIGN_OR_RETURN(Argument argument,
                            ReadArgument(Field(input, "arg"), values, block));
      if (name.empty() || (python && !keyword)) {
        call.spec.args.push_back(std::move(argument));
      } else {
        call.spec.kwargs.push_back({name, std::move(argument)});
      }
    }
    return absl::OkStatus();
  }

  static absl::Status ReadSlots(Call& call, const ValueReader& values) {
    const std::vector<Slot>* slots = SlotsOf(call.spec.target);
    if (slots == nullptr) {
      return absl::UnimplementedError(absl::StrCat(
          "graft does not support this higher-order operator; export the model "
          "without ",
          absl::StrContains(call.spec.target, "auto_functionalized")
              ? "run_decompositions()"
              : "it"));
    }
    const size_t fixed = slots->size() - (slots->back() == Slot::kCaptures);
    if (call.inputs.size() < fixed ||
        (call.inputs.size() > fixed && fixed == slots->size())) {
      return absl::UnimplementedError(
          "its arguments are not those that graft knows; export the model "
          "again with PyTorch 2.13");
    }
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const Slot slot = (*slots)[std::min(i, slots->size() - 1)];
      const Json& json = Field(call.inputs[i], "arg");
      if (slot == Slot::kBody || slot == Slot::kPredicate) {
        call.bodies.push_back(&Field(Field(json, "as_graph"), "graph"));
      } else if (slot == Slot::kHints) {
        call.spec.metadata["hints"] = DumpJson(json);
      } else if (slot == Slot::kArgument) {
        ABSL_ASSIGN_OR_RETURN(call.spec.args.emplace_back(), values.Read(json));
      } else if (slot == Slot::kCaptureList || slot == Slot::kCaptures) {
        ABSL_ASSIGN_OR_RETURN(const Argument captured, values.Read(json));
        const Argument::List list =
            captured.list() ? *captured.list() : Argument::List{captured};
        for (const Argument& item : list) {
          // Each use is a copy, so lists of lists would grow without bound.
          if (item.list() || item.get_if<std::string>()) {
            return Damaged("an operand is not a tensor or a number");
          }
          call.captures.push_back(item);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadBody(const Json& graph, absl::Span<const Argument> captures,
                        Node* owner) {
    const Jsons inputs = Items(Field(graph, "inputs"));
    if (inputs.size() < captures.size()) {
      return Damaged("a body has fewer inputs than it is given");
    }
    ABSL_ASSIGN_OR_RETURN(Block * block, graph_.AddBlock(owner));
    ValueReader values(graph, guessed_, remainder_);
    const size_t parameters = inputs.size() - captures.size();
    for (size_t i = 0; i < inputs.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const Definition input,
                            values.OnlyDefinition(inputs[i]));
      ABSL_RETURN_IF_ERROR(
          i < parameters ? AppendPlaceholder(*block, input, {}, values).status()
                         : values.Bind(input.name, captures[i - parameters]));
    }
    ABSL_RETURN_IF_ERROR(ReadNodes(graph, values, *block));
    std::vector<Argument> results;
    for (const Json& output : Items(Field(graph, "outputs"))) {
      ABSL_ASSIGN_OR_RETURN(results.emplace_back(), values.Read(output));
    }
    graph_.SetResults(*block, std::move(results));
    return absl::OkStatus();
  }

  const Json& guessed_;
  const Json& input_metadata_;
  const Tensors& tensors_;
  Remainder& remainder_;
  Graph graph_{DispatcherSchemas()};
  absl::flat_hash_map<std::string, Value*> state_;  // By qualified name.
  bool failure_located_ = false;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const Json& graph_module,
                                const Json& annotations, const Tensors& tensors,
                                Remainder& remainder) {
  return GraphReader(annotations, tensors, remainder).Read(graph_module);
}

}  // namespace graft::pt2
