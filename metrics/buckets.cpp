#include "metrics/buckets.hpp"

#include <array>

namespace troupe {

std::vector<double> latency_buckets() {
  // Round numbers, so that a query can name an edge such as 0.25 or 2.
  constexpr std::array decade{100, 110, 120, 130, 140, 150, 160, 170, 185, 200, 220, 235, 250, 275,
                              300, 330, 360, 390, 420, 460, 500, 550, 600, 650, 700, 770, 840, 920};
  std::vector<double> edges;
  for (double divisor = 1e6; divisor >= 1; divisor /= 10) {
    for (const int digits : decade) {
      const double edge = digits / divisor;
      if (edge > 0.00018 && edge < 700) edges.push_back(edge);
    }
  }
  return edges;
}

std::vector<double> token_buckets() {
  std::vector<double> edges;
  for (double power = 1; power < 1e6; power *= 10) {
    edges.insert(edges.end(), {power, 2 * power, 5 * power});
  }
  edges.push_back(1e6);
  return edges;
}

}  // namespace troupe
