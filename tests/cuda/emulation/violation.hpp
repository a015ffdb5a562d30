#pragma once

#include <fmt/core.h>

#include <string>

namespace troupe::emulation {

/// Prints the message with the running kernel and thread, if any, and aborts.
[[noreturn]] void abort_with(const std::string& message);

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void violation(fmt::format_string<Values...> format,
                                                      Values... values) {
  abort_with(fmt::vformat(format, fmt::make_format_args(values...)));
}

}  // namespace troupe::emulation
