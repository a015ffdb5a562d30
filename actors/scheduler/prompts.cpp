// Which prompts a step reads, and how much of each.

#include <algorithm>
#include <limits>
#include <utility>

#include "actors/scheduler/scheduler.hpp"

namespace troupe {
namespace {

// However slow the device, prompts advance this much in a step.
constexpr int min_chunk_beside_streams = 8;
constexpr int min_chunk_alone = 128;
// A step looks this far past the first in line, so that a long queue does not slow it.
constexpr int look_ahead = 32;
// A prompt passes one that has at least this many times as much left to read.
constexpr int passing_ratio = 2;

bool is_running_prompt(const Sequence* sequence) {
  return sequence->state == Sequence::State::running && sequence->is_reading();
}

int tokens_to_read(const Sequence* sequence) {
  return sequence->state == Sequence::State::running ? sequence->known() - sequence->scheduled
                                                     : sequence->uncached_tokens.value_or(0);
}

}  // namespace

// Running and waiting prompts share one order. A sequence is admitted only when the step has time
// left for it, so that it holds no pages idly and finds what those before it have cached.
void Scheduler::plan_prompts(NextStep& step) {
  std::vector<Sequence*> readers;
  std::ranges::copy_if(running_, std::back_inserter(readers), is_running_prompt);
  auto reader = readers.begin();
  Sequence* last_skipped = nullptr;
  int skips = 0;
  bool admitting = true;
  while (true) {
    reader = std::find_if(reader, readers.end(), is_running_prompt);
    Sequence* next = reader == readers.end() ? nullptr : *reader;
    const auto waiter = last_skipped ? waiting_.upper_bound(last_skipped) : waiting_.begin();
    if (admitting && waiter != waiting_.end() && (!next || ServedBefore()(*waiter, next))) {
      next = *waiter;
      ++report_.waiting_examined;
      if (affordable_tokens(step, *next) == 0) return;
      const Admission admission = admit(step, *next);
      if (admission != Admission::admitted) {
        // Nobody passes one that does not fit, or short prompts could starve a long one.
        admitting = admission == Admission::awaits_prefix && ++skips < look_ahead;
        last_skipped = next;
        continue;
      }
    }
    if (!next) return;
    if (affordable_tokens(step, *next) < tokens_to_read(next)) plan_passers(step, *next, admitting);
    if (!plan_chunk(step, *next, std::numeric_limits<int>::max())) return;
  }
}

/// Returns whether the prompt is read to its end.
bool Scheduler::plan_chunk(NextStep& step, Sequence& sequence, int most) {
  const int count = std::min(most, affordable_tokens(step, sequence));
  if (count > 0) add_row(step, sequence, sequence.next_row(count));
  return !sequence.is_reading();
}

// While the first prompt in line takes more than a step, much shorter ones get up to half of what
// it could have. It has its pages already, so they cannot starve it.
void Scheduler::plan_passers(NextStep& step, const Sequence& first, bool admitting) {
  const int until_tokens = step.flight.prompt_tokens + affordable_tokens(step, first) / 2;
  if (until_tokens == step.flight.prompt_tokens) return;
  const double halfway = (costs_.step_seconds(step.flight.work) + step.limit_seconds) / 2;
  const double limit_seconds = std::exchange(step.limit_seconds, halfway);
  for (Sequence* passer : find_passers(first, admitting)) {
    if (passer->state == Sequence::State::waiting) {
      if (!admitting || affordable_tokens(step, *passer) == 0) continue;
      admitting = admit(step, *passer) != Admission::no_room;
    }
    if (!is_running_prompt(passer)) continue;
    plan_chunk(step, *passer, until_tokens - step.flight.prompt_tokens);
    if (step.flight.prompt_tokens == until_tokens || passer->is_reading()) break;
  }
  step.limit_seconds = limit_seconds;
}

/// The shortest first.
std::vector<Sequence*> Scheduler::find_passers(const Sequence& first, bool admitting) {
  std::vector<Sequence*> passers;
  std::ranges::copy_if(running_, std::back_inserter(passers), is_running_prompt);
  auto waiter = waiting_.begin();
  for (int looks = 0; admitting && looks < look_ahead && waiter != waiting_.end(); ++looks) {
    Sequence& sequence = **waiter++;
    ++report_.waiting_examined;
    if (!sequence.uncached_tokens) {
      const int cached_pages = static_cast<int>(find_prefix(sequence).size());
      sequence.uncached_tokens = sequence.known() - cached_pages * config_.capacity.page_tokens;
    }
    passers.push_back(&sequence);
  }
  std::erase_if(passers, [&](const Sequence* other) {
    return other->spec.priority != first.spec.priority ||
           passing_ratio * tokens_to_read(other) > tokens_to_read(&first);
  });
  std::ranges::stable_sort(passers, {}, tokens_to_read);
  return passers;
}

int Scheduler::affordable_tokens(const NextStep& step, const Sequence& sequence) const {
  const int first = sequence.state == Sequence::State::running ? sequence.scheduled : 0;
  int most = std::min(sequence.known() - first, token_room(step));
  const int floor = step.has_streams ? min_chunk_beside_streams : min_chunk_alone;
  int least = std::clamp(floor - step.flight.prompt_tokens, 0, most);
  while (least < most) {
    const int count = (least + most + 1) / 2;
    const Work chunk = Work::of_row(first, count, sequence.first_unscored() ? count : 1);
    if (costs_.step_seconds(step.flight.work + chunk) <= step.limit_seconds) {
      least = count;
    } else {
      most = count - 1;
    }
  }
  return least;
}

}  // namespace troupe
