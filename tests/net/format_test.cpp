#include "tests/net/fixtures.hpp"

namespace troupe::testing {
namespace {

using grammar::Constraint;

Constraint constraint_of(Route route, std::string_view members) {
  const Request request = parse(route, members).request;
  REQUIRE(request.constraint);
  return *request.constraint;
}

TEST_CASE("every route takes a schema in every spelling") {
  const std::vector<Case> spellings{
      {R"("response_format": {"type": "json_object"})", "response_format"},
      {R"("response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}})",
       "response_format.json_schema.schema"},
      {R"("structured_outputs": {"json_object": true})", "structured_outputs.json_object"},
      {R"("structured_outputs": {"json": {"type": "object"}})", "structured_outputs.json"},
      {R"("guided_json": "{\"type\": \"object\"}", "response_format": {"type": "text"})",
       "guided_json"}};
  for (const Route route : all_routes) {
    for (const Case& spelling : spellings) {
      const Constraint constraint = constraint_of(route, spelling.members);
      CHECK(constraint.kind == Constraint::Kind::json_schema);
      CHECK(constraint.schema == json::parse(R"({"type": "object"})"));
      CHECK(constraint.field == spelling.param);
      CHECK_FALSE(constraint.json.flexible_whitespace);
    }
    CHECK_FALSE(parse(route, R"("structured_outputs": {"json_object": false})").request.constraint);
  }
  const Constraint flexible = constraint_of(Route::responses, R"(
    "text": {"format": {"type": "json_schema", "name": "any", "schema": true}},
    "structured_outputs": {"whitespace": "flexible"})");
  CHECK(flexible.field == "text.format.schema");
  CHECK(flexible.json.flexible_whitespace);
}

TEST_CASE("every route takes a regex, a choice and a grammar") {
  for (const Route route : all_routes) {
    const Constraint regex = constraint_of(route, R"("guided_regex": "a+")");
    CHECK(std::tuple(regex.kind, regex.text) == std::tuple(Constraint::Kind::regex, "a+"));
    const Constraint gbnf = constraint_of(route, R"("structured_outputs": {"grammar": "root"})");
    CHECK(std::tuple(gbnf.kind, gbnf.text) == std::tuple(Constraint::Kind::gbnf, "root"));
    CHECK(constraint_of(route, R"("guided_choice": ["a", ""])").strings ==
          std::vector<std::string>{"a", ""});
  }
}

TEST_CASE("a malformed or second format is refused by name") {
  for (const Route route : all_routes) {
    check_refusals(
        route, "invalid_value",
        {{R"("response_format": {"type": "json_object"}, "guided_regex": "a")", "guided_regex"},
         {R"("structured_outputs": {"json": {}, "choice": ["a"]})", "structured_outputs.choice"},
         {R"("structured_outputs": {"whitespace": "any"})", "structured_outputs.whitespace"},
         {R"("response_format": {"type": "yaml"})", "response_format.type"},
         {R"("guided_json": "{")", "guided_json"},
         {R"("guided_choice": [])", "guided_choice"}});
    check_refusals(route, "invalid_type",
                   {{R"("guided_json": [])", "guided_json"},
                    {R"("guided_json": "7")", "guided_json"},
                    {R"("guided_choice": ["a", 1])", "guided_choice[1]"}});
    check_refusals(
        route, "missing_required_parameter",
        {{R"("response_format": {"type": "json_schema"})", "response_format.json_schema"},
         {R"("response_format": {"type": "json_schema", "json_schema": {"name": "a"}})",
          "response_format.json_schema.schema"}});
  }
  check_refusals(
      Route::responses, "invalid_value",
      {{R"("text": {"format": {"type": "json_object"}}, "guided_json": {})", "guided_json"}});
}

}  // namespace
}  // namespace troupe::testing
