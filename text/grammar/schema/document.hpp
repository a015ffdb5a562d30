#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/refusal.hpp"
#include "text/json/value.hpp"

namespace troupe::grammar {

using NodeId = std::uint32_t;

/// A refusal that already says where in the schema its cause is.
class PlacedRefusal : public Refusal {
 public:
  using Refusal::Refusal;
};

/// A schema's values by number, with their paths and the targets of their references.
class Document {
 public:
  static constexpr NodeId root = 0;

  /// The value must outlive this object.
  Document(const json::Value& schema, CompileBudget& budget);

  const json::Value& value(NodeId node) const { return *nodes_[node].value; }
  /// `member` and `item` are part of the parent's value.
  NodeId child(NodeId parent, const json::Member& member);
  NodeId child(NodeId parent, const json::Value& item);
  /// Unlike `Value::operator[]`, tells a null member from an absent one.
  std::optional<NodeId> find(NodeId parent, std::string_view key);

  /// As a JSON pointer after `#`.
  std::string path(NodeId node) const;
  [[noreturn]] void refuse(NodeId node, std::string_view keyword, std::string_view reason) const;

  /// 3, 4, 6 or 7; any later draft, or none, is 2020.
  int draft() const { return draft_; }

  /// The target of a `$ref`, `$dynamicRef` or `$recursiveRef` of the node. Throws Refusal.
  NodeId resolve(NodeId node, std::string_view keyword, const std::string& reference);

 private:
  struct Node {
    const json::Value* value;
    NodeId parent;
    const std::string* key;  // Null for an item of an array.
  };

  NodeId add(NodeId parent, const json::Value& value, const std::string* key);
  std::string_view declared_id(NodeId node) const;
  std::string base_uri(NodeId node) const;
  void index(NodeId node, const std::string& outer_uri);
  std::optional<NodeId> named(const std::string& uri);
  std::optional<NodeId> follow_pointer(NodeId from, std::string_view pointer);
  std::optional<NodeId> find_target(NodeId node, const std::string& reference);

  CompileBudget* budget_;
  int draft_;
  std::vector<Node> nodes_;
  std::unordered_map<const json::Value*, NodeId> ids_;
  std::unordered_map<std::string, NodeId> names_;  // Ids and anchors, read on first need.
  std::unordered_map<std::string, int> dynamic_anchor_counts_;
};

}  // namespace troupe::grammar
