#include "text/grammar/schema/object_rule.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

class ObjectRule final : public Rule {
 public:
  ObjectRule(ObjectLayout layout, const Punctuation& punctuation)
      : members_(std::move(layout.named)),
        named_(static_cast<std::uint32_t>(members_.size())),
        first_later_(named_ + static_cast<std::uint32_t>(layout.first_other.size())),
        needed_from_(named_ + 2, layout.needs_other ? 1 : 0),
        other_keys_(layout.other_keys),
        distinct_(layout.distinct),
        counts_(layout.counts),
        punctuation_(punctuation) {
    needed_from_[named_ + 1] = 0;
    for (std::uint32_t index = named_; index-- > 0;) {
      needed_from_[index] = needed_from_[index + 1] + (members_[index].required ? 1 : 0);
    }
    members_.insert(members_.end(), layout.first_other.begin(), layout.first_other.end());
    members_.insert(members_.end(), layout.later_other.begin(), layout.later_other.end());
  }

  bool moves(Position position, std::vector<Move>& out) const override {
    const auto phase = static_cast<Phase>(position & 7);
    const auto index = static_cast<std::uint32_t>(position) >> 3;
    const auto count = static_cast<std::uint32_t>(position >> 32);
    switch (phase) {
      case before_bracket:
        out.push_back({punctuation_.object.open, after_bracket});
        break;
      case first_key:
        if (may_close(0, 0)) out.push_back({punctuation_.object.close_empty, closed});
        [[fallthrough]];
      case later_key:
        for_each_key(index, count, [&](std::uint32_t member) {
          const Phase next = members_[member].key_has_colon ? value : colon;
          out.push_back({members_[member].key, at(next, member, count)});
          return true;
        });
        break;
      case colon:
        out.push_back({punctuation_.colon, at(value, index, count)});
        break;
      case value:
        out.push_back(
            {members_[index].value, at(after_value, std::min(index, named_) + 1, one_more(count))});
        break;
      case after_value:
        if (may_close(index, count)) out.push_back({punctuation_.object.close, closed});
        for_each_key(index, count, [&](std::uint32_t) {
          out.push_back({punctuation_.comma, at(later_key, index, count)});
          return false;
        });
        break;
      case closed:
        return true;
    }
    return false;
  }

  bool is_distinct() const override { return distinct_; }

  std::size_t bytes() const override {
    return sizeof(*this) + members_.capacity() * sizeof(members_[0]) + 4 * needed_from_.capacity();
  }

 private:
  // Before a key, the index is the first named property that may still come, or `named_ + 1` once
  // another key has. After a key, it is that member.
  enum Phase {
    before_bracket,
    first_key = after_bracket,
    later_key,
    colon,
    value,
    after_value,
    closed
  };

  static Position at(Phase phase, std::uint32_t index, std::uint32_t count) {
    return Position{count} << 32 | index << 3 | phase;
  }

  std::uint32_t one_more(std::uint32_t count) const {
    return counts_.max == unlimited ? std::min(count + 1, counts_.min) : count + 1;
  }

  bool may_close(std::uint32_t index, std::uint32_t count) const {
    return needed_from_[index] == 0 && count >= counts_.min;
  }

  /// Visits the members that may come next, while `visit` returns true.
  template <class Visit>
  void for_each_key(std::uint32_t index, std::uint32_t count, Visit visit) const {
    const auto enough_from = [&](std::uint32_t first) {
      return std::uint64_t{count} + (named_ - std::min(first, named_)) + other_keys_ >= counts_.min;
    };
    for (; index < named_; ++index) {
      if (!enough_from(index)) return;
      if (count + 1 + needed_from_[index + 1] <= counts_.max && !visit(index)) return;
      if (members_[index].required) return;
    }
    if (count >= counts_.max || !enough_from(index)) return;
    const bool is_first = index == named_;
    const std::size_t end = is_first ? first_later_ : members_.size();
    for (std::uint32_t member = is_first ? named_ : first_later_; member < end; ++member) {
      if (!visit(member)) return;
    }
  }

  std::vector<ObjectLayout::Member> members_;
  std::uint32_t named_;
  std::uint32_t first_later_;
  std::vector<std::uint32_t> needed_from_;  // How many members must still come.
  std::uint32_t other_keys_;
  bool distinct_;
  Counts counts_;
  Punctuation punctuation_;
};

}  // namespace

std::unique_ptr<Rule> object_rule(ObjectLayout layout, const Punctuation& punctuation) {
  return std::make_unique<ObjectRule>(std::move(layout), punctuation);
}

}  // namespace troupe::grammar
