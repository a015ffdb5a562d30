#include "cli/fetch_model.hpp"

#include "cli/progress_bar.hpp"

namespace troupe::cli {

std::filesystem::path fetch_model(const std::string& model, hub::Refresh refresh) {
  ProgressBar bar("Downloading " + model);
  return hub::resolve_model(model, refresh,
                            [&](const hub::Progress& progress) { bar.update(progress); });
}

}  // namespace troupe::cli
