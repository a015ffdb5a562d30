#include <fmt/core.h>

#include "cli/bench/plots.hpp"
#include "cli/bench/words.hpp"

namespace troupe::bench {
namespace {

constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>troupe bench</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 1000px; margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere }
h2 { font-size: 18px; margin-top: 32px; border-top: 1px solid #d0d7de; padding-top: 16px }
table, figure { display: inline-table; vertical-align: top; width: 470px; max-width: 100%;
  margin: 0 20px 20px 0; border-collapse: collapse }
figure { display: inline-block }
th, td { text-align: right; padding: 2px 6px; white-space: pre; border-bottom: 1px solid #e6e9ed;
  font-variant-numeric: tabular-nums }
th:first-child, td:first-child { text-align: left }
figcaption, dt { font-weight: 600 }
small { font-weight: 400; color: #57606a }
svg { width: 100% }
</style>
</head>
<body>
<h1>troupe bench</h1>
)";

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_markup = c == '&' || c == '<' || c == '>' || c == '"' || c == '\'';
    escaped += is_markup ? fmt::format("&#{};", int{c}) : std::string{c};
  }
  return escaped;
}

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", tag, escape(text));
}

std::string write_table(const Table& table) {
  std::string html = "<table>\n";
  for (const std::vector<std::string>& row : table) {
    html += "<tr>";
    for (const std::string& cell : row) html += element(&row == &table.front() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string write_figure(std::string_view caption, std::string_view legend, std::string_view svg) {
  if (svg.empty()) return {};
  return fmt::format("<figure><figcaption>{} <small>{}</small></figcaption>{}</figure>\n", caption,
                     legend, svg);
}

std::string write_case_section(const CaseReport& report) {
  const bool compares = report.results.size() == 2;
  std::string html = element("h2", report.asked.title);
  html += "<div>" + write_table(latency_table(report)) + write_table(totals_table(report));
  html += "</div>\n";
  for (const std::string& note : notes_of(report)) html += element("p", note);
  const std::string colours =
      fmt::format(R"(<b style="color: {}">A solid</b>, <b style="color: {}">B dashed</b>)",
                  target_colours[0], target_colours[1]);
  for (const Latency& latency : latencies) {
    html += write_figure(latency.label, compares ? colours : "", percentile_plot(report, latency));
  }
  for (std::size_t target = 0; target < report.results.size(); ++target) {
    html +=
        write_figure(compares ? "First requests, " + letter_of(target) : "First requests",
                     "grey until the first token; red if failed", timeline_plot(report, target));
  }
  return html;
}

}  // namespace

std::string to_html(const Report& report) {
  std::string html(page_start);
  for (const std::string& line : heading_of(report)) html += element("p", line);
  for (const CaseReport& one : report.cases) html += write_case_section(one);
  html += "<h2>Definitions</h2>\n<dl>\n";
  for (const auto& [term, meaning] : definitions_of(report)) {
    html += element("dt", term) + element("dd", meaning);
  }
  return html + "</dl>\n</body>\n</html>\n";
}

}  // namespace troupe::bench
