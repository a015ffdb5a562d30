#include "net/hub/resolve_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "net/hub/download.hpp"
#include "net/hub/model_files.hpp"

namespace troupe::hub {
namespace {

namespace fs = std::filesystem;

/// NAME or OWNER/NAME. The hub forbids "--", which stands for the slash in the cache.
bool is_hub_id(std::string_view text) {
  if (text.find("--") != std::string_view::npos) return false;
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return is_plain_name(text);
  return is_plain_name(text.substr(0, slash)) && is_plain_name(text.substr(slash + 1));
}

void require_hub_id(const std::string& model) {
  std::error_code ignored;
  if (model.ends_with(".gguf")) {
    throw std::runtime_error(model +
                             ": GGUF files are not supported yet; name the model's safetensors "
                             "version, by hub id or folder");
  }
  if (fs::exists(model, ignored)) {
    throw std::runtime_error(model + " is a file; name the folder that holds the model");
  }
  if (!is_hub_id(model)) {
    throw std::runtime_error(fmt::format(
        "there is no folder '{}'; name a model's folder, or a hub id in the form OWNER/NAME",
        model));
  }
}

/// Before the first byte is downloaded.
void require_loadable(const std::string& id, const std::set<std::string>& files) {
  if (!files.contains(weights_file) && !files.contains(index_file)) {
    const bool has_gguf =
        std::ranges::any_of(files, [](const std::string& file) { return file.ends_with(".gguf"); });
    throw std::runtime_error(
        fmt::format("{} has no {}{}; choose a version of the model with safetensors weights", id,
                    weights_file, has_gguf ? ", and GGUF files are not supported yet" : ""));
  }
  for (const char* file : required_files) {
    if (!files.contains(file)) {
      throw std::runtime_error(
          fmt::format("{} has no {}; choose a version of the model that has one", id, file));
    }
  }
}

/// The weights come last, and then the ref, so that an interrupted download never looks whole.
fs::path download_model(const Settings& settings, const std::string& id, const ModelCache& cache,
                        const ProgressSink& on_progress) {
  Repository repository(settings, id);
  const std::set<std::string>& files = repository.files();
  const std::string& commit = repository.commit();
  require_loadable(id, files);

  for (const char* file : required_files) download(repository, cache, file, on_progress);
  for (const char* file : optional_files) {
    if (files.contains(file)) {
      download(repository, cache, file, on_progress);
    } else {
      cache.mark_absent(commit, file);
    }
  }
  std::set<std::string> shards{weights_file};
  if (!files.contains(weights_file)) {
    cache.mark_absent(commit, weights_file);
    download(repository, cache, index_file, on_progress);
    shards = shard_names(cache.snapshot(commit) / index_file);
  }
  for (const std::string& shard : shards) {
    if (!files.contains(shard)) {
      throw std::runtime_error(
          fmt::format("{} lacks {}, which its index names; choose another upload", id, shard));
    }
  }
  for (const std::string& shard : shards) download(repository, cache, shard, on_progress);
  cache.set_main_commit(commit);
  return cache.snapshot(commit);
}

}  // namespace

fs::path resolve_model(const std::string& model, Refresh refresh, const ProgressSink& on_progress) {
  if (std::error_code ignored; fs::is_directory(model, ignored)) return model;
  require_hub_id(model);

  const Settings settings = settings_from_environment();
  const ModelCache cache(settings.cache_folder, model);
  const std::optional<std::string> commit = cache.main_commit();
  const Wholeness cached = commit ? wholeness(cache, *commit) : Wholeness::incomplete;
  if (settings.offline) {
    if (cached != Wholeness::incomplete) return cache.snapshot(*commit);
    throw std::runtime_error(
        fmt::format("{} is neither a folder nor whole in {}; unset HF_HUB_OFFLINE to download it",
                    model, settings.cache_folder.string()));
  }
  if (refresh == Refresh::if_missing && cached == Wholeness::whole) return cache.snapshot(*commit);

  const bool can_fall_back = refresh == Refresh::if_missing && cached == Wholeness::usable;
  try {
    return download_model(settings, model, cache, on_progress);
  } catch (const fs::filesystem_error& error) {
    if (!can_fall_back) throw_write_error(error.path1(), error.code());
  } catch (const std::runtime_error&) {
    if (!can_fall_back) throw;
  }
  return cache.snapshot(*commit);
}

}  // namespace troupe::hub
