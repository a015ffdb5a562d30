#include "gpu/model/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "gpu/model/pytorch.hpp"
#include "gpu/model/safetensors.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

/// A way to keep weights beside a config.json.
struct FolderLayout {
  std::string_view file;
  std::string_view format;
  TensorRecords (*read)(const fs::path&);
};

/// The first that a folder has is used, as in transformers.
constexpr FolderLayout folder_layouts[] = {
    {"model.safetensors", "safetensors", read_safetensors},
    {"model.safetensors.index.json", "safetensors", read_safetensors},
    {"pytorch_model.bin", "PyTorch", read_pytorch},
    {"pytorch_model.bin.index.json", "PyTorch", read_pytorch}};

const FolderLayout* find_folder_layout(const fs::path& folder) {
  for (const FolderLayout& layout : folder_layouts) {
    if (std::error_code ignored; fs::exists(folder / layout.file, ignored)) return &layout;
  }
  return nullptr;
}

TensorRecords read_shards(const fs::path& index_path, const FolderLayout& layout) {
  json::Value index;
  try {
    index = json::parse_file(index_path);
  } catch (const json::Error& error) {
    throw std::runtime_error(fmt::format("{}; download the file again", error.what()));
  }
  if (!index["weight_map"].is_object()) fail_damaged(index_path, "weight_map is missing");
  TensorRecords records;
  std::map<fs::path, TensorRecords> shards;
  for (const auto& [name, shard] : index["weight_map"].as_object()) {
    const auto is_unusable = [](unsigned char c) { return c == '/' || c < ' '; };
    if (!shard.is_string() || std::ranges::any_of(shard.as_string(), is_unusable)) {
      fail_damaged(index_path, fmt::format("{} is no file name", json::dump(shard)));
    }
    const fs::path path = index_path.parent_path() / shard.as_string();
    if (!shards.contains(path)) shards.emplace(path, layout.read(path));
    if (records.insert(shards[path].extract(name)).position == records.end()) {
      fail_damaged(path,
                   fmt::format("it lacks tensor {}, which the index puts there", quote_name(name)));
    }
  }
  return records;
}

std::span<const std::int64_t> without_leading_ones(std::span<const std::int64_t> shape) {
  while (!shape.empty() && shape.front() == 1) shape = shape.subspan(1);
  return shape;
}

/// Copies matrix `index` out of a view that is not row-major, such as a transposed one.
Tensor gather_strided(const TensorRecord& record, int index, Tensor tensor) {
  std::vector<std::int64_t> strides = record.strides;
  strides.insert(strides.begin(), 3 - strides.size(), 0);
  const std::int64_t size = element_bytes(tensor.type);
  const auto source = record.file->map(record.offset, record.bytes);
  const auto copy = std::make_shared<std::vector<std::byte>>(tensor.rows * tensor.row_bytes());
  std::byte* out = copy->data();
  for (std::int64_t row = 0; row < tensor.rows; ++row) {
    for (std::int64_t column = 0; column < tensor.columns; ++column, out += size) {
      const std::int64_t place = index * strides[0] + row * strides[1] + column * strides[2];
      std::memcpy(out, source.get() + place * size, size);
    }
  }
  tensor.data = {copy, copy->data()};
  return tensor;
}

Tensor map_matrix(const TensorRecord& record, int index, int rows, int columns) {
  Tensor tensor{*record.type, rows, columns};
  if (!record.strides.empty()) return gather_strided(record, index, tensor);
  const auto bytes = static_cast<std::int64_t>(rows * tensor.row_bytes());
  tensor.data = record.file->map(record.offset + index * bytes, bytes);
  tensor.is_mapped = true;
  return tensor;
}

}  // namespace

std::optional<fs::path> find_gguf(const fs::path& model) {
  if (std::error_code ignored; !fs::is_directory(model, ignored)) return model;
  if (find_folder_layout(model)) return std::nullopt;
  const std::vector<fs::path> files = list_gguf_models(model);
  if (files.empty()) return std::nullopt;
  if (files.size() == 1) return files.front();
  std::vector<std::string> names;
  for (const fs::path& file : files) names.push_back(file.filename());
  fail_file(model, fmt::format("it holds several GGUF models; name one of these files: {}",
                               fmt::join(names, ", ")));
}

Checkpoint::Checkpoint(Gguf gguf)
    : format_("GGUF"),
      listing_(std::move(gguf.path)),
      metadata_(std::move(gguf.metadata)),
      records_(std::move(gguf.records)) {}

Checkpoint::Checkpoint(const fs::path& model) {
  if (const std::optional<fs::path> file = find_gguf(model)) {
    *this = Checkpoint(read_gguf(*file));
    return;
  }
  const FolderLayout* layout = find_folder_layout(model);
  if (!layout) {
    fail_file(model,
              "there is no model.safetensors or pytorch_model.bin, no index of their shards, and "
              "no GGUF file; download the model again");
  }
  format_ = layout->format;
  listing_ = model / layout->file;
  records_ =
      layout->file.ends_with(".json") ? read_shards(listing_, *layout) : layout->read(listing_);
}

std::string_view Checkpoint::mismatch_remedy() const {
  return is_gguf() ? "use another conversion of the model"
                   : "use the config.json and the weights of one model";
}

const TensorRecord& Checkpoint::find(const std::string& name) const {
  const auto found = records_.find(name);
  if (found == records_.end()) {
    fail_file(listing_, fmt::format("tensor {} is missing; {}", name, mismatch_remedy()));
  }
  return found->second;
}

const std::vector<std::int64_t>& Checkpoint::shape(const std::string& name) const {
  return find(name).shape;
}

ElementType Checkpoint::type(const std::string& name) const {
  const TensorRecord& record = find(name);
  if (record.type) return *record.type;
  fail_file(record.file->path(),
            fmt::format("tensor {} has the unsupported type {}; use {}", name,
                        quote_name(record.type_name),
                        is_gguf() ? "a file in Q4_K_M, Q5_K_M, Q6_K, Q8_0, Q4_0, IQ4_XS or BF16"
                                  : "a BF16, F16 or F32 checkpoint"));
}

const TensorRecord& Checkpoint::require(const std::string& name,
                                        const std::vector<std::int64_t>& shape) const {
  const TensorRecord& record = find(name);
  const ElementType stored_type = type(name);
  // Some writers of GGUF leave out outer sizes of 1.
  const bool fits = is_gguf() ? std::ranges::equal(without_leading_ones(record.shape),
                                                   without_leading_ones(shape))
                              : record.shape == shape;
  if (!fits) {
    fail_file(record.file->path(),
              fmt::format("tensor {} has shape [{}], but {} implies [{}]; {}", name,
                          fmt::join(record.shape, ", "), is_gguf() ? "the metadata" : "config.json",
                          fmt::join(shape, ", "), mismatch_remedy()));
  }
  // A view with strides of 0 could make a small file ask for any amount of memory.
  if (const auto bytes = stored_bytes(stored_type, shape); !bytes || *bytes > record.bytes) {
    fail_damaged(record.file->path(), fmt::format("tensor {} is larger than its data", name));
  }
  return record;
}

Tensor Checkpoint::matrix(const std::string& name, int rows, int columns) const {
  return map_matrix(require(name, {rows, columns}), 0, rows, columns);
}

Tensor Checkpoint::vector(const std::string& name, int size) const {
  return map_matrix(require(name, {size}), 0, 1, size);
}

Tensor Checkpoint::expert(const std::string& name, int index, int count, int rows,
                          int columns) const {
  return map_matrix(require(name, {count, rows, columns}), index, rows, columns);
}

}  // namespace troupe
