#include "graft/model/pt2/graph_writer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/limits.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/pt2/annotations.h"
#include "graft/model/pt2/higher_order.h"
#include "graft/model/pt2/lifting.h"
#include "graft/model/pt2/literals.h"
#include "graft/model/pt2/value_writer.h"
#include "graft/rewriter/declared_schemas.h"

namespace graft::pt2 {
namespace {

constexpr int kPositional = 1;
constexpr int kKeyword = 2;

Json NamedInput(absl::string_view name, Json argument, int kind) {
  Json input = Tagged("name", name);
  input["arg"] = std::move(argument);
  input["kind"] = kind;
  return input;
}

Json EmptyGraph() {
  Json graph;
  for (const char* list : {"inputs", "outputs", "nodes"}) {
    graph[list] = Json::array();
  }
  for (const char* table : {"tensor_values", "sym_int_values",
                            "sym_float_values", "sym_bool_values"}) {
    graph[table] = Json::object();
  }
  return graph;
}

Json StateSpec(const StoredTensor& stored, const std::string& value_name) {
  using Kind = StoredTensor::Kind;
  const std::string tag = stored.kind == Kind::kParameter  ? "parameter"
                          : stored.kind == Kind::kConstant ? "tensor_constant"
                                                           : "buffer";
  Json spec = Tagged("arg", Tagged("name", value_name));
  spec[tag + "_name"] = stored.name;
  if (tag == "buffer") spec["persistent"] = stored.is_weight();
  return Tagged(tag, std::move(spec));
}

// Appends the leaves of `result`, and returns how they nest.
TreeSpec FlattenResult(const Argument& result, std::vector<Argument>& leaves) {
  if (result.list() == nullptr) {
    leaves.push_back(result);
    return {};
  }
  TreeSpec list = {.type = std::string(TreeSpec::kList)};
  for (const Argument& item : *result.list()) {
    list.children.push_back(FlattenResult(item, leaves));
  }
  return list;
}

class GraphWriter {
 public:
  explicit GraphWriter(const Remainder& remainder)
      : remainder_(remainder), values_(remainder) {}

  absl::StatusOr<WrittenGraph> Write(Graph& graph,
                                     const std::optional<Values>& samples) && {
    ABSL_ASSIGN_OR_RETURN(LiftedState state, LiftState(graph, remainder_));
    WrittenGraph written = {.graph = EmptyGraph()};
    ABSL_RETURN_IF_ERROR(WriteInputs(graph, state, samples, written));
    ABSL_RETURN_IF_ERROR(WriteNodes(graph.body(), written.graph));
    ABSL_RETURN_IF_ERROR(WriteOutputs(graph, written));

    written.annotations = Tagged("version", kAnnotationsVersion);
    written.annotations["guessed"] = values_.guessed();
    written.annotations["inputs"] = std::move(input_metadata_);
    written.tensors = std::move(state.tensors);
    written.symbols = values_.symbols();
    return written;
  }

 private:
  // The archive has no metadata for its inputs, so it goes with the program's.
  void KeepMetadata(const Value& input) {
    Json metadata = WriteMetadata(*input.node());
    if (metadata.empty()) return;
    input_metadata_[values_.name(input)] = std::move(metadata);
  }

  absl::Status WriteInputs(const Graph& graph, const LiftedState& state,
                           const std::optional<Values>& samples,
                           WrittenGraph& written) {
    const std::vector<Value*> inputs = graph.inputs();
    const bool sampled = samples && samples->size() == inputs.size();
    for (size_t i = 0; i < inputs.size(); ++i) {  // First, to keep their names.
      ABSL_RETURN_IF_ERROR(
          values_.DeclareInput(*inputs[i], sampled ? &(*samples)[i] : nullptr));
    }
    Json arguments = Json::array();
    Json specs = Json::array();
    for (size_t i = 0; i < state.values.size(); ++i) {
      const Value& value = *state.values[i];
      values_.DeclareState(value, state.tensors[i]);
      arguments.push_back(values_.Define(value, written.graph));
      specs.push_back(StateSpec(state.tensors[i], values_.name(value)));
      KeepMetadata(value);
    }
    // A body is a submodule, so it may not take the name of an attribute.
    for (const StoredTensor& stored : state.tensors) {
      values_.identifiers().Reserve(
          stored.name.substr(0, stored.name.find('.')));
    }
    for (const Value* input : inputs) {
      const std::string& name = values_.name(*input);
      Json argument = values_.Define(*input, written.graph);
      if (argument.contains("as_none")) {
        ABSL_ASSIGN_OR_RETURN(argument, ConstantInput(*input));
        Json spec = Tagged("name", name);
        spec["value"] = argument;
        specs.push_back(Tagged("constant_input", std::move(spec)));
      } else {
        specs.push_back(Tagged("user_input", Tagged("arg", argument)));
      }
      arguments.push_back(std::move(argument));
      written.input_names.push_back(name);
      KeepMetadata(*input);
    }
    written.graph["inputs"] = std::move(arguments);
    written.signature["input_specs"] = std::move(specs);
    return absl::OkStatus();
  }

  static absl::StatusOr<Json> ConstantInput(const Value& input) {
    const Argument& value = input.node()->arg(0);
    if (value.is_none() || value.AsNumber() || value.get_if<std::string>()) {
      return WriteLiteral(value);
    }
    return absl::InvalidArgumentError(
        absl::StrCat("a .pt2 cannot hold ", value.ToString(),
                     " as the value of input ", Quoted(input.name())));
  }

  absl::StatusOr<Json> WriteResult(const Argument& result) const {
    if (result.value() || result.is_none() || result.AsNumber()) {
      return values_.Write(result);
    }
    return absl::InvalidArgumentError(
        absl::StrCat("a .pt2 cannot return ", result.ToString(),
                     "; return tensors, numbers or None"));
  }

  absl::Status WriteOutputs(const Graph& graph, WrittenGraph& written) const {
    std::vector<Argument> leaves;
    TreeSpec tuple = {.type = std::string(TreeSpec::kTuple)};
    for (const Argument& output : graph.outputs()) {
      tuple.children.push_back(FlattenResult(output, leaves));
    }
    written.out_spec = tuple.children.size() == 1 ? tuple.children[0] : tuple;
    Json specs = Json::array();
    for (const Argument& leaf : leaves) {
      ABSL_ASSIGN_OR_RETURN(Json output, WriteResult(leaf));
      specs.push_back(Tagged("user_output", Tagged("arg", output)));
      written.graph["outputs"].push_back(std::move(output));
    }
    written.signature["output_specs"] = std::move(specs);
    return absl::OkStatus();
  }

  absl::Status WriteNodes(const Block& block, Json& graph) {
    for (const Node* node : block) {
      if (node->kind() == NodeKind::kPlaceholder ||
          node->kind() == NodeKind::kGetAttr || node == block.output()) {
        continue;
      }
      absl::StatusOr<Json> written = WriteNode(*node, graph);
      ABSL_RETURN_IF_ERROR(InContext(node->label(), written.status()));
      graph["nodes"].push_back(*std::move(written));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Json> WriteNode(const Node& node, Json& graph) {
    const std::vector<Slot>* slots = SlotsOf(node.target());
    const bool unnamed_arguments =
        node.schema() == nullptr && slots == nullptr &&
        !IsPythonFunction(node.target()) && !node.args().empty();
    if (node.kind() != NodeKind::kCallFunction || unnamed_arguments ||
        (slots == nullptr && !node.blocks().empty())) {
      return absl::InvalidArgumentError(
          absl::StrCat("a .pt2 cannot hold a call of ", Quoted(node.target()),
                       ", which is not an operator of PyTorch's dispatcher"));
    }
    Json json = Tagged("target", WriteTarget(node.target()));
    ABSL_ASSIGN_OR_RETURN(json["inputs"], slots != nullptr
                                              ? WriteSlots(node, *slots)
                                              : WriteArguments(node));
    ABSL_ASSIGN_OR_RETURN(json["outputs"], WriteResults(node, graph));
    if (slots != nullptr) json["is_hop_single_tensor_return"] = false;

    // Where Python's node is not its one result, it needs a name of its own.
    const Json& outputs = json["outputs"];
    const bool is_result = slots == nullptr && outputs.size() == 1 &&
                           !outputs[0].contains("as_tensors") &&
                           !node.results().empty();
    json["name"] =
        is_result ? values_.name(*node.result())
                  : values_.identifiers().Fresh(absl::StrCat(
                        node.op().substr(node.op().rfind('.') + 1), "_call"));
    json["metadata"] = Metadata(node);
    return json;
  }

  // torch.export.unflatten wants a module stack on every node.
  Json Metadata(const Node& node) const {
    Json metadata = WriteMetadata(node);
    if (metadata.contains(kModuleStackKey) || node.parent()->owner()) {
      return metadata;
    }
    const auto stack = node.layers().empty()
                           ? remainder_.module_stacks.end()
                           : remainder_.module_stacks.find(node.layers()[0]);
    metadata[kModuleStackKey] = stack == remainder_.module_stacks.end()
                                    ? "L__self__,,torch.nn.Module"
                                    : stack->second;
    return metadata;
  }

  absl::StatusOr<Json> WriteArguments(const Node& node) const {
    Json inputs = Json::array();
    const auto append = [&](absl::string_view name, const Argument& argument,
                            int kind) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Json written, values_.Write(argument));
      inputs.push_back(NamedInput(name, std::move(written), kind));
      return absl::OkStatus();
    };
    const Schema* schema = node.schema();
    if (schema == nullptr) {
      for (const Argument& argument : node.args()) {
        ABSL_RETURN_IF_ERROR(append("", argument, kPositional));
      }
      for (const auto& [name, argument] : node.kwargs()) {
        ABSL_RETURN_IF_ERROR(append(name, argument, kKeyword));
      }
      return inputs;
    }
    const std::vector<Schema::Slot>& parameters = schema->parameters;
    if (node.args().size() > parameters.size()) {
      return absl::InvalidArgumentError(
          "a .pt2 cannot hold variadic arguments");
    }
    // PyTorch shifts positional arguments into any gap, so none is left.
    size_t positional = 0;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i].keyword_only &&
          parameters[i].default_value != node.arg(i)) {
        positional = i + 1;
      }
    }
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (i >= positional && parameters[i].default_value == node.arg(i))
        continue;
      ABSL_RETURN_IF_ERROR(append(parameters[i].name, node.arg(i),
                                  i < positional ? kPositional : kKeyword));
    }
    return inputs;
  }

  absl::StatusOr<Json> WriteResults(const Node& node, Json& graph) {
    Json outputs = Json::array();
    for (const Value* result : node.results()) {
      ABSL_RETURN_IF_ERROR(values_.Declare(*result));
      outputs.push_back(values_.Define(*result, graph));
    }
    const Schema* schema = node.schema();
    if (schema == nullptr) {
      if (outputs.empty()) outputs.push_back(Tagged("as_none", true));
      if (IsPythonFunction(node.target()) &&
          !absl::StartsWith(node.target(), "torch._") &&
          (outputs.size() > 1 || outputs[0].contains("as_tensor"))) {
        return absl::InvalidArgumentError(
            absl::StrCat("in a .pt2, ", node.target(),
                         " must return a number; use an ATen operator"));
      }
      return outputs;
    }
    // The results that the schema returns as one list go back into one.
    const auto is_list = [](const Schema::Slot& slot) {
      return absl::EndsWith(slot.type, "]");
    };
    const auto list = std::ranges::find_if(schema->results, is_list);
    if (list == schema->results.end()) return outputs;
    if (std::any_of(list + 1, schema->results.end(), is_list)) {
      return absl::UnimplementedError(
          "graft cannot save a call that returns several lists");
    }
    const int64_t length =
        std::ssize(outputs) + 1 - std::ssize(schema->results);
    const int64_t first = list - schema->results.begin();
    if (length < 0) return absl::InvalidArgumentError("it has too few results");
    Json tensors = Json::array();
    for (int64_t i = first; i < first + length; ++i) {
      if (!outputs[i].contains("as_tensor")) {
        return absl::InvalidArgumentError(
            "a .pt2 cannot hold a call that returns a list of numbers");
      }
      tensors.push_back(outputs[i]["as_tensor"]);
    }
    outputs.insert(outputs.erase(outputs.begin() + first,
                                 outputs.begin() + first + length),
                   Tagged("as_tensors", std::move(tensors)));
    return outputs;
  }

  absl::StatusOr<Json> WriteSlots(const Node& node,
                                  const std::vector<Slot>& slots) {
    if (std::ranges::count(slots, Slot::kArgument) != std::ssize(node.args()) ||
        std::ranges::count(slots, Slot::kBody) +
                std::ranges::count(slots, Slot::kPredicate) !=
            std::ssize(node.blocks())) {
      return absl::InvalidArgumentError(absl::StrCat(
          node.target(), " has the wrong number of arguments or blocks"));
    }
    std::vector<Value*> captures = CapturedValues(node);
    std::erase_if(captures, [](const Value* value) {
      return value->type().kind == Type::Kind::kNone;
    });
    Json inputs = Json::array();
    const auto append = [&](const Argument& argument) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Json written, values_.Write(argument));
      inputs.push_back(NamedInput("", std::move(written), kPositional));
      return absl::OkStatus();
    };
    const Json no_keywords = Tagged("as_string_to_argument", Json::object());
    size_t argument = 0;
    size_t block = 0;
    std::string body_name;
    for (const Slot slot : slots) {
      switch (slot) {
        case Slot::kArgument:
          ABSL_RETURN_IF_ERROR(append(node.arg(argument++)));
          break;
        case Slot::kBody:
        case Slot::kPredicate: {
          body_name = values_.identifiers().Fresh("body");
          Json body = Tagged("name", body_name);
          ABSL_ASSIGN_OR_RETURN(body["graph"],
                                WriteBody(*node.blocks()[block++], captures));
          body["graph"]["is_single_tensor_return"] = slot == Slot::kPredicate;
          inputs.push_back(
              NamedInput("", Tagged("as_graph", std::move(body)), kPositional));
          break;
        }
        case Slot::kCaptureList:
          ABSL_RETURN_IF_ERROR(append(Argument::Values(captures)));
          break;
        case Slot::kCaptures:
          for (Value* value : captures) ABSL_RETURN_IF_ERROR(append(value));
          break;
        case Slot::kIdentifier:
          ABSL_RETURN_IF_ERROR(append(body_name));
          break;
        case Slot::kNoKeywords:
          inputs.push_back(NamedInput("", no_keywords, kPositional));
          break;
        case Slot::kHints: {
          const auto hints = node.metadata().find("hints");
          inputs.push_back(
              NamedInput("hints",
                         hints == node.metadata().end()
                             ? no_keywords
                             : ParseJson(hints->second).value_or(no_keywords),
                         kKeyword));
          break;
        }
      }
    }
    return inputs;
  }

  absl::StatusOr<Json> WriteBody(const Block& block,
                                 const std::vector<Value*>& captures) {
    Json graph = EmptyGraph();
    std::vector<Value*> inputs = block.parameters();
    for (const Value* parameter : inputs) {
      ABSL_RETURN_IF_ERROR(values_.Declare(*parameter));
      KeepMetadata(*parameter);
    }
    inputs.insert(inputs.end(), captures.begin(), captures.end());
    for (const Value* input : inputs) {
      Json argument = values_.Define(*input, graph);
      // PyTorch reads only tensors and ints here, and goes by name alone.
      if (argument.contains("as_sym_float") ||
          argument.contains("as_sym_bool")) {
        argument = Tagged("as_sym_int", Union(argument).value);
      }
      graph["inputs"].push_back(std::move(argument));
    }
    ABSL_RETURN_IF_ERROR(WriteNodes(block, graph));
    for (const Argument& result : block.results()) {
      ABSL_ASSIGN_OR_RETURN(Json output, WriteResult(result));
      graph["outputs"].push_back(std::move(output));
    }
    return graph;
  }

  const Remainder& remainder_;
  ValueWriter values_;
  Json input_metadata_ = Json::object();
};

}  // namespace

absl::StatusOr<WrittenGraph> WriteGraph(const Model& model,
                                        const Remainder& remainder) {
  if (std::cmp_greater(model.graph().num_nodes(), kMaxNodes)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the graph has more nodes than the limit of ", kMaxNodes));
  }
  ABSL_RETURN_IF_ERROR(Verify(model.graph()));
  Graph graph = model.graph().Clone();
  for (Node* node : graph.AllNodes()) {
    if (const auto declaration = DeclarationOf(*node)) {
      node->metadata()[std::string(kSchemaKey)] = declaration->schema;
    }
  }
  return GraphWriter(remainder).Write(graph, model.sample_inputs());
}

}  // namespace graft::pt2
