// Prints the ids of each text in a JSON list, and the processor time that encoding them took.
#include <cstdio>
#include <ctime>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"
#include "text/tokenizer/tokenizer.hpp"

int main(int argc, char** argv) {
  using namespace troupe;
  if (argc != 3) {
    std::fputs("usage: encode-texts FOLDER|GGUF_METADATA.json TEXTS.json\n", stderr);
    return 2;
  }
  const auto tokenizer = std::filesystem::is_directory(argv[1])
                             ? load_tokenizer(argv[1])
                             : load_tokenizer_from_gguf(json::parse_file(argv[1]), argv[1]);
  const json::Value texts = json::parse_file(argv[2]);
  json::Array lists;
  double seconds = 0;
  for (const json::Value& text : texts.as_array()) {
    const std::clock_t start = std::clock();
    const auto ids = tokenizer->encode(text.as_string(), {.add_special_tokens = false});
    seconds += static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    lists.emplace_back(json::Array(ids.begin(), ids.end()));
  }
  std::puts(json::dump(json::Object{{"seconds", seconds}, {"ids", lists}}).c_str());
}
