// A plain dispatcher, as existing ESIMD libraries export them: it knows nothing of tch-xpu.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

namespace esimd = sycl::ext::intel::esimd;
using sycl::half;

namespace {
// One dpas multiplies 8 x 16 by 16 x 16.
constexpr int tile_m = 8, tile_n = 16, tile_k = 16;
} // namespace

// c = a * b for row-major matrices of whole tiles, accumulated in f32.
extern "C" void matmul(void* a_ptr, void* b_ptr, void* c_ptr, int m, int n, int k,
                       void* sycl_queue_ptr) {
  auto& queue = *static_cast<sycl::queue*>(sycl_queue_ptr);
  const auto *a = static_cast<const half*>(a_ptr), *b = static_cast<const half*>(b_ptr);
  auto* c = static_cast<half*>(c_ptr);

  const sycl::nd_range<2> range(sycl::range<2>(m / tile_m, n / tile_n), sycl::range<2>(1, 1));
  queue.parallel_for(range, [=](sycl::nd_item<2> item) SYCL_ESIMD_KERNEL {
    const size_t row = item.get_global_id(0) * tile_m, col = item.get_global_id(1) * tile_n;

    esimd::simd<float, tile_m * tile_n> sum = 0;
    for (size_t depth = 0; depth < size_t(k); depth += tile_k) {
      esimd::simd<half, tile_m * tile_k> a_tile;
#pragma unroll
      for (int i = 0; i < tile_m; ++i)
        a_tile.select<tile_k, 1>(i * tile_k) =
            esimd::block_load<half, tile_k>(a + (row + i) * k + depth);

      // dpas takes b in VNNI layout: each pair of rows interleaved.
      esimd::simd<half, tile_k * tile_n> b_tile;
#pragma unroll
      for (int i = 0; i < tile_k; ++i)
        b_tile.select<tile_n, 2>(i / 2 * 2 * tile_n + i % 2) =
            esimd::block_load<half, tile_n>(b + (depth + i) * n + col);

      sum = esimd::xmx::dpas<8, tile_m, float>(sum, b_tile, a_tile);
    }

    esimd::simd<half, tile_m * tile_n> result = sum;
#pragma unroll
    for (int i = 0; i < tile_m; ++i)
      esimd::block_store<half, tile_n>(c + (row + i) * n + col,
                                       result.select<tile_n, 1>(i * tile_n));
  });
}
