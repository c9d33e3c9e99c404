// What a subcommand of `graft` is made of. Each has a file of its own, which
// describes it as data; only program.cc knows the argument parser.

#ifndef GRAFT_TOOLS_GRAFT_COMMAND_H_
#define GRAFT_TOOLS_GRAFT_COMMAND_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "nlohmann/json_fwd.hpp"

namespace graft::cli {

// What a file holds. An output may replace an input of its own kind alone.
enum class Content : uint8_t {
  kModel,
  kInputs,  // Of calls: a tensor file, or a folder of them.
  kResults,
  kPattern,  // Or a replacement.
  kRules,
  kPatternTable,
  kRecipe,
  kStatistics,
  kReport,
  kLibrary,
};

struct FileUse {
  Content content;
  bool written;
};

struct Option {
  // "MODEL" is positional; "-o,--output" and "--explain" are not.
  std::string names;
  // Where the value goes. A bool is a switch, and a vector may be repeated.
  std::variant<bool*, int*, std::optional<double>*, std::string*,
               std::vector<std::string>*>
      target;
  std::string help;
  std::string value_name = {};  // In --help: "FILE".
  bool required = false;        // Positionals are, unless `omissible`.
  std::vector<std::string> choices = {};
  int minimum = 1;                   // For an int.
  std::optional<FileUse> file = {};  // Set by Reads() and Writes().
  bool omissible = false;
};

// Mark an option whose value is a path. A command does not start if one of its
// outputs is another output, or an input of another kind.
Option Reads(Content content, Option option);
Option Writes(Content content, Option option);

// What a command has to say. invoke.cc prints `text`, or with --json, `json`.
struct Output {
  std::string& text;
  nlohmann::ordered_json& json;
};

// Commands are never moved, so options may point into them.
class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::string example;  // A whole command line.
    std::vector<Option> options;
    // If `name` has two words: what all commands with its first one are for.
    std::string family_summary = {};
  };

  virtual ~Command() = default;
  // program.cc adds --json, --threads and --op-library to every command.
  virtual Description Describe() = 0;
  // An error is printed on one line, with exit status 1 unless it comes from
  // one of the two functions below.
  virtual absl::Status Run(Output output) = 0;

  // What --op-library named, which is loaded before Run().
  const std::vector<std::string>& op_libraries() const { return op_libraries_; }
  void set_op_libraries(std::vector<std::string> paths) {
    op_libraries_ = std::move(paths);
  }

 private:
  std::vector<std::string> op_libraries_;
};

// Exit status 2.
absl::Status UsageError(absl::string_view message);
// Exit status 3: a numeric check or an accuracy budget was missed. The output
// is still printed.
absl::Status CheckMissed(absl::string_view message);
int ExitStatus(const absl::Status& status);

// Adds a command to the program, from a file of an `alwayslink` library:
//   const bool kRegistered = RegisterCommand(std::make_unique<Inspect>());
bool RegisterCommand(std::unique_ptr<Command> command);
const std::vector<std::unique_ptr<Command>>& RegisteredCommands();

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_COMMAND_H_
