#include <catch2/catch.hpp>

#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_gguf.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

/// Sets the members of the JSON object `changes`.
void change(json::Value& settings, std::string_view changes) {
  const json::Value members = json::parse(changes);
  for (const auto& [key, value] : members.as_object()) settings.set(key, value);
}

std::string refusal(const char* name, std::string_view changes, const char* flag = "") {
  TinyModel model(name);
  change(model.config, changes);
  model.save();
  std::string error = error_of([&] { model.load({.threads = 1, .rope_scaling = flag}); });
  REQUIRE(error.find('\n') == std::string::npos);
  return error;
}

ModelConfig changed_config(const char* name, std::string_view changes, const char* flag = "") {
  json::Value settings = tiny_model_cases()[name]["config"];
  change(settings, changes);
  return read_config(settings, flag);
}

}  // namespace

TEST_CASE("a setting that is bad or unsupported is refused by name") {
  const auto [changes, expected] = GENERATE(table<const char*, const char*>({
      {R"({"model_type": "mamba"})", R"(model_type is "mamba"; the supported types are llama)"},
      {R"({"model_type": null})", "model_type is missing"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})", "architectures is"},
      {R"({"rope_scaling": {"type": "dynamic", "factor": 4}})",
       R"(rope_scaling.type is "dynamic")"},
      {R"({"rope_parameters": {"rope_type": "new"}})", R"(rope_parameters.rope_type is "new")"},
      {R"({"rope_scaling": {"factor": 4}})", "rope_scaling.type is missing"},
      {R"({"rope_scaling": {"rope_type": "linear"}})", "rope_scaling.factor is missing"},
      {R"({"rope_scaling": {"rope_type": "yarn"}})", "rope_scaling.factor is missing"},
      {R"({"rope_scaling": {"rope_type": "llama3", "factor": 8}})", "low_freq_factor is missing"},
      {R"({"rope_scaling": {"type": "longrope", "long_factor": [1]}})", "must be a list of 8"},
      {R"({"rope_scaling": {"type": "su", "long_factor": [1, 1, 1, 1, 1, 1, 1, 0]}})", "positive"},
      {R"({"rope_scaling": "linear"})", "rope_scaling is"},
      {R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})", "each type of layer"},
      {R"({"rope_parameters": {"partial_rotary_factor": 0.2}})", "partial_rotary_factor is 0.2"},
      {R"({"partial_rotary_factor": 1e20})", "partial_rotary_factor is"},
      {R"({"rope_theta": 0})", "rope_theta is 0"},
      {R"({"rope_interleaved": true})", "rope_interleaved is true"},
      {R"({"is_causal": false})", "is_causal is false"},
      {R"({"dual_chunk_attention_config": {}})", "dual_chunk_attention_config is"},
      {R"({"hidden_act": "relu"})", R"(hidden_act is "relu"; use a model with silu)"},
      {R"({"quantization_config": {"quant_method": "awq"}})", R"(quant_method is "awq")"},
      {R"({"quantization_config": {"load_in_4bit": true}})", "use a GGUF file"},
      {R"({"hidden_size": "48"})", R"(hidden_size is "48")"},
      {R"({"vocab_size": -1})", "vocab_size is -1"},
      {R"({"num_hidden_layers": 1e12})", "num_hidden_layers is"},
      {R"({"num_key_value_heads": 2})", "must divide num_attention_heads"},
      {R"({"head_dim": 15})", "head_dim is 15"},
      {R"({"num_attention_heads": 96})", "num_attention_heads is 96"},
      {R"({"tie_word_embeddings": "yes"})", "true or false"},
  }));
  CHECK_THAT(refusal("llama", changes), Contains("config.json: ") && Contains(expected));
}

TEST_CASE("a family's own settings are refused by name too") {
  const auto [name, changes, expected] = GENERATE(table<const char*, const char*, const char*>({
      {"mistral", R"({"sliding_window": -1})", "sliding_window is -1"},
      {"mixtral", R"({"num_experts_per_tok": 5})", "num_experts_per_tok is 5"},
      {"mixtral", R"({"num_local_experts": 5})", "block_sparse_moe.gate.weight has shape"},
      {"gemma3", R"({"final_logit_softcapping": 30})", "final_logit_softcapping is 30"},
      {"gemma3", R"({"layer_types": ["full_attention"]})", "must be a list of 6"},
      {"gemma3 rope_parameters", R"({"layer_types": ["mamba", 1]})", "layer_types is"},
      {"gemma3 that sees images", R"({"text_config": {"head_dim": 3}})", "text_config.head_dim"},
      {"gemma3 that sees images", R"({"quantization_config": {"quant_method": "fp8"}})", "fp8"},
      {"chatglm3", R"({"quantization_bit": 4})", "quantization_bit is 4"},
      {"chatglm3", R"({"position_encoding_2d": true})", "position_encoding_2d is true"},
      {"chatglm3", R"({"_name_or_path": "THUDM/chatglm2-6b-32k", "rope_ratio": 16})", "ChatGLM2"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "inverse_layer_idx is true"},
      {"gpt2", R"({"architectures": ["GPT2Model"]})", "architectures is"},
  }));
  CHECK_THAT(refusal(name, changes), Contains(expected));
}

TEST_CASE("a GGUF's bad or unsupported setting is refused by its own name") {
  const auto [changes, expected] = GENERATE(table<const char*, const char*>({
      {R"({"general.architecture": "mamba"})", R"(is "mamba"; the supported architectures are)"},
      {R"({"llama.rope.scaling.type": "new"})", R"(llama.rope.scaling.type is "new")"},
      {R"({"llama.rope.dimension_count": 18})", "llama.rope.dimension_count is 18"},
      {R"({"llama.rope.dimension_count": 7})", "llama.rope.dimension_count is 7"},
      {R"({"llama.attention.head_count_kv": [1, 3]})", "llama.attention.head_count_kv is"},
      {R"({"llama.attention.value_length": 8})", "llama.attention.value_length is 8"},
      {R"({"llama.attention.causal": false})", "llama.attention.causal is false"},
      {R"({"llama.block_count": 3})", "blk.2."},
      {R"({"llama.expert_count": 4})", "llama.expert_used_count is missing"},
  }));
  TinyGguf model("llama");
  change(model.metadata, changes);
  CHECK_THAT(error_of([&] { model.load(); }), Contains("model.gguf: ") && Contains(expected));
}

TEST_CASE("any value in any setting gives a model that runs, or one line") {
  const json::Value values = json::parse(R"([0, 1, -1, 2, 0.5, 1e18, "", true, [1], [0, 1e-40]])");
  Random random(1);
  int refused = 0;
  const auto attempt = [&](json::Value& settings, const std::function<void()>& run) {
    const json::Object members = settings.as_object();
    const std::string& key = members[random.between(0, static_cast<int>(members.size()) - 1)].first;
    settings.set(key, values.as_array()[random.between(0, 9)]);
    try {
      run();
    } catch (const std::runtime_error& error) {
      REQUIRE_THAT(error.what(), Contains("; ") && !Contains("\n"));
      ++refused;
    }
    settings = members;
  };
  const auto step = [](Backend& backend) {
    const std::int32_t zero = 0;
    const ForwardRow row{{&zero, 1}, 0, {&zero, 1}, 1};
    backend.forward({&row, 1});
  };
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    if (recorded["gguf"].is_null() || recorded["max_model_len"] != 0) continue;
    TinyModel model(name);
    TinyGguf gguf(name);
    for (int trial = 0; trial < 4; ++trial) {
      CAPTURE(name, trial);
      attempt(model.config, [&] {
        model.save();
        step(*model.load({.threads = 1, .kernels = KernelChoice::portable}));
      });
      attempt(gguf.metadata, [&] { step(*gguf.load({.threads = 1})); });
    }
  }
  CHECK(refused > 80);
}

TEST_CASE("--rope-scaling replaces a model's own scaling, in any format") {
  constexpr const char* yarn =
      R"({"rope_type": "yarn", "factor": 8, "original_max_position_embeddings": 64})";
  TinyModel model("yarn rope_scaling");
  change(model.config, R"({"rope_scaling": {"type": "dynamic"}})");
  model.save();
  CHECK(worst_error(model.run(*model.load({.rope_scaling = yarn})), model.recorded_logits) < 0.01);
  const auto plain = model.load({.rope_scaling = R"({"rope_type": "default"})"});
  CHECK(worst_error(model.run(*plain), model.recorded_logits) > 0.1);

  TinyGguf gguf("yarn rope_scaling");
  change(gguf.metadata, R"({"qwen2.rope.scaling.type": "linear", "qwen2.context_length": 100,
                            "qwen2.rope.scaling.original_context_length": 100})");
  CHECK(worst_error(model.run(*gguf.load({.rope_scaling = yarn})), model.recorded_logits) < 0.01);
}

TEST_CASE("a bad --rope-scaling is refused") {
  CHECK_THAT(refusal("llama", "{}", "yarn"), Contains("--rope-scaling must be a JSON object"));
  CHECK_THAT(refusal("llama", "{}", "[]"), Contains("--rope-scaling must be a JSON object"));
  CHECK_THAT(refusal("llama", "{}", R"({"type": "ntk"})"),
             Contains(R"(--rope-scaling's type is "ntk")"));
  CHECK_THAT(refusal("llama", "{}", R"({"type": "yarn", "factr": 4})"), Contains("factr is 4"));
  CHECK_THAT(refusal("gpt2", "{}", R"({"type": "linear", "factor": 2})"), Contains("has no RoPE"));
}

TEST_CASE("the context follows from the scaling") {
  const auto context = [](const char* name, const char* changes, const char* flag = "") {
    return changed_config(name, changes, flag).max_positions;
  };
  constexpr const char* yarn =
      R"({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768})";
  CHECK(context("qwen2", R"({"max_position_embeddings": 32768})") == 32768);
  CHECK(context("qwen2", R"({"max_position_embeddings": 32768})", yarn) == 131072);
  CHECK(context("qwen3", R"({"max_position_embeddings": 40960})", yarn) == 131072);
  CHECK(context("qwen2", "{}", R"({"type": "yarn", "factor": 1.25})") == 640);
  CHECK(context("qwen2", "{}", R"({"type": "linear", "factor": 1e20})") == 1 << 24);
  CHECK(context("linear rope_scaling", "{}") == 2048);
  CHECK(context("llama3 rope_scaling", R"({"max_position_embeddings": 256})") == 256);
  CHECK(context("llama3 rope_scaling", R"({"max_position_embeddings": 64})") == 512);
  CHECK(context("longrope rope_scaling", "{}") == 512);
  CHECK(context("gemma3", "{}") == 512);
}

TEST_CASE("Gemma 3 27B's GGUF gets the scale of scores that its config.json has") {
  TinyGguf gguf("gemma3");
  change(gguf.metadata, R"({"gemma3.block_count": 62, "gemma3.embedding_length": 5376,
                            "gemma3.attention.head_count": 32})");
  const Checkpoint checkpoint(gguf.save());
  CHECK(config_from_gguf(checkpoint.metadata(), checkpoint).score_scale ==
        Approx(changed_config("gemma3", R"({"query_pre_attn_scalar": 168})").score_scale));
}

TEST_CASE("an early Mixtral GGUF, with a tensor for each expert, loads") {
  TinyGguf gguf("mixtral");
  for (const auto& [name, stack] : TinyGguf("mixtral").tensors) {
    if (stack.shape.size() != 3) continue;
    gguf.tensors.erase(name);
    const auto size = std::ssize(stack.values) / 4;
    for (int i = 0; i < 4; ++i) {
      gguf.tensors[name.substr(0, name.find("_exps")) + "." + std::to_string(i) + ".weight"] = {
          {stack.shape[1], stack.shape[2]},
          {stack.values.begin() + i * size, stack.values.begin() + (i + 1) * size}};
    }
  }
  CHECK(worst_error(gguf.source.run(*gguf.load()), gguf.source.recorded_logits) < 0.01);
}

TEST_CASE("the list of weights has every value of the checkpoint, and a step reads fewer") {
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    if (name == "tied, with another head") continue;
    const TinyModel model(name);
    model.save();
    const WeightList list =
        list_weights(Checkpoint(model.folder.path()), read_config(model.config), Quant::q8);
    std::int64_t left = -list.vector_floats;
    for (const auto& [tensor, stored] : model.tensors) {
      if (!tensor.starts_with("multi_modal")) left += stored.tensor.rows * stored.tensor.columns;
    }
    for (const WeightList::Entry& entry : list.matrices) {
      for (const Tensor& part : entry.source.weights) left -= part.rows * part.columns;
      for (const Tensor& part : entry.source.biases) left -= part.columns;
    }
    CAPTURE(name);
    CHECK(left == 0);
  }
  const TinyModel model("mixtral");
  model.save();
  const DeviceReport report = model.load({.kernels = KernelChoice::reference})->report();
  constexpr int unused_experts = 2 * 2 * 3 * 40 * 48;
  CHECK(report.weight_bytes - report.weight_bytes_per_step == 4 * (37 * 48 + unused_experts));
}

}  // namespace troupe::testing
