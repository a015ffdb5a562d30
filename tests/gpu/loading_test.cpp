#include <catch2/catch.hpp>
#include <cmath>

#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

std::string load_error(const TinyModel& model) {
  std::string error = error_of([&] { model.load({.threads = 1}); });
  REQUIRE(error.find('\n') == std::string::npos);
  return error;
}

/// The error after the members of the JSON object `changes` are set in the config.
std::string config_error(const char* name, std::string_view changes) {
  TinyModel model(name);
  const json::Value members = json::parse(changes);
  for (const auto& [key, value] : members.as_object()) model.config.set(key, value);
  model.save();
  return load_error(model);
}

bool gives_recorded_logits(const TinyModel& model) {
  return worst_error(model.run(*model.load()), model.recorded_logits) < 0.01;
}

}  // namespace

TEST_CASE("a config with a BOM, CRLF and null settings loads like a clean one") {
  TinyModel model("llama");
  for (const char* key : {"rope_scaling", "head_dim", "quantization_config"}) {
    model.config.set(key, nullptr);
  }
  model.save();
  model.folder.write("config.json", "\xef\xbb\xbf\r\n" + json::dump(model.config) + "\r\n");
  CHECK(gives_recorded_logits(model));
}

TEST_CASE("a tied model's spare head takes no memory, and an untied model needs a head") {
  TinyModel model("tied");
  model.save();
  const std::int64_t bytes = model.load()->report().weight_bytes;
  model.tensors["lm_head.weight"] = model.tensors["model.embed_tokens.weight"];
  model.save();
  CHECK(gives_recorded_logits(model));
  CHECK(model.load()->report().weight_bytes == bytes);
  CHECK_THAT(config_error("tied", R"({"tie_word_embeddings": false})"),
             Contains("model.safetensors: tensor lm_head.weight is missing"));
}

TEST_CASE("weights that do not fit the config are named") {
  CHECK_THAT(config_error("llama", R"({"intermediate_size": 81})"),
             Contains("model.layers.0.mlp.gate_proj.weight has shape [80, 48]") &&
                 Contains("implies [81, 48]"));
  CHECK_THAT(config_error("llama", R"({"num_hidden_layers": 3})"), Contains("model.layers.2."));
  CHECK_THAT(config_error("llama", R"({"attention_bias": true})"), Contains("q_proj.bias"));
}

TEST_CASE("a damaged shard is named, and stray files and tensors are ignored") {
  TinyModel model("llama");
  model.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = model.tensors["lm_head.weight"];
  model.save(3);
  const std::string name = "shard-1.safetensors";
  const auto path = model.folder.path() / name;
  const std::string bytes = json::read_file(path);

  model.folder.write("consolidated.safetensors", "not a checkpoint");
  CHECK(gives_recorded_logits(model));
  for (const std::size_t size : {bytes.size() - 1, std::size_t{100}, std::size_t{0}}) {
    model.folder.write(name, bytes.substr(0, size));
    CHECK_THAT(load_error(model), Contains(name + ": truncated") && Contains("download it again"));
  }
  model.folder.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  CHECK_THAT(load_error(model), Contains(name) && Contains("git lfs pull"));
  model.folder.write(name, "<!DOCTYPE html><title>Sign in</title>");
  CHECK_THAT(load_error(model), Contains(name + ": this is a web page"));
  model.folder.write(name, safetensors_bytes("{}", ""));
  CHECK_THAT(load_error(model), Contains(name + ": it lacks tensor"));
  std::filesystem::remove(path);
  CHECK_THAT(load_error(model), Contains(name + ": the file is missing"));
  std::filesystem::create_directory(path);
  CHECK_THAT(load_error(model), Contains(name + ": not a regular file"));
}

TEST_CASE("a folder without a usable index, weights or config says so") {
  const TinyModel model("llama");
  CHECK_THAT(load_error(model), Contains("config.json"));
  model.save(2);
  const std::string index = "model.safetensors.index.json";
  for (const char* text : {"{", "[]", R"({"weight_map": {"a": 1}})",
                           R"({"weight_map": {"a": "../shard-0.safetensors"}})"}) {
    model.folder.write(index, text);
    CHECK_THAT(load_error(model), Contains(index));
  }
  std::filesystem::remove(model.folder.path() / index);
  CHECK_THAT(load_error(model), Contains("there is no model.safetensors"));
}

TEST_CASE("every offset, shape and type of a header is checked") {
  const auto [entry, expected] = GENERATE(table<std::string, const char*>({
      {R"("dtype": "F32", "shape": [2], "data_offsets": [8, 16])", "no error"},
      {R"("dtype": "F32", "shape": [2], "data_offsets": [4, 12])", "overlap"},
      {R"("dtype": "F32", "shape": [2], "data_offsets": [9, 17])", "truncated"},
      {R"("dtype": "F32", "shape": [2], "data_offsets": [16, 8])", "no range"},
      {R"("dtype": "F32", "shape": [2], "data_offsets": [8])", "no range"},
      {R"("dtype": "F32", "shape": [2], "data_offsets": [-8, 0])", "negative"},
      {R"("dtype": "F16", "shape": [2], "data_offsets": [8, 16])", "does not match"},
      {R"("dtype": "F32", "shape": [4611686018427387906], "data_offsets": [8, 16])", "not match"},
      {R"("dtype": "F32", "shape": [1, 2], "data_offsets": [8, 16])", "has shape [1, 2]"},
      {R"("dtype": "I32", "shape": [2], "data_offsets": [8, 16])", R"(unsupported type "I32")"},
      {R"("shape": [2], "data_offsets": [8, 16])", R"(tensor "b" is damaged)"},
      {R"("dtype": )", "the header is damaged"},
  }));
  const TempFolder folder;
  const std::string header =
      R"({"a": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]}, "b": {)" + entry + "}}";
  folder.write("model.safetensors", safetensors_bytes(header, std::string(16, '\0')));
  CHECK_THAT(error_of([&] { Checkpoint(folder.path()).vector("b", 2); }), Contains(expected));
}

TEST_CASE("random damage to a header gives one line with the file's name, or a working model") {
  const TinyModel model("qwen2");
  model.save();
  const std::string bytes = json::read_file(model.folder.path() / "model.safetensors");
  const auto header_end = static_cast<int>(bytes.find("]}}"));
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string damaged = bytes;
    const int byte = trial % 2 == 0 ? random.between('0', '9') : random.between(0, 255);
    damaged[random.between(0, header_end)] = static_cast<char>(byte);
    model.folder.write("model.safetensors", damaged);
    if (const std::string error = load_error(model); error != "no error") {
      REQUIRE_THAT(error, Contains("model.safetensors: "));
      ++refused;
    } else {
      REQUIRE(gives_recorded_logits(model));
    }
  }
  CHECK(refused > 150);
}

TEST_CASE("weights that hold NaN give no token") {
  const Quant quant = GENERATE(Quant::none, Quant::q8);
  TinyModel model("llama");
  Tensor& tensor = model.tensors["model.layers.0.self_attn.k_proj.weight"].tensor;
  std::vector<float> values = to_floats(tensor);
  values[5] = NAN;
  tensor = make_tensor(tensor.type, tensor.rows, values);
  model.save();
  for (const KernelChoice kernels : {KernelChoice::fastest, KernelChoice::portable}) {
    const auto backend = model.load({.quant = quant, .kernels = kernels});
    model.run(*backend);
    const SampleJob job{.output = 20};
    CHECK_FALSE(backend->sample({&job, 1}).at(0).has_value());
  }
}

}  // namespace troupe::testing
