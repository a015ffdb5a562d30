#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/json/value.hpp"
#include "text/tokenizer/regex.hpp"

namespace troupe::tokenizer {

/// Cuts text into words: the pieces across which no token reaches.
class PreTokenizer {
 public:
  using Emit = std::function<void(std::string_view)>;

  /// From the file's `pre_tokenizer`.
  explicit PreTokenizer(const json::Value& config);

  /// Whether the words go to the model as bytes rather than as characters.
  bool is_byte_level() const { return is_byte_level_; }

  /// Emits the words in order. None is empty, and each lives only during its call.
  void split(std::string_view text, const Emit& emit) const { run(stages_, text, emit); }

 private:
  /// What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  struct Stage {
    std::optional<Regex> pattern;  // Without one, the stage gives each piece a leading space.
    Behavior behavior = Behavior::isolated;
    bool invert = false;
  };

  void add(const json::Value& config);
  static Stage read_split(const json::Value& config);
  static void run(std::span<const Stage> stages, std::string_view text, const Emit& emit);

  std::vector<Stage> stages_;
  bool is_byte_level_ = false;
};

}  // namespace troupe::tokenizer
