#include "gpu/model/safetensors.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <utility>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

[[noreturn]] void fail(const fs::path& path, std::string_view problem) {
  throw std::runtime_error(fmt::format("{}: {}", path.string(), problem));
}

[[noreturn]] void fail_damaged(const fs::path& path, std::string_view problem) {
  fail(path, fmt::format("{}; delete the file and download it again", problem));
}

std::optional<ElementType> find_type(std::string_view name) {
  for (const ElementType type : {ElementType::f32, ElementType::f16, ElementType::bf16}) {
    if (element_name(type) == name) return type;
  }
  return std::nullopt;
}

std::vector<std::int64_t> read_sizes(const json::Value& list) {
  std::vector<std::int64_t> sizes;
  for (const json::Value& size : list.as_array()) {
    if (size.as_integer() < 0) throw json::Error("a size is negative");
    sizes.push_back(size.as_integer());
  }
  return sizes;
}

bool fills(const std::vector<std::int64_t>& shape, ElementType type, std::int64_t bytes) {
  std::int64_t product = element_bytes(type);
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(product, size, &product)) return false;
  }
  return product == bytes;
}

}  // namespace

class Checkpoint::File {
 public:
  explicit File(fs::path path)
      : path_(std::move(path)),
        descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ >= 0) return;
    if (errno == ENOENT) fail(path_, "the file is missing; download the model again");
    fail(path_, fmt::format("cannot open the file: {}", std::strerror(errno)));
  }
  ~File() { close(descriptor_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const fs::path& path() const { return path_; }

  std::int64_t size() const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
      fail_damaged(path_, "not a regular file");
    }
    return status.st_size;
  }

  std::shared_ptr<const std::byte> map(std::int64_t offset, std::int64_t bytes) const {
    // Touching a mapping past the end of its file would be a signal, not an error.
    if (offset + bytes > size()) {
      fail_damaged(path_, fmt::format("truncated: it has {} bytes and needs at least {}", size(),
                                      offset + bytes));
    }
    const std::int64_t lead = offset % sysconf(_SC_PAGESIZE);
    const std::size_t length = lead + bytes;
    void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, offset - lead);
    if (start == MAP_FAILED) fail(path_, fmt::format("cannot map it: {}", std::strerror(errno)));
    madvise(start, length, MADV_SEQUENTIAL);
    return {static_cast<const std::byte*>(start) + lead,
            [=](const std::byte*) { munmap(start, length); }};
  }

  std::string read(std::int64_t offset, std::int64_t bytes) const {
    return {reinterpret_cast<const char*>(map(offset, bytes).get()),
            static_cast<std::size_t>(bytes)};
  }

  std::string read_header() const {
    const std::string start = read(0, length_bytes);
    if (start == "version ") {
      fail(path_, "this is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
    }
    std::uint64_t length = 0;
    std::memcpy(&length, start.data(), length_bytes);
    if (length == 0 || length > max_header_bytes) fail_damaged(path_, "not a safetensors file");
    return read(length_bytes, static_cast<std::int64_t>(length));
  }

 private:
  fs::path path_;
  int descriptor_;
};

Checkpoint::Checkpoint(const fs::path& folder) : listing_(folder / "model.safetensors") {
  if (fs::exists(listing_)) {
    entries_ = read_entries(listing_);
    return;
  }
  listing_ += ".index.json";
  if (!fs::exists(listing_)) {
    fail(folder,
         "there is no model.safetensors or model.safetensors.index.json; download the model "
         "again, in safetensors format");
  }
  read_shards();
}

Checkpoint::Entries Checkpoint::read_entries(const fs::path& path) {
  const auto file = std::make_shared<const File>(path);
  const std::string header = file->read_header();
  const auto data_offset = length_bytes + static_cast<std::int64_t>(header.size());
  const std::int64_t data_bytes = file->size() - data_offset;

  Entries entries;
  std::vector<std::vector<std::int64_t>> ranges;
  std::string part = "the header";
  try {
    const json::Value listing = json::parse(header);
    for (const auto& [name, fields] : listing.as_object()) {
      if (name == "__metadata__") continue;
      part = "tensor " + json::dump(name);
      const auto range = read_sizes(fields["data_offsets"]);
      if (range.size() != 2 || range[0] > range[1]) throw json::Error("its offsets are no range");
      if (range[1] > data_bytes) {
        fail_damaged(path, fmt::format("truncated: {} ends {} bytes past the end of the file", part,
                                       range[1] - data_bytes));
      }
      Entry entry{file, fields["dtype"].as_string(), read_sizes(fields["shape"]),
                  data_offset + range[0], range[1] - range[0]};
      const auto type = find_type(entry.type);
      if (type && !fills(entry.shape, *type, entry.bytes)) {
        throw json::Error("its shape does not match its offsets");
      }
      entries.emplace(name, std::move(entry));
      ranges.push_back(range);
    }
  } catch (const json::Error& error) {
    fail_damaged(path, fmt::format("{} is damaged ({})", part, error.what()));
  }

  std::ranges::sort(ranges);
  const auto overlap = [](const auto& left, const auto& right) { return left[1] > right[0]; };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) {
    fail_damaged(path, "two tensors overlap");
  }
  return entries;
}

void Checkpoint::read_shards() {
  const json::Value index = json::parse_file(listing_);
  if (!index["weight_map"].is_object()) fail_damaged(listing_, "weight_map is missing");
  std::map<fs::path, Entries> shards;
  for (const auto& [name, shard] : index["weight_map"].as_object()) {
    const auto is_unusable = [](unsigned char c) { return c == '/' || c < ' '; };
    if (!shard.is_string() || std::ranges::any_of(shard.as_string(), is_unusable)) {
      fail_damaged(listing_, fmt::format("{} is no file name", json::dump(shard)));
    }
    const fs::path path = listing_.parent_path() / shard.as_string();
    if (!shards.contains(path)) shards.emplace(path, read_entries(path));
    if (entries_.insert(shards[path].extract(name)).position == entries_.end()) {
      fail_damaged(path,
                   fmt::format("it lacks tensor {}, which the index puts there", json::dump(name)));
    }
  }
}

Tensor Checkpoint::matrix(const std::string& name, int rows, int columns) const {
  return map(name, {rows, columns});
}

Tensor Checkpoint::vector(const std::string& name, int size) const {
  return map(name, {size});
}

Tensor Checkpoint::map(const std::string& name, const std::vector<std::int64_t>& shape) const {
  constexpr std::string_view remedy = "use the config.json and the weights of one model";
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    fail(listing_, fmt::format("tensor {} is missing; {}", name, remedy));
  }
  const Entry& entry = found->second;
  const auto type = find_type(entry.type);
  if (!type) {
    fail(entry.file->path(),
         fmt::format("tensor {} has the unsupported type {}; use a BF16, F16 or F32 checkpoint",
                     name, json::dump(entry.type)));
  }
  if (entry.shape != shape) {
    fail(entry.file->path(),
         fmt::format("tensor {} has shape [{}], but config.json implies [{}]; {}", name,
                     fmt::join(entry.shape, ", "), fmt::join(shape, ", "), remedy));
  }
  return {*type, shape.size() == 2 ? static_cast<int>(shape[0]) : 1, static_cast<int>(shape.back()),
          entry.file->map(entry.offset, entry.bytes)};
}

}  // namespace troupe
