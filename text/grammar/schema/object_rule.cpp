#include "text/grammar/schema/object_rule.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

class ObjectRule final : public Rule {
 public:
  ObjectRule(ObjectLayout layout, const Punctuation& punctuation)
      : layout_(std::move(layout)),
        named_(static_cast<std::uint32_t>(layout_.named.size())),
        needed_from_(named_ + 2, layout_.needed_other.empty() ? 0 : 1),
        punctuation_(punctuation) {
    needed_from_[named_ + 1] = 0;
    for (std::uint32_t index = named_; index-- > 0;) {
      needed_from_[index] = needed_from_[index + 1] + (layout_.named[index].required ? 1 : 0);
    }
  }

  bool moves(Position position, std::vector<Move>& out) const override {
    const Place place = Place::unpack(position);
    switch (place.phase) {
      case before_bracket:
        out.push_back({punctuation_.object.open, after_bracket});
        break;
      case first_key:
        if (may_close(place)) out.push_back({punctuation_.object.close_empty, closed});
        [[fallthrough]];
      case later_key:
        for_each_key(place, [&](const Place& key) {
          out.push_back({member(key).key, key.pack(member(key).key_has_colon ? value : colon)});
          return true;
        });
        break;
      case colon:
        out.push_back({punctuation_.colon, place.pack(value)});
        break;
      case value:
        out.push_back({member(place).value, after_member(place).pack(after_value)});
        break;
      case after_value:
        if (may_close(place)) out.push_back({punctuation_.object.close, closed});
        for_each_key(place, [&](const Place&) {
          out.push_back({punctuation_.comma, place.pack(later_key)});
          return false;
        });
        break;
      case closed:
        return true;
    }
    return false;
  }

  bool is_distinct() const override { return layout_.distinct; }

  std::size_t bytes() const override {
    const std::size_t members =
        layout_.named.capacity() + layout_.others.capacity() + layout_.needed_other.capacity();
    return sizeof(*this) + members * (sizeof(ObjectLayout::Member) + sizeof(std::uint32_t));
  }

 private:
  enum Phase {
    before_bracket,
    first_key = after_bracket,
    later_key,
    colon,
    value,
    after_value,
    closed
  };

  struct Place {
    Phase phase = before_bracket;
    /// The first named property that may still come. One past them, a needed other key is still
    /// to come; two past, it is not.
    std::uint32_t index = 0;
    std::uint32_t other = 0;  // In a member that is not named, one more than which choice it is.
    std::uint32_t count = 0;

    static Place unpack(Position bits) {
      return {static_cast<Phase>(bits & 7), static_cast<std::uint32_t>(bits >> 3 & 0x1FFFFF),
              static_cast<std::uint32_t>(bits >> 24 & 0xFFF),
              static_cast<std::uint32_t>(bits >> 36)};
    }
    Position pack(Phase next) const {
      return Position{count} << 36 | Position{other} << 24 | index << 3 | next;
    }
  };

  const std::vector<ObjectLayout::Member>& others(const Place& place) const {
    return place.index == named_ && needed_from_[named_] > 0 ? layout_.needed_other
                                                             : layout_.others;
  }

  const ObjectLayout::Member& member(const Place& place) const {
    return place.other == 0 ? layout_.named[place.index] : others(place)[place.other - 1];
  }

  Place after_member(Place place) const {
    const Counts& counts = layout_.counts;
    place.count = counts.max == unlimited ? std::min(place.count + 1, counts.min) : place.count + 1;
    if (place.other == 0 || place.index == named_) ++place.index;
    place.other = 0;
    return place;
  }

  bool may_close(const Place& place) const {
    return needed_from_[place.index] == 0 && place.count >= layout_.counts.min;
  }

  /// Visits the members that may come next, while `visit` returns true.
  template <class Visit>
  void for_each_key(const Place& from, Visit visit) const {
    const Counts& counts = layout_.counts;
    const auto enough_from = [&](std::uint32_t first) {
      return std::uint64_t{from.count} + (named_ - std::min(first, named_)) + layout_.other_keys >=
             counts.min;
    };
    Place key = from;
    for (; key.index < named_; ++key.index) {
      if (!enough_from(key.index)) return;
      if (from.count + 1 + needed_from_[key.index + 1] <= counts.max && !visit(key)) return;
      if (layout_.named[key.index].required) break;
    }
    if (layout_.others_last) {
      if (key.index < named_ || from.count >= counts.max || !enough_from(key.index)) return;
    } else {
      key.index = from.index;  // So that it shuts out no optional property.
      if (key.index < layout_.others_from || from.count + 1 + needed_from_[key.index] > counts.max)
        return;
    }
    for (key.other = 1; key.other <= others(key).size(); ++key.other) {
      if (!visit(key)) return;
    }
  }

  ObjectLayout layout_;
  std::uint32_t named_;
  std::vector<std::uint32_t> needed_from_;  // How many members must still come.
  Punctuation punctuation_;
};

}  // namespace

std::unique_ptr<Rule> object_rule(ObjectLayout layout, const Punctuation& punctuation) {
  return std::make_unique<ObjectRule>(std::move(layout), punctuation);
}

}  // namespace troupe::grammar
