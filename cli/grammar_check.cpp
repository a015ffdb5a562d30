#include "cli/grammar_check.hpp"

#include <fmt/core.h>

#include "cli/fetch_model.hpp"
#include "cli/grammar/cases.hpp"
#include "cli/grammar/check.hpp"
#include "cli/progress_bar.hpp"
#include "net/hub/download.hpp"
#include "net/hub/model_files.hpp"

namespace troupe::cli {
namespace {

constexpr const char* vocabulary_file = "tokenizer.json";

bool names_hub_repository(const std::string& model) {
  std::error_code ignored;
  const std::size_t slash = model.find('/');
  return !std::filesystem::exists(model, ignored) && !model.ends_with(".gguf") &&
         model.find("--") == std::string::npos && hub::is_plain_name(model.substr(0, slash)) &&
         (slash == std::string::npos || hub::is_plain_name(model.substr(slash + 1)));
}

/// Like fetch_model, but downloads the vocabulary alone. A later pull completes the snapshot.
std::filesystem::path fetch_vocabulary(const std::string& model) {
  // A folder, or the error that every command gives.
  if (!names_hub_repository(model)) return fetch_model(model, hub::Refresh::if_missing);

  const hub::Settings settings = hub::settings_from_environment();
  const hub::ModelCache cache(settings.cache_folder, model);
  const std::optional<std::string> commit = cache.main_commit();
  if (commit && std::filesystem::is_regular_file(cache.snapshot(*commit) / vocabulary_file)) {
    return cache.snapshot(*commit);
  }
  if (settings.offline) {
    throw std::runtime_error(
        fmt::format("{} is no folder, and its {} is not in {}; unset HF_HUB_OFFLINE to download it",
                    model, vocabulary_file, settings.cache_folder.string()));
  }
  hub::Repository repository(settings, model);
  if (!repository.files().contains(vocabulary_file)) {
    throw std::runtime_error(fmt::format("{} has no {}; choose a version of the model that has one",
                                         model, vocabulary_file));
  }
  ProgressBar bar("Downloading " + model);
  try {
    hub::download(repository, cache, vocabulary_file,
                  [&](const hub::Progress& progress) { bar.update(progress); });
    cache.set_main_commit(repository.commit());
  } catch (const std::filesystem::filesystem_error& error) {
    hub::throw_write_error(error.path1(), error.code());
  }
  return cache.snapshot(repository.commit());
}

}  // namespace

int run(const GrammarCheckOptions& options) {
  const std::string cases = read_case_file(options.file);  // A mistyped name costs no download.
  check_cases(
      load_tokenizer(fetch_vocabulary(options.model)), cases,
      {.flexible_whitespace = options.flexible_whitespace, .formats_bind = options.formats_bind});
  return 0;
}

}  // namespace troupe::cli
