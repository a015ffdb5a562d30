#include "metrics/notes.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe {
namespace {

using namespace std::chrono_literals;

// A wait is worth a sentence when a person would notice it, and removing it would matter.
constexpr Duration noticeable_wait = 250ms;
constexpr double notable_share = 0.2;
// The request's own work is worth one only when it is most of a long reply.
constexpr Duration long_work = 1s;
constexpr double dominant_share = 0.5;
constexpr double memory_bound_share = 0.6;
constexpr int notable_guesses = 32;

bool took(const Timings& timings, Phase phase, Duration at_least, double share) {
  return timings.phases[phase] >= at_least &&
         to_seconds(timings.phases[phase]) >= share * to_seconds(timings.total);
}

std::string spent(const Timings& timings, Phase phase) {
  const double ms = to_ms(timings.phases[phase]);
  const std::string time =
      ms < 1000 ? fmt::format("{:.0f} ms", ms) : fmt::format("{:.1f} s", ms / 1000);
  return fmt::format("{} ({:.0f}% of the total)", time, 100 * ms / to_ms(timings.total));
}

void note_ending(const ChoiceFacts& facts, std::vector<Note>& notes) {
  if (facts.early_end_probability) {
    const char* remedy =
        facts.raw_prompt_for_chat_model
            ? "This is a chat model and it got a raw prompt, without its template: use "
              "/v1/chat/completions, or set min_tokens."
            : "Set min_tokens to make it go on, or reword the prompt so that it asks for more.";
    notes.push_back({"early_eos", fmt::format("The model ended before writing any text; it gave "
                                              "its end token a probability of {:.3g}%. {}",
                                              100 * *facts.early_end_probability, remedy)});
  }
  const char* incomplete =
      facts.constrained ? ", so it is incomplete and may not fit its schema or grammar" : "";
  if (facts.cut_by == ChoiceFacts::Limit::max_tokens) {
    notes.push_back({"truncated", fmt::format("The reply was cut at the request's token limit of "
                                              "{}{}. Raise max_tokens (max_output_tokens on "
                                              "/v1/responses) to let it finish.",
                                              facts.generated_tokens, incomplete)});
  }
  if (facts.cut_by == ChoiceFacts::Limit::context) {
    notes.push_back(
        {"truncated", fmt::format("The reply was cut because the context of {} tokens is full{}. "
                                  "Shorten the prompt, or raise --max-model-len and "
                                  "--kv-cache-tokens if the model allows.",
                                  facts.context_tokens, incomplete)});
  }
}

void note_waits(const Timings& timings, const ChoiceFacts& facts, std::vector<Note>& notes) {
  const auto notable = [&](Phase phase) {
    return took(timings, phase, noticeable_wait, notable_share);
  };
  if (notable(Phase::grammar)) {
    notes.push_back(
        {"slow_grammar",
         fmt::format("Compiling its grammar and finding the allowed tokens took {}. Both are "
                     "cached, so the same schema is quicker next time; if it is not, make it "
                     "simpler or raise --grammar-cache-mb.",
                     spent(timings, Phase::grammar))});
  }
  if (notable(Phase::queue)) {
    notes.push_back(
        {"queued", fmt::format("It waited {} behind other requests: for their prompts, or for "
                               "room. Send fewer at once, give it a lower priority value, or raise "
                               "--max-num-seqs and --kv-cache-tokens if either is full.",
                               spent(timings, Phase::queue))});
  }
  if (notable(Phase::interference)) {
    notes.push_back({"interference",
                     fmt::format("Other requests' prompts took {} of its steps. A lower "
                                 "--tpot-target-ms keeps streams faster, and reads prompts slower.",
                                 spent(timings, Phase::interference))});
  }
  if (facts.preemptions > 0 || notable(Phase::preempted)) {
    notes.push_back(
        {"preempted", fmt::format("It had to give way to other requests, which cost {}. Raise "
                                  "--kv-cache-tokens or --max-num-seqs, whichever was full.",
                                  spent(timings, Phase::preempted))});
  }
  if (notable(Phase::client)) {
    notes.push_back({"slow_client",
                     fmt::format("Generation paused for {} because the stream was not being read. "
                                 "Read it as it arrives, and check any proxy in between.",
                                 spent(timings, Phase::client))});
  }
}

void note_long_prompt(const Timings& timings, const ChoiceFacts& facts, std::vector<Note>& notes) {
  if (!took(timings, Phase::prefill, long_work, dominant_share)) return;
  notes.push_back(
      {"long_prompt",
       fmt::format("Reading the prompt took {}: {} tokens, of which {} were cached. Shorten it, "
                   "or put what requests share first, so that the prefix cache can reuse it.",
                   spent(timings, Phase::prefill), facts.prompt_tokens, timings.cached_tokens)});
}

void note_guesses(const Timings& timings, const ChoiceFacts& facts, std::vector<Note>& notes) {
  const int right = timings.accepted_tokens;
  if (right < notable_guesses || right < notable_share * facts.generated_tokens) return;
  notes.push_back(
      {"speculated",
       fmt::format("{} of its {} tokens were guessed from earlier text and took no step of their "
                   "own; {} guesses were wrong. New text comes slower: --speculate off shows that "
                   "speed.",
                   right, facts.generated_tokens, timings.drafted_tokens - right)});
}

void note_memory_bound(const Timings& timings, const ChoiceFacts& facts, std::vector<Note>& notes) {
  if (facts.read_bytes_per_second <= 0) return;
  if (!took(timings, Phase::decode, long_work, dominant_share)) return;
  const int steps = facts.generated_tokens - 1 - timings.forced_tokens - timings.accepted_tokens;
  const double rate = facts.bytes_per_token * steps / to_seconds(timings.phases[Phase::decode]);
  // A machine that was busy at start-up measured low, and this reply is the better measurement.
  const double machine_rate = std::max(rate, facts.read_bytes_per_second);
  const double share = rate / machine_rate;
  if (share < memory_bound_share) return;
  notes.push_back(
      {"memory_bound",
       fmt::format("Each token reads {:.0f} MB, at {:.0f}% of this machine's measured {:.1f} GB/s. "
                   "Only {}, or sending requests together, will help much.",
                   facts.bytes_per_token / 1e6, 100 * share, machine_rate / 1e9,
                   facts.quantised ? "a smaller model" : "quantising (--quant q8)")});
}

}  // namespace

std::vector<Note> derive_notes(const Timings& timings, const ChoiceFacts& facts) {
  std::vector<Note> notes;
  note_ending(facts, notes);
  note_waits(timings, facts, notes);
  note_long_prompt(timings, facts, notes);
  note_guesses(timings, facts, notes);
  note_memory_bound(timings, facts, notes);
  return notes;
}

}  // namespace troupe
