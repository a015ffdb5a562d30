#include "cli/arguments.hpp"

// CLI11 compiles slowly, so this is the only file that includes it.
#include <CLI/CLI.hpp>

#include <memory>

namespace troupe::cli {
namespace {

void add_pull(CLI::App& app, std::optional<Command>& command) {
  auto options = std::make_shared<PullOptions>();
  CLI::App* pull = app.add_subcommand("pull", "Download a model and print its folder");
  pull->add_option("MODEL", options->model, "A Hugging Face id, such as OWNER/NAME")->required();
  pull->add_flag("--if-missing", options->if_missing,
                 "Use a cached copy as it is, instead of updating and verifying it");
  pull->callback([options, &command] { command = *options; });
}

}  // namespace

std::optional<Command> parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Troupe, an LLM inference server", "troupe");
  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  app.require_subcommand(0, 1);  // With a minimum, CLI11 would not name a mistyped subcommand.
  std::optional<Command> command;
  add_pull(app, command);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string name = chosen.empty() ? "troupe" : "troupe " + chosen.front()->get_name();
    throw UsageError(std::string(error.what()) + "; see " + name + " --help");
  }
  if (!command) throw UsageError("a subcommand is required; see troupe --help");
  return command;
}

}  // namespace troupe::cli
