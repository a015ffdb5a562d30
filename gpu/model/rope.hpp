#pragma once

#include <vector>

namespace troupe {

/// How queries and keys are turned by their position. With no frequencies, they are not.
struct Rope {
  std::vector<float> frequencies;  // Radians a position, for each pair that turns; scaled.
  float magnitude = 1;             // Multiplies the pairs that turn.
  bool interleaved = false;        // A pair is two neighbours, not one value from each half.

  // LongRoPE's frequencies for a context above `short_positions`.
  std::vector<float> long_frequencies;
  int short_positions = 0;

  int dims() const { return 2 * static_cast<int>(frequencies.size()); }

  /// Appends the cosines, then the sines. LongRoPE goes by the server's context, not by a
  /// sequence's length: cached keys then stay valid as sequences grow and share prefixes.
  void append_rotation(int position, int context, std::vector<float>& out) const;
};

}  // namespace troupe
