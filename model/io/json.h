// JSON from files. Include this only in sources: it is slow to compile.

#ifndef GRAFT_MODEL_IO_JSON_H_
#define GRAFT_MODEL_IO_JSON_H_

#include <cstdint>
#include <nlohmann/json.hpp>  // IWYU pragma: export
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace graft {

using Json = nlohmann::json;

// Parses `text` within the limits. The bare Infinity and NaN that Python's json
// module writes become strings.
absl::StatusOr<Json> ParseJson(absl::string_view text);

// Compact, with keys sorted. Bytes that are not UTF-8 become U+FFFD.
std::string DumpJson(const Json& json);

// These throw, as Json::at() does, if the JSON has another shape: a reader
// states the shape it expects, and catches once, with CatchExceptions().
const Json& Field(const Json& object, absl::string_view key);
const Json::array_t& Items(const Json& array);
const Json::object_t& Members(const Json& object);
const std::string& Text(const Json& string);
bool Flag(const Json& boolean);
int64_t Integer(const Json& number);
std::vector<int64_t> Integers(const Json& array);

// True for a whole number that Integer() cannot hold.
bool IsBeyondInt64(const Json& number);

// Null if the key is absent, or its value is null.
const Json* OptionalField(const Json& object, absl::string_view key);

// An object of one member. Json's own braces may mean an object or an array.
Json Tagged(absl::string_view key, Json value);

}  // namespace graft

#endif  // GRAFT_MODEL_IO_JSON_H_
