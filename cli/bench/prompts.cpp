#include "cli/bench/prompts.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace troupe::bench {
namespace {

/// Each is a token, with and without a space before it, in the vocabularies of SmolLM2, Llama 2
/// and 3, Qwen2, Phi-3 and GPT-2.
constexpr std::string_view word_list =
    "time year people way day man thing life child world school state family student group "
    "country problem hand part place case week company system program question work number night "
    "point home water room area story fact month lot right book job word issue side kind head "
    "house service friend father power hour game line end member law car city community name team "
    "body information back parent face level office door person art history party result change "
    "reason air force foot boy age policy process music market plan effect use class control care "
    "field role rate heart show light voice mind price report son view town road arm value action "
    "model season position player record paper space ground form event center site project table "
    "court cost figure street image ";

/// Each with the space after it.
std::vector<std::string_view> split_words() {
  std::vector<std::string_view> words;
  for (std::string_view rest = word_list; !rest.empty(); rest.remove_prefix(words.back().size())) {
    words.push_back(rest.substr(0, rest.find(' ') + 1));
  }
  return words;
}

/// Deals whole shuffled lists, so lengths hardly vary even where a tokenizer splits some words.
void append_words(std::string& text, int count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string_view> words = split_words();
  for (int index = 0; index < count; ++index) {
    const std::size_t place = index % words.size();
    if (place == 0) std::ranges::shuffle(words, random);
    text += words[place];
  }
}

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

std::optional<int> count_tokens(Connection& connection, int words) {
  Job job{.max_tokens = 1};
  append_words(job.prompt, words, fresh_seed());
  job.prompt.pop_back();
  Sample sample;
  try {
    connection.exchange(job, sample);
  } catch (const std::runtime_error&) {  // If it lasts, the measured requests will show the cause.
  }
  return sample.prompt_tokens;
}

int words_for(double tokens, const Ruler& ruler) {
  return static_cast<int>(std::lround(tokens / ruler.tokens_per_word));
}

}  // namespace

Ruler measure_ruler(Connection& connection) {
  Ruler ruler;
  const std::optional<int> of_one_word = count_tokens(connection, 1);
  if (!of_one_word) return ruler;
  const int all = static_cast<int>(split_words().size());
  const std::optional<int> of_all_words = count_tokens(connection, all);
  if (of_all_words > of_one_word) {
    ruler.tokens_per_word = (*of_all_words - *of_one_word) / (all - 1.0);
  }
  ruler.extra_tokens = std::max(0.0, *of_one_word - ruler.tokens_per_word);
  return ruler;
}

RandomPrompts::RandomPrompts(const Ruler& ruler, int tokens, int shared_tokens, int groups)
    : words_(std::max(1, words_for(tokens - ruler.extra_tokens, ruler))),
      shared_words_(std::clamp(words_ - words_for(tokens - shared_tokens, ruler), 0, words_ - 1)),
      groups_(groups),
      seed_(fresh_seed()) {
  if (shared_tokens == 0) shared_words_ = 0;
}

std::string RandomPrompts::at(int index) const {
  std::string text;
  append_words(text, shared_words_, seed_ - 1 - index % groups_);
  append_words(text, words_ - shared_words_, seed_ + index);
  text.pop_back();
  return text;
}

}  // namespace troupe::bench
