// Tells the emulated device of its queue, and PyTorch's current one.
#include <dlfcn.h>
#include <sycl/sycl.hpp>

extern "C" void where(int* out, sycl::queue* queue) {
  const auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
  const int own = queue->get_device() == gpus[1];
  const int current =
      reinterpret_cast<int8_t (*)()>(dlsym(RTLD_DEFAULT, "_ZN3c103xpu14current_deviceEv"))();
  queue->single_task([=] { out[0] = own, out[1] = current; });
}
