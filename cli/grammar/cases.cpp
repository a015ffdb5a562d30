#include "cli/grammar/cases.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "cli/grammar/python_json.hpp"
#include "text/json/parse.hpp"
#include "text/utf8.hpp"

namespace troupe::cli {
namespace {

using python::Node;

Instance read_instance(const Node& test, std::size_t index) {
  const Node* data = test.find("data");
  if (data == nullptr) throw json::Error(fmt::format("tests[{}] has no \"data\"", index));
  Instance instance{.text = python::dumps(*data)};
  if (const Node* valid = test.find("valid"); valid != nullptr && valid->source != "null") {
    if (valid->source != "true" && valid->source != "false") {
      throw json::Error(fmt::format("tests[{}].valid must be true or false", index));
    }
    instance.valid = valid->source == "true";
  }
  return instance;
}

void read_case(const Node& node, SchemaCase& entry) {
  if (const Node* tests = node.find("tests"); tests != nullptr && tests->source != "null") {
    if (tests->kind != Node::Kind::array) throw json::Error("\"tests\" must be an array");
    for (const Node& test : tests->children) {
      entry.instances.push_back(read_instance(test, entry.instances.size()));
    }
  }
  const Node* schema = node.find("schema");
  if (schema == nullptr) throw json::Error("expected an object with a \"schema\"");
  entry.schema = json::parse(schema->source);  // As the server reads it.
}

/// `place` names the text in an error, and `number` stands in for a missing id.
SchemaCase parse_case(std::string_view text, std::string_view place, std::size_t number,
                      bool is_plain_schema = false) {
  SchemaCase entry{.id = std::to_string(number)};
  Node node;
  try {
    if (is_plain_schema) {
      entry.schema = json::parse(text);
    } else {
      python::loads(text, node);
      read_case(node, entry);
    }
  } catch (const json::Error& error) {
    entry.error = fmt::format("{} {}: {}", place, number, error.what());
  }
  if (const Node* id = node.find("id"); id != nullptr && !id->source.empty()) {
    entry.id = utf8::sanitize(python::dumps(*id));
  }
  return entry;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

/// Returns false for a text of several values.
bool visit_document(std::string_view text, const std::function<void(const SchemaCase&)>& visit) {
  Node node;
  try {
    python::loads(text, node);
  } catch (const json::Error&) {
    // A pretty-printed file with a mistake deserves one error, not one for each line.
    const std::string_view start = trimmed(text);
    const std::string_view first_line = trimmed(start.substr(0, start.find('\n')));
    if ((first_line != "{" && first_line != "[") || start.find("\n{\"") != std::string_view::npos) {
      return false;
    }
    visit(parse_case(text, "schema", 1));
    return true;
  }
  if (node.kind == Node::Kind::array && !node.children.empty()) {
    std::size_t number = 0;
    for (const Node& item : node.children) visit(parse_case(item.source, "item", ++number));
  } else {
    const bool is_plain = node.find("schema") == nullptr && node.find("tests") == nullptr;
    visit(parse_case(text, "line", 1, is_plain));
  }
  return true;
}

}  // namespace

std::string read_case_file(const std::string& path) {
  const auto failure = [&](std::string_view cause) {
    return std::runtime_error(
        fmt::format("cannot read {}: {}", path == "-" ? "standard input" : path, cause));
  };
  // zlib passes through what is not gzip.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw failure(std::strerror(errno));

  std::string text;
  std::string block(1 << 16, '\0');
  for (int size = 0; (size = gzread(file.get(), block.data(), block.size())) > 0;) {
    if (text.size() + size > max_case_file_bytes) {
      throw failure(fmt::format("it is over {} GiB; split it", max_case_file_bytes >> 30));
    }
    text.append(block, 0, size);
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) throw failure(std::strerror(errno));
  if (status != Z_OK) throw failure("its gzip data is damaged or cut short");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw failure("it is UTF-16; save it as UTF-8");
  }
  return text;
}

void for_each_case(std::string_view text, const std::function<void(const SchemaCase&)>& visit) {
  text = utf8::without_bom(text);
  if (visit_document(text, visit)) return;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!trimmed(line).empty()) visit(parse_case(utf8::without_bom(line), "line", number));
  }
}

}  // namespace troupe::cli
