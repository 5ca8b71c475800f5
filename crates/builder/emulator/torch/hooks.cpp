// Tells ATen that it has an XPU back end, and defines what its headers in ATen/xpu declare.

#include "device.hpp"

#include <ATen/detail/XPUHooksInterface.h>
#include <ATen/ops/empty.h>
#include <ATen/xpu/XPUContext.h>
#include <ATen/xpu/XPUGeneratorImpl.h>
#include <torch/headeronly/version.h>

#include <deque>
#include <iomanip>
#include <random>

namespace at {

// A generator is a seed and an offset for Philox.
XPUGeneratorImpl::XPUGeneratorImpl(DeviceIndex device)
    : XPUGeneratorImpl(device, c10::make_intrusive<XPUGeneratorState>()) {}
XPUGeneratorImpl::XPUGeneratorImpl(DeviceIndex device, c10::intrusive_ptr<XPUGeneratorState> state)
    : GeneratorImpl({kXPU, device}, DispatchKeySet(DispatchKey::XPU)), state_(std::move(state)) {}
DeviceType XPUGeneratorImpl::device_type() { return kXPU; }
uint64_t XPUGeneratorImpl::current_seed() const { return state_->seed_; }
uint64_t XPUGeneratorImpl::get_offset() const { return state_->philox_offset_per_thread_; }
uint64_t XPUGeneratorImpl::philox_offset_per_thread() const { return get_offset(); }
void XPUGeneratorImpl::set_philox_offset_per_thread(uint64_t offset) { set_offset(offset); }

void XPUGeneratorImpl::set_offset(uint64_t offset) {
  TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
  state_->philox_offset_per_thread_ = offset;
}

void XPUGeneratorImpl::set_current_seed(uint64_t seed) { state_->seed_ = seed, set_offset(0); }

uint64_t XPUGeneratorImpl::seed() {
  return set_current_seed(c10::detail::getNonDeterministicRandom(true)), current_seed();
}

std::pair<uint64_t, uint64_t> XPUGeneratorImpl::philox_engine_inputs(uint64_t increment) {
  const uint64_t offset = get_offset();
  set_offset(offset + (increment + 3) / 4 * 4);
  return {current_seed(), offset};
}

PhiloxXpuState XPUGeneratorImpl::philox_xpu_state(uint64_t increment) {
  const auto [seed, offset] = philox_engine_inputs(increment);
  return {seed, offset};
}

c10::intrusive_ptr<TensorImpl> XPUGeneratorImpl::get_state() const {
  const uint64_t words[] = {current_seed(), get_offset()};
  const Tensor state = at::empty({sizeof words}, kByte);
  std::memcpy(state.data_ptr(), words, sizeof words);
  return state.getIntrusivePtr();
}

void XPUGeneratorImpl::set_state(const TensorImpl& state) {
  uint64_t words[2] = {};
  detail::check_rng_state(state);
  TORCH_CHECK(state.numel() == 8 || state.numel() == 16, "RNG state is wrong size");
  std::memcpy(words, state.data(), state.numel());
  set_current_seed(words[0]), set_offset(words[1]);
}

XPUGeneratorImpl* XPUGeneratorImpl::clone_impl() const {
  auto* copy = new XPUGeneratorImpl(device().index());
  return copy->set_current_seed(current_seed()), copy->set_offset(get_offset()), copy;
}

std::shared_ptr<XPUGeneratorImpl> XPUGeneratorImpl::clone() const {
  return std::shared_ptr<XPUGeneratorImpl>(clone_impl());
}

#if TORCH_VERSION_MINOR > 10
void XPUGeneratorImpl::graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& from) {
  state_ = dynamic_cast<XPUGeneratorImpl&>(*from).state_;
}

c10::intrusive_ptr<c10::GeneratorImpl> XPUGeneratorImpl::graphsafe_get_state() const {
  return c10::make_intrusive<XPUGeneratorImpl>(device().index(), state_);
}
#endif

namespace xpu {
namespace {

DeviceIndex checked(DeviceIndex device) {
  device = device == -1 ? c10::xpu::current_device() : device;
  return c10::xpu::check_device_index(device), device;
}

/// One for each device, which is never destroyed.
template <class T, class Make> T& of_device(DeviceIndex device, Make make) {
  static auto& all = *[&] {
    auto* made = new std::deque<T>;
    for (DeviceIndex i = 0; i < c10::xpu::device_count(); i++)
      made->push_back(make(i));
    return made;
  }();
  return all[checked(device)];
}

/// Python's only way to a default generator is to ask for a new one.
thread_local bool wants_default_generator = false;

struct PinnedAllocator final : Allocator {
  DataPtr allocate(size_t bytes) override {
    void* data = bytes ? sycl::malloc_host(bytes, c10::xpu::get_device_context()) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, data || !bytes, "cannot pin ", bytes, " bytes");
    return {data, data, [](void* it) { sycl::free(it, c10::xpu::get_device_context()); }, kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

struct XPUHooks final : XPUHooksInterface {
  // Whether the registry passes an argument depends on the release.
  template <class... Ignored> explicit XPUHooks(Ignored...) {}

  void init() const override { c10::xpu::get_device_context(); }
  std::string showConfig() const override { return "XPU: emulated on the CPU by tch-xpu"; }
  bool isBuilt() const override { return true; }
  bool hasXPU() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return c10::xpu::device_count(); }
  DeviceIndex getNumGPUs() const override { return deviceCount(); }
  DeviceIndex getCurrentDevice() const override { return c10::xpu::current_device(); }
  DeviceIndex current_device() const override { return getCurrentDevice(); }
  void deviceSynchronize(DeviceIndex device) const override {
    c10::xpu::syncStreamsOnDevice(device);
  }
  int32_t getGlobalIdxFromDevice(const Device& device) const override {
    return checked(device.index());
  }
  Device getDeviceFromPtr(void* data) const override {
    return {kXPU, c10::xpu::get_device_idx_from_pointer(data)};
  }
  const Generator& getDefaultGenerator(DeviceIndex device) const override {
    return detail::getDefaultXPUGenerator(device);
  }
  Generator getNewGenerator(DeviceIndex device) const override {
    return std::exchange(wants_default_generator, false) ? getDefaultGenerator(device)
                                                         : make_generator<XPUGeneratorImpl>(device);
  }
  Allocator* getPinnedMemoryAllocator() const override {
    static auto* const allocator = new PinnedAllocator;
    return allocator;
  }
  bool isPinnedPtr(const void* data) const override {
    return sycl::get_pointer_type(data, c10::xpu::get_device_context()) == sycl::usm::alloc::host;
  }
};

} // namespace

Generator detail::createXPUGenerator(DeviceIndex device) {
  return make_generator<XPUGeneratorImpl>(checked(device));
}

const Generator& detail::getDefaultXPUGenerator(DeviceIndex device) {
  return of_device<Generator>(device, [](DeviceIndex index) {
    Generator made = createXPUGenerator(index);
    return made.seed(), made;
  });
}

DeviceProp* getDeviceProperties(DeviceIndex device) {
  return &of_device<DeviceProp>(device, [](DeviceIndex index) {
    DeviceProp made{};
    return c10::xpu::get_device_properties(&made, index), made;
  });
}

DeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(-1); }
int32_t getGlobalIdxFromDevice(DeviceIndex device) { return checked(device); }
bool canDeviceAccessPeer(DeviceIndex device, DeviceIndex peer) {
  return checked(device), checked(peer), true;
}

} // namespace xpu

using xpu::XPUHooks;
REGISTER_XPU_HOOKS(XPUHooks);

} // namespace at

uint64_t emulator::draw_seed(c10::GeneratorImpl* given, c10::DeviceIndex device) {
  TORCH_CHECK(!given || given->device().is_xpu(),
              "Expected a 'xpu' device type for generator but found '", given->device().type(),
              "'");
  given = given ? given : at::xpu::detail::getDefaultXPUGenerator(device).unsafeGetGeneratorImpl();
  const std::lock_guard lock(given->mutex_);
  const auto [seed, offset] = static_cast<at::XPUGeneratorImpl*>(given)->philox_engine_inputs(4);
  std::seed_seq words{seed, seed >> 32, offset, offset >> 32};
  return std::mt19937_64(words)();
}

extern "C" void tch_xpu_emulated_default_generator() { at::xpu::wants_default_generator = true; }

/// The device's properties as JSON, or else an error's text. It lasts until the next call.
extern "C" const char* tch_xpu_emulated_properties(int device) {
  static thread_local std::string text;
  try {
    const c10::xpu::DeviceProp& it = *at::xpu::getDeviceProperties(device);
    std::ostringstream json;
    json << std::boolalpha << "{\"type\": \"gpu\"";
#define TEXT(name) json << ", \"" #name "\": " << std::quoted(it.name);
#define VALUE(name, value) json << ", \"" #name "\": " << (value);
#define MEMBER(name) VALUE(name, it.name)
#define HAS(name) MEMBER(has_##name)
    TEXT(name) TEXT(platform_name) TEXT(vendor) TEXT(driver_version) TEXT(version);
    MEMBER(device_id) MEMBER(max_compute_units) MEMBER(gpu_eu_count) MEMBER(max_work_group_size);
    MEMBER(max_num_sub_groups) MEMBER(local_mem_size);
    AT_FORALL_XPU_DEVICE_ASPECT(HAS) AT_FORALL_XPU_EXP_CL_ASPECT(HAS);
    VALUE(total_memory, it.global_mem_size) VALUE(architecture, uint64_t(it.architecture));
    VALUE(gpu_subslice_count, it.gpu_eu_count / it.gpu_eu_count_per_subslice);
    VALUE(sub_group_sizes, "[" + c10::Join(", ", it.sub_group_sizes) + "]");
    text = json.str() + "}";
  } catch (const std::exception& error) {
    text = error.what();
  }
  return text.c_str();
}
