#pragma once

#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "gpu/model/checkpoint.hpp"
#include "tests/support/files.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {

/// A file that record_files.py wrote.
inline std::string recorded_file(const std::string& name) {
  return json::read_file(fixture("files/data/" + name));
}

inline std::vector<float> counting(int count, float first = 0) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// What opening the model throws, or "no error".
inline std::string open_error(const std::filesystem::path& model) {
  try {
    const Checkpoint checkpoint(model);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

/// The same, for a folder that holds only this file.
inline std::string open_error(const std::string& name, std::string_view bytes) {
  const TempFolder folder;
  folder.write(name, bytes);
  return open_error(folder.path());
}

}  // namespace troupe::testing
