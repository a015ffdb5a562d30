#include "text/template/limits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "text/template/chat_template.hpp"
#include "text/utf8.hpp"

namespace troupe::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

/// A message may quote the template or the conversation, and ends up in logs.
std::string one_short_line(std::string_view message) {
  constexpr std::size_t max_message_bytes = 1000;
  std::string line = utf8::sanitize(message.substr(0, max_message_bytes));
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, ' ');
  return message.size() > max_message_bytes ? line + "..." : line;
}

}  // namespace

void fail(const std::string& message) {
  throw TemplateError(one_short_line(message));
}

void fail_at(int line, std::string_view message) {
  fail(fmt::format("chat template, line {}: {}", line, message));
}

void fail_unsupported(std::string_view what, std::string_view name) {
  fail(fmt::format("the {} '{}' is not supported", what, name));
}

void check_text_size(std::size_t bytes) {
  if (bytes > max_text_bytes) {
    fail(fmt::format("a text passes the output limit of {} MiB", max_text_bytes >> 20));
  }
}

void check_list_size(std::size_t items) {
  if (items > max_list_items)
    fail(fmt::format("a list passes the limit of {} items", max_list_items));
}

Budget::Budget() {
  current_budget = this;
}

Budget::~Budget() {
  current_budget = nullptr;
}

void Budget::spend(std::size_t steps) {
  if (current_budget != nullptr && (current_budget->steps_ += steps) > max_steps) {
    fail(fmt::format("rendering passes the limit of {} steps", max_steps));
  }
}

Reservation::Reservation() : budget_(current_budget) {}

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->memory_bytes_ -= bytes_;
}

void Reservation::grow(std::size_t bytes) {
  bytes_ += bytes;
  if (budget_ != nullptr && (budget_->memory_bytes_ += bytes) > max_memory_bytes) {
    fail(fmt::format("rendering passes the memory limit of {} MiB", max_memory_bytes >> 20));
  }
}

bool Reservation::is_current() const {
  return budget_ == current_budget;
}

}  // namespace troupe::jinja
