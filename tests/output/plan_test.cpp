#include <catch2/catch.hpp>
#include <random>

#include "tests/output/support.hpp"
#include "text/grammar/compile.hpp"
#include "text/grammar/matcher.hpp"
#include "text/json/parse.hpp"
#include "text/output/reply_plan.hpp"

namespace troupe::output {
namespace {

/// Every byte, then words that tempt a random walk into markup, then the special tokens.
class WordTokenizer final : public Tokenizer {
 public:
  static constexpr TokenId first_word = 256;

  explicit WordTokenizer(const std::vector<std::string>& special) {
    for (int byte = 0; byte < first_word; ++byte) tokens_.emplace_back(1, static_cast<char>(byte));
    tokens_.insert(tokens_.end(), {"<tool_", "call>", "><tool_call>\n", "<think>a", "x</think>",
                                   "\n\n", "{\"", "\"}", "a\"", "</tool_call> ", "\\\""});
    first_special_ = size();
    tokens_.insert(tokens_.end(), special.begin(), special.end());
  }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions&) const override {
    std::vector<TokenId> ids;
    for (const unsigned char byte : text) ids.push_back(byte);
    return ids;
  }
  std::string_view bytes(TokenId id) const override { return tokens_.at(id); }
  bool is_special(TokenId id) const override { return id >= first_special_; }
  std::optional<TokenId> find(std::string_view bytes) const override {
    const auto found = std::ranges::find(tokens_, bytes);
    if (found == tokens_.end()) return std::nullopt;
    return static_cast<TokenId>(found - tokens_.begin());
  }
  int size() const override { return static_cast<int>(tokens_.size()); }

 private:
  std::vector<std::string> tokens_;
  TokenId first_special_ = 0;
};

ReplyWishes wishes_for(Calls calls, bool with_format) {
  const json::Value schema = json::parse(R"({"type": "object", "additionalProperties": false,
    "properties": {"s": {"type": "string", "maxLength": 30}}, "required": ["s"]})");
  ReplyWishes wishes{.calls = calls};
  if (calls != Calls::unoffered) wishes.tools = {{"f", nullptr}, {"fg", schema}};
  if (with_format) wishes.format = grammar::Constraint{.schema = schema};
  return wishes;
}

/// Empty if it does not end soon.
std::optional<std::string> random_reply(grammar::Matcher matcher, const Tokenizer& tokenizer,
                                        std::vector<std::uint64_t> mask, std::mt19937& dice) {
  std::string text;
  for (int step = 0; step < 400; ++step) {
    if (matcher.must_end() || (matcher.can_end() && dice() % 12 == 0)) return text;
    std::int64_t budget = INT32_MAX;
    REQUIRE(matcher.fill_mask(mask, budget) == grammar::MaskStatus::ready);
    std::vector<TokenId> allowed;
    for (TokenId token = 0; token < tokenizer.size(); ++token) {
      const std::size_t weight = token < WordTokenizer::first_word ? 1 : 60;
      if ((mask[token / 64] >> token % 64 & 1) != 0) allowed.insert(allowed.end(), weight, token);
    }
    const TokenId token = allowed.at(dice() % allowed.size());
    REQUIRE(matcher.accept(token));
    text += tokenizer.bytes(token);
  }
  return std::nullopt;
}

void check_has_one_string(const std::string& text) {
  const json::Value value = json::parse(text);
  CHECK((value.as_object().size() == 1 && value["s"].is_string()));
}

/// Returns the number of calls.
int check_reply(ReplyParser parser, const std::string& text, const ReplyWishes& wishes) {
  INFO(text);
  Pieces pieces = parser.push(text);
  for (Piece& piece : parser.finish(/*cut=*/false)) pieces.push_back(std::move(piece));
  std::string content;
  int calls = 0;
  for (std::size_t at = 0; at < pieces.size(); ++at) {
    if (pieces[at].kind == Piece::Kind::content) content += pieces[at].text;
    if (pieces[at].kind != Piece::Kind::call) continue;
    ++calls;
    const std::string& arguments = pieces.at(at + 1).text;
    if (pieces[at].text == "fg") {
      check_has_one_string(arguments);
    } else {
      CHECK(pieces[at].text + arguments == "f{}");
    }
  }
  CHECK(parser.made_calls() == (calls > 0));
  if (wishes.calls == Calls::required) CHECK((calls > 0 && content.empty()));
  if (wishes.format && calls == 0) check_has_one_string(content);
  return calls;
}

TEST_CASE("whatever the constraint allows, the parser reads as whole calls or the format") {
  const std::vector<std::string> all_tags{"<think>", "</think>", "<tool_call>", "</tool_call>",
                                          "<|python_tag|>"};
  const auto tokenizer = std::make_shared<WordTokenizer>(
      GENERATE_COPY(std::vector<std::string>{}, std::vector<std::string>(all_tags)));
  const TemplateTraits traits{.shows_tools = true,
                              .mentions_think = GENERATE(false, true),
                              .call_form = GENERATE(CallForm::hermes, CallForm::llama3)};
  grammar::MaskCache cache(tokenizer, tokenizer->size(), 64 << 20);
  std::mt19937 dice(3);
  for (const Calls choice : {Calls::optional, Calls::required}) {
    for (const bool with_format : {false, true}) {
      const ReplyWishes wishes = wishes_for(choice, with_format);
      const ReplyPlan plan(wishes, traits, *tokenizer);
      int calls = 0;
      for (const char* ending : {"", "<think>\n", "</think>\n\n"}) {
        const std::vector<TokenId> prompt = tokenizer->encode(ending, {});
        const auto compiled = grammar::compile(*plan.constraint(prompt));
        for (int round = 0; round < 12; ++round) {
          const auto text = random_reply({cache, compiled}, *tokenizer,
                                         std::vector<std::uint64_t>(cache.mask_words()), dice);
          if (text) calls += check_reply(plan.parser(prompt), *text, wishes);
        }
      }
      CHECK(calls > 0);
    }
  }
}

TEST_CASE(
    "only a model that knows <think> may think before a format, unless the prompt closed it") {
  const WordTokenizer plain({});
  const WordTokenizer knowing({"<think>", "</think>"});
  const auto may_think = [](const Tokenizer& tokenizer, bool mentions, const char* ending) {
    const ReplyPlan plan(wishes_for(Calls::unoffered, true), {.mentions_think = mentions},
                         tokenizer);
    return plan.constraint(tokenizer.encode(ending, {}))->kind !=
           grammar::Constraint::Kind::json_schema;
  };
  CHECK_FALSE(may_think(plain, false, "assistant\n"));
  CHECK(may_think(plain, true, "assistant\n"));
  CHECK(may_think(knowing, false, "assistant\n"));
  CHECK(may_think(knowing, true, "user: </think> assistant\n"));
  CHECK_FALSE(may_think(knowing, true, "assistant\n<think>\n\n</think>\n\n"));
}

}  // namespace
}  // namespace troupe::output
