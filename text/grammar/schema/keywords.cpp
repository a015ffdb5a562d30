#include "text/grammar/schema/keywords.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace troupe::grammar {
namespace {

constexpr std::size_t longest_keyword = 32;

const std::unordered_map<std::string_view, Keyword>& keywords_by_name() {
  using enum Keyword;
  static const std::unordered_map<std::string_view, Keyword> names{
      {"$ref", ref},
      {"$dynamicRef", dynamic_ref},
      {"$recursiveRef", recursive_ref},
      {"allOf", all_of},
      {"extends", extends},
      {"anyOf", any_of},
      {"oneOf", one_of},
      {"properties", properties},
      {"if", if_},
      {"dependencies", dependencies},
      {"dependentRequired", dependent_required},
      {"dependentSchemas", dependent_schemas},
      {"not", not_},
      {"disallow", disallow},
      {"then", then},
      {"else", else_},
      {"type", type},
      {"enum", enum_},
      {"const", const_},
      {"minimum", minimum},
      {"maximum", maximum},
      {"exclusiveMinimum", exclusive_minimum},
      {"exclusiveMaximum", exclusive_maximum},
      {"multipleOf", multiple_of},
      {"divisibleBy", divisible_by},
      {"minLength", min_length},
      {"maxLength", max_length},
      {"pattern", pattern},
      {"format", format},
      {"items", items},
      {"prefixItems", prefix_items},
      {"additionalItems", additional_items},
      {"minItems", min_items},
      {"maxItems", max_items},
      {"uniqueItems", unique_items},
      {"contains", contains},
      {"minContains", min_contains},
      {"maxContains", max_contains},
      {"unevaluatedItems", unevaluated_items},
      {"patternProperties", pattern_properties},
      {"additionalProperties", additional_properties},
      {"propertyNames", property_names},
      {"required", required},
      {"minProperties", min_properties},
      {"maxProperties", max_properties},
      {"unevaluatedProperties", unevaluated_properties}};
  return names;
}

}  // namespace

Keywords::Keywords(Document& document, NodeId node) : document_(&document), node_(node) {
  const json::Value& schema = document.value(node);
  // Until 2019, `$ref` replaced the whole schema.
  const bool only_ref = document.draft() <= 7 && schema["$ref"].is_string();
  for (const json::Member& written : schema.as_object()) {
    if (written.first.size() > longest_keyword) continue;
    const auto found = keywords_by_name().find(written.first);
    if (found == keywords_by_name().end()) continue;
    const Keyword keyword = found->second;
    if (only_ref && keyword != Keyword::ref) continue;
    // Serializers write null for what is not set.
    if (written.second.is_null() && keyword != Keyword::const_) continue;
    // Later drafts' schemas use these two words for notes of their own.
    const bool is_draft_3_word = keyword == Keyword::extends || keyword == Keyword::disallow;
    if (is_draft_3_word && document.draft() != 3 &&
        !document.value(Document::root)["$schema"].is_null())
      continue;
    members_[static_cast<std::size_t>(keyword)] = &written;
    present_.push_back(keyword);
  }
}

bool Keywords::has_any(Keyword first, Keyword last) const {
  return std::ranges::any_of(present_,
                             [&](Keyword keyword) { return keyword >= first && keyword <= last; });
}

const json::Value& Keywords::value(Keyword keyword) const {
  static const json::Value absent;
  return has(keyword) ? member(keyword)->second : absent;
}

const json::Value& Keywords::typed(Keyword keyword, bool has_type, std::string_view type) const {
  if (!has_type) {
    refuse(keyword, fmt::format("it must be {}, but is {}", type, value(keyword).type_name()));
  }
  return value(keyword);
}

const json::Value& Keywords::number(Keyword keyword) const {
  return typed(keyword, value(keyword).is_number(), "a number");
}

const std::string& Keywords::string(Keyword keyword) const {
  return typed(keyword, value(keyword).is_string(), "a string").as_string();
}

const json::Array& Keywords::array(Keyword keyword) const {
  return typed(keyword, value(keyword).is_array(), "an array").as_array();
}

const json::Object& Keywords::object(Keyword keyword) const {
  static const json::Object absent;
  if (!has(keyword)) return absent;
  return typed(keyword, value(keyword).is_object(), "an object").as_object();
}

bool Keywords::flag(Keyword keyword) const {
  return has(keyword) && typed(keyword, value(keyword).is_bool(), "true or false").as_bool();
}

Counts Keywords::counts(Keyword min, Keyword max, Counts fallback) const {
  const auto read = [&](Keyword keyword, std::uint32_t absent) {
    if (!has(keyword)) return absent;
    const double count = number(keyword).as_number();
    if (count < 0 || count != std::floor(count)) {
      refuse(keyword, "it must be a whole number, and at least 0");
    }
    return static_cast<std::uint32_t>(std::min<double>(count, unlimited));
  };
  return {read(min, fallback.min), read(max, fallback.max)};
}

NodeId Keywords::child(Keyword keyword) const {
  return document_->child(node_, *member(keyword));
}

std::vector<NodeId> Keywords::children(Keyword keyword) const {
  const NodeId parent = child(keyword);
  if (!value(keyword).is_array()) return {parent};
  std::vector<NodeId> nodes;
  for (const json::Value& item : array(keyword)) nodes.push_back(document_->child(parent, item));
  return nodes;
}

void Keywords::refuse(Keyword keyword, std::string_view reason) const {
  document_->refuse(node_, name(keyword), reason);
}

}  // namespace troupe::grammar
