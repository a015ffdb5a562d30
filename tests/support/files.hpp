#pragma once

#include <filesystem>
#include <string_view>

namespace troupe::testing {

/// A committed file, by its path under tests/, or under TROUPE_FIXTURES on another machine.
std::filesystem::path fixture(std::string_view relative);

/// The folder of SmolLM2-135M-Instruct, which `./run test` names in TROUPE_TEST_MODEL.
std::filesystem::path real_model_folder();

/// A fresh folder that is removed with this object.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  void write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace troupe::testing
