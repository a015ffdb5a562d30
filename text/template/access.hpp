#pragma once

#include "text/template/value.hpp"

// Looking inside values.
namespace troupe::jinja {

/// `subject.name`: a method if there is one, else a member, else undefined.
Value get_attribute(const Value& subject, const Text& name);

/// `subject[key]`: an item if there is one, else a method, else undefined.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:stride]`; none stands for a bound left out.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& stride);

/// A list of what a loop would visit. Uses a generator up.
Value iterate(const Value& subject);

/// A mapping's members as tuples of key and value.
Items pairs_of(const Dict& dict);

std::int64_t length(const Value& subject);

}  // namespace troupe::jinja
