#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "actors/scheduler/drafter.hpp"
#include "actors/scheduler/page_pool.hpp"
#include "actors/step.hpp"
#include "metrics/timeline.hpp"

namespace troupe {

/// One choice of a request, checked and tokenized. It fits an empty pool.
struct SequenceSpec {
  SequenceId id = 0;      // Rises with arrival.
  int sibling_index = 0;  // Among its request's sequences, whose ids are consecutive.
  std::vector<TokenId> prompt;
  int max_tokens = 0;
  SamplingSpec sampling;
  bool score_prompt = false;
  bool may_jump = false;  // A row may bring forced tokens, or sit out.
  int priority = 0;
  std::string cache_salt;
  std::optional<int> credit;  // Tokens that it may run ahead of its reader; none for no limit.
  Timeline timeline;
};

/// Where a sequence's time and tokens went so far.
struct SequenceAccount {
  Timeline timeline;
  std::optional<TimePoint> first_step_at;
  int cached_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  int preemptions = 0;
};

/// What a sequence gained in a step. None follows the one with `end`.
struct SequenceUpdate {
  SequenceId id = 0;
  std::vector<SampledToken> tokens;
  std::vector<SampledToken> prompt_scores;  // All of them, in the first update.
  std::optional<SequenceEnd> end;
  Fault fault = Fault::nothing_to_pick;
  SequenceAccount account;
};

/// The scheduler's state of a sequence: `computed <= scheduled`, and a step's work is to close
/// the gap up to `known()`.
struct Sequence {
  enum class State {
    waiting,   // Holds no pages.
    running,   // Holds pages, and gets rows.
    draining,  // Ended or preempted; holds its pages until its rows in flight return.
  };

  SequenceSpec spec;
  SequenceAccount account;
  /// Its request's sequences wait alike, so until it is first admitted, this is its account.
  std::shared_ptr<SequenceAccount> shared_account;
  bool has_own_account = false;
  State state = State::waiting;
  bool started = false;  // The executor knows it.
  bool ended = false;

  std::vector<TokenId> tokens;  // The prompt, then the output.
  std::vector<TokenId> drafts;
  bool forces_next = false;
  Drafter drafter;
  std::vector<SampledToken> prompt_scores;
  int computed = 0;
  int scheduled = 0;
  int read_until = 0;  // Rows before this position are chunks of a prompt, old or new.
  int lost_until = 0;  // Rows before this position repeat work that a preemption undid.
  int rows_in_flight = 0;
  int samples_in_flight = 0;
  int guesses_in_flight = 0;
  std::optional<int> uncached_tokens;  // While it waits: as last looked up.
  std::optional<TimePoint> last_token_at;

  std::vector<PageId> pages;
  int published_pages = 0;
  PrefixId prefix = empty_prefix;  // Of the published pages.

  int known() const { return static_cast<int>(tokens.size()); }
  int prompt_size() const { return static_cast<int>(spec.prompt.size()); }
  int generated() const { return known() - prompt_size(); }
  SequenceId request() const { return spec.id - spec.sibling_index; }
  bool is_reading() const { return scheduled < read_until; }
  bool is_stalled() const { return spec.credit && *spec.credit <= 0; }

  void take_own_account() {
    if (!std::exchange(has_own_account, true)) account = *shared_account;
  }

  /// The most tokens that it can take from one row. A row that samples always brings one.
  int token_limit() const {
    return std::max(1,
                    std::min(spec.max_tokens - generated(), spec.credit.value_or(spec.max_tokens)));
  }

  /// The position whose output scores the next prompt token, if one is left to score.
  std::optional<int> first_unscored() const {
    const int scored = static_cast<int>(prompt_scores.size());
    if (!spec.score_prompt || generated() > 0 || scored == prompt_size()) return std::nullopt;
    return scored - 1;
  }

  /// A row of the next `count` known tokens.
  PlanRow next_row(int count) const {
    const int end = scheduled + count;
    PlanRow row{.tokens = {tokens.begin() + scheduled, tokens.begin() + end},
                .samples = end == known() && spec.max_tokens > 0};
    row.output_count = row.samples;
    if (const auto unscored = first_unscored(); unscored && *unscored < end) {
      const int from = std::max(scheduled, *unscored);
      row.output_count = end - from;
      row.scored.assign(tokens.begin() + from + 1,
                        tokens.begin() + std::min(end + 1, prompt_size()));
    }
    return row;
  }

  PageContent page_content(int page, int page_tokens, PrefixId before) const {
    const auto first = static_cast<std::size_t>(page) * page_tokens;
    return {before, std::span(tokens).subspan(first, page_tokens), spec.cache_salt};
  }
};

/// Lower priority values first, then by arrival.
struct ServedBefore {
  bool operator()(const Sequence* left, const Sequence* right) const {
    return std::pair(left->spec.priority, left->spec.id) <
           std::pair(right->spec.priority, right->spec.id);
  }
};

}  // namespace troupe
