// PyTorch's allocators for a device: the caching one, and that of pinned host memory.
#include "tch-xpu/cpp/torch.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "tch-xpu/cpp/sycl.h"
#include "tch-xpu/cpp/torch_device.h"
#include "tch-xpu/src/sys/torch.rs.h"

namespace tch_xpu {

MemoryFacts memory(std::int32_t device) {
  const auto stats =
      c10::getDeviceAllocator(c10::kXPU)->getDeviceStats(torch_device(device).index());
  constexpr auto all = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return {
      .allocated = static_cast<std::uint64_t>(stats.allocated_bytes[all].current),
      .peak_allocated = static_cast<std::uint64_t>(stats.allocated_bytes[all].peak),
      .reserved = static_cast<std::uint64_t>(stats.reserved_bytes[all].current),
      .peak_reserved = static_cast<std::uint64_t>(stats.reserved_bytes[all].peak),
  };
}

void reset_peaks(std::int32_t device) {
  c10::getDeviceAllocator(c10::kXPU)->resetPeakStats(torch_device(device).index());
}

void empty_cache() {
  surviving_async_errors([] { c10::getDeviceAllocator(c10::kXPU)->emptyCache(); });
}

at::Tensor* pinned_like(const at::Tensor& prototype) {
  return new at::Tensor(at::detail::empty_generic(
      prototype.sizes(), at::globalContext().getPinnedMemoryAllocator(at::kXPU),
      c10::DispatchKeySet(c10::DispatchKey::CPU), prototype.scalar_type(), std::nullopt));
}

at::Tensor* upload(const at::Tensor& tensor, std::int32_t device) {
  return new at::Tensor(tensor.to(torch_device(device), /*non_blocking=*/true, /*copy=*/true));
}

} // namespace tch_xpu
