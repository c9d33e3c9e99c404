#include "graft/model/tensors/pickle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/io/file_limits.h"

namespace graft {
namespace {

using Kind = Pickled::Kind;
using Objects = std::vector<const Pickled*>;

constexpr size_t kLongestGlobal = 1000;

// Pickle's stack machine. A read past the end of the input or of the stack
// yields a harmless value and sets `damaged_`, which ends the run.
class Machine {
 public:
  Machine(absl::string_view bytes, std::deque<Pickled>& objects)
      : input_(bytes), objects_(objects) {}

  absl::StatusOr<const Pickled*> Run() {
    while (!damaged_) {
      const auto op = static_cast<PickleOp>(Unsigned(1));
      if (damaged_) break;
      if (op == PickleOp::kStop) {
        if (stack_.empty()) break;
        return stack_.back();
      }
      if (!PushAtom(op) && !Combine(op) && !Bookkeep(op)) {
        return absl::DataLossError(
            absl::StrCat("its pickle has the unknown opcode 0x", absl::Hex(op),
                         "; save it again with torch.save's default protocol"));
      }
      if (++budget_spent_ > kMaxPickleObjects) {
        return absl::ResourceExhaustedError(absl::StrCat(
            "its pickle has more items than the limit of ", kMaxPickleObjects));
      }
    }
    return absl::DataLossError(
        "its pickle is truncated or damaged; save it again");
  }

 private:
  absl::string_view Take(size_t count) {
    damaged_ |= count > input_.size();
    const absl::string_view taken = input_.substr(0, count);
    input_.remove_prefix(taken.size());
    return taken;
  }

  absl::string_view Line() {
    const absl::string_view line = Take(input_.find('\n'));
    Take(1);
    return line;
  }

  uint64_t Unsigned(size_t width) {
    uint64_t number = 0;
    Take(width).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  void Push(Pickled object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  void PushSigned(size_t width) {
    const uint64_t bits = Unsigned(width);
    if (width > sizeof bits) return Push({.kind = Kind::kOther});
    const size_t unused = width == 0 ? 0 : 64 - 8 * width;
    Push({.kind = Kind::kInt,
          .integer = static_cast<int64_t>(bits << unused) >> unused});
  }

  void PushGlobal(absl::string_view module, absl::string_view name) {
    Push({.kind = Kind::kGlobal,
          .text = absl::StrCat(module.substr(0, kLongestGlobal), ".",
                               name.substr(0, kLongestGlobal))});
    // A shared name is copied each time, so it counts for more than one item.
    budget_spent_ += stack_.back()->text.size() / sizeof(Pickled);
  }

  Pickled& Top() {
    damaged_ |= stack_.empty();
    return damaged_ ? objects_.emplace_back() : *stack_.back();
  }

  const Pickled& Pop() {
    const Pickled& top = Top();
    if (!damaged_) stack_.pop_back();
    return top;
  }

  Objects PopLast(size_t count) {
    damaged_ |= count > stack_.size();
    if (damaged_) return {};
    Objects popped(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Objects PopToMark() {
    damaged_ |= marks_.empty();
    if (damaged_) return {};
    const size_t mark = marks_.back();
    marks_.pop_back();
    return PopLast(stack_.size() - mark);
  }

  void Extend(Objects Pickled::* list, const Objects& more) {
    damaged_ |= list == &Pickled::entries && more.size() % 2 != 0;
    Objects& objects = Top().*list;
    objects.insert(objects.end(), more.begin(), more.end());
  }

  // Pushes an object whose items are those of the tuple on top of the stack.
  void PushWithItems(Kind kind, bool has_callee) {
    const Objects& items = Pop().items;
    budget_spent_ += items.size();
    Push({.kind = kind,
          .items = items,
          .callee = has_callee ? &Pop() : nullptr});
  }

  bool PushAtom(PickleOp op) {
    using enum PickleOp;
    switch (op) {
      case kNone:
        Push({});
        return true;
      case kNewTrue:
      case kNewFalse:
        Push({.kind = Kind::kBool, .integer = op == kNewTrue ? 1 : 0});
        return true;
      case kBinInt1:
      case kBinInt2:
        Push({.kind = Kind::kInt,
              .integer =
                  static_cast<int64_t>(Unsigned(op == kBinInt1 ? 1 : 2))});
        return true;
      case kBinInt:
      case kLong1:
        PushSigned(op == kBinInt ? 4 : Unsigned(1));
        return true;
      case kBinFloat:
        Push({.kind = Kind::kFloat,
              .real = std::bit_cast<double>(__builtin_bswap64(Unsigned(8)))});
        return true;
      case kBinUnicode:
      case kShortBinUnicode:
        Push({.kind = Kind::kString,
              .text = std::string(Take(Unsigned(op == kBinUnicode ? 4 : 1)))});
        return true;
      case kBinBytes:
      case kShortBinBytes:
        Take(Unsigned(op == kBinBytes ? 4 : 1));
        [[fallthrough]];
      case kEmptySet:
        Push({.kind = Kind::kOther});
        return true;
      case kEmptyTuple:
        Push({.kind = Kind::kTuple});
        return true;
      case kEmptyList:
        Push({.kind = Kind::kList});
        return true;
      case kEmptyDict:
        Push({.kind = Kind::kDict});
        return true;
      case kGlobal: {
        const absl::string_view module = Line();
        PushGlobal(module, Line());
        return true;
      }
      default:
        return false;
    }
  }

  bool Combine(PickleOp op) {
    using enum PickleOp;
    switch (op) {
      case kTuple:
      case kFrozenSet:
        Push({.kind = op == kTuple ? Kind::kTuple : Kind::kOther,
              .items = PopToMark()});
        return true;
      case kTuple1:
      case kTuple2:
      case kTuple3:
        Push({.kind = Kind::kTuple,
              .items = PopLast(1 + static_cast<int>(op) -
                               static_cast<int>(kTuple1))});
        return true;
      case kAppend:
      case kAppends:
      case kAddItems:
        Extend(&Pickled::items, op == kAppend ? PopLast(1) : PopToMark());
        return true;
      case kSetItem:
      case kSetItems:
        Extend(&Pickled::entries, op == kSetItem ? PopLast(2) : PopToMark());
        return true;
      case kStackGlobal: {
        const Pickled& name = Pop();
        PushGlobal(Pop().text, name.text);
        return true;
      }
      case kReduce:
      case kNewObj:
        PushWithItems(op == kReduce ? Kind::kCall : Kind::kInstance,
                      /*has_callee=*/true);
        return true;
      case kBinPersId:
        PushWithItems(Kind::kPersistent, /*has_callee=*/false);
        return true;
      case kBuild: {
        const Pickled& state = Pop();
        Top().state = &state;
        return true;
      }
      default:
        return false;
    }
  }

  bool Bookkeep(PickleOp op) {
    using enum PickleOp;
    switch (op) {
      case kProto:
      case kFrame:
        Take(op == kProto ? 1 : 8);
        return true;
      case kMark:
        marks_.push_back(stack_.size());
        return true;
      case kPop:
        Pop();
        return true;
      case kPopMark:
        PopToMark();
        return true;
      case kBinPut:
      case kLongBinPut:
        memo_.insert_or_assign(Unsigned(op == kBinPut ? 1 : 4), &Top());
        return true;
      case kMemoize:
        memo_.insert_or_assign(memo_.size(), &Top());
        return true;
      case kBinGet:
      case kLongBinGet: {
        const auto found = memo_.find(Unsigned(op == kBinGet ? 1 : 4));
        damaged_ |= found == memo_.end();
        if (!damaged_) stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  absl::string_view input_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  absl::flat_hash_map<uint64_t, Pickled*> memo_;
  int64_t budget_spent_ = 0;
  bool damaged_ = false;
};

}  // namespace

const Pickled* Pickled::Find(absl::string_view key) const {
  for (size_t i = 0; i + 1 < entries.size(); i += 2) {
    if (entries[i]->kind == Kind::kString && entries[i]->text == key) {
      return entries[i + 1];
    }
  }
  return nullptr;
}

absl::StatusOr<Pickle> Pickle::Parse(absl::string_view bytes) {
  Pickle pickle;
  ABSL_ASSIGN_OR_RETURN(pickle.root_, Machine(bytes, pickle.objects_).Run());
  return pickle;
}

}  // namespace graft
