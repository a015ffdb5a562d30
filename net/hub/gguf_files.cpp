#include "net/hub/gguf_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <stdexcept>

#include "net/hub/model_files.hpp"

namespace troupe::hub {
namespace {

constexpr std::string_view gguf_extension = ".gguf";
constexpr std::string_view part_pattern = "-#####-of-#####";
constexpr int max_parts = 1000;
constexpr const char* default_tags[] = {usual_gguf_tag, "Q4_K_S", "Q5_K_M", "Q5_K_S",
                                        "Q6_K",         "Q8_0",   "IQ4_XS", "Q4_0",
                                        "BF16",         "F16",    "FP16",   "F32"};

std::string capitals(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

/// The count in a name that ends as "-00002-of-00003", or 0.
int count_parts(std::string_view name) {
  if (name.size() < part_pattern.size()) return 0;
  const std::string_view mark = name.substr(name.size() - part_pattern.size());
  const auto fits = [](char c, char wanted) {
    return wanted == '#' ? c >= '0' && c <= '9' : c == wanted;
  };
  int count = 0;
  if (std::ranges::equal(mark, part_pattern, fits))
    std::from_chars(mark.end() - 5, mark.end(), count);
  return count;
}

/// An underscore may come before the word but not after it: Q4_K is not Q4_K_M.
bool has_word(const std::string& stem, const std::string& word) {
  const std::string text = "/" + capitals(stem) + "/";
  const std::string wanted = capitals(word);
  for (std::size_t at = text.find(wanted, 1); at != std::string::npos;
       at = text.find(wanted, at + 1)) {
    if (std::string_view("/-._").find(text[at - 1]) != std::string_view::npos &&
        std::string_view("/-.").find(text[at + wanted.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

std::vector<GgufModel> match_tag(const std::vector<GgufModel>& models, const std::string& tag) {
  std::vector<GgufModel> found;
  for (const GgufModel& model : models) {
    if (model.stem == tag || std::ranges::count(model.parts, tag) > 0) return {model};
    if (has_word(model.stem, tag)) found.push_back(model);
  }
  return found;
}

/// The last word of the name if that picks the model, or else the whole name.
std::string short_tag(const std::vector<GgufModel>& models, const GgufModel& model) {
  const std::string word = model.stem.substr(model.stem.find_last_of("/-.") + 1);
  return !word.empty() && match_tag(models, word).size() == 1 ? word : model.stem;
}

}  // namespace

std::vector<GgufModel> list_gguf(const std::set<std::string>& files) {
  std::map<std::string, int> part_counts;  // By stem; 0 for a single file.
  for (const std::string& file : files) {
    if (!file.ends_with(gguf_extension) || !is_plain_path(file)) continue;
    std::string stem = file.substr(0, file.size() - gguf_extension.size());
    const int count = count_parts(stem);
    if (count > 0) stem.resize(stem.size() - part_pattern.size());
    if (count > max_parts || has_word(stem, "mmproj")) continue;
    // Some repositories hold a model both whole and in parts.
    const auto [place, is_new] = part_counts.emplace(stem, count);
    place->second = std::min(place->second, count);
  }
  std::vector<GgufModel> models;
  for (const auto& [stem, count] : part_counts) {
    GgufModel& model = models.emplace_back(GgufModel{stem});
    if (count == 0) model.parts.push_back(stem + std::string(gguf_extension));
    for (int part = 1; part <= count; ++part) {
      model.parts.push_back(fmt::format("{}-{:05}-of-{:05}{}", stem, part, count, gguf_extension));
    }
  }
  return models;
}

std::optional<GgufModel> find_gguf(const std::vector<GgufModel>& models, const std::string& tag) {
  std::vector<GgufModel> found = tag.empty() ? models : match_tag(models, tag);
  if (tag.empty() && models.size() > 1) {
    for (const char* usual : default_tags) {
      found = match_tag(models, usual);
      if (!found.empty()) break;
    }
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

GgufModel choose_gguf(const std::string& id, const std::set<std::string>& files,
                      const std::string& tag) {
  const std::vector<GgufModel> models = list_gguf(files);
  if (models.empty()) {
    throw std::runtime_error(fmt::format(
        "{} has no GGUF files; leave out ':{}', or name a repository that has them", id, tag));
  }
  const std::optional<GgufModel> model = find_gguf(models, tag);
  if (!model) {
    std::vector<std::string> tags;
    for (const GgufModel& choice : models) tags.push_back(short_tag(models, choice));
    throw std::runtime_error(
        fmt::format("{} has {}; name one as {}:TAG, where TAG is one of {}", id,
                    tag.empty() ? "several GGUF models" : "no single GGUF model for " + tag, id,
                    fmt::join(tags, ", ")));
  }
  for (const std::string& part : model->parts) {
    if (!files.contains(part)) {
      throw std::runtime_error(fmt::format("{} lacks {}; choose another upload", id, part));
    }
  }
  return *model;
}

}  // namespace troupe::hub
