#include "gpu/model/zip.hpp"

#include <algorithm>

namespace troupe {
namespace {

constexpr std::int64_t zip_end_bytes = 22;
constexpr std::int64_t zip64_locator_bytes = 20;
constexpr std::int64_t zip64_end_bytes = 56;
constexpr std::int64_t zip_member_header_bytes = 30;
constexpr std::int64_t max_zip_comment_bytes = 0xffff;
constexpr std::int64_t max_zip_directory_bytes = 64 << 20;
constexpr std::int64_t see_zip64 = 0xffff'ffff;  // In place of a size or an offset.
constexpr std::string_view zip_directory = "its zip directory";

std::int64_t zip_number(FileCursor& cursor, int bytes) {
  return static_cast<std::int64_t>(cursor.number(bytes));
}

void expect_signature(FileCursor& cursor, std::string_view signature) {
  if (cursor.take(4) != signature) fail_damaged(cursor.file().path(), "a zip record is damaged");
}

FileRange find_zip_directory(const ModelFile& file) {
  const std::int64_t start =
      std::max<std::int64_t>(0, file.size() - zip_end_bytes - max_zip_comment_bytes);
  const std::size_t place = file.read(start, file.size() - start).rfind("PK\5\6");
  if (place == std::string::npos) fail_damaged(file.path(), "truncated: it has no zip directory");
  const std::int64_t end = start + static_cast<std::int64_t>(place);
  file.require(end, zip_end_bytes);

  if (end >= zip64_locator_bytes && file.read(end - zip64_locator_bytes, 4) == "PK\6\7") {
    FileCursor locator(file, end - zip64_locator_bytes + 8, 8, zip_directory);
    FileCursor record(file, zip_number(locator, 8), zip64_end_bytes, zip_directory);
    expect_signature(record, "PK\6\6");
    record.take(36);  // Versions, disks and counts.
    const std::int64_t bytes = zip_number(record, 8);
    return {zip_number(record, 8), bytes};
  }
  FileCursor record(file, end, zip_end_bytes, zip_directory);
  record.take(12);  // The signature, disks and counts.
  const std::int64_t bytes = zip_number(record, 4);
  return {zip_number(record, 4), bytes};
}

/// A member's own header may be padded differently from its entry in the directory.
std::int64_t skip_member_header(const ModelFile& file, std::int64_t offset) {
  FileCursor header(file, offset, zip_member_header_bytes, "a zip record");
  expect_signature(header, "PK\3\4");
  header.take(22);
  const std::int64_t name_bytes = zip_number(header, 2);
  const std::int64_t extra_bytes = zip_number(header, 2);
  return header.offset() + name_bytes + extra_bytes;
}

std::pair<std::string, FileRange> read_zip_entry(FileCursor& cursor) {
  expect_signature(cursor, "PK\1\2");
  cursor.take(4);  // Versions.
  const bool is_encrypted = (cursor.number(2) & 1) != 0;
  if (cursor.number(2) != 0 || is_encrypted) {
    fail_file(cursor.file().path(),
              "it is compressed or encrypted, which torch.save never does; use the original file");
  }
  cursor.take(8);  // The time and the checksum.
  std::int64_t packed_bytes = zip_number(cursor, 4);
  std::int64_t bytes = zip_number(cursor, 4);
  const std::int64_t name_bytes = zip_number(cursor, 2);
  const std::int64_t extra_bytes = zip_number(cursor, 2);
  const std::int64_t comment_bytes = zip_number(cursor, 2);
  cursor.take(8);  // The disk and attributes.
  std::int64_t offset = zip_number(cursor, 4);
  const std::string_view name = cursor.take(name_bytes);

  const std::int64_t extra_end = cursor.offset() + extra_bytes;
  while (cursor.offset() + 4 <= extra_end) {
    const bool is_zip64 = cursor.number(2) == 1;
    const std::int64_t field_bytes = zip_number(cursor, 2);
    const std::int64_t field_end = cursor.offset() + field_bytes;
    for (std::int64_t* value : {&bytes, &packed_bytes, &offset}) {
      if (is_zip64 && *value == see_zip64) *value = zip_number(cursor, 8);
    }
    cursor.take(field_end - cursor.offset());
  }
  cursor.take(extra_end - cursor.offset());
  cursor.take(comment_bytes);

  const FileRange range{skip_member_header(cursor.file(), offset), bytes};
  cursor.file().require(range.offset, range.bytes);
  return {std::string(name), range};
}

}  // namespace

std::map<std::string, FileRange> list_zip(const ModelFile& file) {
  const FileRange directory = find_zip_directory(file);
  if (directory.bytes > max_zip_directory_bytes) {
    fail_damaged(file.path(), "its zip directory is longer than 64 MiB");
  }
  std::map<std::string, FileRange> members;
  FileCursor cursor(file, directory.offset, directory.bytes, zip_directory);
  while (!cursor.rest().empty()) members.insert(read_zip_entry(cursor));
  return members;
}

}  // namespace troupe
