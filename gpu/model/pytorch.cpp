#include "gpu/model/pytorch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "gpu/model/pickle.hpp"
#include "gpu/model/zip.hpp"

namespace troupe {
namespace {

constexpr std::int64_t max_pickle_bytes = 64 << 20;
/// The pickle of the number with which the form before PyTorch 1.6 starts.
constexpr std::string_view old_torch_magic =
    "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct StorageClass {
  std::string_view name;
  std::string_view type_name;
  int element_bytes;
};

constexpr StorageClass storage_classes[] = {
    {"FloatStorage", "F32", 4},  {"HalfStorage", "F16", 2}, {"BFloat16Storage", "BF16", 2},
    {"DoubleStorage", "F64", 8}, {"LongStorage", "I64", 8}, {"IntStorage", "I32", 4},
    {"ShortStorage", "I16", 2},  {"CharStorage", "I8", 1},  {"ByteStorage", "U8", 1},
    {"BoolStorage", "BOOL", 1}};

struct TorchContents {
  std::vector<PickledTensor> tensors;
  std::map<std::string, FileRange> storages;  // By key; each lies inside the file.
};

const StorageClass& find_storage_class(const ModelFile& file, const PickledTensor& tensor) {
  const auto* found = std::ranges::find(storage_classes, tensor.storage_class, &StorageClass::name);
  if (found == std::end(storage_classes)) {
    fail_file(
        file.path(),
        fmt::format("tensor {} has the unsupported type {}; use a BF16, F16 or F32 checkpoint",
                    quote_name(tensor.name), quote_name(tensor.storage_class)));
  }
  return *found;
}

/// One folder, named as the file first was, holds data.pkl and a member data/KEY for each storage.
TorchContents read_torch_zip(const ModelFile& file) {
  std::map<std::string, FileRange> members;
  for (const auto& [name, range] : list_zip(file)) members[name.substr(name.find('/') + 1)] = range;
  const auto pickle = members.find("data.pkl");
  if (pickle == members.end()) fail_damaged(file.path(), "this zip archive has no data.pkl");
  if (const auto order = members.find("byteorder"); order != members.end()) {
    if (file.read(order->second.offset, std::min<std::int64_t>(order->second.bytes, 3)) == "big") {
      fail_file(file.path(), "its numbers are big-endian; use a safetensors version");
    }
  }
  FileCursor cursor(file, pickle->second.offset, std::min(pickle->second.bytes, max_pickle_bytes),
                    "its pickle");
  TorchContents contents{unpickle_tensors(cursor)};
  for (const auto& [name, range] : members) {
    if (name.starts_with("data/")) contents.storages[name.substr(5)] = range;
  }
  return contents;
}

/// Five pickles, and then each storage: the number of its elements, and the elements.
TorchContents read_old_torch(const ModelFile& file) {
  FileCursor cursor(file, 0, std::min(file.size(), max_pickle_bytes), "its pickle");
  for (int i = 0; i < 3; ++i) skip_pickle(cursor);  // The magic, a version, the writer's machine.
  TorchContents contents{unpickle_tensors(cursor)};
  std::map<std::string, const PickledTensor*> users;
  for (const PickledTensor& tensor : contents.tensors) users.emplace(tensor.storage_key, &tensor);
  if (users.empty()) return contents;

  const std::vector<std::string> keys = unpickle_strings(cursor);
  std::int64_t offset = cursor.offset();
  for (const std::string& key : keys) {
    if (!users.contains(key)) fail_damaged(file.path(), "a storage belongs to no named tensor");
    const PickledTensor& tensor = *users[key];
    const std::uint64_t size = FileCursor(file, offset, 8, "a storage").number(8);
    FileRange range{.offset = offset + 8};
    if (size != static_cast<std::uint64_t>(tensor.storage_size) ||
        __builtin_mul_overflow(size, find_storage_class(file, tensor).element_bytes,
                               &range.bytes)) {
      fail_damaged(file.path(), fmt::format("the storage of tensor {} has the wrong size",
                                            quote_name(tensor.name)));
    }
    file.require(range.offset, range.bytes);
    contents.storages[key] = range;
    offset = range.offset + range.bytes;
  }
  return contents;
}

/// How many elements lie from the view's first to its last. None when that overflows.
std::optional<std::int64_t> view_extent(const PickledTensor& tensor) {
  if (std::ranges::count(tensor.shape, 0) > 0) return 0;
  std::int64_t extent = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(tensor.shape[i] - 1, tensor.strides[i], &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      return std::nullopt;
    }
  }
  return extent;
}

bool is_row_major(const PickledTensor& tensor) {
  std::int64_t stride = 1;
  for (std::size_t i = tensor.shape.size(); i-- > 0;) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != stride) return false;
    if (__builtin_mul_overflow(stride, tensor.shape[i], &stride)) return false;
  }
  return true;
}

TensorRecord locate_view(const std::shared_ptr<const ModelFile>& file, const PickledTensor& tensor,
                         FileRange storage) {
  const StorageClass& kind = find_storage_class(*file, tensor);
  const std::int64_t available = storage.bytes / kind.element_bytes - tensor.offset;
  const std::optional<std::int64_t> extent = view_extent(tensor);
  if (!extent || *extent > available) {
    fail_damaged(file->path(),
                 fmt::format("tensor {} reaches past its storage", quote_name(tensor.name)));
  }
  return {.file = file,
          .type_name = std::string(kind.type_name),
          .type = find_float_type(kind.type_name),
          .shape = tensor.shape,
          .offset = storage.offset + tensor.offset * kind.element_bytes,
          .bytes = *extent * kind.element_bytes,
          .strides = is_row_major(tensor) ? std::vector<std::int64_t>{} : tensor.strides};
}

}  // namespace

TensorRecords read_pytorch(const std::filesystem::path& path) {
  const auto file = std::make_shared<const ModelFile>(path);
  file->require(0, std::ssize(old_torch_magic));
  const bool is_zip = file->starts_with("PK\3\4");
  if (!is_zip && !file->starts_with(old_torch_magic)) {
    fail_damaged(path, "not a file that torch.save wrote");
  }
  const TorchContents contents = is_zip ? read_torch_zip(*file) : read_old_torch(*file);
  if (contents.tensors.empty()) {
    fail_file(path,
              "it is not a dictionary of tensors, so it may be a training checkpoint; save the "
              "model with save_pretrained");
  }
  TensorRecords records;
  for (const PickledTensor& tensor : contents.tensors) {
    const auto storage = contents.storages.find(tensor.storage_key);
    if (storage == contents.storages.end()) {
      fail_damaged(path, fmt::format("the data of tensor {} is missing", quote_name(tensor.name)));
    }
    records[tensor.name] = locate_view(file, tensor, storage->second);
  }
  return records;
}

}  // namespace troupe
