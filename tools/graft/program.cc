#include "graft/tools/graft/program.h"

#include <cstdio>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "CLI/CLI.hpp"
#include "graft/tools/graft/command.h"
#include "graft/tools/graft/invoke.h"
#include "graft/tools/graft/terminal.h"

namespace graft::cli {
namespace {

template <typename T>
void AddOption(CLI::App& parser, const Option& option, T* target) {
  if constexpr (std::is_same_v<T, bool>) {
    parser.add_flag(option.names, *target, option.help);
  } else {
    const bool positional = option.names.front() != '-';
    CLI::Option* added =
        parser.add_option(option.names, *target, option.help)
            ->type_name(option.value_name)
            ->required(option.required || (positional && !option.omissible));
    if (!positional) added->allow_extra_args(false);
    if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
    if constexpr (std::is_same_v<T, int>) {
      added->check(CLI::Range(option.minimum, std::numeric_limits<int>::max())
                       .description(""));
    }
  }
}

void AddOptions(CLI::App& parser, const std::vector<Option>& options) {
  for (const Option& option : options) {
    std::visit([&](auto* target) { AddOption(parser, option, target); },
               option.target);
  }
}

// A name of two words, "qat prepare", is a subcommand of a subcommand.
CLI::App* AddCommand(CLI::App& program,
                     const Command::Description& description) {
  const std::string& name = description.name;
  const size_t space = name.find(' ');
  if (space == std::string::npos) {
    return program.add_subcommand(name, description.summary);
  }
  const std::string first = name.substr(0, space);
  CLI::App* family = program.get_subcommand_no_throw(first);
  if (family == nullptr) {
    family = program.add_subcommand(first, description.family_summary);
    family->require_subcommand(1)->footer("Example: " + description.example);
  }
  return family->add_subcommand(name.substr(space + 1), description.summary);
}

// The innermost subcommand that was given, with the words that lead to it.
const CLI::App* Chosen(const CLI::App* parser, std::string& words) {
  while (!parser->get_subcommands().empty()) {
    parser = parser->get_subcommands().front();
    words += parser->get_name() + " ";
  }
  return parser;
}

}  // namespace

int Main(int argc, char** argv) {
  CLI::App program(
      "Match, rewrite, freeze, quantize, compare and run PyTorch models.",
      "graft");
  program.set_version_flag("--version", Version());
  program.footer(
      "MODEL is a torch.export archive (.pt2) or a TorchScript file.\n"
      "Example: graft optimize model.pt2 -o model.opt.pt2");
  program.get_formatter()->enable_footer_formatting(false);
  program.require_subcommand(0, 1);

  CommonOptions common;
  std::map<const CLI::App*, Command*> commands;
  for (const auto& command : RegisteredCommands()) {
    const Command::Description description = command->Describe();
    CLI::App* parser = AddCommand(program, description);
    parser->footer("Example: " + description.example);
    AddOptions(*parser, description.options);
    AddOptions(*parser, common.Describe());
    commands[parser] = command.get();
  }

  std::string name;
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    Chosen(&program, name);
    std::fprintf(stderr, "graft: %s; see `graft %s--help`\n",
                 Printable(error.what()).c_str(), name.c_str());
    return ExitStatus(UsageError(error.what()));
  }
  if (program.get_subcommands().empty()) {
    std::fputs(program.help().c_str(), stderr);
    return ExitStatus(UsageError("no command"));
  }
  return Invoke(*commands[Chosen(&program, name)], common);
}

}  // namespace graft::cli
