#include "gpu/cpu/paged_cache.hpp"

#include <algorithm>

#include "gpu/cpu/memory.hpp"

namespace troupe::cpu {

PagedCache::PagedCache(const KvShape& shape, const Kernels& kernels)
    : shape_(shape),
      kernels_(kernels),
      padded_dim_(round_up(shape.heads.head_dim, panel_rows)),
      block_elements_(std::size_t{page_tokens} * (shape.heads.head_dim + padded_dim_)),
      // An odd number of blocks keeps a head's pages from competing for the same cache sets.
      page_elements_(block_elements_ * (shape.layer_count * shape.heads.kv_heads | 1)),
      data_(map_memory(page_elements_ * shape.page_count * sizeof(std::uint16_t))) {}

std::span<std::byte> PagedCache::memory() {
  return {data_.get(), page_elements_ * shape_.page_count * sizeof(std::uint16_t)};
}

std::uint16_t* PagedCache::block(PageId page, int layer, int head) const {
  return reinterpret_cast<std::uint16_t*>(data_.get()) + page * page_elements_ +
         (layer * shape_.heads.kv_heads + head) * block_elements_;
}

void PagedCache::store(std::span<const PageId> pages, int position, int layer, int head,
                       const float* key, const float* value) {
  const int head_dim = shape_.heads.head_dim;
  const int slot = position % page_tokens;
  std::uint16_t* keys = block(pages[position / page_tokens], layer, head);
  std::uint16_t* values = keys + head_dim * page_tokens;
  for (int first = 0; first < head_dim; first += panel_rows) {
    const int count = std::min(panel_rows, head_dim - first);
    std::uint16_t narrowed[panel_rows];
    kernels_.rows.narrow_f16(key + first, count, narrowed);
    for (int i = 0; i < count; ++i) keys[(first + i) * page_tokens + slot] = narrowed[i];
    kernels_.rows.narrow_f16(value + first, count,
                             values + first * page_tokens + slot * panel_rows);
  }
}

KvTile PagedCache::tile(std::span<const PageId> pages, int length, int layer, int head,
                        int index) const {
  KvTile tile{.head_dim = shape_.heads.head_dim, .padded_dim = padded_dim_};
  const int last_page = (length - 1) / page_tokens;
  for (int i = 0; i <= tile_pages; ++i) {
    tile.blocks[i] = block(pages[std::min(index * tile_pages + i, last_page)], layer, head);
  }
  return tile;
}

}  // namespace troupe::cpu
