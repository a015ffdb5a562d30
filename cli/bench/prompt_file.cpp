#include "cli/bench/prompt_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/bench/limits.hpp"
#include "text/json/parse.hpp"
#include "text/utf8.hpp"

namespace troupe::bench {
namespace {

constexpr std::string_view blanks = " \t\r\n";

bool holds_json_lines(const std::filesystem::path& path, std::string_view text) {
  const std::filesystem::path extension = path.extension();
  if (extension == ".txt") return false;
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  const std::size_t first = text.find_first_not_of(blanks);
  return first != std::string_view::npos && text[first] == '{';
}

bool are_messages(const json::Value& value) {
  const auto has_role = [](const json::Value& message) { return message["role"].is_string(); };
  return value.is_array() && !value.as_array().empty() &&
         std::ranges::all_of(value.as_array(), has_role);
}

void read_json_line(std::string_view line, Job& job) {
  const json::Value value = json::parse(line);
  const json::Value& prompt = value.is_string() ? value : value["prompt"];
  const json::Value& messages = value["messages"];
  if (prompt.is_null() == messages.is_null()) {
    throw std::runtime_error(R"(it should have either "prompt" or "messages")");
  }
  if (prompt.is_null()) {
    if (!are_messages(messages)) {
      throw std::runtime_error(R"("messages" should be an array of objects with a "role")");
    }
    job.messages = messages.as_array();
  } else {
    if (!prompt.is_string() || prompt.as_string().empty()) {
      throw std::runtime_error(R"("prompt" should be a string that is not empty)");
    }
    job.prompt = prompt.as_string();
  }
  const json::Value& limit = value["max_tokens"];
  if (limit.is_null()) return;
  if (!limit.is_integer() || limit.as_integer() < 1 || limit.as_integer() > max_length_tokens) {
    throw std::runtime_error(
        fmt::format(R"("max_tokens" should be a whole number from 1 to {})", max_length_tokens));
  }
  job.max_tokens = static_cast<int>(limit.as_integer());
}

Job read_line(std::string_view line, bool is_json, int max_tokens) {
  if (line.find('\0') != std::string_view::npos || utf8::sanitize(line) != line) {
    throw std::runtime_error("it is not UTF-8 text; save the file as UTF-8");
  }
  Job job{.max_tokens = max_tokens};
  if (is_json) {
    read_json_line(line, job);
  } else {
    job.prompt = line;
  }
  return job;
}

}  // namespace

std::vector<Job> read_prompt_file(const std::filesystem::path& path, int max_tokens) {
  std::error_code no_size;
  if (std::filesystem::file_size(path, no_size) > max_prompt_file_bytes && !no_size) {
    throw std::runtime_error(fmt::format("{} is larger than {} MiB; give a part of it",
                                         path.string(), max_prompt_file_bytes >> 20));
  }
  const std::string bytes = json::read_file(path);
  std::string_view rest = utf8::without_bom(bytes);
  const bool is_json = holds_json_lines(path, rest);
  std::vector<Job> jobs;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.find_first_not_of(blanks) == std::string_view::npos) continue;
    try {
      if (std::ssize(jobs) == max_requests) {
        throw std::runtime_error(fmt::format("the limit is {} prompts", max_requests));
      }
      jobs.push_back(read_line(line, is_json, max_tokens));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}, line {}: {}", path.string(), number, error.what()));
    }
  }
  if (jobs.empty())
    throw std::runtime_error(path.string() + " is empty; give a prompt on each line");
  return jobs;
}

}  // namespace troupe::bench
