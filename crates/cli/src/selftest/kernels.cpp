// The kernels of `tch-xpu selftest`. A macro adds each one that only some GPUs can run.
#include <chrono>
#include <thread>

#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/checked.hpp>
#include <tch_xpu/kernel.hpp>

namespace esimd = sycl::ext::intel::esimd;
using esimd::simd;
using sycl::half;

// Keeps all later work of the queue waiting.
TCH_XPU_KERNEL(selftest_hold, "(ms: u32, queue)", uint32_t ms, sycl::queue& queue) {
  queue.submit([=](sycl::handler& handler) {
    handler.host_task([=] { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); });
  });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(selftest_copy,
               "(x: In<i32, [blocks, 32]>, y: Out<i32, [blocks, 32]>, blocks: i32, queue)",
               const int* x, int* y, int blocks, sycl::queue& queue) {
  queue.parallel_for(sycl::nd_range<1>(blocks, 1), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const size_t at = item.get_global_id(0) * 32;
    esimd::block_store<int, 32>(y + at, esimd::block_load<int, 32>(x + at));
  });
  return tch_xpu::ok;
}

// The 16 threads of a group hand each other their rows through SLM, in reverse order.
TCH_XPU_KERNEL(selftest_mirror,
               "(x: In<i32, [groups, 16, 16]>, y: Out<i32, [groups, 16, 16]>, groups: i32, queue)",
               const int* x, int* y, int groups, sycl::queue& queue) {
  const sycl::nd_range<1> range(size_t(groups) * 16, 16);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    constexpr uint32_t row_bytes = 16 * sizeof(int);
    esimd::slm_init<16 * row_bytes>();
    const size_t at = item.get_global_id(0) * 16;
    const uint32_t own = item.get_local_id(0);
    esimd::slm_block_store<int, 16>(own * row_bytes, esimd::block_load<int, 16>(x + at));
    esimd::barrier();
    esimd::block_store<int, 16>(y + at, esimd::slm_block_load<int, 16>((15 - own) * row_bytes));
  });
  return tch_xpu::ok;
}

// Plain SYCL, which a GPU's compiler treats apart from ESIMD.
TCH_XPU_KERNEL(selftest_divide,
               "(a: In<f32, [n]>, b: In<f32, [n]>, y: Out<f32, [2, n]>, n: i32, queue)",
               const float* a, const float* b, float* y, int n, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    y[i] = a[i] / b[i];
    y[n + i] = sycl::sqrt(a[i]);
  });
  return tch_xpu::ok;
}

#ifdef SELFTEST_BLOCKS_2D
// Each thread loads one tile of 16 by 16: as it is, in VNNI layout, and as transposed pairs. The
// last tiles hang over the surface's edges.
TCH_XPU_KERNEL(selftest_tiles,
               "(x: In<i16, [40, 40], align = 64>, y: Out<i16, [3, 9, 256]>, queue)",
               const int16_t* x, int16_t* y, sycl::queue& queue) {
  queue.parallel_for(sycl::nd_range<1>(9, 1), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    constexpr uint32_t width = 40 * sizeof(int16_t) - 1, height = 40 - 1, pitch = width;
    const int tile = item.get_global_id(0), row = tile / 3 * 16, col = tile % 3 * 16;
    auto plain = esimd::load_2d<int16_t, 16, 16>(x, width, height, pitch, col, row);
    auto vnni = esimd::load_2d<int16_t, 16, 16, 1, false, true>(x, width, height, pitch, col, row);
    auto pairs = esimd::load_2d<int, 8, 16, 1, true, false>(reinterpret_cast<const int*>(x), width,
                                                            height, pitch, col / 2, row);
    const simd<int16_t, 256> transposed = pairs.bit_cast_view<int16_t>();
    plain.copy_to(y + tile * 256);
    vnni.copy_to(y + (9 + tile) * 256);
    transposed.copy_to(y + (18 + tile) * 256);
  });
  return tch_xpu::ok;
}
#endif

namespace selftest {

// Each thread gives one tile y = a b + c. `b` comes in VNNI layout.
template <int Columns>
tch_xpu::Status products(const half* a, const half* b, const float* c, float* y, int tiles,
                         sycl::queue& queue) {
  queue.parallel_for(sycl::nd_range<1>(tiles, 1), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const size_t tile = item.get_global_id(0);
    const simd<half, 8 * 16> left(a + tile * 8 * 16);
    const simd<half, 16 * Columns> right(b + tile * 16 * Columns);
    simd<float, 8 * Columns> sum(c + tile * 8 * Columns);
    sum = esimd::xmx::dpas<8, 8, float>(sum, right, left);
    sum.copy_to(y + tile * 8 * Columns);
  });
  return tch_xpu::ok;
}

} // namespace selftest

#define PRODUCTS(columns)                                                                          \
  TCH_XPU_KERNEL(selftest_dpas_##columns,                                                          \
                 "(a: In<f16, [tiles, 8, 16]>, b: In<f16, [tiles, 8, " #columns ", 2]>,"           \
                 " c: In<f32, [tiles, 8, " #columns "]>, y: Out<f32, [tiles, 8, " #columns "]>,"   \
                 " tiles: i32, queue)",                                                            \
                 const half* a, const half* b, const float* c, float* y, int tiles,                \
                 sycl::queue& queue) {                                                             \
    return selftest::products<columns>(a, b, c, y, tiles, queue);                                  \
  }

#ifdef SELFTEST_DPAS_16
PRODUCTS(16)
#endif
#ifdef SELFTEST_DPAS_8
PRODUCTS(8)
// The executor runs both widths, though no one GPU has them.
TCH_XPU_ALLOW(selftest_dpas_8, "hardware")
#endif
