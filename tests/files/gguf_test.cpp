#include "gpu/model/gguf.hpp"

#include <catch2/catch.hpp>
#include <functional>

#include "tests/files/reading.hpp"
#include "tests/files/writers.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

std::string part_name(int number) {
  return "split-0000" + std::to_string(number) + "-of-00003.gguf";
}

struct SplitFolder : TempFolder {
  SplitFolder() {
    for (const int number : {1, 2, 3}) write(part_name(number), recorded_file(part_name(number)));
  }
};

GgufFile two_vectors() {
  GgufFile file;
  file.set("general.architecture", "llama");
  file.add("a", {16}, 0, counting_floats(16));
  file.add("b", {4}, 0, counting_floats(4, 100));
  return file;
}

}  // namespace

TEST_CASE("a split GGUF from the gguf package is read from any part, or from its folder") {
  const SplitFolder folder;
  const auto path = folder.path() / GENERATE(part_name(1), part_name(3), std::string());
  const Checkpoint checkpoint(path);
  CHECK(checkpoint.is_gguf());
  CHECK(checkpoint.path() == folder.path() / part_name(1));
  CHECK(checkpoint.shape("stack") == std::vector<std::int64_t>{2, 3, 4});
  CHECK(checkpoint.type("blocks") == ElementType::q8_0);
  CHECK(to_floats(checkpoint.matrix("whole", 4, 6)) == counting(24));
  CHECK(to_floats(checkpoint.vector("half", 6)) == counting(6));
  CHECK(to_floats(checkpoint.expert("stack", 1, 2, 3, 4)) == counting(12, 12));
  CHECK(to_floats(checkpoint.expert("blocks", 0, 2, 1, 32)) == counting(32, 96));
  CHECK(to_floats(checkpoint.expert("blocks", 1, 2, 1, 32)).back() == 254);

  const json::Value expected = json::parse(R"({"uint8": 200, "int8": -100, "uint16": 60000,
      "int16": -30000, "uint32": 4000000000, "int32": -2000000000, "uint64": 1099511627776,
      "int64": -1099511627776, "float32": 0.5, "float64": 0.1, "bool": true, "string": "鬱",
      "array": [[1, 2], [3]], "general.architecture": "llama"})");
  for (const auto& [key, value] : expected.as_object()) {
    INFO(key);
    CHECK(checkpoint.metadata()[key] == value);
  }
  CHECK(read_gguf_metadata(*find_gguf(path)).metadata == checkpoint.metadata());
}

TEST_CASE("a GGUF's tensor of another type or shape is named, with its part") {
  const SplitFolder folder;
  const Checkpoint checkpoint(folder.path());
  CHECK_THROWS_WITH(
      checkpoint.vector("coarse", 256),
      Contains(part_name(3)) && Contains(R"(unsupported type "Q2_K"; use a file in)"));
  CHECK_THROWS_WITH(checkpoint.matrix("whole", 6, 4),
                    Contains("has shape [4, 6], but the metadata implies [6, 4]"));
  CHECK_THROWS_WITH(checkpoint.vector("absent", 1), Contains("tensor absent is missing"));
}

TEST_CASE("a missing, cut, swapped or renamed part is named") {
  const SplitFolder folder;
  const auto first = folder.path() / part_name(1);
  const std::string second = recorded_file(part_name(2));
  folder.write(part_name(2), second.substr(0, second.size() - 40));
  CHECK_THAT(open_error(first), Contains(part_name(2) + ": truncated"));
  folder.write(part_name(2), recorded_file(part_name(3)));
  CHECK_THAT(open_error(first), Contains(part_name(2) + ": it holds part 3 of 3"));
  std::filesystem::remove(folder.path() / part_name(2));
  CHECK_THAT(open_error(first), Contains(part_name(2) + ": part 2 of 3 is missing; download"));
  CHECK_THAT(open_error("renamed.gguf", second), Contains("like NAME-00002-of-00003.gguf"));
}

TEST_CASE("a GGUF is known by its magic, in version 2 or 3 and with any alignment") {
  GgufFile file{.version = GENERATE(2U, 3U), .alignment = GENERATE(8U, 4096U)};
  file.set("general.alignment", file.alignment);
  file.add("a", {3}, 0, counting_floats(3));
  file.add("b", {4}, 0, counting_floats(4, 100));
  const TempFolder folder;
  for (const char* stray : {"README.md", "config.json", "._model.gguf"}) folder.write(stray, "{}");
  folder.write("mmproj-F16.gguf", file.bytes());
  folder.write("sha256-0123", file.bytes());
  CHECK(to_floats(Checkpoint(folder.path()).vector("b", 4)) == counting(4, 100));
  CHECK(to_floats(Checkpoint(folder.path() / "sha256-0123").matrix("a", 1, 3)) == counting(3));

  folder.write("other.gguf", file.bytes());
  CHECK_THAT(open_error(folder.path()),
             Contains("name one of these files: other.gguf, sha256-0123"));
  folder.write("pytorch_model.bin", recorded_file("zip.bin"));
  CHECK(Checkpoint(folder.path()).format() == "PyTorch");
}

TEST_CASE("every count, offset and shape of a GGUF is checked") {
  using Change = std::function<void(GgufFile&)>;
  constexpr std::uint64_t huge = std::uint64_t{1} << 62;
  const auto list = [](std::uint32_t type, std::uint64_t count) {
    return little_endian(type, 4) + little_endian(count, 8);
  };
  std::string nested;
  for (int depth = 0; depth < 10000; ++depth) nested += list(9, 1);
  const std::vector<std::pair<Change, const char*>> cases = {
      {[](auto&) {}, "no error"},
      {[](auto& f) { f.version = 1; }, "GGUF version 1 is unsupported"},
      {[](auto& f) { f.version = 3 << 24; }, "big-endian"},
      {[](auto& f) { f.set("general.architecture", "qwen2"); }, "appears twice"},
      {[](auto& f) { f.set("general.alignment", 0); }, "general.alignment is not"},
      {[](auto& f) { f.set("split.no", 1); }, "split.no is not"},
      {[](auto& f) { f.set("split.count", huge); }, "split.count is not"},
      {[](auto& f) { f.set_raw("k", 13, ""); }, "unknown type 13"},
      {[](auto& f) { f.set_raw("k", 8, little_endian(huge, 8)); }, "ends inside its header"},
      {[&](auto& f) { f.set_raw("k", 9, list(0, huge)); }, "the limit is"},
      {[&](auto& f) { f.set_raw("k", 9, list(0, 100000)); }, "ends inside its header"},
      {[&](auto& f) { f.set_raw("k", 9, nested); }, "nest too deeply"},
      {[](auto& f) { f.tensors[1].name = "a"; }, R"(tensor "a" appears twice)"},
      {[](auto& f) { f.tensors[1].offset = 32; }, "overlap"},
      {[](auto& f) { f.tensors[1].offset = 65; }, "not aligned"},
      {[](auto& f) { f.tensors[1].offset = huge; }, R"(truncated: tensor "b")"},
      {[](auto& f) { f.tensors[1].offset = -32; }, "the limit is"},
      {[](auto& f) { f.tensors[1].sizes = {5}; }, R"(truncated: tensor "b")"},
      {[](auto& f) { f.tensors[1].sizes = {huge, 4}; }, "does not fit its type"},
      {[](auto& f) { f.tensors[1].sizes.resize(5, 1); }, "5 dimensions"},
      {[](auto& f) { f.tensors[1].type = 8; }, "does not fit its type, Q8_0"},
  };
  for (const auto& [change, expected] : cases) {
    GgufFile file = two_vectors();
    change(file);
    CHECK_THAT(open_error("model.gguf", file.bytes()), Contains(expected));
  }
}

TEST_CASE("what is not a GGUF says what it is") {
  CHECK_THAT(open_error("model.gguf", "tjgg\3"), Contains("the format before GGUF"));
  const TempFolder folder;
  folder.write("pytorch_model.bin", recorded_file("zip.bin"));
  CHECK_THAT(open_error(folder.path() / "pytorch_model.bin"), Contains("name the folder"));
  CHECK_THAT(open_error("model.safetensors", two_vectors().bytes()), Contains("is a GGUF file"));
}

}  // namespace troupe::testing
