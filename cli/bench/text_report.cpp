#include <fmt/core.h>

#include "cli/bench/figures.hpp"

namespace troupe::bench {
namespace {

constexpr std::size_t line_columns = 100;
constexpr std::size_t term_columns = 12;

void append_table(std::string& text, const Table& table) {
  for (const std::vector<std::string>& row : table) {
    text += fmt::format("  {:<28}", row.front());
    for (std::size_t column = 1; column < row.size(); ++column) {
      text += fmt::format(" {:>8}", row[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  text += '\n';
}

void append_definition(std::string& text, const Definition& definition) {
  constexpr std::size_t room = line_columns - term_columns;
  std::string_view term = definition.term;
  for (std::string_view rest = definition.meaning; !rest.empty(); term = {}) {
    const std::string_view line =
        rest.size() <= room ? rest : rest.substr(0, rest.rfind(' ', room));
    text += fmt::format("{:<{}}{}\n", term, term_columns, line);
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text;
  for (const std::string& line : heading_of(report)) text += line + '\n';
  text += '\n';
  for (const CaseReport& one : report.cases) {
    text += one.asked.title + "\n\n";
    append_table(text, latency_table(one));
    append_table(text, totals_table(one));
    const std::vector<std::string> notes = notes_of(one);
    for (const std::string& note : notes) text += "  " + note + '\n';
    if (!notes.empty()) text += '\n';
  }
  for (const Definition& definition : definitions_of(report)) append_definition(text, definition);
  return text;
}

}  // namespace troupe::bench
