#include "tests/tokenizer/tokenizers.hpp"

#include "tests/support/files.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"
#include "text/tokenizer/spelling.hpp"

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

const json::Value& recorded_files() {
  static const json::Value recorded = json::parse_file(fixture("tokenizer/recorded_files.json"));
  return recorded;
}

json::Value files_of(std::string_view name) {
  for (const json::Value& recorded : recorded_files()["cases"].as_array()) {
    if (recorded["name"].as_string() == name) return recorded["files"];
  }
  throw std::invalid_argument("no such recorded case");
}

std::string blob(std::string_view name) {
  return tokenizer::decode_base64(recorded_files()["blobs"][name].as_string()).value();
}

std::shared_ptr<const Tokenizer> load_files(const json::Value& files) {
  if (files["gguf"].is_object()) return load_tokenizer_from_gguf(files["gguf"], "model.gguf");
  const TempFolder folder;
  for (auto [name, contents] : files.as_object()) {
    if (name == "tokenizer.json") contents.set("model", recorded_files()["json_model"]);
    folder.write(name, contents.is_string() ? blob(contents.as_string()) : json::dump(contents));
  }
  return load_tokenizer(folder.path());
}

}  // namespace troupe::testing
