// Python's pickle format, read as data: nothing is imported and nothing called.

#ifndef GRAFT_MODEL_TENSORS_PICKLE_H_
#define GRAFT_MODEL_TENSORS_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

// The opcodes of protocols 2 to 5, named as in Python's pickletools.
enum class PickleOp : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

// One object. Objects may be shared, and may contain themselves.
struct Pickled {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kString,
    kTuple,
    kList,
    kDict,
    kGlobal,      // `text` is "module.name".
    kCall,        // Of `callee`, on `items`.
    kInstance,    // Of the class `callee`, made from `items`.
    kPersistent,  // `items` identifies something that is stored outside.
    kOther,       // Bytes, sets, and integers beyond 64 bits.
  };

  // What `entries` has under the string `key`, or null.
  const Pickled* Find(absl::string_view key) const;

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string text = {};
  std::vector<const Pickled*> items = {};
  std::vector<const Pickled*> entries = {};  // Keys and values in turn.
  const Pickled* callee = nullptr;
  const Pickled* state = nullptr;  // An object's attributes.
};

// A parsed pickle, which owns its objects.
class Pickle {
 public:
  static absl::StatusOr<Pickle> Parse(absl::string_view bytes);

  Pickle(Pickle&&) noexcept = default;
  Pickle& operator=(Pickle&&) noexcept = default;

  const Pickled& root() const { return *root_; }

 private:
  Pickle() = default;

  std::deque<Pickled> objects_;
  const Pickled* root_ = nullptr;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TENSORS_PICKLE_H_
