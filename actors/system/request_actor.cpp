#include "actors/request/prepare.hpp"
#include "actors/request/reply.hpp"
#include "actors/system/actors.hpp"

namespace troupe {
namespace {

class RequestImpl : public RequestActor::base {
 public:
  RequestImpl(caf::actor_config& config, const Stage* stage, Submission* submission)
      : RequestActor::base(config),
        stage_(*stage),
        request_(std::move(submission->request)),
        sink_(std::move(submission->sink)),
        permit_(std::move(submission->permit)),
        first_sequence_(submission->first_sequence),
        reply_(request_, stage->model) {}

  behavior_type make_behavior() override {
    on_exception(*this, [this](const std::string& cause) {
      end(RequestError{RequestError::Kind::internal, "internal_error", cause});
    });
    start();
    return {
        [this](message::Prepared& prepared) { specify(std::move(prepared)); },
        [this](const message::GrammarReady& ready) { take_grammar(ready.answer); },
        [this](SequenceUpdate& update) { deliver(std::move(update)); },
        [this](message::Cancel) { cancel(); },
        [this](message::Acknowledge read) { acknowledge(read.choice, read.tokens); },
        [this](message::Abort& abort) { end(std::move(abort.error)); },
    };
  }

 private:
  TimePoint now() const { return stage_.options.clock->now(); }

  void start() {
    message::PrepareJob job{
        .prompts = request_.more_prompts,
        .add_special_tokens = request_.add_special_tokens,
        .done = [self = caf::actor_cast<RequestActor>(this)](
                    message::Prepared prepared) { caf::anon_send(self, std::move(prepared)); },
        .wanted = permit_,
        .constraint = std::move(request_.constraint),
        .constraint_after = std::exchange(request_.constraint_after, nullptr)};
    job.prompts.insert(job.prompts.begin(), request_.prompt);
    send(stage_.preparer, std::move(job));
  }

  // The prompts are checked first, so that no grammar is compiled for a request that cannot run.
  void specify(message::Prepared prepared) {
    request_.constraint = std::move(prepared.constraint);
    for (Engine::Tokenized& prompt : prepared.prompts) {
      if (auto* error = std::get_if<RequestError>(&prompt)) return end(std::move(*error));
      auto specified = specify_sequence(request_, std::get<0>(std::move(prompt)), stage_.model);
      if (auto* error = std::get_if<RequestError>(&specified)) return end(std::move(*error));
      prompt_specs_.push_back(std::get<SequenceSpec>(std::move(specified)));
    }
    if (request_.constraint) return order_grammar(std::move(prepared.grammar_key));
    admit();
  }

  // A schema can be large, so the request keeps only the name of its field from here on.
  void order_grammar(std::string key) {
    reply_.await_grammar(now());
    auto name_only = std::make_shared<grammar::Constraint>();
    name_only->field = request_.constraint->field;
    send(stage_.preparer,
         GrammarOrder{.key = std::move(key),
                      .constraint = std::exchange(request_.constraint, std::move(name_only)),
                      .done =
                          [self = caf::actor_cast<RequestActor>(this)](GrammarAnswer answer) {
                            caf::anon_send(self, message::GrammarReady{std::move(answer)});
                          },
                      .wanted = permit_});
    awaits_grammar_ = true;
  }

  void take_grammar(const GrammarAnswer& answer) {
    awaits_grammar_ = false;
    if (const auto* error = std::get_if<RequestError>(&answer)) return end(*error);
    grammar_ = std::get<GrammarLease>(answer);
    for (SequenceSpec& spec : prompt_specs_) spec.sampling.grammar = grammar_->grammar;
    admit();
  }

  void admit() {
    Admitted admitted;
    std::vector<SequenceSpec> specs;
    for (SequenceSpec& spec : std::exchange(prompt_specs_, {})) {
      specs.insert(specs.end(), request_.n, spec);
      admitted.prompts.push_back(std::move(spec.prompt));
    }
    const Timeline timeline = reply_.admit(admitted.prompts, now());
    for (int choice = 0; choice < std::ssize(specs); ++choice) {
      SequenceSpec& spec = specs[choice];
      spec.id = first_sequence_ + choice;
      spec.sibling_index = choice;
      spec.sampling.choice =
          choice % request_.n;  // So a prompt in a list equals that prompt alone.
      spec.timeline = timeline;
      if (request_.paced) spec.credit = stage_.options.stream_credit;
    }
    send(stage_.scheduler, message::AddSequences{std::move(specs)});
    sink_(std::move(admitted));
  }

  void deliver(SequenceUpdate update) {
    const SequenceId id = update.id;
    const int choice = static_cast<int>(id - first_sequence_);
    if (!reply_.is_open(choice)) return;  // A stop string ended it.
    if (update.end == SequenceEnd::failed) {
      return end(
          describe_fault(update.fault, request_.constraint ? request_.constraint->field : ""));
    }
    const TimePoint at = now();
    const bool scheduler_ended_it = update.end.has_value();
    Delta delta = reply_.take(choice, std::move(update), at);
    if (delta.finish && !scheduler_ended_it) send(stage_.scheduler, message::CancelSequence{id});
    if (!delta.tokens.empty() && !std::exchange(saw_token_, true)) {
      send(stage_.metrics, message::FirstToken{at - *request_.received_at});
    }
    sink_(std::move(delta));
    if (reply_.is_complete()) end(std::nullopt);
  }

  // The scheduler answers each with the sequence's last update.
  void cancel() {
    if (!reply_.is_admitted()) return end(std::nullopt);
    for (int choice = 0; choice < request_.choice_count(); ++choice) {
      send(stage_.scheduler, message::CancelSequence{first_sequence_ + choice});
    }
  }

  void acknowledge(int choice, int tokens) {
    if (!reply_.is_open(choice)) return;
    send(stage_.scheduler, message::AddCredit{first_sequence_ + choice, tokens});
  }

  // The one way out. The permit and the record go first, so that a client that has its answer
  // finds room for its next request, and finds this one in the metrics.
  void end(std::optional<RequestError> error) {
    if (!sink_) return;
    const EventSink sink = std::exchange(sink_, nullptr);
    permit_.reset();
    grammar_.reset();
    if (awaits_grammar_) send(stage_.preparer, message::GrammarUnwanted{});
    RequestRecord record = reply_.record(error ? &*error : nullptr, now());
    Event last =
        error ? Event(Failed{std::move(*error)}) : Event(Completed{reply_.usage(), record.timings});
    send(stage_.metrics, std::move(record));
    quit();
    try {
      sink(std::move(last));
    } catch (const std::exception&) {  // Nobody is left to tell.
    }
  }

  const Stage& stage_;
  Request request_;
  EventSink sink_;
  Permit permit_;
  SequenceId first_sequence_;
  Reply reply_;
  std::vector<SequenceSpec> prompt_specs_;  // One for each prompt, until they are admitted.
  bool awaits_grammar_ = false;
  GrammarLease grammar_;
  bool saw_token_ = false;
};

}  // namespace

RequestActor spawn_request(caf::actor_system& system, const Stage& stage, Submission submission) {
  RequestActor actor = system.spawn<RequestImpl>(&stage, &submission);
  // Before `submit` returns, so that a shutdown cannot overtake it.
  caf::send_as(actor, stage.supervisor, message::Watch{});
  return actor;
}

}  // namespace troupe
