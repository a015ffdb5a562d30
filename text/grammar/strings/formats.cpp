// JSON Schema's formats, each as a regex written from its RFC's grammar.

#include <fmt/core.h>

#include <iterator>
#include <mutex>

#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar {
namespace {

// RFC 3339. Python has no year 0, and a leap second is valid only on the days that had one.
std::string date_regex() {
  constexpr std::string_view by_four = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"((?!0000)(\d{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8]))"
                     R"(|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d{0}|{0}00)-02-29))",
                     by_four);
}

std::string time_regex() {
  return fmt::format(R"({0}:[0-5]\d(\.\d+)?([Zz]|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

std::string date_time_regex() {
  return date_regex() + "[Tt]" + time_regex();
}

std::string duration_regex() {
  return fmt::format(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))",
                     R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))");
}

// RFC 5321, without quoted names and address literals.
std::string email_regex() {
  return fmt::format(R"({0}(\.{0})*@{1}(\.{1})*)", R"([\w!#$%&'*+/=?^`{|}~-]+)",
                     R"([A-Za-z\d]+(-+[A-Za-z\d]+)*)");
}

constexpr std::string_view host_label = R"([A-Za-z\d]([A-Za-z\d-]{0,61}[A-Za-z\d])?)";

// RFC 1123.
std::string hostname_regex() {
  return fmt::format(R"({0}(\.{0})*)", host_label);
}

// RFC 5890, in ASCII. Hyphens in the third and fourth places mark an encoded label.
std::string idn_hostname_regex() {
  return fmt::format(R"({0}{1}(\.{0}{1})*)", "(?![^.][^.]--)", host_label);
}

std::string ipv4_regex() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

// RFC 3986: eight groups, or at most seven around "::". An IPv4 address is the last two.
std::string ipv6_regex() {
  constexpr std::string_view group = R"([\dA-Fa-f]{1,4})";
  const auto up_to = [&](int count) {
    return count == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, count - 1);
  };
  std::string before_last_two = fmt::format("({}:){{6}}", group);
  for (int after = 0; after <= 5; ++after) {
    before_last_two += fmt::format("|{}::({}:){{{}}}", up_to(5 - after), group, after);
  }
  return fmt::format("(({0})({1}:{1}|{2})|{3}::{1}|{4}::)", before_last_two, group, ipv4_regex(),
                     up_to(6), up_to(7));
}

std::string uuid_regex() {
  return fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", R"([\dA-Fa-f])");
}

constexpr std::string_view percent_escape = R"(%[\dA-Fa-f]{2})";

// RFC 3987's `ucschar`, in the planes that have letters, without the marks of direction it bans.
constexpr std::string_view iri_characters =
    R"(\xA0-\u200D\u2010-\u2029\u202F-\uD7FF\uF900-\uFDCF\uFDF0-\uFFEF)"
    R"(\u{10000}-\u{1FFFD}\u{20000}-\u{2FFFD}\u{30000}-\u{3FFFD})";

// RFC 3986 and RFC 3987.
template <bool International, bool MayBeRelative>
std::string uri_regex() {
  const auto plain_or = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;=\-{}{}]|{}))", more, International ? iri_characters : "",
                       percent_escape);
  };
  const std::string address =
      fmt::format(R"(\[({}|v[\dA-Fa-f]+\.[\w.~!$&'()*+,;=:-]+)\])", ipv6_regex());
  const std::string authority =
      fmt::format(R"(//({}*@)?({}|{}*)(:\d*)?)", plain_or(":"), address, plain_or(""));
  constexpr std::string_view scheme = R"([A-Za-z][A-Za-z\d+.-]*:)";
  // A path cannot start with two slashes, nor a relative one with a segment that has a colon.
  const std::string start =
      fmt::format("({0}){1}({2}(/{3}*)?|/({4}{3}*)?|)|{0}{4}{3}*", scheme, MayBeRelative ? "?" : "",
                  authority, plain_or(":@/"), plain_or(":@"));
  const std::string relative = fmt::format("|{}+(/{}*)?", plain_or("@"), plain_or(":@/"));
  return fmt::format(R"(({0}{1})(\?{2}*)?(#{2}*)?)", start, MayBeRelative ? relative : "",
                     plain_or(":@/?"));
}

// RFC 6570, without the operators that it reserves or escapes in names, which checkers refuse.
std::string uri_template_regex() {
  constexpr std::string_view variable = R"(\w(\.?\w)*(:[1-9]\d{0,2}|\*)?)";
  return fmt::format(R"(([!#$&(-;=?-\[\]_a-z~{0}]|{1}|\{{[+#./;?&]?{2}(,{2})*\}})*)",
                     iri_characters, percent_escape, variable);
}

// RFC 6901.
std::string json_pointer_regex() {
  return "(/([^~/]|~[01])*)*";
}

// Python's jsonschema refuses a digit after any zero.
std::string relative_json_pointer_regex() {
  return fmt::format(R"((0|[1-9]+0?)(#|{}))", json_pointer_regex());
}

// Regexes that both ECMA-262 and Python take, with groups up to three deep.
std::string regex_regex() {
  std::string range;
  for (const std::string_view ends : {"09", "AZ", "az"}) {
    for (char first = ends[0]; first <= ends[1]; ++first) {
      range += fmt::format("{0}-[{0}-{1}]|", first, ends[1]);
    }
  }
  std::string bounds = R"(\d{1,3},?|\d,[1-9]\d{1,2}|[1-9]\d,[1-9]\d\d)";
  for (int digit = 0; digit <= 9; ++digit) {
    bounds += fmt::format("|{0},[{0}-9]", digit);
    if (digit > 0 && digit < 9) bounds += fmt::format(R"(|{}\d,[{}-9]\d)", digit, digit + 1);
  }
  constexpr std::string_view escape = R"(\\[dDsSwWfnrtv$()*+./?\[\\\]^{|}])";
  const std::string members =
      fmt::format(R"(\[(\^|(?!\^))(?!\])-?({}[^\[\]\\-]|{}|\\-)*-?\])", range, escape);
  std::string group;
  std::string regex;
  for (int depth = 0; depth <= 3; ++depth) {
    regex =
        fmt::format(R"((([^$()*+?\[\\\]^{{|}}]|{}|{}{})(([*+?]|\{{({})\}})\??)?|[$^|]|\\[bB])*)",
                    escape, members, group, bounds);
    group = fmt::format(R"(|\((\?:)?{}\))", regex);
  }
  return regex;
}

struct FormatRecipe {
  std::string_view name;
  std::string (*regex)();
  std::uint32_t max_length = unlimited;
};

constexpr FormatRecipe format_recipes[] = {
    {"date", date_regex},
    {"time", time_regex},
    {"date-time", date_time_regex},
    {"duration", duration_regex},
    {"email", email_regex, 254},
    {"idn-email", email_regex, 254},
    {"hostname", hostname_regex, 253},
    {"idn-hostname", idn_hostname_regex, 253},
    {"ipv4", ipv4_regex},
    {"ipv6", ipv6_regex},
    {"uuid", uuid_regex},
    {"uri", uri_regex<false, false>},
    {"uri-reference", uri_regex<false, true>},
    {"iri", uri_regex<true, false>},
    {"iri-reference", uri_regex<true, true>},
    {"uri-template", uri_template_regex},
    {"json-pointer", json_pointer_regex},
    {"relative-json-pointer", relative_json_pointer_regex},
    {"regex", regex_regex},
};

}  // namespace

std::optional<StringSet> match_format(std::string_view name) {
  struct Built {
    std::once_flag once;
    StringSet strings;
  };
  static Built built[std::size(format_recipes)];
  for (std::size_t index = 0; index < std::size(format_recipes); ++index) {
    const FormatRecipe& recipe = format_recipes[index];
    if (recipe.name != name) continue;
    std::call_once(built[index].once, [&] {
      CompileBudget budget;
      built[index].strings = {match_whole(recipe.regex(), budget), {0, recipe.max_length}, budget};
    });
    return built[index].strings;
  }
  return std::nullopt;
}

}  // namespace troupe::grammar
