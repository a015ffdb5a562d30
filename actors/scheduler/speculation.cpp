// Which rows carry guesses, and how many: those whose chance of saving time outweighs their price.

#include <algorithm>
#include <limits>
#include <queue>

#include "actors/scheduler/scheduler.hpp"

namespace troupe {
namespace {

constexpr int max_guesses = 32;
// The chances and the prices are estimates, so a guess must promise more than it costs.
constexpr double required_return = 1.2;
constexpr double min_chance = 0.1;
// Beside other streams, guesses may lengthen even a step that is over its target by this share.
constexpr double min_guess_share = 0.25;

bool may_guess(const Sequence& sequence) {
  return sequence.state == Sequence::State::running && !sequence.forces_next &&
         sequence.drafts.empty() && sequence.generated() > 0;
}

/// One more guess for a bet.
struct Offer {
  double chance = 0;  // That it and all before it are right.
  std::size_t bet = 0;
  Drafter::Match match;

  bool operator<(const Offer& other) const { return chance < other.chance; }
};

}  // namespace

// A guess needs the token before it, so a row with guesses cannot run ahead.
bool Scheduler::guesses_repay_waiting() const {
  std::vector<Bet> bets;
  Work work;
  int streams = 0;
  for (Sequence* sequence : running_) {
    if (sequence->samples_in_flight == 0) continue;
    ++streams;
    work = work + Work::of_row(sequence->scheduled, 1, 1);
    if (!may_guess(*sequence)) continue;
    bets.push_back({.sequence = sequence,
                    .position = sequence->scheduled + 1,
                    .unseen = 1,
                    .limit = sequence->token_limit() - 2});
  }
  // The device would idle twice: before the step with the guesses, and after it.
  return size_bets(bets, work, streams) > 2 * turnaround_seconds_;
}

void Scheduler::plan_guesses(NextStep& step) {
  std::vector<Bet> bets;
  bool next_step_waits = config_.capacity.steps_in_flight == 1;
  for (std::size_t index = 0; index < step.plan.rows.size(); ++index) {
    const PlanRow& row = step.plan.rows[index];
    Sequence* sequence = step.flight.rows[index].sequence;
    next_step_waits |= sequence->spec.may_jump;
    if (!row.samples || row.tokens.empty() || !may_guess(*sequence)) continue;
    bets.push_back({.sequence = sequence,
                    .row = index,
                    .position = sequence->scheduled,
                    .limit = sequence->token_limit() - 1});
  }
  const double saved = size_bets(bets, step.flight.work, static_cast<int>(step.plan.rows.size()));
  if (saved <= (next_step_waits ? 0 : turnaround_seconds_)) return;

  std::vector<TokenId> guesses;
  for (const Bet& bet : bets) {
    if (bet.count == 0) continue;
    Sequence& sequence = *bet.sequence;
    const Drafter::Match match = sequence.drafter.best_match(hit_rates_);
    guesses.clear();
    for (int ahead = 0; ahead < bet.count; ++ahead) {
      guesses.push_back(Drafter::guess(match, ahead, sequence.tokens));
    }
    PlanRow& row = step.plan.rows[bet.row];
    RowInFlight& flight = step.flight.rows[bet.row];
    flight.guess_count = add_drafts(step, sequence, row, guesses);
    sequence.guesses_in_flight += flight.guess_count;
    sequence.scheduled = flight.end_position += flight.guess_count;
    row.pages.assign(sequence.pages.begin(),
                     sequence.pages.begin() + pages_for(flight.end_position));
    const Work work = Work::of_row(row.first_position, row.size(), row.output_count);
    step.flight.work = step.flight.work - flight.work + work;
    flight.work = work;
  }
}

// Adds the likeliest guess for as long as that raises the step's expected tokens per second.
// Returns the seconds that the guesses are expected to save.
double Scheduler::size_bets(std::vector<Bet>& bets, const Work& work, int streams) const {
  std::priority_queue<Offer> offers;
  const auto offer_next = [&](Offer offer) {
    const Bet& bet = bets[offer.bet];
    const Sequence& sequence = *bet.sequence;
    const int ahead = bet.unseen + bet.count;
    offer.chance *= sequence.drafter.chance(offer.match, ahead, hit_rates_);
    if (bet.count >= std::min(bet.limit, max_guesses) || offer.chance < min_chance) return;
    // Nothing follows a stop token, so to guess one saves nothing.
    const TokenId guess = Drafter::guess(offer.match, ahead, sequence.tokens);
    if (std::ranges::count(sequence.spec.sampling.stop_ids, guess) == 0) offers.push(offer);
  };
  for (std::size_t index = 0; index < bets.size(); ++index) {
    const Drafter& drafter = bets[index].sequence->drafter;
    const Drafter::Match match = drafter.best_match(hit_rates_);
    offer_next({bets[index].unseen > 0 ? drafter.chance(match, 0, hit_rates_) : 1, index, match});
  }
  if (offers.empty()) return 0;

  const double plain_seconds = costs_.step_seconds(work);
  const double limit_seconds = guess_limit_seconds(plain_seconds, streams);
  double seconds = plain_seconds;
  double tokens = streams;
  int room = config_.capacity.max_step_tokens - static_cast<int>(work.tokens);
  if (has_prompts_to_read()) room /= 2;
  for (; room > 0 && !offers.empty(); --room) {
    const Offer offer = offers.top();
    offers.pop();
    Bet& bet = bets[offer.bet];
    const double price = costs_.added_seconds({1, 1, 1, bet.position + bet.count + 1.0});
    if (offer.chance * seconds < required_return * price * tokens) continue;
    if (seconds + price > limit_seconds) break;
    seconds += price;
    tokens += offer.chance;
    ++bet.count;
    offer_next(offer);
  }
  return tokens / streams * plain_seconds - seconds;
}

bool Scheduler::has_prompts_to_read() const {
  return std::ranges::any_of(running_, &Sequence::is_reading) ||
         (!waiting_.empty() && std::ssize(running_) < config_.max_num_seqs);
}

// A lone stream only gains by its guesses. Other streams wait for them, and prompts lose the time.
double Scheduler::guess_limit_seconds(double step_seconds, int streams) const {
  const bool has_prompts = has_prompts_to_read();
  if (streams == 1 && !has_prompts) return std::numeric_limits<double>::infinity();
  const double spare = config_.tpot_target_ms / 1000 - step_seconds;
  return step_seconds + std::max(min_guess_share * step_seconds, has_prompts ? spare / 2 : spare);
}

}  // namespace troupe
