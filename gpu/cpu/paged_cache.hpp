#pragma once

#include <memory>

#include "gpu/cpu/kernels.hpp"
#include "gpu/operations.hpp"

namespace troupe::cpu {

static_assert(page_tokens == panel_rows, "a page's keys are one panel");

/// [page][layer][KV head] blocks, as `KvTile` describes them. A page is contiguous, so only the
/// pages that have been used take memory.
class PagedCache final : public KvCache {
 public:
  PagedCache(const KvShape& shape, const Kernels& kernels);

  std::span<std::byte> memory() override;

  const HeadShape& heads() const { return shape_.heads; }
  int padded_dim() const { return padded_dim_; }

  /// Writes one token's key and value for one head.
  void store(std::span<const PageId> pages, int position, int layer, int head, const float* key,
             const float* value);

  /// The blocks of tile `index`, in a sequence of `length` positions.
  KvTile tile(std::span<const PageId> pages, int length, int layer, int head, int index) const;

 private:
  std::uint16_t* block(PageId page, int layer, int head) const;

  KvShape shape_;
  const Kernels& kernels_;
  int padded_dim_;
  std::size_t block_elements_;
  std::size_t page_elements_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace troupe::cpu
