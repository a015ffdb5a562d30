#include "net/api/stamps.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

namespace troupe::api {

std::string random_id(std::string_view prefix) {
  std::array<std::uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot get random bytes");
  }
  return fmt::format("{}{:016x}{:016x}", prefix, bits[0], bits[1]);
}

std::int64_t unix_seconds() {
  return std::time(nullptr);
}

}  // namespace troupe::api
