#include "gpu/model/config_fields.hpp"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe {
namespace {

HeadShape read_heads(const ConfigFields& fields, const ConfigKeys& keys, int width) {
  HeadShape heads;
  heads.query_heads = fields.size(keys.query_heads, ConfigFields::max_count);
  heads.kv_heads = fields.size(keys.kv_heads, ConfigFields::max_count, heads.query_heads);
  heads.head_dim = fields.size(keys.head_dim, max_head_dim, width / heads.query_heads);
  if (heads.query_heads % heads.kv_heads != 0) {
    fields.refuse(keys.kv_heads, fmt::format("it must divide {}", keys.query_heads));
  }
  if (heads.head_dim == 0 || heads.head_dim > max_head_dim || heads.head_dim % 2 != 0) {
    fields.refuse(fields.has(keys.head_dim) ? keys.head_dim : keys.query_heads,
                  fmt::format("a head's size must be even and from 2 to {}", max_head_dim));
  }
  return heads;
}

ExpertShape read_experts(const ConfigFields& fields, const ConfigKeys& keys, int mlp_width) {
  // transformers 5 saves every family's count under one name.
  constexpr std::string_view common_key = ConfigKeys().expert_count;
  ExpertShape experts{.renormalized = true};
  experts.count =
      fields.size(fields.has(common_key) ? common_key : keys.expert_count, ConfigFields::max_count);
  experts.used = fields.size(keys.experts_used, experts.count);
  experts.width = fields.size(keys.expert_width, ConfigFields::max_width, mlp_width);
  return experts;
}

}  // namespace

const json::Object& ConfigFields::members() const {
  static const json::Object none;
  return object_.is_object() ? object_.as_object() : none;
}

void ConfigFields::refuse(std::string_view key, std::string_view rule) const {
  const json::Value& value = object_[key];
  std::string shown = value.is_null() ? "missing" : json::dump(value);
  if (shown.size() > 80) shown = value.type_name();
  throw std::runtime_error(fmt::format("{}{} is {}; {}", prefix_, key, shown, rule));
}

int ConfigFields::size(std::string_view key, int limit, std::optional<int> otherwise) const {
  if (!has(key) && otherwise) return *otherwise;
  const double value = object_[key].is_number() ? object_[key].as_number() : 0;
  if (value < 1 || value > limit || value != std::floor(value)) {
    refuse(key, fmt::format("it must be a whole number from 1 to {}", limit));
  }
  return static_cast<int>(value);
}

double ConfigFields::positive(std::string_view key, std::optional<double> otherwise) const {
  if (!has(key) && otherwise) return *otherwise;
  const double value = object_[key].is_number() ? object_[key].as_number() : 0;
  if (!(value > 1e-30 && value < 1e30)) refuse(key, "it must be a positive number");
  return value;
}

bool ConfigFields::flag(const Switch& option) const {
  if (!has(option.key)) return option.otherwise;
  if (!object_[option.key].is_bool()) refuse(option.key, "it must be true or false");
  return object_[option.key].as_bool();
}

ConfigFields ConfigFields::object(std::string_view key) const {
  if (has(key) && !object_[key].is_object()) refuse(key, "it must be an object");
  return ConfigFields(object_[key], fmt::format("{}{}.", prefix_, key));
}

const json::Array& ConfigFields::list(std::string_view key, int length) const {
  if (!object_[key].is_array() || std::ssize(object_[key].as_array()) != length) {
    refuse(key, fmt::format("it must be a list of {}", length));
  }
  return object_[key].as_array();
}

void ConfigFields::require(std::string_view only_values) const {
  const json::Value rules = json::parse(only_values);
  for (const auto& [key, value] : rules.as_object()) {
    if (!has(key) || object_[key] == value) continue;
    refuse(key, value.is_null() ? "use a model without this setting"
                                : fmt::format("use a model in which it is {}", json::dump(value)));
  }
}

ModelConfig read_sizes(const ConfigFields& fields, const Family& family, const ConfigKeys& keys) {
  ModelConfig config{.family = &family, .names = family.names, .activation = family.activation};
  config.width = fields.size(keys.width, ConfigFields::max_width);
  config.mlp_width =
      fields.size(keys.mlp_width, ConfigFields::max_width,
                  family.names.gate.empty() ? std::optional(4 * config.width) : std::nullopt);
  config.layer_count = fields.size(keys.layer_count, ConfigFields::max_count);
  config.max_positions = fields.size(keys.max_positions, ConfigFields::max_size);
  config.heads = read_heads(fields, keys, config.width);
  if (family.has_experts()) config.experts = read_experts(fields, keys, config.mlp_width);
  config.norm_epsilon = static_cast<float>(fields.positive(keys.norm_epsilon, 1e-6));
  config.score_scale =
      1 / std::sqrt(static_cast<float>(fields.positive(keys.score_divisor, config.heads.head_dim)));
  config.layers.assign(config.layer_count, {.has_experts = family.has_experts()});
  return config;
}

void assign_ropes(ModelConfig& config, const Rope& sliding_rope) {
  const int period = config.family->unrotated_period;
  if (period == 0 && config.family->windows != Windows::patterned) return;
  config.ropes.push_back(period == 0 ? sliding_rope : Rope());
  for (int i = 0; i < config.layer_count; ++i) {
    config.layers[i].rope = (period == 0 ? config.layers[i].window > 0 : (i + 1) % period == 0);
  }
}

}  // namespace troupe
