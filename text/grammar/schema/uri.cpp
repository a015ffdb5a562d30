#include "text/grammar/schema/uri.hpp"

#include <charconv>

namespace troupe::grammar {
namespace {

/// With its colon; 0 when there is none.
std::size_t scheme_size(std::string_view uri) {
  const std::size_t end = uri.find_first_of(":/?");
  return end != std::string_view::npos && uri[end] == ':' ? end + 1 : 0;
}

}  // namespace

std::string resolve_uri(std::string_view base, std::string_view reference) {
  if (reference.empty()) return std::string(base);
  if (scheme_size(reference) > 0) return std::string(reference);
  base = base.substr(0, base.find('?'));
  std::size_t path_start = scheme_size(base);
  if (reference.starts_with("//")) return std::string(base.substr(0, path_start)).append(reference);
  if (base.substr(path_start).starts_with("//")) {
    path_start = std::min(base.find('/', path_start + 2), base.size());
  }

  std::string path(reference.starts_with('/') ? "" : base.substr(path_start));
  const auto drop_last_segment = [&] {
    const std::size_t slash = path.rfind('/');
    path.resize(slash == std::string::npos ? 0 : slash);
  };
  drop_last_segment();
  if (reference.starts_with('/')) reference.remove_prefix(1);
  for (std::size_t start = 0; start <= reference.size();) {
    const std::size_t end = std::min(reference.find('/', start), reference.size());
    const std::string_view segment = reference.substr(start, end - start);
    if (segment == "..") {
      drop_last_segment();
    } else if (segment != ".") {
      path.append("/").append(segment);
    }
    start = end + 1;
  }
  return std::string(base.substr(0, path_start)) + path;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    unsigned byte = 0;
    const char* digits = text.data() + index + 1;
    if (text[index] == '%' && index + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      index += 2;
    } else {
      decoded += text[index];
    }
  }
  return decoded;
}

}  // namespace troupe::grammar
