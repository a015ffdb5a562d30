#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gpu/model/config.hpp"
#include "text/json/value.hpp"

// What reading a config.json and reading a GGUF's metadata have in common.

namespace troupe {

/// One object of settings. Null counts as absent, as it does in transformers.
class ConfigFields {
 public:
  // Far above any real model, and low enough that sums and products of sizes fit an int.
  static constexpr int max_size = 1 << 24;
  static constexpr int max_width = 1 << 18;
  static constexpr int max_count = 1 << 10;

  /// `prefix` goes before a key in messages.
  explicit ConfigFields(const json::Value& object, std::string prefix = {})
      : object_(object), prefix_(std::move(prefix)) {}

  const json::Value& operator[](std::string_view key) const { return object_[key]; }
  bool has(std::string_view key) const { return !key.empty() && !object_[key].is_null(); }
  const json::Object& members() const;

  [[noreturn]] void refuse(std::string_view key, std::string_view rule) const;

  int size(std::string_view key, int limit, std::optional<int> otherwise = {}) const;
  double positive(std::string_view key, std::optional<double> otherwise = {}) const;
  bool flag(const Switch& option) const;
  ConfigFields object(std::string_view key) const;  // Empty when absent.
  const json::Array& list(std::string_view key, int length) const;

  /// Refuses a key that has another value than in `only_values`, a JSON object.
  void require(std::string_view only_values) const;

 private:
  const json::Value& object_;
  std::string prefix_;
};

/// The sizes, all but the vocabulary's, and a plain layer for each of `layer_count`.
ModelConfig read_sizes(const ConfigFields& fields, const Family& family, const ConfigKeys& keys);

/// A RoPE before scaling.
struct RopeBase {
  double theta = 10000;
  int dims = 0;  // Of a head, the first this many turn.
  bool interleaved = false;
  int declared_positions = 0;
  int original_positions = 0;       // 0: the scaling says, or else it is `declared_positions`.
  bool declared_as_scaled = false;  // Linear scaling does not lengthen the context.
};

struct ScaledRope {
  Rope rope;
  int max_positions = 0;
};

/// Each frequency divided by its own factor, from the list under `key`.
std::vector<float> divided_by(const ConfigFields& scaling, std::string_view key,
                              std::vector<float> frequencies);

/// `scaling` is an object as transformers' `rope_scaling`; it may be empty.
ScaledRope scale_rope(const RopeBase& base, const ConfigFields& scaling);

/// With the JSON of --rope-scaling in place of the model's own scaling.
ScaledRope scale_rope_by_flag(RopeBase base, std::string_view text);

/// Gives sliding layers a RoPE of their own, or takes it from some, as the family has it.
void assign_ropes(ModelConfig& config, const Rope& sliding_rope);

}  // namespace troupe
