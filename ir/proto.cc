#include "graft/ir/proto.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/ir/type_parser.h"
#include "graft/ir/verifier.h"

namespace graft {
namespace {

constexpr int kVersion = 1;

void WriteArgument(const Argument& argument, ArgumentProto& proto) {
  if (const Value* value = argument.value()) proto.set_value(value->name());
  if (const auto* flag = argument.get_if<bool>()) proto.set_flag(*flag);
  if (const auto* number = argument.get_if<int64_t>())
    proto.set_integer(*number);
  if (const auto* number = argument.get_if<double>()) proto.set_real(*number);
  if (const auto* text = argument.get_if<std::string>()) proto.set_text(*text);
  if (const auto* dtype = argument.get_if<DType>())
    proto.set_dtype(DTypeName(*dtype));
  if (const auto* number = argument.get_if<Complex>()) {
    proto.mutable_complex()->set_real(number->real);
    proto.mutable_complex()->set_imaginary(number->imaginary);
  }
  if (const auto* symbol = argument.get_if<Symbol>()) {
    *(symbol->kind == Symbol::Kind::kDevice   ? proto.mutable_device()
      : symbol->kind == Symbol::Kind::kLayout ? proto.mutable_layout()
                                              : proto.mutable_memory_format()) =
        symbol->name;
  }
  if (argument.list() == nullptr) return;
  ArgumentProto::List& list = *proto.mutable_list();
  for (const Argument& element : *argument.list())
    WriteArgument(element, *list.add_elements());
}

class Reader {
 public:
  Reader(const GraphProto& proto, Graph& graph)
      : proto_(proto), graph_(graph) {}

  bool done() const { return next_ == proto_.nodes_size(); }

  absl::Status ReadBlock(Block& block) {
    while (!done()) {
      const NodeProto& node = proto_.nodes(next_++);
      ABSL_ASSIGN_OR_RETURN(NodeSpec spec, ReadSpec(node));
      if (spec.kind == NodeKind::kOutput) {
        graph_.SetResults(block, std::move(spec.args), std::move(spec.kwargs));
        block.output()->metadata() = std::move(spec.metadata);
        return absl::OkStatus();
      }
      ABSL_ASSIGN_OR_RETURN(Node * inserted,
                            graph_.Insert(block.output(), std::move(spec)));
      for (const Value* result : inserted->results()) {
        const std::string& name =
            node.results(static_cast<int>(result->index())).name();
        if (result->name() != name)
          return Invalid("the name is empty or taken: %", name);
      }
      for (int i = 0; i < node.blocks(); ++i) {
        ABSL_ASSIGN_OR_RETURN(Block * nested, graph_.AddBlock(inserted));
        ABSL_RETURN_IF_ERROR(ReadBlock(*nested));
      }
    }
    return Invalid("a block has no output node");
  }

 private:
  static absl::Status Invalid(absl::string_view problem,
                              absl::string_view subject = "") {
    return absl::InvalidArgumentError(absl::StrCat(problem, subject));
  }

  absl::StatusOr<Argument> ReadArgument(const ArgumentProto& proto,
                                        int depth = 0) const {
    switch (proto.kind_case()) {
      case ArgumentProto::kValue:
        if (Value* value = graph_.FindValue(proto.value()))
          return Argument(value);
        return Invalid("nothing defines %", proto.value());
      case ArgumentProto::kFlag:
        return Argument(proto.flag());
      case ArgumentProto::kInteger:
        return Argument(proto.integer());
      case ArgumentProto::kReal:
        return Argument(proto.real());
      case ArgumentProto::kComplex:
        return Argument(
            Complex{proto.complex().real(), proto.complex().imaginary()});
      case ArgumentProto::kText:
        return Argument(proto.text());
      case ArgumentProto::kDtype:
        if (std::optional<DType> dtype = DTypeFromName(proto.dtype()))
          return Argument(*dtype);
        return Invalid("unknown dtype ", proto.dtype());
      case ArgumentProto::kDevice:
        return Argument(Symbol{Symbol::Kind::kDevice, proto.device()});
      case ArgumentProto::kLayout:
        return Argument(Symbol{Symbol::Kind::kLayout, proto.layout()});
      case ArgumentProto::kMemoryFormat:
        return Argument(
            Symbol{Symbol::Kind::kMemoryFormat, proto.memory_format()});
      case ArgumentProto::KIND_NOT_SET:
        return Argument::None();
      case ArgumentProto::kList:
        break;
    }
    if (depth >= kMaxNesting) return Invalid("lists nest too deep");
    Argument::List list;
    for (const ArgumentProto& element : proto.list().elements()) {
      ABSL_ASSIGN_OR_RETURN(list.emplace_back(),
                            ReadArgument(element, depth + 1));
    }
    return Argument(std::move(list));
  }

  absl::StatusOr<NodeSpec> ReadSpec(const NodeProto& node) const {
    if (!NodeProto::Kind_IsValid(node.kind()) ||
        !NodeProto::Role_IsValid(node.role())) {
      return Invalid("unknown kind or role of ", node.target());
    }
    NodeSpec spec = {
        .kind = static_cast<NodeKind>(node.kind()),
        .target = node.target(),
        .result_types = std::vector<Type>(),
        .layers = {node.layers().begin(), node.layers().end()},
        .attribute = {.role = static_cast<Attribute::Role>(node.role())},
        .ancestry = {node.ancestry().begin(), node.ancestry().end()},
        .metadata = {node.metadata().begin(), node.metadata().end()}};
    for (const ArgumentProto& argument : node.args()) {
      ABSL_ASSIGN_OR_RETURN(spec.args.emplace_back(), ReadArgument(argument));
    }
    for (const auto& [name, argument] : node.kwargs()) {
      spec.kwargs.push_back({.name = name});
      ABSL_ASSIGN_OR_RETURN(spec.kwargs.back().argument,
                            ReadArgument(argument));
    }
    for (const NodeProto::Result& result : node.results()) {
      spec.result_names.push_back(result.name());
      ABSL_ASSIGN_OR_RETURN(spec.result_types->emplace_back(),
                            ParseType(result.type()));
    }
    return spec;
  }

  const GraphProto& proto_;
  Graph& graph_;
  int next_ = 0;
};

}  // namespace

GraphProto GraphToProto(const Graph& graph) {
  GraphProto proto;
  proto.set_version(kVersion);
  for (const Node* node : graph.AllNodes()) {
    NodeProto& entry = *proto.add_nodes();
    entry.set_kind(static_cast<NodeProto::Kind>(node->kind()));
    entry.set_target(node->target());
    for (const Argument& argument : node->args())
      WriteArgument(argument, *entry.add_args());
    for (const auto& [name, argument] : node->kwargs()) {
      WriteArgument(argument, (*entry.mutable_kwargs())[name]);
    }
    for (const Value* result : node->results()) {
      NodeProto::Result& declared = *entry.add_results();
      declared.set_name(result->name());
      declared.set_type(result->type().ToString());
    }
    entry.set_blocks(static_cast<int>(node->blocks().size()));
    entry.set_role(static_cast<NodeProto::Role>(node->attribute().role));
    entry.mutable_ancestry()->Add(node->ancestry().begin(),
                                  node->ancestry().end());
    entry.mutable_layers()->Add(node->layers().begin(), node->layers().end());
    entry.mutable_metadata()->insert(node->metadata().begin(),
                                     node->metadata().end());
  }
  return proto;
}

absl::StatusOr<Graph> GraphFromProto(const GraphProto& proto,
                                     const SchemaRegistry& schemas) {
  if (proto.version() != kVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph has version ", proto.version(),
                     ", but this graft reads version ", kVersion));
  }
  Graph graph(schemas);
  Reader reader(proto, graph);
  ABSL_RETURN_IF_ERROR(Abridged(reader.ReadBlock(graph.body())));
  if (!reader.done())
    return absl::InvalidArgumentError("nodes follow the graph's output");
  ABSL_RETURN_IF_ERROR(Verify(graph));
  return graph;
}

}  // namespace graft
