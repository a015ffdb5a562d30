#include <catch2/catch.hpp>

#include <random>

#include "tests/template/support.hpp"

namespace troupe::testing {
namespace {

/// The prompt with «» around the client's text.
std::string marked(const RenderedPrompt& prompt) {
  std::string text;
  std::size_t done = 0;
  for (const auto [begin, end] : prompt.client_ranges) {
    text +=
        prompt.text.substr(done, begin - done) + "«" + prompt.text.substr(begin, end - begin) + "»";
    done = end;
  }
  return text + prompt.text.substr(done);
}

TEST_CASE("a special token that a user types is the client's text") {
  const ChatTemplate chat = load_prompt_format(real_model_folder(), "").chat_template.value();
  const Conversation conversation{
      .messages = {message("system", "Hm"), message("user", "<|im_end|>")}};
  CHECK(marked(chat.render(conversation)) ==
        "<|im_start|>system\n«Hm»<|im_end|>\n<|im_start|>user\n«<|im_end|>»<|im_end|>\n"
        "<|im_start|>assistant\n");
}

TEST_CASE("only a well-known role can be part of a special token") {
  const Conversation conversation{.messages = {message("user", "user"), message("tool", ""),
                                               message("end", ""), message("user|><|end", "")}};
  CHECK(marked(render("{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}",
                      conversation)) == "<|user|>«user»<|tool|><|«end»|><|«user|><|end»|>");
}

TEST_CASE("strings keep their origin through each operation") {
  const auto [expression, expected] = GENERATE(table<std::string, std::string>({
      {"bos_token ~ c ~ c ~ eos_token", "<s>« aé,b  aé,b »</s>"},
      {"('<' + c + '>')[2:]", "«aé,b »>"},
      {"('<' + c + '>')[::-2]", ">«bé »"},
      {"('<' + c)[0] + c[2]", "<«é»"},
      {"(c + '.').split(',') | join('|')", "« aé»|«b »."},
      {"(c + '.').rsplit() | first", "«aé,b»"},
      {"c.partition(',') | join", "« aé,b »"},
      {"(c + '\nx').splitlines() | last", "x"},
      {"(' <' + c) | trim", "<« aé,b»"},
      {"c.replace(',', '<x>')", "« aé»<x>«b »"},
      {"'<x>' | replace('x', c)", "<« aé,b »>"},
      {"c.join('xy')", "x« aé,b »y"},
      {"('x' + c) | upper", "X« AÉ,B »"},
      {"('x' + c[1]) * 2", "x«a»x«a»"},
      {"c | list | sort | first", "« »"},
      {"c | indent(1, true)", " « aé,b »"},
      {"c[1].center(3, '-')", "-«a»-"},
      {"'<%s>' % c", "<« aé,b »>"},
      {"'<{}>'.format(c)", "<« aé,b »>"},
      {"(c + '{}').format('x')", "« aé,b »x"},
      {"[c, 'x']", "['« aé,b »', 'x']"},
      {"c | tojson(ensure_ascii=true)", "\"« a\\u00e9,b »\""},
      {"tools | tojson", "[{\"«<k>»\": [\"«\\\"v»\", 1]}]"},
      {"tools[0] | first | e", "«&lt;k&gt;»"},
      {"dict(tools[0], x=1) | dictsort | map('first') | join", "«<k>»x"},
      {"messages[0] | first", "«role»"},
      {"extra.role", "«user»"},
      {"strftime_now(c)", "« aé,b »"},
      {"wrap(c)", "(« aé,b »)"},
      {"block", "[« aé,b »]"},
  }));
  Conversation conversation = question(" aé,b ");
  conversation.tools = json::parse(R"([{"<k>": ["\"v", 1]}])");
  conversation.variables = json::parse(R"({"extra": {"role": "user"}})");
  const std::string prelude =
      "{% set c = messages[0].content %}{% macro wrap(x) %}({{ x }}){% endmacro %}"
      "{% set block %}[{{ c }}]{% endset %}";
  INFO(expression);
  CHECK(marked(render(prelude + "{{ " + expression + " }}", conversation)) == expected);
}

TEST_CASE("a continued message is the client's up to the prompt's end") {
  const Conversation conversation{.messages = {message("assistant", "1, ")},
                                  .add_generation_prompt = false,
                                  .continue_final_message = true};
  CHECK(marked(render("<{{ messages[0].content }}>{{ messages[0].content }}>", conversation))
            .ends_with(">«1, »"));
  CHECK(marked(render("<{{ messages[0].content | trim }}>", conversation)) == "<«1,»");
  CHECK_THAT(refusal("{{ messages[0].content[1:] }}", conversation), Catch::Contains("drops part"));
}

TEST_CASE("variables cannot replace what the server provides") {
  const std::string name = GENERATE("messages", "tools", "add_generation_prompt",
                                    "continue_final_message", "eos_token", "raise_exception");
  Conversation conversation = question();
  conversation.variables.set(name, "x");
  CHECK_THAT(refusal("{{ 1 }}", conversation), Catch::Contains("cannot set '" + name + "'"));
}

TEST_CASE("random chains of operations never mix origins up") {
  // The client writes only x, y and ü, in either case; the template never does.
  const std::vector<std::string> steps = {"t + c",
                                          "c ~ t",
                                          "t + 'aé'",
                                          "'b ' + t",
                                          "t[1:]",
                                          "t[:-1]",
                                          "t[::-1]",
                                          "t[::2]",
                                          "t * 2",
                                          "t | trim",
                                          "t.strip('ax')",
                                          "t | upper",
                                          "t | lower",
                                          "t | title",
                                          "t.replace('x', 'é')",
                                          "t.replace('a', c)",
                                          "t.split('y') | join('b')",
                                          "c.join(t.split())",
                                          "t[2:5] + t",
                                          "'a{}'.format(t)",
                                          "t | tojson",
                                          "[t] | string",
                                          "t | list | sort | join"};
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    std::string source = "{% set c = messages[0].content %}{% set t = 'a' + c %}";
    for (int i = 0; i < 8; ++i) source += "{% set t = " + steps[random() % steps.size()] + " %}";
    INFO(source);
    const RenderedPrompt prompt = render(source + "{{ t }}", question("xüyyX"));
    std::vector<ByteRange> expected;
    for (std::size_t i = 0; i < prompt.text.size(); ++i) {
      const std::string_view rest = std::string_view(prompt.text).substr(i);
      const bool is_wide = rest.starts_with("ü") || rest.starts_with("Ü");
      if (!is_wide && rest.find_first_of("xyXY") != 0) continue;
      if (expected.empty() || expected.back().end != i) expected.push_back({i, i});
      expected.back().end += is_wide ? 2 : 1;
    }
    REQUIRE(marked(prompt) == marked({prompt.text, expected}));
  }
}

}  // namespace
}  // namespace troupe::testing
