#include <catch2/catch.hpp>

#include <random>

#include "tests/template/support.hpp"
#include "text/utf8.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

std::string repeated(const std::string& part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

/// Starts `ns.x` as `first`, then sets it to `next` that many times.
std::string growing(const std::string& first, const std::string& next, int times) {
  return "{% set ns = namespace(x=" + first + ") %}{% for i in range(" + std::to_string(times) +
         ") %}{% set ns.x = " + next + " %}{% endfor %}";
}

TEST_CASE("an unsupported construct is refused with its name and line") {
  const auto [source, name] = GENERATE(table<std::string, std::string>({
      {"{% include 'other' %}", "the tag 'include'"},
      {"{{ messages | groupby('role') }}", "the filter 'groupby'"},
      {"{% if true %}{{ 1 | wordwrap }}{% endif %}", "the filter 'wordwrap'"},
      {"{{ [1] | map('pprint') | list }}", "the filter 'pprint'"},
      {"{{ 1 is escaped }}", "the test 'escaped'"},
      {"{{ 'a'.swapcase() }}", "the method 'swapcase'"},
      {"{{ messages.append(1) }}", "the method 'append'"},
      {"{{ cycler(1) }}", "the function 'cycler'"},
      {"{{ range(*[1]) }}", "unpacking arguments with '*'"},
      {"{{ '{:,}'.format(1) }}", "the format ','"},
      {"{{ namespace() }}", "printing a namespace"},
      {"{% for x in [] recursive %}{% endfor %}", "a 'recursive' loop"},
  }));
  CHECK(refusal("one\r\n{# two\n#}" + source) ==
        "chat template, line 3: " + name + " is not supported");
}

TEST_CASE("an error is one short line that names its cause") {
  CHECK(refusal("\n{{ raise_exception('Bad: ' + messages[0].content) }}", question("a\nb")) ==
        "chat template, line 2: Bad: a b");
  CHECK(
      refusal("{{ raise_exception(messages[0].content) }}", question(repeated("鬱", 5000))).size() <
      1100);
  CHECK(refusal("{{ 'a' +\n messages[0].name }}") ==
        "chat template, line 1: cannot add a string and the undefined 'name'");
  CHECK(refusal("\n\n{% if true %}a\n\n") == "chat template, line 3: a block lacks its 'endif'");
  CHECK(refusal("{{ tools.strip() }}") == "chat template, line 1: none has no method 'strip'");
  CHECK_THAT(refusal("caf\xE9"), Contains("not UTF-8"));
}

TEST_CASE("a malformed conversation is refused") {
  CHECK_THAT(refusal("a", {}), Contains("no messages"));
  CHECK_THAT(refusal("a", {.messages = {"text"}}), Contains("not an object"));
  CHECK_THAT(refusal("a", {.messages = question().messages, .variables = 1}),
             Contains("chat_template_kwargs"));
  CHECK_THAT(refusal("a", {.messages = {json::Object{}},
                           .add_generation_prompt = false,
                           .continue_final_message = true}),
             Contains("with content"));
  CHECK(render("{{ messages[0].content[-1] }}", question("a\xF0\x9F")).text == utf8::replacement);
}

TEST_CASE("each limit is named when it is passed") {
  const auto [source, limit] = GENERATE(table<std::string, std::string>({
      {repeated("a", (1 << 20) + 1), "limit of 1 MiB"},
      {"{{ " + repeated("(", 5000) + "1 }}", "limit of 100 levels"},
      {"{{ " + repeated("not ", 5000) + "1 }}", "limit of 100 levels"},
      {"{{ " + repeated("-", 5000) + "1 }}", "limit of 100 levels"},
      {"{{ " + repeated("1 if 1 else ", 5000) + "1 }}", "limit of 100 levels"},
      {"{% set " + repeated("(", 5000) + " %}", "limit of 100 levels"},
      {repeated("{% if 1 %}", 5000), "limit of 100 levels"},
      {"{{ 1" + repeated(" + 1", 5000) + " }}", "limit of 300 operations"},
      {"{{ a" + repeated(".b", 5000) + " }}", "limit of 300 operations"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "limit of 1000 levels"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "limit of 1000 levels"},
      {growing("1", "[ns.x]", 1000), "limit of 200 levels"},
      {growing("{}", "{'a': ns.x.get}", 1000), "limit of 200 levels"},
      {"{{ range(100001) }}", "limit of 100000 items"},
      {growing("[1]", "ns.x + ns.x", 64), "limit of 2000000 items"},
      {"{{ [1] * 9223372036854775807 }}", "limit of 2000000 items"},
      {growing("'a'", "ns.x + ns.x", 64), "output limit of 64 MiB"},
      {"{{ 'ab' * 9223372036854775807 }}", "output limit of 64 MiB"},
      {"{% set a = 'a' * 99999 %}{% for i in range(999) %}{{ a }}{% endfor %}",
       "output limit of 64 MiB"},
      {growing("[]", "ns.x + ['a' * 9999999]", 99), "memory limit of 256 MiB"},
      {"{{ 2 ** 63 }}", "limit of 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "limit of 64 bits"},
      {"{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
       "limit of 50000000 steps"},
      {"{% set a = 'a' * 9999999 %}" + growing("1", "'b' in a", 99999), "limit of 50000000 steps"},
  }));
  INFO(source.substr(0, 100));
  CHECK_THAT(refusal(source), Contains(limit));
}

TEST_CASE("a macro that outlives its block is refused") {
  CHECK_THAT(refusal("{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}"
                     "{% set ns.m = m %}{% endwith %}{{ ns.m() }}"),
             Contains("after its block has ended"));
}

TEST_CASE("a prompt built by concatenation takes linear work") {
  // Copying the prompt once for each message would pass the limit on steps many times over.
  const Conversation conversation{.messages =
                                      json::Array(20000, message("user", repeated("é", 200)))};
  const RenderedPrompt prompt = render(
      "{% set ns = namespace(out='') %}{% for m in messages %}"
      "{% set ns.out = ns.out + '<' + m.role ~ '>' ~ m.content %}{% endfor %}{{ ns.out }}",
      conversation);
  CHECK(prompt.text.size() == 20000 * 406);
  CHECK(prompt.client_ranges.size() == 20000);
}

/// Deletes, inserts or swaps in a piece of another template.
void damage(std::string& source, const std::string& donor, std::mt19937& random) {
  const std::vector<std::string> pieces = {"{{",   "%}", "{#",   "(", "]", "'",
                                           "\\",   "-",  "|",    ",", ":", "0",
                                           "-1",   "é",  "none", "n", "d", "9223372036854775807",
                                           "1e308"};
  const std::size_t place = random() % (source.size() + 1);
  const std::size_t removed = random() % 4;
  const std::size_t choice = random() % 3;
  const std::size_t donated = random() % 12;
  source.replace(place, removed,
                 choice == 0   ? ""
                 : choice == 1 ? pieces[random() % pieces.size()]
                               : donor.substr(random() % donor.size(), donated));
}

TEST_CASE("a damaged template renders soundly or throws TemplateError") {
  const json::Array rows = template_data("recorded_snippets.json").as_array();
  const Conversation conversation = conversation_of(template_data("conversations.json")["values"]);
  std::mt19937 random(11);
  const auto any_snippet = [&] { return rows[random() % rows.size()]["template"].as_string(); };
  int rendered = 0;
  int refused = 0;
  for (int round = 0; round < 10000; ++round) {
    std::string source = any_snippet();
    for (int i = 0; i <= round % 2; ++i) damage(source, any_snippet(), random);
    INFO(source);
    try {
      const RenderedPrompt prompt = render(source, conversation);
      REQUIRE(utf8::sanitize(prompt.text) == prompt.text);
      std::size_t earliest = 0;
      for (const auto [begin, end] : prompt.client_ranges) {
        REQUIRE((earliest <= begin && begin < end && end <= prompt.text.size()));
        earliest = end + 1;
      }
      ++rendered;
    } catch (const TemplateError&) {
      ++refused;
    }
  }
  CHECK(rendered > 1000);
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace troupe::testing
