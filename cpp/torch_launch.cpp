// A launch as PyTorch's own operators make it: on the current stream, and known to its allocator
// and to autograd.
#include "tch-xpu/cpp/torch.h"

#include <atomic>
#include <cstdlib>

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

} // namespace

void launch(std::int32_t device, const Call& call, rust::Slice<const Operand> operands) {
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
    if (const auto& impl = *operand.tensor->unsafeGetTensorImpl(); impl.has_storage())
      backend->recordDataPtrOnStream(impl.unsafe_storage().data_ptr(), stream);
  invoke(call, reinterpret_cast<void*>(current_queue(device)));
}

void drain_at_exit(std::int32_t device) {
  launched_on[device] = true;
  std::atexit(drain);
}

} // namespace tch_xpu
