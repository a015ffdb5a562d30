#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"

namespace troupe::testing {

std::string little_endian(std::uint64_t value, int bytes);

/// Floats that count up from `first`, as bytes.
std::string counting_floats(int count, float first = 0);

/// A GGUF file, field by field, so that a test can make any of them wrong.
struct GgufFile {
  struct TensorEntry {
    std::string name;
    std::vector<std::uint64_t> sizes;  // Innermost first.
    std::uint32_t type = 0;
    std::uint64_t offset = 0;
  };

  /// Integers are written as I64, and other numbers as F32.
  void set(std::string_view key, const json::Value& value);
  void set_raw(std::string_view key, std::uint32_t type, std::string_view bytes);
  void add(std::string name, std::vector<std::uint64_t> sizes, std::uint32_t type,
           std::string_view bytes);
  std::string bytes() const;

  std::uint32_t version = 3;
  std::size_t alignment = 32;
  std::vector<std::string> pairs;
  std::vector<TensorEntry> tensors;
  std::string data;
};

}  // namespace troupe::testing
