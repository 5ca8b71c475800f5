#include <tch_xpu/kernel.hpp>

TCH_XPU_KERNEL(fill, "(y: Out<f32, [n]>, n: i64, queue)", float* y, int64_t n, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { y[i] = VALUE; });
  return tch_xpu::ok;
}
