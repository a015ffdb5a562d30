#include "net/hub/outline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>

#include "net/hub/model_files.hpp"

namespace troupe::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_outline_bytes = 100'000'008;  // The longest header of safetensors.
// A GGUF does not state the length of its header. The first part's holds the vocabulary.
constexpr std::size_t first_gguf_header_bytes = 24 << 20;
constexpr std::size_t later_gguf_header_bytes = 1 << 20;

/// How many of a file's first bytes are wanted, given those that have come.
using WantedBytes = std::function<std::size_t(std::string_view start)>;

/// Hangs up when it has enough, which also works on a server that ignores ranges.
std::string read_start(Repository& repository, const std::string& file, const WantedBytes& wanted) {
  struct Enough {};
  for (Backoff backoff;;) {
    std::string start;
    try {
      repository.read(file, 0, [&](const HttpResponse&, std::string_view bytes) {
        start += bytes;
        if (start.size() >= std::min(wanted(start), max_outline_bytes)) throw Enough{};
      });
      return start;
    } catch (const Enough&) {
      return start;
    } catch (const TransientError& error) {
      backoff.wait(error);
    }
  }
}

fs::path outline_file(Repository& repository, const std::string& file, const fs::path& folder,
                      const WantedBytes& wanted) {
  const std::int64_t size = repository.checksum(file).size_bytes;
  fs::path path = folder / fs::path(file).filename();
  const bool is_written =
      (std::ofstream(path, std::ios::binary) << read_start(repository, file, wanted))
          .flush()
          .good();
  std::error_code failure;
  if (!file.ends_with(".json")) fs::resize_file(path, size, failure);
  if (!is_written || failure) {
    throw std::runtime_error(fmt::format(
        "cannot write {}; set TMPDIR to a folder that can hold sparse files", path.string()));
  }
  return path;
}

std::size_t safetensors_header_bytes(std::string_view start) {
  std::uint64_t length = 0;
  if (start.size() >= sizeof length) std::memcpy(&length, start.data(), sizeof length);
  return sizeof length + (length > max_outline_bytes ? 0 : length);
}

}  // namespace

fs::path outline_gguf(Repository& repository, const GgufModel& model, const fs::path& folder) {
  for (const std::string& part : model.parts) {
    outline_file(repository, part, folder, [&](std::string_view) {
      return part == model.parts.front() ? first_gguf_header_bytes : later_gguf_header_bytes;
    });
  }
  return folder / fs::path(model.parts.front()).filename();
}

fs::path outline_folder(Repository& repository, const std::string& weights,
                        const fs::path& folder) {
  if (weights.starts_with("pytorch")) {
    throw std::runtime_error(fmt::format(
        "{0} has only PyTorch files, which have no header to read; run `troupe pull {0}` first",
        repository.id()));
  }
  const auto all = [](std::string_view) { return max_outline_bytes; };
  outline_file(repository, config_file, folder, all);
  if (weights.ends_with(".json")) outline_file(repository, weights, folder, all);
  for (const std::string& shard :
       require_shards(repository.id(), repository.files(), folder / weights)) {
    outline_file(repository, shard, folder, safetensors_header_bytes);
  }
  return folder;
}

}  // namespace troupe::hub
