#include <cstdio>
#include <exception>
#include <string>

#include "cli/arguments.hpp"

namespace {

/// Messages quote files and servers, whose text must not break the line or steer the terminal.
void report(std::string message) {
  for (char& c : message) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') c = ' ';
  }
  std::fprintf(stderr, "troupe: %s\n", message.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  using namespace troupe::cli;
  try {
    const std::optional<Command> command = parse_arguments(argc, argv);
    if (!command) return 0;
    return std::visit([](const auto& options) { return run(options); }, *command);
  } catch (const UsageError& error) {
    report(error.what());
    return 2;
  } catch (const std::exception& error) {
    report(error.what());
    return 1;
  }
}
