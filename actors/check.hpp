#pragma once

#include <stdexcept>
#include <string>

namespace troupe {

/// An assertion that release builds keep. It throws, so that open streams end with an error.
/// No client input may be able to fail one.
inline void check(bool holds, const char* expectation) {
  if (!holds) throw std::logic_error(std::string("internal error: expected that ") + expectation);
}

}  // namespace troupe
