#include "tests/gpu/tiny_gguf.hpp"

namespace troupe::testing {
namespace {

/// The twin of `recipes` in record_tiny_gguf.py.
std::vector<float> follow_recipe(const json::Value& recipe, const TinyModel& source) {
  std::vector<float> values;
  if (recipe["values"].is_array()) {
    for (const json::Value& value : recipe["values"].as_array()) {
      values.push_back(static_cast<float>(value.as_number()));
    }
    return values;
  }
  for (const json::Value& name : recipe["from"].as_array()) {
    const std::vector<float> part = to_floats(source.tensors.at(name.as_string()).tensor);
    values.insert(values.end(), part.begin(), part.end());
  }
  const std::vector<float> old = values;
  const std::size_t rows = recipe["shape"].as_array().front().as_integer();
  const std::size_t columns = values.size() / rows;
  const json::Value& heads = recipe["interleaved_heads"];
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / columns;
    if (recipe["add"] == 1) values[i] += 1;
    if (recipe["transposed"] == true) values[i] = old[i % columns * rows + row];
    if (heads.is_null()) continue;
    const std::size_t dim = rows / heads.as_integer();
    values[i] = old[(row / dim * dim + row % 2 * dim / 2 + row % dim / 2) * columns + i % columns];
  }
  return values;
}

template <class Number>
void put_number(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& out, const std::string& text) {
  put_number<std::uint64_t>(out, text.size());
  out += text;
}

std::uint32_t setting_type(const json::Value& value) {
  return value.is_array()     ? 9
         : value.is_string()  ? 8
         : value.is_bool()    ? 7
         : value.is_integer() ? 5
                              : 6;
}

void put_setting(std::string& out, const json::Value& value) {
  if (value.is_array()) {
    put_number(out, setting_type(value.as_array().at(0)));
    put_number<std::uint64_t>(out, value.as_array().size());
    for (const json::Value& item : value.as_array()) put_setting(out, item);
  } else if (value.is_string()) {
    put_text(out, value.as_string());
  } else if (value.is_bool()) {
    put_number(out, value.as_bool());
  } else if (value.is_integer()) {
    put_number(out, static_cast<std::int32_t>(value.as_integer()));
  } else {
    put_number(out, static_cast<float>(value.as_number()));
  }
}

void align_to_32(std::string& out) {
  out.resize((out.size() + 31) / 32 * 32);
}

}  // namespace

TinyGguf::TinyGguf(std::string_view name)
    : source(name), metadata(tiny_model_cases()[name]["gguf"]["metadata"]) {
  for (const auto& [tensor, recipe] : tiny_model_cases()[name]["gguf"]["tensors"].as_object()) {
    tensors[tensor] = {recipe["shape"].as_array(), follow_recipe(recipe, source)};
  }
}

std::filesystem::path TinyGguf::save() const {
  std::string header = "GGUF";
  put_number<std::uint32_t>(header, 3);
  put_number<std::uint64_t>(header, tensors.size());
  put_number<std::uint64_t>(header, metadata.as_object().size());
  for (const auto& [key, value] : metadata.as_object()) {
    put_text(header, key);
    put_number(header, setting_type(value));
    put_setting(header, value);
  }
  std::string data;
  for (const auto& [name, stored] : tensors) {
    put_text(header, name);
    put_number<std::uint32_t>(header, stored.shape.size());
    for (auto size = stored.shape.rbegin(); size != stored.shape.rend(); ++size) {
      put_number(header, size->as_integer());
    }
    put_number<std::uint32_t>(header, 0);  // F32
    put_number<std::uint64_t>(header, data.size());
    data.append(reinterpret_cast<const char*>(stored.values.data()),
                stored.values.size() * sizeof(float));
    align_to_32(data);
  }
  align_to_32(header);
  source.folder.write("model.gguf", header + data);
  return source.folder.path() / "model.gguf";
}

std::unique_ptr<cpu::CpuBackend> TinyGguf::load(BackendOptions options) const {
  save();
  return source.load(std::move(options));  // The folder has no other weights.
}

}  // namespace troupe::testing
