#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/model/tensor.hpp"

namespace troupe {

/// The tensors of a folder's model.safetensors, or of the shards that its index names.
/// Everything here throws std::runtime_error with one line that names the file.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  bool contains(const std::string& name) const { return entries_.contains(name); }

  // A tensor maps its own part of the file, so loading holds only a few in memory at a time.
  Tensor matrix(const std::string& name, int rows, int columns) const;
  Tensor vector(const std::string& name, int size) const;

 private:
  class File;

  struct Entry {
    std::shared_ptr<const File> file;
    std::string type;
    std::vector<std::int64_t> shape;
    std::int64_t offset = 0;  // From the start of the file.
    std::int64_t bytes = 0;
  };
  using Entries = std::map<std::string, Entry>;

  static Entries read_entries(const std::filesystem::path& path);
  void read_shards();
  Tensor map(const std::string& name, const std::vector<std::int64_t>& shape) const;

  std::filesystem::path listing_;  // The single file or the index.
  Entries entries_;
};

}  // namespace troupe
