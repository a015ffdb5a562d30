#include "text/tokenizer/post_processor.hpp"

#include <fmt/format.h>

#include "text/tokenizer/fields.hpp"

namespace troupe::tokenizer {
namespace {

Frame read_template(const json::Value& config) {
  Frame frame;
  int texts = 0;
  for (const json::Value& item : array_field(config, "single")) {
    if (!item["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const std::string_view name = string_field(item["SpecialToken"], "id");
    const json::Value& token = config["special_tokens"][name];
    if (token.is_null()) throw json::Error(fmt::format("special_tokens lacks {:?}", name));
    for (const json::Value& value : array_field(token, "ids")) {
      (texts == 0 ? frame.before : frame.after).push_back(as_token_id(value));
    }
  }
  if (texts != 1) {
    throw Unsupported(fmt::format("a TemplateProcessing that holds the text {} times", texts));
  }
  return frame;
}

}  // namespace

Frame read_post_processor(const json::Value& config) {
  if (config.is_null()) return {};
  const std::string_view type = string_field(config, "type");
  if (type == "ByteLevel") return {};  // It changes only offsets.
  if (type == "TemplateProcessing") return read_template(config);
  if (type != "Sequence") throw Unsupported(fmt::format("the post-processor {:?}", type));
  Frame frame;
  for (const json::Value& part : array_field(config, "processors")) {
    const Frame outer = read_post_processor(part);
    frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
    frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
  }
  return frame;
}

}  // namespace troupe::tokenizer
