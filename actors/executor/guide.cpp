#include "actors/executor/guide.hpp"

#include <algorithm>

#include "actors/check.hpp"

namespace troupe {
namespace {

// Always the same, since where a long text is cut may change how the rest of it is tokenized.
constexpr int forced_lookahead = 256;

bool is_empty_mask(TokenMask mask) {
  return std::ranges::all_of(mask, [](std::uint64_t word) { return word == 0; });
}

std::uint64_t bit_of(TokenId token) {
  return std::uint64_t{1} << token % 64;
}

}  // namespace

Guide::Guide(grammar::MaskCache& cache, std::shared_ptr<const grammar::Grammar> grammar)
    : matcher_(cache, std::move(grammar)) {
  find_forced();
}

void Guide::prepare(const PlanRow& row, const SamplerState& sampler, grammar::MaskWords mask,
                    std::int64_t& budget, RowResult& result) {
  mask_ = {};
  if (std::ssize(forced_) > row.draft_count || matcher_.must_end()) return;
  const grammar::MaskStatus status = matcher_.fill_mask(mask, budget);
  if (status == grammar::MaskStatus::over_budget) {
    result.sat_out = true;
  } else if (status == grammar::MaskStatus::too_large) {
    result.fail(Fault::mask_too_large);
  } else if (!is_empty_mask(mask)) {
    const SamplingSpec& spec = sampler.spec();
    may_stop_ = matcher_.can_end() && sampler.generated() + row.draft_count >= spec.min_tokens;
    apply_stop_ids(spec, mask);
    mask_ = mask;
  } else if (matcher_.can_end()) {
    result.end = SequenceEnd::grammar_complete;
  } else {
    result.fail(Fault::unspellable);
  }
}

// A stop id that the grammar cannot do without stays, as ordinary text.
void Guide::apply_stop_ids(const SamplingSpec& spec, grammar::MaskWords mask) const {
  if (may_stop_) {
    for (const TokenId id : spec.stop_ids) mask[id / 64] |= bit_of(id);
    return;
  }
  std::vector<TokenId> removed;
  for (const TokenId id : spec.stop_ids) {
    if (allows(mask, id)) removed.push_back(id);
    mask[id / 64] &= ~bit_of(id);
  }
  if (removed.empty() || !is_empty_mask(mask)) return;
  for (const TokenId id : removed) mask[id / 64] |= bit_of(id);
}

// A forced token's logprob needs the output before it, so then the row holds them as drafts.
void Guide::add_jobs(const PlanRow& row, int last_output, SamplerState& sampler,
                     std::vector<SampleJob>& jobs) {
  if (sampler.spec().top_logprobs) {
    for (int output = last_output - row.draft_count; output <= last_output && !forced_.empty();
         ++output) {
      jobs.push_back(sampler.score_job(output, take_forced(sampler)));
    }
  }
  if (mask_.empty()) return;
  SampleJob& job = jobs.emplace_back(sampler.pick_job(last_output));
  job.banned = {};  // The mask has seen to `min_tokens`.
  job.allowed = mask_;
}

void Guide::finish(const PlanRow& row, SamplerState& sampler, RowResult& result) {
  for (SampledToken& token : result.tokens) token.forced = true;
  if (!mask_.empty()) follow_pick(sampler, result);
  if (result.end) return;
  find_forced();

  // The last tokens of an output are never computed.
  const bool ends_after_forced = matcher_.must_end();
  const auto count = static_cast<int>(forced_.size());
  if (sampler.spec().top_logprobs) {
    const int drafts = std::clamp(count - ends_after_forced, 0, max_forced_per_step);
    result.drafts.assign(forced_.begin(), forced_.begin() + drafts);
  } else {
    const int room = row.token_limit - static_cast<int>(result.tokens.size());
    for (int left = std::min({count, room, ends_after_forced ? count : max_forced_per_step});
         left > 0; --left) {
      result.tokens.push_back({.token = take_forced(sampler), .forced = true});
    }
  }
  if (forced_.empty() && ends_after_forced) result.end = SequenceEnd::grammar_complete;
  find_forced();
}

void Guide::follow_pick(SamplerState& sampler, RowResult& result) {
  SampledToken& picked = result.tokens.back();
  picked.forced = false;
  sampler.accept(picked.token);
  if (may_stop_ && std::ranges::count(sampler.spec().stop_ids, picked.token) > 0) {
    result.end = SequenceEnd::stop_token;
    return;
  }
  // It accepts what its mask allows. Should a client's grammar ever show otherwise, only that
  // request may suffer.
  if (!matcher_.accept(picked.token)) return result.fail(Fault::matcher_failed);
  may_force_more_ = true;
}

void Guide::find_forced() {
  while (may_force_more_ && std::ssize(forced_) <= max_forced_per_step) {
    const std::vector<TokenId> tokens = matcher_.forced_tokens(forced_lookahead);
    for (const TokenId token : tokens) {
      check(matcher_.accept(token), "the matcher accepts what it forces");
      forced_.push_back(token);
    }
    may_force_more_ = tokens.size() == forced_lookahead;
  }
}

TokenId Guide::take_forced(SamplerState& sampler) {
  const TokenId token = forced_.front();
  forced_.pop_front();
  sampler.accept(token);
  return token;
}

}  // namespace troupe
