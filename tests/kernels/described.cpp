// Described dispatchers for the bridge's tests and benchmarks.
#include <atomic>
#include <chrono>
#include <thread>

#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

namespace esimd = sycl::ext::intel::esimd;

TCH_XPU_KERNEL(add,
               "(a: In<f32, [..n]>, b: In<f32, [..n]>, sum: Out<f32, [..n]>, n: i32, queue)"
               " where n % 16 == 0",
               const float* a, const float* b, float* sum, int n, sycl::queue& queue) {
  queue.parallel_for(sycl::nd_range<1>(n / 16, 1), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const size_t at = item.get_global_id(0) * 16;
    esimd::block_store<float, 16>(sum + at, esimd::block_load<float, 16>(a + at) +
                                                esimd::block_load<float, 16>(b + at));
  });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(row_sums,
               "(queue, x: In<f32, [rows, cols]>, y: Out<f32, [rows]>, rows: i64, cols: i64)",
               sycl::queue* queue, const float* x, float* y, int64_t rows, int64_t cols) {
  queue->parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) {
    float sum = 0;
    for (int64_t col = 0; col < cols; ++col)
      sum += x[row * cols + col];
    y[row] = sum;
  });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(increment, "(x: InOut<i32, [n], align = 4>, n: i32, by: i32, queue)", int* x, int n,
               int by, sycl::queue& queue) {
  if (by == 0)
    return tch_xpu::fail("cannot increment " + std::to_string(n) + " elements by nothing");
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { x[i] += by; });
  return tch_xpu::ok;
}

// The three-tensor dispatcher that does nothing.
TCH_XPU_KERNEL(nothing,
               "(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,"
               " rows: i32, cols: i32, eps: f32, queue)",
               const sycl::half*, const sycl::half*, sycl::half*, int, int, float, sycl::queue&) {
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(nothing_tuned,
               "(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,"
               " rows: i32, cols: i32, eps: f32, group: i32 = tune(8, 16, 32), queue)",
               const sycl::half*, const sycl::half*, sycl::half*, int, int, float, int,
               sycl::queue&) {
  return tch_xpu::ok;
}

// One bare wait.
TCH_XPU_KERNEL(wait_only, "(queue)", sycl::queue& queue) {
  queue.wait_and_throw();
  return tch_xpu::ok;
}

// Stores the queue that it is given at a host address.
TCH_XPU_KERNEL(report_queue, "(address: u64, queue)", uint64_t address, sycl::queue& queue) {
  *reinterpret_cast<sycl::queue**>(address) = &queue;
  return tch_xpu::ok;
}

// Holds the queue up until the flag at a host address is set, or for `ms` at most.
TCH_XPU_KERNEL(stall, "(flag: u64, ms: u32, queue)", uint64_t flag, uint32_t ms,
               sycl::queue& queue) {
  queue.submit([=](sycl::handler& handler) {
    handler.host_task([=] {
      const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(ms);
      while (!*reinterpret_cast<std::atomic<bool>*>(flag) && std::chrono::steady_clock::now() < end)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
  return tch_xpu::ok;
}
