#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/model/gguf.hpp"
#include "gpu/model/tensor_record.hpp"
#include "text/json/value.hpp"

namespace troupe {

/// The GGUF file that a model's path stands for: the path itself if it is no folder, or else the
/// one model in a folder that has no other weights. Throws std::runtime_error if there are several.
std::optional<std::filesystem::path> find_gguf(const std::filesystem::path& model);

/// A model's tensors by name, in any format and any number of files. Opening reads only headers.
/// Everything here throws std::runtime_error with one line: the file, and the remedy.
class Checkpoint {
 public:
  /// `model` is a folder, or any part of a GGUF.
  explicit Checkpoint(const std::filesystem::path& model);
  /// For tensors that no file lists. Their records are trusted.
  explicit Checkpoint(Gguf gguf);

  /// "safetensors", "PyTorch" or "GGUF".
  std::string_view format() const { return format_; }
  bool is_gguf() const { return format_ == "GGUF"; }

  /// What messages name: the single file, the index, or a GGUF's first part.
  const std::filesystem::path& path() const { return listing_; }

  /// A GGUF's metadata, as an object with flat keys ("llama.block_count"). Otherwise null.
  const json::Value& metadata() const { return metadata_; }

  const TensorRecords& records() const { return records_; }
  /// For a config that does not fit the tensors.
  std::string_view mismatch_remedy() const;
  bool contains(const std::string& name) const { return records_.contains(name); }

  // These three read nothing. A shape is outermost first: [experts, rows, columns].
  const std::vector<std::int64_t>& shape(const std::string& name) const;
  ElementType type(const std::string& name) const;
  /// Throws as the three below would, unless the tensor has this shape and a supported type.
  const TensorRecord& require(const std::string& name,
                              const std::vector<std::int64_t>& shape) const;

  // A tensor maps its own part of the file, and takes memory only while it is held and once it has
  // been read. So loading holds only a few at a time.
  Tensor matrix(const std::string& name, int rows, int columns) const;
  Tensor vector(const std::string& name, int size) const;
  /// One matrix of a stack of shape [count, rows, columns].
  Tensor expert(const std::string& name, int index, int count, int rows, int columns) const;

 private:
  const TensorRecord& find(const std::string& name) const;

  std::string_view format_;
  std::filesystem::path listing_;
  json::Value metadata_;
  TensorRecords records_;
};

}  // namespace troupe
