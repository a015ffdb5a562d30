#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe::jinja {

inline constexpr std::size_t max_source_bytes = 1 << 20;
inline constexpr int max_parse_depth = 100;        // Blocks and brackets inside one another.
inline constexpr int max_expression_height = 300;  // Also counts chains such as a + b + c.
inline constexpr int max_render_depth = 1000;      // Blocks, expressions and calls under way.
inline constexpr int max_value_depth = 200;
inline constexpr std::size_t max_steps = 50'000'000;
inline constexpr std::size_t max_range_items = 100'000;
inline constexpr std::size_t max_list_items = 2'000'000;
inline constexpr std::size_t max_text_bytes = 64 << 20;
inline constexpr std::size_t max_memory_bytes = 256 << 20;

/// Each throws TemplateError. The interpreter adds the line to those that lack one.
[[noreturn]] void fail(const std::string& message);
[[noreturn]] void fail_at(int line, std::string_view message);
[[noreturn]] void fail_unsupported(std::string_view what, std::string_view name);

void check_text_size(std::size_t bytes);
void check_list_size(std::size_t items);

/// The work and memory of one rendering. While it lives it is its thread's current budget, so that
/// every string and list is charged where it is made. It outlives the values charged to it.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // Outside a rendering these do nothing. A step is about the cost of one small expression.
  static void spend(std::size_t steps);
  static void spend_on_copy(std::size_t bytes) { spend(1 + bytes / 256); }
  static void spend_on_scan(std::size_t bytes) { spend(1 + bytes / 4); }

 private:
  friend class Reservation;
  std::size_t steps_ = 0;
  std::size_t memory_bytes_ = 0;
};

/// Memory charged to the budget that was current at construction, until destruction.
class Reservation {
 public:
  Reservation();
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  void grow(std::size_t bytes);

  /// During a rendering, false for the template's constants, which other threads share.
  bool is_current() const;

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

/// Counts one level of recursion while it lives.
class DepthGuard {
 public:
  explicit DepthGuard(int& depth) : depth_(++depth) {}
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace troupe::jinja
