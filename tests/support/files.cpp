#include "tests/support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

namespace troupe::testing {

std::filesystem::path fixture(std::string_view relative) {
  const char* moved = std::getenv("TROUPE_FIXTURES");
  return std::filesystem::path(moved != nullptr ? moved : TROUPE_TESTS_FOLDER) / relative;
}

std::filesystem::path real_model_folder() {
  const char* folder = std::getenv("TROUPE_TEST_MODEL");
  if (folder == nullptr) throw std::runtime_error("TROUPE_TEST_MODEL is not set: use ./run test");
  return folder;
}

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "troupe-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void TempFolder::write(std::string_view name, std::string_view bytes) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << bytes;
}

}  // namespace troupe::testing
