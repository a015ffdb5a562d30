#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

// Which of a repository's GGUF files a tag stands for. Only their names are known here.
namespace troupe::hub {

/// What a name without a tag gets, if the repository has it.
inline constexpr const char* usual_gguf_tag = "Q4_K_M";

struct GgufModel {
  std::string stem;                // Its path without a part's number and the extension.
  std::vector<std::string> parts;  // In order, whether or not they exist.
};

/// Leaves out image projectors, and paths that are not plain.
std::vector<GgufModel> list_gguf(const std::set<std::string>& files);

/// The one model whose name has `tag` as a word, in either case, or whose file `tag` names. With
/// no tag: the only model, or else the one in the first of the usual types.
std::optional<GgufModel> find_gguf(const std::vector<GgufModel>& models, const std::string& tag);

/// As `find_gguf`, but throws std::runtime_error with the choices, or with a part that is missing.
GgufModel choose_gguf(const std::string& id, const std::set<std::string>& files,
                      const std::string& tag);

}  // namespace troupe::hub
