#include "cli/arguments.hpp"

// CLI11 compiles slowly, so this is the only file that includes it.
#include <CLI/CLI.hpp>

#include <memory>

namespace troupe::cli {
namespace {

/// An option that takes one of a few names.
template <class Enum>
void add_choice(CLI::App& app, const std::string& flag, Enum& value,
                const std::vector<std::pair<std::string, Enum>>& choices, const std::string& help) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto choose = [&value, choices](const std::string& name) {
    for (const auto& choice : choices) {
      if (choice.first == name) value = choice.second;
    }
  };
  app.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(names))
      ->default_str(names.front());
}

/// An option with a range. A default outside the range means "chosen for you", and is not shown.
template <class Number>
void add_number(CLI::App& app, const std::string& flag, Number& value, Number low, Number high,
                const std::string& help) {
  CLI::Option* option =
      app.add_option(flag, value, help)->check(CLI::Range(low, high).description(""));
  if (value >= low) option->capture_default_str();
}

void add_engine_flags(CLI::App& app, EngineFlags& flags) {
  constexpr int many = 1'000'000'000;
  app.add_option("MODEL", flags.model, "A Hugging Face id or a folder")->capture_default_str();
  add_choice(app, "--quant", flags.backend.quant, {{"none", Quant::none}, {"q8", Quant::q8}},
             "Keep the weights as stored, or quantise them to 8 bits at load");
  add_number(app, "--threads", flags.backend.threads, 1, 1024,
             "Compute threads (default: one for each usable core)");
  add_number(app, "--max-model-len", flags.backend.max_model_len, 1, many,
             "Tokens of prompt and reply in one request (default: the model's own limit)");
  add_number(app, "--kv-cache-tokens", flags.backend.kv_cache_tokens, 1, many,
             "Tokens that the KV cache holds (default: from the context and the free memory)");
  add_number(app, "--max-num-seqs", flags.engine.max_num_seqs, 1, 65536,
             "Sequences that run at once");
  add_number(app, "--max-queued", flags.engine.max_queued, 0, many,
             "Sequences that may wait; more are refused");
  app.add_flag_callback(
      "--no-prefix-caching", [&flags] { flags.engine.prefix_caching = false; },
      "Compute every prompt from its start");
  add_number(app, "--tpot-target-ms", flags.engine.tpot_target_ms, 0.1, 600'000.0,
             "Read prompts in chunks that keep running streams at this time per token");
  add_number(app, "--ttft-target-ms", flags.engine.ttft_target_ms, 0.1, 600'000.0,
             "The time to first token that the metrics count as within target");
  app.add_option("--served-model-name", flags.served_model_name,
                 "The name that clients use (default: MODEL)");
  app.add_option("--chat-template", flags.chat_template,
                 "A Jinja file, or its text, instead of the model's own");
}

void add_serve(CLI::App& app, std::optional<Command>& command) {
  auto options = std::make_shared<ServeOptions>();
  CLI::App* serve = app.add_subcommand("serve", "Serve a model over HTTP, SSE and WebSocket");
  serve->add_option("--host", options->server.host, "The address to listen on")
      ->capture_default_str();
  add_number(*serve, "--port", options->server.port, 0, 65535, "The port; 0 picks a free one");
  add_engine_flags(*serve, options->flags);
  add_choice(*serve, "--log-format", options->log_format,
             {{"text", LogFormat::text}, {"json", LogFormat::json}, {"off", LogFormat::off}},
             "The line that each request leaves on standard error");
  serve->callback([options, &command] { command = *options; });
}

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
  add_serve(app, command);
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
