// Reads a JSON list of cases from the file named, and prints for each its prompt or its error.
#include <cstdio>

#include "tests/template/cases.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

int main(int argc, char** argv) {
  using namespace troupe;
  if (argc != 2) {
    std::fputs("usage: render-prompts CASES.json\n", stderr);
    return 2;
  }
  const json::Value cases = json::parse_file(argv[1]);
  json::Array results;
  for (const json::Value& entry : cases.as_array()) {
    json::Value& result = results.emplace_back();
    try {
      const ChatTemplate chat(entry["template"].as_string(), testing::special_tokens());
      result.set("text", chat.render(testing::conversation_of(entry)).text);
    } catch (const TemplateError& error) {
      result.set("error", error.what());
    }
  }
  std::puts(json::dump(results).c_str());
}
