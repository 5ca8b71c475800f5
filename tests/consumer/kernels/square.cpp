#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

TCH_XPU_KERNEL(square, "(x: InOut<f32, [8]>, queue)", float* x, sycl::queue& queue) {
  queue.single_task([=]() SYCL_ESIMD_KERNEL {
    const auto values = sycl::ext::intel::esimd::block_load<float, 8>(x);
    sycl::ext::intel::esimd::block_store<float, 8>(x, values * values);
  });
  return tch_xpu::ok;
}
