#include <catch2/catch.hpp>
#include <random>

#include "tests/files/reading.hpp"
#include "tests/files/writers.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

/// A small file of each format, under the name that a folder gives it. Tensors end each, except
/// in an archive.
std::vector<std::pair<std::string, std::string>> sample_files() {
  GgufFile gguf;
  gguf.set("general.alignment", 32);
  gguf.set("tokens", json::Array{"a", "bc", "def"});
  gguf.set("nested", json::Array{json::Array{1.5}, json::Array{true}});
  gguf.add("blocks", {32, 2}, 8, std::string(68, '\1'));
  gguf.add("whole", {3, 2, 2}, 0, counting_floats(12));
  const std::string header = R"({"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
                             R"("b":{"dtype":"F16","shape":[4],"data_offsets":[24,32]}})";
  return {{"model.gguf", gguf.bytes()},
          {"model.safetensors", little_endian(header.size(), 8) + header + counting_floats(8)},
          {"pytorch_model.bin", recorded_file("zip.bin")},
          {"pytorch_model.bin", recorded_file("zip64.bin")},
          {"pytorch_model.bin", recorded_file("old.bin")}};
}

/// Reads all of each tensor, at whatever shape the file claims.
void read_everything(const Checkpoint& checkpoint) {
  for (const auto& [name, record] : checkpoint.records()) {
    const auto is_usual = [](std::int64_t size) { return size > 0 && size < 1 << 20; };
    if (!record.type || !std::ranges::all_of(record.shape, is_usual)) continue;
    const std::vector<int> s(record.shape.begin(), record.shape.end());
    if (name.find('\n') != std::string::npos || name.find("repeated") == 0) continue;
    if (s.size() == 1) to_floats(checkpoint.vector(name, s[0]));
    if (s.size() == 2) to_floats(checkpoint.matrix(name, s[0], s[1]));
    if (s.size() == 3) to_floats(checkpoint.expert(name, s[0] - 1, s[0], s[1], s[2]));
  }
}

std::string mutated(std::string bytes, std::mt19937& random) {
  constexpr std::uint64_t extremes[] = {0, ~0ULL, ~0ULL >> 1, 1ULL << 63, 1ULL << 31, 0xffff'fffe};
  for (unsigned left = 1 + random() % 3; left > 0; --left) {
    const std::size_t place = random() % bytes.size();
    const int width = 1 << random() % 4;
    const unsigned kind = random() % 8;
    if (kind < 3) bytes[place] = static_cast<char>(random());
    if (kind == 3 || kind == 4) bytes[place] = static_cast<char>(bytes[place] + 1);
    if (kind == 5) bytes.erase(place, width);
    if (kind > 5) bytes.replace(place, width, little_endian(extremes[random() % 6], width));
  }
  return bytes;
}

}  // namespace

TEST_CASE("in every format, a pointer or a web page in place of weights is named") {
  const std::string name = GENERATE("model.gguf", "model.safetensors", "pytorch_model.bin");
  CHECK_THAT(open_error(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
             Contains(name + ": this is a Git LFS pointer") && Contains("git lfs pull"));
  for (const char* page : {"<!DOCTYPE html><title>Sign in</title>", "\r\n <html lang=en>"}) {
    CHECK_THAT(open_error(name, page), Contains(name + ": this is a web page"));
  }
}

TEST_CASE("in every format, a file cut at any length is called truncated") {
  const TempFolder folder;
  for (const auto& [name, bytes] : sample_files()) {
    folder.write(name, bytes);
    REQUIRE(open_error(folder.path()) == "no error");
    for (std::size_t size = bytes.size(); size-- > 0;) {
      std::filesystem::resize_file(folder.path() / name, size);
      INFO(size);
      REQUIRE_THAT(open_error(folder.path()),
                   Contains(name + ": truncated") && Contains("download it again"));
    }
    std::filesystem::remove(folder.path() / name);
  }
}

TEST_CASE("in every format, random damage gives one line with the file's name, or tensors") {
  std::mt19937 random(Catch::rngSeed());
  for (const auto& [name, bytes] : sample_files()) {
    const TempFolder folder;
    int refused = 0;
    for (int trial = 0; trial < 1500; ++trial) {
      std::filesystem::remove(folder.path() / name);
      folder.write(name, mutated(bytes, random));
      try {
        read_everything(Checkpoint(folder.path()));
      } catch (const std::runtime_error& error) {
        REQUIRE_THAT(error.what(), Contains(name + ": ") && Contains("; ") && !Contains("\n"));
        ++refused;
      }
    }
    CHECK(refused > 500);
    CHECK(refused < 1500);
  }
}

}  // namespace troupe::testing
