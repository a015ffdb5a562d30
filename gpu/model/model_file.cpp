#include "gpu/model/model_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "text/json/writer.hpp"
#include "text/utf8.hpp"

namespace troupe {

void fail_file(const std::filesystem::path& path, std::string_view problem) {
  throw std::runtime_error(fmt::format("{}: {}", path.string(), problem));
}

void fail_damaged(const std::filesystem::path& path, std::string_view problem) {
  fail_file(path, fmt::format("{}; delete the file and download it again", problem));
}

std::string quote_name(std::string_view name) {
  return json::dump(name.substr(0, 120));
}

ModelFile::ModelFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    if (errno == ENOENT) fail_file(path_, "the file is missing; download the model again");
    fail_file(path_, fmt::format("cannot open the file: {}", std::strerror(errno)));
  }
  try {
    refuse_stand_in();
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

ModelFile::~ModelFile() {
  close(descriptor_);
}

void ModelFile::refuse_stand_in() const {
  const std::string bytes = read(0, std::min<std::int64_t>(size(), 256));
  std::string start(utf8::without_bom(bytes));
  start.erase(0, start.find_first_not_of(" \t\r\n"));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.starts_with("version https://")) {
    fail_file(path_,
              "this is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
  }
  if (start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml")) {
    fail_file(path_,
              "this is a web page, not the weights; download them with `troupe pull`, or from a "
              "link that has /resolve/ in place of /blob/");
  }
}

std::int64_t ModelFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    fail_damaged(path_, "not a regular file");
  }
  return status.st_size;
}

void ModelFile::require(std::int64_t offset, std::int64_t bytes) const {
  if (offset < 0 || bytes < 0) fail_damaged(path_, "an offset or a size is out of range");
  if (bytes > size() - offset) {
    fail_damaged(path_, fmt::format("truncated: it has {} bytes and needs at least {}", size(),
                                    static_cast<std::uint64_t>(offset) + bytes));
  }
}

bool ModelFile::starts_with(std::string_view magic) const {
  return size() >= std::ssize(magic) && read(0, std::ssize(magic)) == magic;
}

std::string ModelFile::read(std::int64_t offset, std::int64_t bytes) const {
  const std::shared_ptr<const std::byte> data = map(offset, bytes);
  return {reinterpret_cast<const char*>(data.get()), static_cast<std::size_t>(bytes)};
}

std::shared_ptr<const std::byte> ModelFile::map(std::int64_t offset, std::int64_t bytes) const {
  require(offset, bytes);  // Touching a mapping past the file's end would be a signal.
  const std::int64_t lead = offset % sysconf(_SC_PAGESIZE);
  const std::size_t length = std::max<std::int64_t>(lead + bytes, 1);
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, offset - lead);
  if (start == MAP_FAILED) fail_file(path_, fmt::format("cannot map it: {}", std::strerror(errno)));
  madvise(start, length, MADV_SEQUENTIAL);
  return {static_cast<const std::byte*>(start) + lead,
          [=](const std::byte*) { munmap(start, length); }};
}

FileCursor::FileCursor(const ModelFile& file, std::int64_t offset, std::int64_t bytes,
                       std::string_view what)
    : file_(file),
      what_(what),
      mapping_(file.map(offset, bytes)),
      rest_(reinterpret_cast<const char*>(mapping_.get()), bytes),
      end_(offset + bytes) {}

std::string_view FileCursor::take(std::uint64_t bytes) {
  if (bytes > rest_.size()) {
    fail_damaged(file_.path(), end_ == file_.size()
                                   ? fmt::format("truncated: the file ends inside {}", what_)
                                   : fmt::format("a size in {} is out of range", what_));
  }
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

std::uint64_t FileCursor::number(int bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, take(bytes).data(), bytes);
  return value;
}

}  // namespace troupe
