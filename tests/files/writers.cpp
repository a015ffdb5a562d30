#include "tests/files/writers.hpp"

#include <bit>

namespace troupe::testing {
namespace {

std::string gguf_string(std::string_view text) {
  return little_endian(text.size(), 8).append(text);
}

std::uint32_t gguf_type(const json::Value& value) {
  if (value.is_string()) return 8;
  if (value.is_array()) return 9;
  if (value.is_bool()) return 7;
  return value.is_integer() ? 11 : 6;
}

std::string gguf_value(const json::Value& value) {
  if (value.is_string()) return gguf_string(value.as_string());
  if (value.is_bool()) return little_endian(value.as_bool(), 1);
  if (value.is_integer()) return little_endian(value.as_integer(), 8);
  if (value.is_number()) return counting_floats(1, static_cast<float>(value.as_number()));
  const json::Array& items = value.as_array();
  std::string bytes =
      little_endian(items.empty() ? 8 : gguf_type(items[0]), 4) + little_endian(items.size(), 8);
  for (const json::Value& item : items) bytes += gguf_value(item);
  return bytes;
}

void pad(std::string& bytes, std::size_t alignment) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
}

}  // namespace

std::string little_endian(std::uint64_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(bytes)};
}

std::string counting_floats(int count, float first) {
  std::string bytes;
  for (int i = 0; i < count; ++i) {
    bytes += little_endian(std::bit_cast<std::uint32_t>(first + static_cast<float>(i)), 4);
  }
  return bytes;
}

void GgufFile::set(std::string_view key, const json::Value& value) {
  set_raw(key, gguf_type(value), gguf_value(value));
}

void GgufFile::set_raw(std::string_view key, std::uint32_t type, std::string_view bytes) {
  pairs.push_back((gguf_string(key) + little_endian(type, 4)).append(bytes));
}

void GgufFile::add(std::string name, std::vector<std::uint64_t> sizes, std::uint32_t type,
                   std::string_view bytes) {
  pad(data, alignment);
  tensors.push_back({std::move(name), std::move(sizes), type, data.size()});
  data += bytes;
}

std::string GgufFile::bytes() const {
  std::string out = "GGUF" + little_endian(version, 4) + little_endian(tensors.size(), 8) +
                    little_endian(pairs.size(), 8);
  for (const std::string& pair : pairs) out += pair;
  for (const TensorEntry& tensor : tensors) {
    out += gguf_string(tensor.name) + little_endian(tensor.sizes.size(), 4);
    for (const std::uint64_t size : tensor.sizes) out += little_endian(size, 8);
    out += little_endian(tensor.type, 4) + little_endian(tensor.offset, 8);
  }
  if (!tensors.empty()) pad(out, alignment);
  return out + data;
}

}  // namespace troupe::testing
