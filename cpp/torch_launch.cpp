// A launch as PyTorch's own operators make it: on the current stream, and known to its allocator
// and to autograd.
#include "tch-xpu/cpp/torch.h"

#include <atomic>
#include <cstdlib>
#include <span>

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "tch-xpu/cpp/call.h"
#include "tch-xpu/src/sys/torch.rs.h"

namespace tch_xpu {
namespace {

// One flag for each value of at::DeviceIndex.
std::atomic<bool> launched_on[128];

void drain() noexcept {
  for (std::size_t device = 0; device < std::size(launched_on); ++device) {
    try {
      if (launched_on[device].exchange(false))
        synchronize_device(static_cast<std::int32_t>(device));
    } catch (...) {
      // Nobody is left to tell.
    }
  }
}

// The queue of the current stream. A stream keeps its queue for good, so the last one is
// remembered.
void* queue_of(c10::Stream current) {
  static thread_local struct {
    c10::StreamId id;
    c10::DeviceIndex device;
    std::size_t queue;
  } last;
  if (!last.queue || last.id != current.id() || last.device != current.device_index())
    last = {current.id(), current.device_index(), current_queue(current.device_index())};
  return reinterpret_cast<void*>(last.queue);
}

} // namespace

void launch(std::int32_t device, const Call& call, const Operand* first, std::size_t count) {
  const std::span operands(first, count);
  // The bookkeeping comes first: a dispatcher may submit work and then throw.
  for (const Operand& operand : operands)
    if (operand.writes)
      operand.tensor->unsafeGetTensorImpl()->bump_version();
  if (device < 0)
    return run_on_cpu(call);

  const at::Device xpu(at::kXPU, static_cast<at::DeviceIndex>(device));
  const c10::DeviceGuard guard(xpu);
  const auto* const backend = c10::impl::getDeviceGuardImpl(at::kXPU);
  const c10::Stream stream = backend->getStream(xpu);
  // Else the allocator would hand out a dropped tensor's memory while this kernel still uses it.
  for (const Operand& operand : operands)
    if (const auto& storage = operand.tensor->unsafeGetTensorImpl()->unsafe_storage())
      backend->recordDataPtrOnStream(storage.data_ptr(), stream);
  invoke(call, queue_of(stream));
}

void drain_at_exit(std::int32_t device) {
  launched_on[device] = true;
  std::atexit(drain);
}

} // namespace tch_xpu
