#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "gpu/cpu/kernels.hpp"
#include "gpu/model/groups.hpp"
#include "gpu/quant.hpp"

namespace troupe::cpu {

/// A row as a file stores it. Without data it is padding.
struct SourceRow {
  const std::byte* data = nullptr;
  ElementType type = ElementType::f32;
};

/// A thread's memory for packing.
struct PackingScratch {
  std::vector<float> values;
  std::vector<Group> groups;
};

/// The form that weights take in a panel.
class PanelFormat {
 public:
  /// For weights that a file stores as `type`.
  PanelFormat(ElementType type, Quant quant);

  bool operator==(const PanelFormat&) const = default;

  std::string_view name() const { return is_q8() ? "Q8" : element_name(type_); }
  bool quantized() const { return is_quantized(type_); }

  /// Whether it is the format of q8.hpp.
  bool is_q8() const { return q8_; }

  std::size_t panel_bytes(int columns) const;

  /// Writes `panel_rows` rows, of types that take this format, to a zeroed panel.
  void pack(const Kernels& kernels, const SourceRow* rows, int columns, PackingScratch& scratch,
            std::byte* panel) const;

  void read_row(const Kernels& kernels, const std::byte* panel, int row, int columns,
                float* out) const;

  /// The inputs are Q8Inputs if the format is quantised, and else floats.
  void multiply(const Kernels& kernels, const Product& product) const;

 private:
  ElementType type_;
  bool q8_ = false;
};

}  // namespace troupe::cpu
