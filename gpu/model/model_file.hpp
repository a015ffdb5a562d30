#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace troupe {

/// Both throw std::runtime_error: "PATH: PROBLEM". The second adds the remedy for a damaged file.
[[noreturn]] void fail_file(const std::filesystem::path& path, std::string_view problem);
[[noreturn]] void fail_damaged(const std::filesystem::path& path, std::string_view problem);

/// A name from a file, for a message: in quotes, on one line, and short.
std::string quote_name(std::string_view name);

/// An open file of weights. No read passes its end.
class ModelFile {
 public:
  /// Refuses what downloads leave in place of weights: a Git LFS pointer, or a web page.
  explicit ModelFile(std::filesystem::path path);
  ~ModelFile();
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const;

  bool starts_with(std::string_view magic) const;
  std::string read(std::int64_t offset, std::int64_t bytes) const;
  std::shared_ptr<const std::byte> map(std::int64_t offset, std::int64_t bytes) const;

  /// Throws unless the file holds this range.
  void require(std::int64_t offset, std::int64_t bytes) const;

 private:
  void refuse_stand_in() const;

  std::filesystem::path path_;
  int descriptor_;
};

/// Reads a range of a file from front to back. Numbers are little-endian.
class FileCursor {
 public:
  /// `what` names the range in the message for a read past `bytes`, unless the file ends there.
  FileCursor(const ModelFile& file, std::int64_t offset, std::int64_t bytes, std::string_view what);

  const ModelFile& file() const { return file_; }
  std::int64_t offset() const { return end_ - std::ssize(rest_); }
  std::string_view rest() const { return rest_; }

  /// The view lasts as long as the cursor.
  std::string_view take(std::uint64_t bytes);
  std::uint64_t number(int bytes);

 private:
  const ModelFile& file_;
  std::string_view what_;
  std::shared_ptr<const std::byte> mapping_;
  std::string_view rest_;
  std::int64_t end_;
};

}  // namespace troupe
