#include "text/tokenizer/stop_strings.hpp"

#include <algorithm>
#include <functional>

namespace troupe {
namespace {

/// The first `size` bytes of `head` followed by `tail`.
std::string joined_prefix(std::string_view head, std::string_view tail, std::size_t size) {
  std::string text(head.substr(0, size));
  text += tail.substr(0, size - text.size());
  return text;
}

}  // namespace

void StopStrings::Search::advance(char byte) {
  while (progress > 0 && stop[progress] != byte) progress = fallback[progress];
  if (stop[progress] == byte) ++progress;
}

StopStrings::StopStrings(std::vector<std::string> stops, bool include_stop)
    : include_stop_(include_stop) {
  std::erase(stops, "");
  std::ranges::sort(stops, std::greater{}, &std::string::size);
  for (std::string& stop : stops) {
    Search& search = searches_.emplace_back(Search{.stop = std::move(stop)});
    search.fallback.resize(search.stop.size());
    for (std::size_t size = 2; size < search.stop.size(); ++size) {
      search.advance(search.stop[size - 1]);
      search.fallback[size] = search.progress;
    }
    search.progress = 0;
  }
}

std::string StopStrings::push(std::string_view text) {
  if (matched_) return {};
  const std::string_view earlier = held();
  for (std::size_t i = 0; i < text.size(); ++i) {
    for (Search& search : searches_) {
      search.advance(text[i]);
      if (search.progress < search.stop.size()) continue;
      matched_ = search.stop;
      const std::size_t end = earlier.size() + i + 1;
      return joined_prefix(earlier, text, include_stop_ ? end : end - search.stop.size());
    }
  }
  return joined_prefix(earlier, text, earlier.size() + text.size() - held().size());
}

std::string StopStrings::finish() {
  std::string text(held());
  for (Search& search : searches_) search.progress = 0;
  return text;
}

std::string_view StopStrings::held() const {
  // A stop that is part of the output may be sent as it arrives.
  if (matched_ || include_stop_ || searches_.empty()) return {};
  const Search& furthest = *std::ranges::max_element(searches_, {}, &Search::progress);
  return std::string_view(furthest.stop).substr(0, furthest.progress);
}

}  // namespace troupe
