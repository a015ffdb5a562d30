#include "cli/grammar_check.hpp"

#include "actors/model.hpp"
#include "cli/fetch_model.hpp"
#include "cli/grammar/cases.hpp"
#include "cli/grammar/check.hpp"

namespace troupe::cli {

int run(const GrammarCheckOptions& options) {
  const std::string cases = read_case_file(options.file);  // A mistyped name costs no download.
  check_cases(
      load_vocabulary(fetch_vocabulary(options.model)), cases,
      {.flexible_whitespace = options.flexible_whitespace, .formats_bind = options.formats_bind});
  return 0;
}

}  // namespace troupe::cli
