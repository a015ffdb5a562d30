#include "gpu/model/gguf.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <limits>
#include <set>
#include <utility>

namespace troupe {
namespace {

namespace fs = std::filesystem;

// Each is several times what any real model needs.
constexpr std::int64_t max_gguf_header_bytes = 256 << 20;
constexpr std::uint64_t max_gguf_values = 4 << 20;  // In all lists together.
constexpr std::uint64_t max_gguf_keys = 1 << 16;
constexpr std::uint64_t max_gguf_tensors = 1 << 18;
constexpr int max_gguf_nesting = 8;
constexpr std::uint64_t max_gguf_dimensions = 4;
constexpr std::int64_t max_gguf_parts = 99'999;

/// By the number that a file stores. Those without a name were withdrawn.
constexpr std::string_view ggml_type_names[] = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4"};

enum class GgufValueType : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

/// Reads one file's header in order: the constructor its metadata, then `read_records` the rest.
class GgufHeader {
 public:
  explicit GgufHeader(const fs::path& path)
      : file_(std::make_shared<const ModelFile>(path)),
        cursor_(*file_, 0, std::min(file_->size(), max_gguf_header_bytes), "its header") {
    check_format();
    tensor_count_ = read_count("tensors", max_gguf_tensors);
    json::Object members;
    std::set<std::string_view> keys;
    for (std::uint64_t left = read_count("keys", max_gguf_keys); left > 0; --left) {
      const std::string_view key = read_string();
      if (!keys.insert(key).second) damaged(fmt::format("key {} appears twice", quote_name(key)));
      members.emplace_back(key, read_value(read_value_type(), 0));
    }
    metadata = std::move(members);
  }

  TensorRecords read_records() {
    TensorRecords records;
    for (std::uint64_t i = 0; i < tensor_count_; ++i) {
      const std::string name(read_string());
      if (!records.emplace(name, read_record(name)).second) {
        damaged(fmt::format("tensor {} appears twice", quote_name(name)));
      }
    }
    const std::int64_t alignment = integer("general.alignment", 32, 1, 1 << 30);
    const std::int64_t data_offset = (cursor_.offset() + alignment - 1) / alignment * alignment;
    const std::int64_t data_bytes = file_->size() - data_offset;
    for (auto& [name, record] : records) {
      if (record.offset % alignment != 0) {
        damaged(fmt::format("the offset of tensor {} is not aligned", quote_name(name)));
      }
      if (record.offset > data_bytes || record.bytes > data_bytes - record.offset) {
        damaged(fmt::format("truncated: tensor {} ends past the file's {} bytes", quote_name(name),
                            file_->size()));
      }
      record.offset += data_offset;
    }
    refuse_overlap(records);
    return records;
  }

  std::int64_t integer(std::string_view key, std::int64_t otherwise, std::int64_t low,
                       std::int64_t high) const {
    const json::Value& value = metadata[key];
    if (value.is_null()) return otherwise;
    if (!value.is_integer() || value.as_integer() < low || value.as_integer() > high) {
      damaged(fmt::format("{} is not a whole number from {} to {}", key, low, high));
    }
    return value.as_integer();
  }

  std::int64_t part_count() const {
    return std::max<std::int64_t>(integer("split.count", 1, 0, max_gguf_parts), 1);
  }
  std::int64_t part_index() const { return integer("split.no", 0, 0, part_count() - 1); }

  json::Value metadata;

 private:
  [[noreturn]] void damaged(std::string_view problem) const {
    fail_damaged(file_->path(), problem);
  }

  void check_format() {
    const std::string_view magic = cursor_.take(4);
    if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
      fail_file(file_->path(), "this is GGML, the format before GGUF; download the model as GGUF");
    }
    if (magic != "GGUF") {
      fail_file(file_->path(),
                "not a GGUF file; for safetensors or PyTorch weights name the folder that holds "
                "them, or else download the file again");
    }
    const std::uint64_t version = cursor_.number(4);
    if (version == 2 << 24 || version == 3 << 24) {
      fail_file(file_->path(), "this GGUF file is big-endian; download the little-endian one");
    }
    if (version != 2 && version != 3) {
      fail_file(
          file_->path(),
          fmt::format("GGUF version {} is unsupported; use a file of version 2 or 3", version));
    }
  }

  std::uint64_t read_count(std::string_view what, std::uint64_t limit, int bytes = 8) {
    const std::uint64_t count = cursor_.number(bytes);
    if (count > limit) {
      damaged(fmt::format("it counts {} {}, and the limit is {}", count, what, limit));
    }
    return count;
  }

  std::string_view read_string() { return cursor_.take(cursor_.number(8)); }
  GgufValueType read_value_type() { return static_cast<GgufValueType>(cursor_.number(4)); }

  json::Value read_array(int depth) {
    if (depth == max_gguf_nesting) damaged("its lists nest too deeply");
    const GgufValueType type = read_value_type();
    const std::uint64_t count = read_count("values in a list", values_left_);
    values_left_ -= count;
    json::Array items;
    items.reserve(std::min<std::uint64_t>(count, cursor_.rest().size() / 4));
    for (std::uint64_t i = 0; i < count; ++i) items.push_back(read_value(type, depth + 1));
    return items;
  }

  json::Value read_value(GgufValueType type, int depth) {
    using enum GgufValueType;
    switch (type) {
      case u8:
        return cursor_.number(1);
      case i8:
        return static_cast<std::int8_t>(cursor_.number(1));
      case u16:
        return cursor_.number(2);
      case i16:
        return static_cast<std::int16_t>(cursor_.number(2));
      case u32:
        return cursor_.number(4);
      case i32:
        return static_cast<std::int32_t>(cursor_.number(4));
      case u64: {
        const std::uint64_t number = cursor_.number(8);
        return number >> 63 ? json::Value(static_cast<double>(number)) : json::Value(number);
      }
      case i64:
        return static_cast<std::int64_t>(cursor_.number(8));
      case f32:
        return double{std::bit_cast<float>(static_cast<std::uint32_t>(cursor_.number(4)))};
      case f64:
        return std::bit_cast<double>(cursor_.number(8));
      case boolean:
        return cursor_.number(1) != 0;
      case string:
        return read_string();
      case array:
        return read_array(depth);
    }
    damaged(fmt::format("a value has the unknown type {}", static_cast<std::uint32_t>(type)));
  }

  TensorRecord read_record(const std::string& name) {
    constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
    TensorRecord record{.file = file_};
    record.shape.resize(read_count("dimensions", max_gguf_dimensions, 4));
    // The file has the innermost size first.
    for (auto size = record.shape.rbegin(); size != record.shape.rend(); ++size) {
      *size = static_cast<std::int64_t>(read_count("rows or columns", largest));
    }
    const auto id = static_cast<std::uint32_t>(cursor_.number(4));
    if (id < std::size(ggml_type_names)) record.type_name = ggml_type_names[id];
    if (record.type_name.empty()) record.type_name = fmt::format("number {}", id);
    record.type = element_type_from_gguf(id);
    record.offset = static_cast<std::int64_t>(read_count("bytes before a tensor", largest));
    if (!record.type) return record;
    const std::optional<std::int64_t> bytes = stored_bytes(*record.type, record.shape);
    if (!bytes) {
      damaged(fmt::format("the shape of tensor {} does not fit its type, {}", quote_name(name),
                          record.type_name));
    }
    record.bytes = *bytes;
    return record;
  }

  std::shared_ptr<const ModelFile> file_;
  FileCursor cursor_;
  std::uint64_t tensor_count_ = 0;
  std::uint64_t values_left_ = max_gguf_values;
};

std::string part_mark(std::int64_t index, std::int64_t count) {
  return fmt::format("-{:05}-of-{:05}", index + 1, count);
}

/// The paths of all parts. Only their names lead from one to the others.
std::vector<fs::path> list_parts(const fs::path& path, const GgufHeader& header) {
  const std::int64_t count = header.part_count();
  const std::string mark = part_mark(header.part_index(), count);
  if (count == 1) return {path};
  std::string name = path.filename();
  const std::size_t place = name.rfind(mark);
  if (place == std::string::npos) {
    fail_file(path, fmt::format("this is part {} of {}; keep all parts in one folder, with names "
                                "like NAME{}.gguf",
                                header.part_index() + 1, count, mark));
  }
  std::vector<fs::path> parts;
  for (std::int64_t index = 0; index < count; ++index) {
    parts.push_back(path.parent_path() / name.replace(place, mark.size(), part_mark(index, count)));
  }
  return parts;
}

GgufHeader open_part(const std::vector<fs::path>& parts, std::int64_t index) {
  const fs::path& path = parts[index];
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    fail_file(path, fmt::format("part {} of {} is missing; download it into the same folder",
                                index + 1, parts.size()));
  }
  GgufHeader header(path);
  if (header.part_index() != index || header.part_count() != std::ssize(parts)) {
    fail_damaged(path, fmt::format("it holds part {} of {}, which its name does not say",
                                   header.part_index() + 1, header.part_count()));
  }
  return header;
}

/// The name without the number of its part, so that the parts of one model have the same.
std::string without_part_number(std::string name) {
  constexpr std::size_t digits = 5;
  const std::size_t place = name.rfind("-of-");
  if (place == std::string::npos || place < digits) return name;
  const bool is_number = name.find_first_not_of("0123456789", place - digits) == place;
  return is_number ? name.erase(place - digits, digits) : name;
}

}  // namespace

Gguf read_gguf(const fs::path& path) {
  GgufHeader given(path);
  const std::vector<fs::path> parts = list_parts(path, given);
  Gguf model{.path = parts.front()};
  const auto add = [&](GgufHeader header, const fs::path& part) {
    TensorRecords records = header.read_records();
    model.records.merge(records);
    if (!records.empty()) {
      fail_damaged(part, fmt::format("tensor {} is in an earlier part too",
                                     quote_name(records.begin()->first)));
    }
    if (part == model.path) model.metadata = std::move(header.metadata);
  };
  if (parts.size() == 1) {
    add(std::move(given), path);
    return model;
  }
  for (std::int64_t i = 0; i < std::ssize(parts); ++i) add(open_part(parts, i), parts[i]);
  const json::Value& expected = model.metadata["split.tensors.count"];
  if (expected.is_integer() && expected.as_integer() != std::ssize(model.records)) {
    fail_file(model.path, fmt::format("its parts hold {} tensors and not {}; download all the "
                                      "parts again, from one upload",
                                      model.records.size(), expected.as_integer()));
  }
  return model;
}

Gguf read_gguf_metadata(const fs::path& path) {
  GgufHeader given(path);
  if (given.part_index() == 0) return {path, std::move(given.metadata)};
  const std::vector<fs::path> parts = list_parts(path, given);
  return {parts.front(), open_part(parts, 0).metadata};
}

std::vector<fs::path> list_gguf_models(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!entry.is_regular_file(ignored) || name.starts_with('.')) continue;
    if (name.find("mmproj") != std::string::npos) continue;
    std::string magic(4, '\0');
    std::ifstream(entry.path(), std::ios::binary).read(magic.data(), std::ssize(magic));
    // A file that only has the name counts too, so that its reader says what is wrong with it.
    if (magic == "GGUF" || name.ends_with(".gguf")) files.insert(entry.path());
  }
  std::vector<fs::path> models;
  std::set<std::string> seen;
  for (const fs::path& file : files) {
    if (seen.insert(without_part_number(file.filename())).second) models.push_back(file);
  }
  return models;
}

}  // namespace troupe
