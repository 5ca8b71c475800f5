// Tests change the number that it adds, and name the line of that.
#include <tch_xpu/kernel.hpp>

TCH_XPU_KERNEL(shift, "(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, queue)", const float* x,
               float* y, int n, sycl::queue& queue) {
  queue.parallel_for(n, [=](sycl::id<1> i) {
    const float value = x[i];
    y[i] = value + 1;
  });
  return tch_xpu::ok;
}
