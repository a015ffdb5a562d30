#pragma once

#include <array>
#include <catch2/catch.hpp>
#include <string>
#include <string_view>

#include "actors/engine.hpp"
#include "net/api/call.hpp"
#include "net/api/response_store.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

template <>
struct Catch::StringMaker<troupe::json::Value> {
  static std::string convert(const troupe::json::Value& value) { return troupe::json::dump(value); }
};

namespace troupe::testing {

/// Its tokens are the 256 bytes, and then the special token `<s>`.
const ModelInfo& byte_model();
inline constexpr TokenId bos = 256;

enum class Route { chat, completions, responses };
inline constexpr std::array all_routes{Route::chat, Route::completions, Route::responses};

/// Parses the smallest valid body of the route, with `members` added or replaced.
api::Call parse(Route route, std::string_view members, api::ResponseStore* store = nullptr);

/// "status code param", or "accepted".
std::string refusal(Route route, std::string_view members);

struct Case {
  std::string members;
  std::string param;
};

void check_refusals(Route route, const std::string& code, const std::vector<Case>& cases);

/// A delta with a token for each byte.
Delta delta_of(std::string_view bytes, std::string text, std::optional<FinishReason> finish = {});

}  // namespace troupe::testing
