// Tells ATen that there is an XPU back end, and sends each operator that the rig lacks to the CPU.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/CPUAllocator.h>
#include <c10/xpu/XPUCachingAllocator.h>
#include <torch/library.h>

namespace at {
namespace {

struct XPUHooks final : XPUHooksInterface {
  // Whether the registry passes an argument depends on the libtorch release.
  template <class... Ignored> explicit XPUHooks(Ignored...) {}

  void init() const override {
    c10::xpu::XPUCachingAllocator::init(c10::xpu::device_count_ensure_non_zero());
  }
  std::string showConfig() const override { return "the XPU rig of tch-xpu"; }

  bool isBuilt() const override { return true; }
  bool hasXPU() const override { return true; }
  bool isAvailable() const override { return deviceCount() != 0; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }

  DeviceIndex deviceCount() const override { return c10::xpu::device_count(); }
  DeviceIndex getNumGPUs() const override { return deviceCount(); }
  DeviceIndex getCurrentDevice() const override { return c10::xpu::current_device(); }
  DeviceIndex current_device() const override { return getCurrentDevice(); }
  void deviceSynchronize(DeviceIndex index) const override { c10::xpu::syncStreamsOnDevice(index); }

  // `manual_seed` seeds this one too. The numbers themselves come from the CPU's generator.
  const Generator& getDefaultGenerator(DeviceIndex) const override {
    static const auto* const generator = new Generator(detail::createCPUGenerator());
    return *generator;
  }

  // Every copy of the rig waits, so ordinary memory serves as pinned memory.
  Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

} // namespace

REGISTER_XPU_HOOKS(XPUHooks);

TORCH_LIBRARY_IMPL(_, XPU, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
}

} // namespace at
