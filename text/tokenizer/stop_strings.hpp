#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Ends a stream of text at a stop string, holding back only what could begin one.
/// The match that ends earliest wins, and of those the longest, so the way the text was cut does
/// not matter. Takes time linear in the text for each stop.
class StopStrings {
 public:
  /// Stops are valid UTF-8 and not empty. With `include_stop` the match is part of the output.
  StopStrings(std::vector<std::string> stops, bool include_stop);

  /// The text that is now safe to send. After a match there is none.
  std::string push(std::string_view text);

  /// Ends the stream and flushes the held text.
  std::string finish();

  const std::optional<std::string>& matched() const { return matched_; }

 private:
  /// One Knuth-Morris-Pratt search.
  struct Search {
    std::string stop;
    std::vector<std::size_t> fallback;  // For each progress, the next shorter one that holds too.
    std::size_t progress = 0;           // The stream ends with this many bytes of the stop.

    void advance(char byte);
  };

  /// What is held back is the start of some stop, so it needs no buffer.
  std::string_view held() const;

  std::vector<Search> searches_;  // Longest stop first.
  bool include_stop_;
  std::optional<std::string> matched_;
};

}  // namespace troupe
