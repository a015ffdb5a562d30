#pragma once

#include <array>
#include <string_view>

#include "text/grammar/schema/document.hpp"
#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar {

/// Every keyword of any draft that asserts something. All others only annotate.
enum class Keyword {
  // Applied in the order in which they are written, which decides the order of keys.
  ref,
  dynamic_ref,
  recursive_ref,
  all_of,
  extends,
  any_of,
  one_of,
  properties,
  // Applied after those.
  if_,
  dependencies,
  dependent_required,
  dependent_schemas,
  not_,
  disallow,
  // Read by name.
  then,
  else_,
  type,
  enum_,
  const_,
  minimum,
  maximum,
  exclusive_minimum,
  exclusive_maximum,
  multiple_of,
  divisible_by,
  min_length,
  max_length,
  pattern,
  format,
  items,
  prefix_items,
  additional_items,
  min_items,
  max_items,
  unique_items,
  contains,
  min_contains,
  max_contains,
  unevaluated_items,
  pattern_properties,
  additional_properties,
  property_names,
  required,
  min_properties,
  max_properties,
  unevaluated_properties,
};

/// One schema object's keywords. Each reader refuses a value of the wrong type, naming its place.
class Keywords {
 public:
  /// The node is an object.
  Keywords(Document& document, NodeId node);

  NodeId node() const { return node_; }
  /// As written.
  const std::vector<Keyword>& present() const { return present_; }
  bool has(Keyword keyword) const { return member(keyword) != nullptr; }
  bool has_any(Keyword first, Keyword last) const;
  std::string_view name(Keyword keyword) const { return member(keyword)->first; }

  /// Null when it is absent.
  const json::Value& value(Keyword keyword) const;
  const json::Value& number(Keyword keyword) const;
  const std::string& string(Keyword keyword) const;
  const json::Array& array(Keyword keyword) const;
  const json::Object& object(Keyword keyword) const;
  bool flag(Keyword keyword) const;
  /// An absent end stays as in `fallback`.
  Counts counts(Keyword min, Keyword max, Counts fallback = {}) const;

  NodeId child(Keyword keyword) const;
  /// The items of an array; any other value stands for itself.
  std::vector<NodeId> children(Keyword keyword) const;

  [[noreturn]] void refuse(Keyword keyword, std::string_view reason) const;

  /// Runs `work`, and blames the keyword for a refusal that has no place yet.
  template <class Work>
  auto blame(Keyword keyword, Work work) const {
    try {
      return work();
    } catch (const PlacedRefusal&) {
      throw;
    } catch (const Refusal& refusal) {
      refuse(keyword, refusal.what());
    }
  }

 private:
  const json::Member* member(Keyword keyword) const {
    return members_[static_cast<std::size_t>(keyword)];
  }
  const json::Value& typed(Keyword keyword, bool has_type, std::string_view type) const;

  Document* document_;
  NodeId node_;
  std::array<const json::Member*, static_cast<std::size_t>(Keyword::unevaluated_properties) + 1>
      members_{};
  std::vector<Keyword> present_;
};

}  // namespace troupe::grammar
