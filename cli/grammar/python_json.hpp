#pragma once

#include <string>
#include <string_view>
#include <vector>

// JSON as Python reads and writes it. Unlike json::Value, it keeps integers of any size, NaN and
// lone surrogates, so that an instance is tried exactly as its author's tools would write it.
namespace troupe::cli::python {

inline constexpr int max_depth = 1000;

struct Node {
  enum class Kind { scalar, string, array, object };

  Kind kind = Kind::scalar;
  std::string_view source;  // Empty until the whole value has been read.
  std::string text;         // A scalar as Python writes it, or a string without its escapes.
  std::string key;          // Of an object's member.
  std::vector<Node> children;

  /// The member of that name, if this is an object that has one.
  const Node* find(std::string_view name) const;
};

/// `json.loads`. The node points into `text`. Throws json::Error, leaving in `node` what was read.
void loads(std::string_view text, Node& node);

/// `json.dumps(node, ensure_ascii=False)`. A lone surrogate comes out as invalid UTF-8.
std::string dumps(const Node& node);

}  // namespace troupe::cli::python
