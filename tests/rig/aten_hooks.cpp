// Tells ATen that there is an XPU back end, and sends each operator that the rig lacks to the CPU.
#include <map>
#include <mutex>
#include <string>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/xpu/XPUCachingAllocator.h>
#include <torch/library.h>

namespace rig {
c10::Allocator& pinned_allocator();
}

namespace at {
namespace {

// Keeps a seed and a Philox offset by the rules of PyTorch's XPU generator.
struct OffsetGenerator final : CPUGeneratorImpl {
  void set_current_seed(std::uint64_t seed) override {
    CPUGeneratorImpl::set_current_seed(seed);
    offset = 0;
  }
  void set_offset(std::uint64_t to) override {
    TORCH_CHECK(to % 4 == 0, "wanted an offset that is a multiple of 4, found ", to);
    offset = to;
  }
  std::uint64_t get_offset() const override { return offset; }

  std::uint64_t offset = 0;
};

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

  // `manual_seed` seeds this one too. The fallback's numbers come from the CPU's generator.
  const Generator& getDefaultGenerator(DeviceIndex) const override {
    static const auto* const generator = new Generator(make_generator<OffsetGenerator>());
    return *generator;
  }

  Allocator* getPinnedMemoryAllocator() const override { return &rig::pinned_allocator(); }
};

// How often each operator has reached the fallback.
struct Fallbacks {
  std::mutex mutex;
  std::map<std::string, std::uint64_t> calls;
};
Fallbacks& fallbacks = *new Fallbacks;

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  {
    const std::lock_guard lock(fallbacks.mutex);
    ++fallbacks.calls[c10::toString(op.operator_name())];
  }
  native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

} // namespace

// A line such as "aten::add.out 3" for each operator that any thread has sent to the CPU since the
// last call. The text lasts until this thread calls again.
extern "C" const char* tch_xpu_rig_take_fallbacks() noexcept {
  static thread_local std::string text;
  text.clear();
  const std::lock_guard lock(fallbacks.mutex);
  for (const auto& [name, calls] : fallbacks.calls)
    text += name + ' ' + std::to_string(calls) + '\n';
  fallbacks.calls.clear();
  return text.c_str();
}

REGISTER_XPU_HOOKS(XPUHooks);

TORCH_LIBRARY_IMPL(_, XPU, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
}

} // namespace at
