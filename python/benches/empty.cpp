// The three-tensor dispatcher that does nothing.
#include <tch_xpu/kernel.hpp>

TCH_XPU_KERNEL(nothing,
               "(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,"
               " rows: i32, cols: i32, eps: f32, queue)",
               const sycl::half*, const sycl::half*, sycl::half*, int, int, float, sycl::queue&) {
  return tch_xpu::ok;
}
