#pragma once

#include <span>
#include <vector>

#include "gpu/cuda/context.hpp"

namespace troupe::testing {

/// Every allocation stands alone, so that a sanitizer sees its bounds.
inline constexpr cuda::Limits test_limits{.max_tokens = 1024, .staging_bytes = 2 << 20};

/// A copy of some values on the device.
template <class Element>
class OnDevice {
 public:
  OnDevice(cuda::Stream& stream, const std::vector<Element>& values)
      : stream_(stream),
        size_(values.size()),
        memory_(cuda::allocate_device(size_ * sizeof(Element))) {
    stream.upload(std::as_bytes(std::span(values)), data());
  }

  Element* data() const { return reinterpret_cast<Element*>(memory_.get()); }

  /// Runs the stream's batch first.
  std::vector<Element> read() const {
    std::vector<Element> values(size_);
    stream_.download(data(), std::as_writable_bytes(std::span(values)));
    return values;
  }

 private:
  cuda::Stream& stream_;
  std::size_t size_;
  cuda::Memory memory_;
};

}  // namespace troupe::testing
