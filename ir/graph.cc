#include "graft/ir/graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/graph_impl.h"
#include "graft/ir/signature.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

bool NestsWithin(const Argument& argument, int limit) {
  if (argument.list() == nullptr) return true;
  return limit > 0 &&
         std::ranges::all_of(*argument.list(), [&](const Argument& element) {
           return NestsWithin(element, limit - 1);
         });
}

absl::Status TooDeep(absl::string_view what) {
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " nest more than ", kMaxNesting, " deep"));
}

absl::Status NormalizeArguments(const Schema* schema, NodeSpec& spec) {
  const auto shallow = [](const Argument& argument) {
    return NestsWithin(argument, kMaxNesting);
  };
  if (!std::ranges::all_of(spec.args, shallow) ||
      !std::ranges::all_of(spec.kwargs, shallow, &NamedArgument::argument)) {
    return TooDeep("lists");
  }
  if (schema != nullptr) {
    ABSL_ASSIGN_OR_RETURN(spec.args,
                          BindArguments(*schema, std::move(spec.args),
                                        std::exchange(spec.kwargs, {})));
  }
  std::ranges::sort(spec.kwargs, {}, &NamedArgument::name);
  auto twice =
      std::ranges::adjacent_find(spec.kwargs, {}, &NamedArgument::name);
  if (twice == spec.kwargs.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      spec.target, " was given two values for '", twice->name, "'"));
}

std::vector<Type> DefaultResultTypes(const Schema* schema,
                                     const NodeSpec& spec) {
  if (spec.attribute.payload != nullptr)
    return {spec.attribute.payload->type()};
  if (schema == nullptr) return {Type()};
  std::vector<Type> types;
  for (const Schema::Slot& result : schema->results) {
    types.push_back(ResultType(result.type));
  }
  return types;
}

// "relu" for aten.relu.default, "weight" for conv.weight.
absl::string_view DefaultResultName(const Node& node) {
  const absl::string_view name = node.op().substr(node.op().rfind('.') + 1);
  return name.empty() ? "value" : name;
}

void CanonicalizeArgument(const Schema* schema, size_t index,
                          Argument& argument) {
  if (schema != nullptr && index < schema->parameters.size()) {
    Canonicalize(schema->parameters[index].type, argument);
  }
}

void AppendNodes(const Block& block, std::vector<Node*>& nodes) {
  for (Node* node : block) {
    nodes.push_back(node);
    for (const Block* nested : node->blocks()) AppendNodes(*nested, nodes);
  }
}

// Copies nodes into a graph, and remembers what became of their results.
class Copier {
 public:
  Copier(Graph& graph, absl::FunctionRef<Argument(Value*)> outer)
      : graph_(graph), outer_(outer) {}

  absl::StatusOr<Node*> CopyNode(const Node& node, Node* before) {
    NodeSpec spec = NodeSpec::From(node);
    MapArguments(spec);
    ABSL_ASSIGN_OR_RETURN(Node * copy, graph_.Insert(before, std::move(spec)));
    for (const Block* block : node.blocks()) {
      absl::StatusOr<Block*> added = graph_.AddBlock(copy);
      absl::Status copied =
          added.ok() ? CopyBlock(*block, **added) : added.status();
      if (!copied.ok()) {
        graph_.Erase(copy);
        return copied;
      }
    }
    for (Value* result : node.results()) {
      copies_[result] = copy->result(result->index());
    }
    return copy;
  }

  absl::Status CopyBlock(const Block& from, Block& to) {
    for (const Node* node = from.first(); node != from.output();
         node = node->next()) {
      ABSL_RETURN_IF_ERROR(CopyNode(*node, to.output()).status());
    }
    NodeSpec results = NodeSpec::From(*from.output());
    MapArguments(results);
    graph_.SetResults(to, std::move(results.args), std::move(results.kwargs));
    to.output()->metadata() = std::move(results.metadata);
    return absl::OkStatus();
  }

 private:
  void MapArguments(NodeSpec& spec) const {
    const auto map = [this](Value* value) {
      auto found = copies_.find(value);
      return found == copies_.end() ? outer_(value) : Argument(found->second);
    };
    for (Argument& argument : spec.args) {
      if (!argument.is_literal()) argument = argument.MapValues(map);
    }
    for (NamedArgument& named : spec.kwargs) {
      named.argument = named.argument.MapValues(map);
    }
  }

  Graph& graph_;
  absl::FunctionRef<Argument(Value*)> outer_;
  absl::flat_hash_map<const Value*, Value*> copies_;
};

}  // namespace

NodeSpec NodeSpec::From(const Node& node) {
  NodeSpec spec = {.kind = node.kind(),
                   .target = node.target(),
                   .args = {node.args().begin(), node.args().end()},
                   .kwargs = {node.kwargs().begin(), node.kwargs().end()},
                   .result_types = std::vector<Type>(),
                   .layers = {node.layers().begin(), node.layers().end()},
                   .attribute = node.attribute(),
                   .ancestry = {node.ancestry().begin(), node.ancestry().end()},
                   .metadata = node.metadata()};
  for (const Value* result : node.results()) {
    spec.result_types->push_back(result->type());
    spec.result_names.push_back(result->name());
  }
  return spec;
}

Graph::Graph(const SchemaRegistry& schemas)
    : impl_(std::make_unique<Impl>(schemas)) {
  impl_->NewBlock(this, nullptr);
}

Graph::Graph(Graph&& other) noexcept { *this = std::move(other); }

Graph& Graph::operator=(Graph&& other) noexcept {
  impl_ = std::move(other.impl_);
  if (impl_ != nullptr) {
    for (Block& block : impl_->blocks) block.graph_ = this;
  }
  return *this;
}

Graph::~Graph() = default;

Graph Graph::Clone() const {
  Graph copy(schemas());
  const auto undefined = [](Value* value) -> Argument {
    ABSL_CHECK(false) << value->name() << " is read before it is defined";
  };
  ABSL_CHECK_OK(Copier(copy, undefined).CopyBlock(body(), copy.body()));
  copy.impl_->attribute_names = impl_->attribute_names;
  return copy;
}

const SchemaRegistry& Graph::schemas() const { return impl_->schemas; }
Block& Graph::body() const { return impl_->blocks.front(); }
size_t Graph::num_nodes() const { return impl_->num_nodes; }
size_t Graph::node_id_limit() const { return impl_->nodes.size(); }
size_t Graph::value_id_limit() const { return impl_->values.size(); }

std::vector<Node*> Graph::AllNodes() const {
  std::vector<Node*> nodes;
  nodes.reserve(num_nodes());
  AppendNodes(body(), nodes);
  return nodes;
}

absl::Span<Node* const> Graph::NodesWithTarget(absl::string_view target) const {
  auto found = impl_->by_target.find(target);
  if (found == impl_->by_target.end()) return {};
  return found->second;
}

Value* Graph::FindValue(absl::string_view name) const {
  auto found = impl_->by_name.find(name);
  return found == impl_->by_name.end() ? nullptr : found->second;
}

absl::StatusOr<Node*> Graph::Insert(Node* before, NodeSpec spec) {
  if (spec.kind == NodeKind::kOutput) {
    return absl::InvalidArgumentError(
        "a block has one output node; use SetResults()");
  }
  const Schema* schema = spec.kind == NodeKind::kCallFunction
                             ? schemas().Find(spec.target)
                             : nullptr;
  ABSL_RETURN_IF_ERROR(NormalizeArguments(schema, spec));
  std::vector<Type> types = spec.result_types
                                ? *std::move(spec.result_types)
                                : DefaultResultTypes(schema, spec);
  if ((spec.kind == NodeKind::kPlaceholder ||
       spec.kind == NodeKind::kGetAttr) &&
      types.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", spec.target, "' must have one result"));
  }
  if (spec.kind == NodeKind::kGetAttr)
    impl_->attribute_names.insert(spec.target);

  Node* node = impl_->NewNode(spec.kind, spec.target);
  node->schema_ = schema;
  node->args_ = std::move(spec.args);
  node->kwargs_ = std::move(spec.kwargs);
  node->attribute_ = std::move(spec.attribute);
  node->ancestry_ = std::move(spec.ancestry);
  node->layers_ = std::move(spec.layers);
  node->metadata_ = std::move(spec.metadata);
  for (size_t i = 0; i < types.size(); ++i) {
    const bool named =
        i < spec.result_names.size() && !spec.result_names[i].empty();
    impl_->AddResult(node,
                     named ? spec.result_names[i] : DefaultResultName(*node),
                     std::move(types[i]));
  }
  Impl::Attach(node, before);
  Impl::Link(node);
  impl_->Notify(&Listener::Inserted, node);
  return node;
}

absl::StatusOr<Node*> Graph::InsertCopy(
    Node* before, const Node& node, absl::FunctionRef<Argument(Value*)> outer) {
  return Copier(*this, outer).CopyNode(node, before);
}

Value* Graph::AddParameter(Block& block, absl::string_view name, Type type) {
  // While a block is being built, the place is next to its end.
  Node* before = block.output();
  if (before->prev() != nullptr &&
      before->prev()->kind() != NodeKind::kPlaceholder) {
    before = block.first();
    while (before->kind() == NodeKind::kPlaceholder) before = before->next();
  }
  return Insert(before, {.kind = NodeKind::kPlaceholder,
                         .target = std::string(name),
                         .result_types = std::vector<Type>{std::move(type)},
                         .result_names = {std::string(name)}})
      .value()
      ->result();
}

absl::StatusOr<Block*> Graph::AddBlock(Node* node) {
  if (node->parent()->depth() >= kMaxNesting) return TooDeep("blocks");
  Block* block = impl_->NewBlock(this, node);
  node->blocks_.push_back(block);
  impl_->Notify(&Listener::Inserted, block->output());
  return block;
}

void Graph::SetResults(Block& block, std::vector<Argument> results,
                       std::vector<NamedArgument> names) {
  Node* output = block.output();
  Impl::Unlink(output);
  output->args_ = std::move(results);
  output->kwargs_ = std::move(names);
  std::ranges::stable_sort(output->kwargs_, {}, &NamedArgument::name);
  Impl::Link(output);
  impl_->Notify(&Listener::Changed, output);
}

void Graph::SetArgument(Node* node, size_t index, Argument argument) {
  ABSL_CHECK_LT(index, node->args_.size());
  CanonicalizeArgument(node->schema_, index, argument);
  Impl::Unlink(node);
  node->args_[index] = std::move(argument);
  Impl::Link(node);
  impl_->Notify(&Listener::Changed, node);
}

absl::Status Graph::SetArgument(Node* node, absl::string_view name,
                                Argument argument) {
  if (node->schema_ != nullptr) {
    const std::optional<size_t> index = node->schema_->IndexOf(name);
    if (!index) {
      return absl::InvalidArgumentError(
          absl::StrCat(node->target(), " has no parameter '", name, "'"));
    }
    SetArgument(node, *index, std::move(argument));
    return absl::OkStatus();
  }
  Impl::Unlink(node);
  auto place =
      std::ranges::lower_bound(node->kwargs_, name, {}, &NamedArgument::name);
  if (place == node->kwargs_.end() || place->name != name) {
    place = node->kwargs_.insert(place, {.name = std::string(name)});
  }
  place->argument = std::move(argument);
  Impl::Link(node);
  impl_->Notify(&Listener::Changed, node);
  return absl::OkStatus();
}

void Graph::SetAttribute(Node* get_attr, Attribute attribute) {
  if (attribute.payload != nullptr &&
      attribute.payload != get_attr->attribute_.payload) {
    get_attr->result()->set_type(attribute.payload->type());
  }
  get_attr->attribute_ = std::move(attribute);
  impl_->Notify(&Listener::Changed, get_attr);
}

void Graph::ReplaceUses(Value* from, const Argument& to) {
  ReplaceUsesIf(from, to, [](const Node&) { return true; });
}

void Graph::ReplaceUsesIf(Value* from, const Argument& to,
                          absl::FunctionRef<bool(const Node& user)> condition) {
  if (to.value() == from) return;
  // `to` may lie in an argument that is about to change.
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
  const Argument replacement = to;
  std::vector<Use> uses;
  std::vector<Node*> users;
  absl::flat_hash_set<Node*> seen;
  for (const Use& use : from->uses()) {
    if (!condition(*use.user)) continue;
    uses.push_back(use);
    if (seen.insert(use.user).second) users.push_back(use.user);
  }
  if (replacement.value() != nullptr) {
    for (const Use& use : uses) Impl::Redirect(use, replacement.value());
  } else {
    // The number of operands changes, so each user is linked afresh.
    const auto map = [&](Value* value) {
      return value == from ? replacement : Argument(value);
    };
    for (Node* user : users) {
      Impl::Unlink(user);
      for (size_t i = 0; i < user->args_.size(); ++i) {
        user->args_[i] = user->args_[i].MapValues(map);
        CanonicalizeArgument(user->schema_, i, user->args_[i]);
      }
      for (NamedArgument& named : user->kwargs_) {
        named.argument = named.argument.MapValues(map);
      }
      Impl::Link(user);
    }
  }
  for (Node* user : users) impl_->Notify(&Listener::Changed, user);
}

void Graph::Move(Node* node, Node* before) {
  ABSL_CHECK(node->parent() == before->parent() &&
             node->kind() != NodeKind::kOutput);
  if (node == before || node->next() == before) return;
  impl_->NotifyWithBlocks(&Listener::Erasing, node);
  Impl::Detach(node);
  Impl::Attach(node, before);
  impl_->NotifyWithBlocks(&Listener::Inserted, node);
}

void Graph::Erase(Node* node) {
  ABSL_CHECK(!node->erased() && node->kind() != NodeKind::kOutput);
  for (const Value* result : node->results()) {
    ABSL_CHECK(result->uses().empty()) << result->name() << " is still read";
  }
  impl_->NotifyWithBlocks(&Listener::Erasing, node);
  Impl::Detach(node);
  impl_->Dismantle(node);
}

std::string Graph::FreshAttributeName(absl::string_view hint) {
  std::string name =
      UniqueName(hint, impl_->attribute_names, impl_->attribute_suffixes);
  impl_->attribute_names.insert(name);
  return name;
}

void Graph::AddListener(Listener* listener) {
  impl_->listeners.push_back(listener);
}

void Graph::RemoveListener(Listener* listener) {
  std::erase(impl_->listeners, listener);
}

}  // namespace graft
