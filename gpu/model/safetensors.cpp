#include "gpu/model/safetensors.hpp"

#include <fmt/core.h>

#include <utility>

#include "text/json/parse.hpp"

namespace troupe {
namespace {

constexpr int length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

std::vector<std::int64_t> read_sizes(const json::Value& list) {
  std::vector<std::int64_t> sizes;
  for (const json::Value& size : list.as_array()) {
    if (size.as_integer() < 0) throw json::Error("a size is negative");
    sizes.push_back(size.as_integer());
  }
  return sizes;
}

std::string read_header(const ModelFile& file) {
  const std::uint64_t length = FileCursor(file, 0, length_bytes, "").number(length_bytes);
  if (file.starts_with("GGUF")) {
    fail_file(file.path(), "this is a GGUF file; name the file itself, and not its folder");
  }
  if (length == 0 || length > max_header_bytes) fail_damaged(file.path(), "not a safetensors file");
  return file.read(length_bytes, static_cast<std::int64_t>(length));
}

}  // namespace

TensorRecords read_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const ModelFile>(path);
  const std::string header = read_header(*file);
  const auto data_offset = length_bytes + std::ssize(header);
  const std::int64_t data_bytes = file->size() - data_offset;

  TensorRecords records;
  std::string part = "the header";
  try {
    const json::Value listing = json::parse(header);
    for (const auto& [name, fields] : listing.as_object()) {
      if (name == "__metadata__") continue;
      part = "tensor " + quote_name(name);
      const auto range = read_sizes(fields["data_offsets"]);
      if (range.size() != 2 || range[0] > range[1]) throw json::Error("its offsets are no range");
      if (range[1] > data_bytes) {
        fail_damaged(path, fmt::format("truncated: {} ends {} bytes past the end of the file", part,
                                       range[1] - data_bytes));
      }
      TensorRecord record{.file = file,
                          .type_name = fields["dtype"].as_string(),
                          .type = find_float_type(fields["dtype"].as_string()),
                          .shape = read_sizes(fields["shape"]),
                          .offset = data_offset + range[0],
                          .bytes = range[1] - range[0]};
      if (record.type && stored_bytes(*record.type, record.shape) != record.bytes) {
        throw json::Error("its shape does not match its offsets");
      }
      records.emplace(name, std::move(record));
    }
  } catch (const json::Error& error) {
    fail_damaged(path, fmt::format("{} is damaged ({})", part, error.what()));
  }
  refuse_overlap(records);
  return records;
}

}  // namespace troupe
