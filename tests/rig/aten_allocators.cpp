// What later releases of PyTorch have around the caching allocator: its interface for any device,
// and pinned memory.
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/xpu/XPUCachingAllocator.h>

namespace rig {
namespace {

using namespace c10;
namespace caching = xpu::XPUCachingAllocator;

struct Caching final : DeviceAllocator {
  DataPtr allocate(std::size_t bytes) override { return caching::get()->allocate(bytes); }
  DeleterFnPtr raw_deleter() const override { return caching::get()->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    caching::get()->copy_data(to, from, bytes);
  }

  bool initialized() override { return true; }
  void emptyCache(MempoolId_t) override { caching::emptyCache(); }
  void recordStream(const DataPtr& data, Stream stream) override {
    caching::recordStream(data, xpu::XPUStream(stream));
  }
  CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    return caching::getDeviceStats(device);
  }
  void resetAccumulatedStats(DeviceIndex device) override {
    caching::resetAccumulatedStats(device);
  }
  void resetPeakStats(DeviceIndex device) override { caching::resetPeakStats(device); }
};

const bool is_registered = (SetAllocator(kXPU, new Caching, /*priority=*/1), true);

// The CPU device reads any memory, so this only tells which may be copied with no wait.
struct Pinned final : Allocator {
  DataPtr allocate(std::size_t bytes) override { return GetCPUAllocator()->allocate(bytes); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

} // namespace

Allocator& pinned_allocator() {
  static auto& allocator = *new Pinned;
  return allocator;
}

} // namespace rig
