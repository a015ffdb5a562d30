#include "tests/net/fixtures.hpp"

#include <numeric>

#include "net/api/chat.hpp"
#include "net/api/completions.hpp"
#include "net/api/responses.hpp"

namespace troupe::testing {
namespace {

class ByteTokenizer final : public Tokenizer {
 public:
  ByteTokenizer() : bytes_(256, '\0') { std::iota(bytes_.begin(), bytes_.end(), '\0'); }

  std::vector<TokenId> encode(std::string_view /*text*/, const EncodeOptions&) const override {
    throw std::logic_error("only the engine encodes");
  }
  std::string_view bytes(TokenId id) const override {
    return id == bos ? "<s>" : std::string_view(bytes_).substr(id, 1);
  }
  bool is_special(TokenId id) const override { return id == bos; }
  std::optional<TokenId> find(std::string_view /*bytes*/) const override { return std::nullopt; }
  int size() const override { return bos + 1; }

 private:
  std::string bytes_;
};

}  // namespace

const ModelInfo& byte_model() {
  static const ModelInfo model{.name = "bytes",
                               .text = {.tokenizer = std::make_shared<ByteTokenizer>()}};
  return model;
}

api::Call parse(Route route, std::string_view members, api::ResponseStore* store) {
  static api::ResponseStore nowhere(0, 0);
  // Of a repeated key, the last value counts.
  const auto body = [&](const std::string& smallest) {
    return json::parse('{' + smallest + (members.empty() ? "" : ",") + std::string(members) + '}');
  };
  if (route == Route::chat) {
    return api::parse_chat(body(R"("messages": [{"role": "user", "content": "Hi"}])"),
                           byte_model());
  }
  if (route == Route::completions) {
    return api::parse_completion(body(R"("prompt": "Hi")"), byte_model());
  }
  return api::parse_response(body(R"("input": "Hi")"), byte_model(),
                             {.store = store ? store : &nowhere});
}

std::string refusal(Route route, std::string_view members) {
  try {
    parse(route, members);
  } catch (const api::Error& error) {
    if (error.status() == 400) CHECK_THAT(error.what(), Catch::Contains(error.param()));
    return std::to_string(error.status()) + ' ' + error.code() + ' ' + error.param();
  }
  return "accepted";
}

void check_refusals(Route route, const std::string& code, const std::vector<Case>& cases) {
  for (const Case& bad : cases) {
    INFO(bad.members);
    CHECK(refusal(route, bad.members) == "400 " + code + ' ' + bad.param);
  }
}

Delta delta_of(std::string_view bytes, std::string text, std::optional<FinishReason> finish) {
  Delta delta{.text = std::move(text)};
  for (const char byte : bytes) {
    delta.tokens.push_back({.token = static_cast<unsigned char>(byte), .logprob = -0.5F});
  }
  if (finish) delta.finish = Finish{*finish};
  return delta;
}

}  // namespace troupe::testing
