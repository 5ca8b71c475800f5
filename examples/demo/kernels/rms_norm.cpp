// A described dispatcher: it carries its signature, never waits, and returns a status.
#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

namespace esimd = sycl::ext::intel::esimd;
using sycl::half;

namespace {
constexpr int lanes = 32;  // elements that a thread takes at a time
constexpr int threads = 8; // threads that share a row
} // namespace

// y = x / sqrt(mean(x * x) + eps) * w, for each row.
TCH_XPU_KERNEL(rms_norm,
               "(x: In<f16, [..rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [..rows, cols]>,"
               " rows: i32, cols: i32, eps: f32, queue) where cols % 32 == 0",
               const half* x, const half* w, half* y, int rows, int cols, float eps,
               sycl::queue& queue) {
  const sycl::nd_range<1> range(size_t(rows) * threads, threads);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<threads * sizeof(float)>();
    const size_t row = item.get_group(0) * cols;
    const uint32_t thread = item.get_local_id(0);

    esimd::simd<float, lanes> squares = 0;
    for (int64_t col = thread * lanes; col < cols; col += threads * lanes) {
      const esimd::simd<float, lanes> values = esimd::block_load<half, lanes>(x + row + col);
      squares += values * values;
    }

    // The threads add up their sums through shared local memory.
    esimd::slm_scalar_store<float>(thread * sizeof(float),
                                   esimd::reduce<float>(squares, std::plus<>()));
    esimd::barrier();
    const float sum = esimd::reduce<float>(esimd::slm_block_load<float, threads>(0), std::plus<>());
    const float scale = esimd::rsqrt(sum / cols + eps);

    for (int64_t col = thread * lanes; col < cols; col += threads * lanes) {
      const esimd::simd<float, lanes> values = esimd::block_load<half, lanes>(x + row + col);
      const esimd::simd<float, lanes> weights = esimd::block_load<half, lanes>(w + col);
      esimd::block_store<half, lanes>(y + row + col,
                                      esimd::convert<half>(values * scale * weights));
    }
  });
  return tch_xpu::ok;
}
