// c10/xpu accepts only Level Zero GPUs. The linker's --wrap sends its two questions here, so that
// it accepts the OpenCL CPU device. Every other library still hears the truth.
#include <sycl/backend_types.hpp>

sycl::backend
true_backend(const void* platform) asm("__real__ZNK4sycl3_V18platform11get_backendEv");
sycl::backend
claimed_backend(const void* platform) asm("__wrap__ZNK4sycl3_V18platform11get_backendEv");
bool is_cpu(const void* device) asm("_ZNK4sycl3_V16device6is_cpuEv");
bool claimed_is_gpu(const void* device) asm("__wrap__ZNK4sycl3_V16device6is_gpuEv");

// A real GPU is hidden, so the rig is the same on every machine.
sycl::backend claimed_backend(const void* platform) {
  return true_backend(platform) == sycl::backend::opencl ? sycl::backend::ext_oneapi_level_zero
                                                         : sycl::backend::opencl;
}

bool claimed_is_gpu(const void* device) { return is_cpu(device); }
