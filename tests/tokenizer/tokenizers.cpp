#include "tests/tokenizer/tokenizers.hpp"

#include "tests/support/files.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe::testing {

const Tokenizer& smollm2() {
  static const auto tokenizer = load_tokenizer(real_model_folder());
  return *tokenizer;
}

const json::Value& recorded_ids() {
  static const json::Value recorded = json::parse_file(fixture("tokenizer/recorded_ids.json"));
  return recorded;
}

std::shared_ptr<const Tokenizer> load_text(std::string_view text) {
  const TempFolder folder;
  folder.write("tokenizer.json", text);
  return load_tokenizer(folder.path());
}

std::shared_ptr<const Tokenizer> small_tokenizer(const json::Value& changes) {
  json::Value file = json::parse_file(fixture("tokenizer/small_tokenizer.json"));
  json::Value model = file["model"];
  for (const auto& [name, value] : changes.as_object()) file.set(name, value);
  if (changes["model"].is_object()) {
    for (const auto& [name, value] : changes["model"].as_object()) model.set(name, value);
  }
  file.set("model", model);
  return load_text(json::dump(file));
}

std::shared_ptr<const Tokenizer> recorded_tokenizer(std::string_view name) {
  for (const json::Value& recorded : recorded_ids()["small"].as_array()) {
    if (recorded["name"].as_string() == name) return small_tokenizer(recorded["changes"]);
  }
  throw std::invalid_argument("no such recorded case");
}

}  // namespace troupe::testing
