#include "cli/fetch_model.hpp"

#include "cli/progress_bar.hpp"

namespace troupe::cli {

std::filesystem::path fetch_model(const std::string& model, hub::Refresh refresh) {
  ProgressBar bar("Downloading " + model);
  return hub::resolve_model(model, refresh,
                            [&](const hub::Progress& progress) { bar.update(progress); });
}

std::filesystem::path fetch_vocabulary(const std::string& model) {
  ProgressBar bar("Downloading " + model);
  return hub::resolve_vocabulary(model,
                                 [&](const hub::Progress& progress) { bar.update(progress); });
}

}  // namespace troupe::cli
