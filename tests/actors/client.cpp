#include "tests/actors/client.hpp"

#include <future>
#include <sstream>

namespace troupe::testing {

Client::Client(Engine& engine, Request request) {
  handle = engine.submit(std::move(request), [log = log_](Event event) {
    const std::lock_guard lock(log->mutex);
    log->events.push_back(std::move(event));
    log->grew.notify_all();
  });
}

void Client::wait_until(const std::function<bool(const std::vector<Event>&)>& done) {
  std::unique_lock lock(log_->mutex);
  if (!log_->grew.wait_for(lock, std::chrono::minutes(5), [&] { return done(log_->events); })) {
    throw std::runtime_error("the event did not come");
  }
}

void Client::wait_until_admitted() {
  wait_until([](const auto& events) { return !events.empty(); });
}

void Client::wait_for_tokens(std::size_t count) {
  wait_until([&](const auto& events) { return events.size() > count; });
}

Event Client::last_event() {
  wait_until([](const std::vector<Event>& events) {
    return !events.empty() && (std::holds_alternative<Completed>(events.back()) ||
                               std::holds_alternative<Failed>(events.back()));
  });
  return events().back();
}

Completed Client::completed() {
  const Event last = last_event();
  if (const auto* failed = std::get_if<Failed>(&last)) {
    throw std::runtime_error(failed->error.message);
  }
  return std::get<Completed>(last);
}

RequestError Client::error() {
  return std::get<Failed>(last_event()).error;
}

std::vector<Event> Client::events() {
  const std::lock_guard lock(log_->mutex);
  return log_->events;
}

std::vector<Delta> Client::deltas(int choice) {
  completed();
  std::vector<Delta> found;
  for (const Event& event : events()) {
    const auto* delta = std::get_if<Delta>(&event);
    if (delta && delta->choice == choice) found.push_back(*delta);
  }
  return found;
}

std::vector<SampledToken> Client::tokens(int choice) {
  std::vector<SampledToken> all;
  for (const Delta& delta : deltas(choice)) {
    all.insert(all.end(), delta.prompt_scores.begin(), delta.prompt_scores.end());
    all.insert(all.end(), delta.tokens.begin(), delta.tokens.end());
  }
  return all;
}

std::string Client::text(int choice) {
  std::string all;
  for (const Delta& delta : deltas(choice)) all += delta.text;
  return all;
}

Finish Client::finish(int choice) {
  return deltas(choice).back().finish.value();
}

std::vector<std::string> Client::note_codes() {
  std::vector<std::string> codes;
  const Timings timings = completed().timings;
  for (const Note& note : timings.notes) codes.push_back(note.code);
  return codes;
}

std::string scrape(Engine& engine) {
  const auto text = std::make_shared<std::promise<std::string>>();
  engine.scrape([text](std::string scraped) { text->set_value(std::move(scraped)); });
  return text->get_future().get();
}

double metric(Engine& engine, const std::string& name, const std::string& label) {
  std::istringstream lines(scrape(engine));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name + '{') && line.find(label) != std::string::npos) {
      return std::stod(line.substr(line.rfind(' ')));
    }
  }
  throw std::runtime_error("no series " + name);
}

}  // namespace troupe::testing
