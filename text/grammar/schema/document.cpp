#include "text/grammar/schema/document.hpp"

#include <fmt/core.h>

#include <charconv>

#include "text/grammar/schema/uri.hpp"

namespace troupe::grammar {
namespace {

int draft_of(const json::Value& schema) {
  if (!schema["$schema"].is_string()) return 2020;
  for (const int draft : {3, 4, 6, 7}) {
    if (schema["$schema"].as_string().find(fmt::format("draft-0{}", draft)) != std::string::npos) {
      return draft;
    }
  }
  return 2020;
}

std::string_view before_fragment(std::string_view uri) {
  return uri.substr(0, uri.find('#'));
}

std::string_view fragment_of(std::string_view uri) {
  return uri.substr(std::min(before_fragment(uri).size() + 1, uri.size()));
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  std::string out;
  std::size_t start = 0;
  for (std::size_t at = 0; (at = text.find(from, start)) != std::string::npos;) {
    out.append(text, start, at - start).append(to);
    start = at + from.size();
  }
  return start == 0 ? text : out.append(text, start);
}

bool holds_data(std::string_view keyword) {
  return keyword == "enum" || keyword == "const" || keyword == "default" || keyword == "examples";
}

bool maps_names_to_schemas(std::string_view keyword) {
  return keyword == "properties" || keyword == "patternProperties" || keyword == "$defs" ||
         keyword == "definitions" || keyword == "dependencies" || keyword == "dependentSchemas";
}

}  // namespace

Document::Document(const json::Value& schema, CompileBudget& budget)
    : budget_(&budget), draft_(draft_of(schema)) {
  add(root, schema, nullptr);
}

NodeId Document::add(NodeId parent, const json::Value& value, const std::string* key) {
  const auto [known, is_new] = ids_.try_emplace(&value, static_cast<NodeId>(nodes_.size()));
  if (is_new) nodes_.push_back({&value, parent, key});
  budget_->spend(2);
  return known->second;
}

NodeId Document::child(NodeId parent, const json::Member& member) {
  return add(parent, member.second, &member.first);
}

NodeId Document::child(NodeId parent, const json::Value& item) {
  return add(parent, item, nullptr);
}

std::optional<NodeId> Document::find(NodeId parent, std::string_view key) {
  if (!value(parent).is_object()) return std::nullopt;
  const json::Object& members = value(parent).as_object();
  budget_->spend(members.size() / 8);
  for (const json::Member& member : members) {
    if (member.first == key) return child(parent, member);
  }
  return std::nullopt;
}

std::string Document::path(NodeId node) const {
  if (node == root) return "#";
  const Node& self = nodes_[node];
  return path(self.parent) + '/' +
         (self.key != nullptr ? replace_all(replace_all(*self.key, "~", "~0"), "/", "~1")
                              : std::to_string(self.value - value(self.parent).as_array().data()));
}

void Document::refuse(NodeId node, std::string_view keyword, std::string_view reason) const {
  throw PlacedRefusal(
      fmt::format("the keyword '{0}' at {1}/{0} is refused: {2}", keyword, path(node), reason));
}

std::string_view Document::declared_id(NodeId node) const {
  const json::Value& schema = value(node);
  if (draft_ <= 7 && node != root && schema["$ref"].is_string()) return {};
  if (schema["$id"].is_string()) return schema["$id"].as_string();
  const bool old_spelling = draft_ <= 4 || node == root;
  return old_spelling && schema["id"].is_string() ? schema["id"].as_string() : std::string_view();
}

std::string Document::base_uri(NodeId node) const {
  budget_->spend(1 + (value(node).is_object() ? value(node).as_object().size() / 4 : 0));
  const std::string outer = node == root ? "" : base_uri(nodes_[node].parent);
  budget_->spend((outer.size() + declared_id(node).size()) / 16);
  return resolve_uri(outer, before_fragment(declared_id(node)));
}

void Document::index(NodeId node, const std::string& outer_uri) {
  const json::Value& schema = value(node);
  if (schema.is_array()) {
    for (const json::Value& item : schema.as_array()) index(child(node, item), outer_uri);
  }
  if (!schema.is_object()) return;
  const std::string_view id = declared_id(node);
  const std::string uri = resolve_uri(outer_uri, before_fragment(id));
  budget_->spend(uri.size() / 4);
  names_.try_emplace(uri, node);
  if (!fragment_of(id).empty())
    names_.try_emplace(fmt::format("{}#{}", uri, fragment_of(id)), node);
  for (const json::Member& member : schema.as_object()) {
    const auto& [keyword, content] = member;
    if ((keyword == "$anchor" || keyword == "$dynamicAnchor") && content.is_string()) {
      names_.try_emplace(uri + '#' + content.as_string(), node);
      if (keyword == "$dynamicAnchor") ++dynamic_anchor_counts_[content.as_string()];
    } else if (keyword == "$recursiveAnchor" && content == true) {
      ++dynamic_anchor_counts_[""];
    } else if (maps_names_to_schemas(keyword) && content.is_object()) {
      const NodeId map = child(node, member);
      for (const json::Member& entry : content.as_object()) index(child(map, entry), uri);
    } else if (!holds_data(keyword) && (content.is_object() || content.is_array())) {
      index(child(node, member), uri);
    }
  }
}

std::optional<NodeId> Document::named(const std::string& uri) {
  if (names_.empty()) index(root, "");
  const auto found = names_.find(uri);
  return found == names_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<NodeId> Document::follow_pointer(NodeId from, std::string_view pointer) {
  std::optional<NodeId> node = from;
  while (node && !pointer.empty()) {
    const std::size_t end = std::min(pointer.find('/', 1), pointer.size());
    const std::string key =
        replace_all(replace_all(std::string(pointer.substr(1, end - 1)), "~1", "/"), "~0", "~");
    pointer.remove_prefix(end);
    if (!value(*node).is_array()) {
      node = find(*node, key);
      continue;
    }
    const json::Array& items = value(*node).as_array();
    std::size_t index = items.size();
    const auto read = std::from_chars(key.data(), key.data() + key.size(), index);
    if (read.ptr != key.data() + key.size() || index >= items.size()) return std::nullopt;
    node = child(*node, items[index]);
  }
  return node;
}

std::optional<NodeId> Document::find_target(NodeId node, const std::string& reference) {
  const std::string fragment = percent_decode(fragment_of(reference));
  const bool is_pointer = fragment.empty() || fragment.front() == '/';
  if (is_pointer && before_fragment(reference).empty()) {
    NodeId resource = node;
    while (resource != root && before_fragment(declared_id(resource)).empty()) {
      resource = nodes_[resource].parent;
      budget_->spend(value(resource).is_object() ? value(resource).as_object().size() / 8 : 0);
    }
    // Generators put an id on every subschema, and still mean the whole file by `#`.
    const std::optional<NodeId> target = follow_pointer(resource, fragment);
    return target ? target : follow_pointer(root, fragment);
  }
  const std::string uri = resolve_uri(base_uri(node), before_fragment(reference));
  if (!is_pointer) return named(uri + '#' + fragment);
  const std::optional<NodeId> resource = named(uri);
  return resource ? follow_pointer(*resource, fragment) : std::nullopt;
}

NodeId Document::resolve(NodeId node, std::string_view keyword, const std::string& reference) {
  budget_->spend(reference.size() / 4);
  const std::optional<NodeId> target = find_target(node, reference);
  if (!target) {
    refuse(node, keyword,
           fmt::format("'{}' is not in this schema, and other documents are never fetched",
                       reference));
  }
  if (keyword == "$ref") return *target;
  const std::string anchor(fragment_of(reference));
  const bool is_dynamic = keyword == "$dynamicRef" ? value(*target)["$dynamicAnchor"] == anchor
                                                   : value(*target)["$recursiveAnchor"] == true;
  if (names_.empty()) index(root, "");
  if (is_dynamic && dynamic_anchor_counts_[anchor] > 1) {
    refuse(node, keyword, "several anchors could be its target; use '$ref'");
  }
  return *target;
}

}  // namespace troupe::grammar
