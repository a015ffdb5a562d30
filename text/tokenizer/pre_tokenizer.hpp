#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/tokenizer/prefix_space.hpp"
#include "text/tokenizer/regex.hpp"

namespace troupe::tokenizer {

/// Cuts text into words: the pieces across which no token reaches.
class PreTokenizer {
 public:
  using Emit = std::function<void(std::string_view)>;

  PreTokenizer() = default;
  /// From tokenizer.json's `pre_tokenizer`.
  explicit PreTokenizer(const json::Value& config);

  /// Adds a stage that makes a word of each match.
  void isolate(std::string_view pattern) { stages_.push_back({Regex::from_oniguruma(pattern)}); }

  /// Whether spaces become "▁".
  bool marks_spaces() const { return metaspace_.has_value(); }
  PrefixSpace prefix_space() const { return metaspace_.value_or(PrefixSpace::never); }

  /// Whether the words go to the model as bytes rather than as characters.
  bool is_byte_level() const { return is_byte_level_; }

  /// Emits the words in order. None is empty, and each lives only during its call.
  void split(std::string_view text, Place place, const Emit& emit) const {
    run(stages_, text, place, emit);
  }

 private:
  /// What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  struct Stage {
    std::optional<Regex> pattern;  // Without one, the stage respells spaces and adds a prefix.
    Behavior behavior = Behavior::isolated;
    bool invert = false;
    std::string_view space = " ";
    PrefixSpace prefix = PrefixSpace::always;  // For a piece that starts with no space.
  };

  void add(const json::Value& config);
  void add_metaspace(const json::Value& config);
  static Stage read_split(const json::Value& config);
  static void run(std::span<const Stage> stages, std::string_view text, Place place,
                  const Emit& emit);

  std::vector<Stage> stages_;
  bool is_byte_level_ = false;
  std::optional<PrefixSpace> metaspace_;
};

}  // namespace troupe::tokenizer
