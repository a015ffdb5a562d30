#include "tests/gpu/tiny_model.hpp"

#include <cmath>

#include "tests/gpu/support.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe::testing {
namespace {

/// The twin of `seeded_tensor` in record_tiny_models.py.
Tensor seeded_tensor(const std::string& name, const json::Array& shape, const std::string& type) {
  const int bits = type == "F32" ? 20 : type == "F16" ? 10 : 7;
  std::uint64_t state = 0;
  for (const char byte : name) state = state * 131 + byte;
  const bool is_norm = name.find("norm") != std::string::npos;
  const float scale =
      shape.size() == 2 && name.find_first_of("0123456789") != std::string::npos ? 0.25F : 1;
  const auto rows = static_cast<int>(shape.size() == 2 ? shape[0].as_integer() : 1);
  std::vector<float> values(rows * shape.back().as_integer());
  for (float& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const float fraction = std::ldexp(static_cast<float>(state >> (63 - bits)), -bits);
    value = is_norm ? fraction : (fraction - 1) * scale;
  }
  return make_tensor(type == "F32"   ? ElementType::f32
                     : type == "F16" ? ElementType::f16
                                     : ElementType::bf16,
                     rows, values);
}

}  // namespace

const json::Value& tiny_model_cases() {
  static const json::Value cases = json::parse_file(fixture("gpu/tiny_models.json"));
  return cases;
}

std::string safetensors_bytes(std::string_view header, std::string_view data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(data);
}

TinyModel::TinyModel(std::string_view name) {
  const json::Value& recorded = tiny_model_cases()[name];
  config = recorded["config"];
  max_model_len = static_cast<int>(recorded["max_model_len"].as_integer());
  for (const auto& [tensor, shape] : recorded["tensors"].as_object()) {
    tensors[tensor] = {shape,
                       seeded_tensor(tensor, shape.as_array(), recorded["type"].as_string())};
  }
  const auto read = [&]<class Number>(std::string_view key, std::vector<Number>& out) {
    for (const json::Value& value : recorded[key].as_array()) {
      out.push_back(static_cast<Number>(value.as_number()));
    }
  };
  read("tokens", tokens);
  read("positions", positions);
  read("logits", recorded_logits);
}

void TinyModel::save(int shards) const {
  folder.write("config.json", json::dump(config));
  json::Value weight_map;
  for (int shard = 0; shard < shards; ++shard) {
    const std::string file =
        (shards == 1 ? "model" : "shard-" + std::to_string(shard)) + ".safetensors";
    json::Value header = json::Object{{"__metadata__", json::Object{{"format", "pt"}}}};
    std::string data;
    int index = 0;
    for (const auto& [name, stored] : tensors) {
      if (index++ % shards != shard) continue;
      const std::size_t start = data.size();
      const auto bytes = stored.tensor.bytes();
      data.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      header.set(name, json::Object{{"dtype", element_name(stored.tensor.type)},
                                    {"shape", stored.shape},
                                    {"data_offsets", json::Array{start, data.size()}}});
      weight_map.set(name, file);
    }
    // An odd length leaves every tensor unaligned, as the format allows.
    std::string text = json::dump(header);
    text.resize(text.size() | 1, ' ');
    folder.write(file, safetensors_bytes(text, data));
  }
  if (shards == 1) return;
  folder.write("model.safetensors.index.json",
               json::dump(json::Object{{"weight_map", weight_map}}));
}

std::unique_ptr<cpu::CpuBackend> TinyModel::load(BackendOptions options) const {
  options.device = DeviceChoice::cpu;
  if (options.kv_cache_tokens == 0) options.kv_cache_tokens = 2048;
  if (options.max_model_len == 0) options.max_model_len = max_model_len;
  std::unique_ptr<Backend> backend = load_backend(folder.path(), options);
  std::unique_ptr<cpu::CpuBackend> result(static_cast<cpu::CpuBackend*>(backend.release()));
  poison(result->decoder().cache());
  return result;
}

std::vector<float> TinyModel::run(cpu::CpuBackend& backend) const {
  const std::vector<PageId> pages = Random(1).shuffled_pages(backend.capacity().page_count);
  const ForwardRow row{tokens, 0, pages, static_cast<int>(tokens.size())};
  backend.forward({&row, 1});
  const Activations logits = backend.decoder().logits(positions);
  return {logits.data, logits.token(logits.tokens)};
}

}  // namespace troupe::testing
