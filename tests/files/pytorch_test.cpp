#include <catch2/catch.hpp>

#include "tests/files/reading.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;
using namespace std::string_literals;

constexpr const char* torch_file = "pytorch_model.bin";

/// The error for a file of the old form, in which `pickle` stands for the dictionary.
std::string pickle_error(const std::string& pickle) {
  const std::string magic = recorded_file("old.bin").substr(0, 15);
  return open_error(torch_file, magic + "N.N." + pickle);
}

}  // namespace

TEST_CASE("each form that torch.save writes gives its tensors") {
  const TempFolder folder;
  folder.write(torch_file,
               recorded_file(GENERATE("zip.bin", "zip64.bin", "protocol4.bin", "old.bin")));
  const Checkpoint checkpoint(folder.path());
  CHECK(checkpoint.records().size() == 13);
  CHECK(to_floats(checkpoint.matrix("whole", 4, 6)) == counting(24));
  CHECK(to_floats(checkpoint.matrix("tied", 4, 6)) == counting(24));
  CHECK(to_floats(checkpoint.matrix("offset", 2, 6)) == counting(12, 6));
  CHECK(to_floats(checkpoint.matrix("transposed", 6, 4).slice(1, 1)) ==
        std::vector<float>{1, 7, 13, 19});
  CHECK(to_floats(checkpoint.matrix("columns", 4, 2)) ==
        std::vector<float>{2, 3, 8, 9, 14, 15, 20, 21});
  CHECK(to_floats(checkpoint.expert("stack", 1, 2, 3, 4)) == counting(12, 12));
  CHECK(checkpoint.type("half") == ElementType::f16);
  CHECK(to_floats(checkpoint.vector("half", 6)) == counting(6));
  CHECK(to_floats(checkpoint.vector("brain", 6)) == counting(6));
  CHECK(to_floats(checkpoint.vector("parameter", 3)) == counting(3));
  CHECK_THROWS_WITH(checkpoint.type("mask"), Contains(R"(unsupported type "BOOL")"));
  CHECK_THROWS_WITH(checkpoint.matrix("repeated", 1 << 20, 1 << 20),
                    Contains("larger than its data"));
}

TEST_CASE("PyTorch shards are those that the index names") {
  const TempFolder folder;
  folder.write("pytorch_model.bin.index.json",
               R"({"weight_map": {"whole": "one.bin", "half": "two.bin"}})");
  folder.write("one.bin", recorded_file("zip.bin"));
  folder.write("training_args.bin", recorded_file("module.bin"));
  CHECK_THAT(open_error(folder.path()), Contains("two.bin: the file is missing"));
  folder.write("two.bin", recorded_file("old.bin").substr(0, 900));
  CHECK_THAT(open_error(folder.path()), Contains("two.bin: truncated"));
  folder.write("two.bin", recorded_file("old.bin"));
  const Checkpoint checkpoint(folder.path());
  CHECK(checkpoint.records().size() == 2);
  CHECK(to_floats(checkpoint.vector("half", 6)) == counting(6));
}

TEST_CASE("a PyTorch file that is not plain tensors is refused") {
  CHECK_THAT(open_error(torch_file, recorded_file("module.bin")),
             Contains(R"(uses "torch.nn.modules.linear.Identity")") && Contains("runs no code"));
  CHECK_THAT(open_error(torch_file, recorded_file("training.bin")), Contains("save_pretrained"));
  CHECK_THAT(open_error(torch_file, recorded_file("compressed.bin")), Contains("compressed"));
  CHECK_THAT(open_error(torch_file, std::string(100, 'x')), Contains("not a file that torch.save"));
}

TEST_CASE("a pickle that would call anything is refused") {
  const auto [pickle, expected] = GENERATE(table<std::string, const char*>({
      {"cbuiltins\nlen\n)R.", R"(uses "builtins.len")"},
      {"\x8c\x08"
       "builtins\x8c\x03len\x93.",
       R"(uses "builtins.len")"},
      {"ctorch\nload\n.", R"(uses "torch.load")"},
      {"ctorch.storage\n_load_from_bytes\n.", "_load_from_bytes"},
      {"ctorch\nFloatStorage\n)R.", "an unknown call"},
      {"ccollections\nOrderedDict\nN\x85R.", "an unknown call"},
      {"(ibuiltins\nlen\n.", "operation 0x69"},
      {"(No.", "operation 0x6f"},
      {"N)\x81.", "operation 0x81"},
      {"\x82\x01.", "operation 0x82"},
      {"N\x85Q.", "unknown kind of storage"},
  }));
  CHECK_THAT(pickle_error(pickle), Contains(expected) && Contains("use a safetensors or GGUF"));
}

TEST_CASE("a pickle's depth, cycles and length do no harm") {
  CHECK_THAT(pickle_error("N" + std::string(200'000, '\x85') + "."), Contains("wrong kind"));
  CHECK_THAT(pickle_error("}q\0h\0h\0s."s), Contains("not a dictionary of tensors"));
  CHECK_THAT(pickle_error(std::string(3'000'000, '(')), Contains("operations"));
  CHECK_THAT(pickle_error("}(" + std::string(200'000, 'N') + "u."), Contains("too many tensors"));
  CHECK_THAT(pickle_error("h\7."), Contains("never stored"));
  CHECK_THAT(pickle_error("N(\x85."), Contains("a value is missing"));
  CHECK_THAT(pickle_error("}(Nu."), Contains("a key has no value"));
  CHECK_THAT(pickle_error("X\xff\xff\xff\x7f"), Contains("truncated"));
}

}  // namespace troupe::testing
