// Prints the ids of each text in a JSON list, and the seconds that encoding them took.
#include <chrono>
#include <cstdio>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"
#include "text/tokenizer/tokenizer.hpp"

int main(int argc, char** argv) {
  using namespace troupe;
  using Clock = std::chrono::steady_clock;
  if (argc != 3) {
    std::fputs("usage: encode-texts FOLDER|GGUF_METADATA.json TEXTS.json\n", stderr);
    return 2;
  }
  const auto tokenizer = std::filesystem::is_directory(argv[1])
                             ? load_tokenizer(argv[1])
                             : load_tokenizer_from_gguf(json::parse_file(argv[1]), argv[1]);
  const json::Value texts = json::parse_file(argv[2]);
  json::Array lists;
  std::chrono::duration<double> spent{};
  for (const json::Value& text : texts.as_array()) {
    const Clock::time_point start = Clock::now();
    const auto ids = tokenizer->encode(text.as_string(), {.add_special_tokens = false});
    spent += Clock::now() - start;
    lists.emplace_back(json::Array(ids.begin(), ids.end()));
  }
  std::puts(json::dump(json::Object{{"seconds", spent.count()}, {"ids", lists}}).c_str());
}
