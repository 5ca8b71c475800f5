// c = a * b for square matrices of halves whose side is a multiple of 256, written as for a GPU of
// 256 registers: each work-item keeps 32 by 64 sums in 128 of them and its operands in 96 more,
// and the 256 products of a step are fully unrolled.
#include <sycl/sycl.hpp>
#include <sycl/ext/intel/esimd.hpp>

using namespace sycl::ext::intel::esimd;
using sycl::half;

extern "C" void product(const half* a, const half* b, float* c, int n, sycl::queue* queue) {
  const sycl::nd_range<2> grid({size_t(n / 32), size_t(n / 64)}, {4, 2});
  queue->parallel_for(grid, [=](sycl::nd_item<2> item) SYCL_ESIMD_KERNEL {
    const int top = item.get_global_id(0) * 32, left = item.get_global_id(1) * 64;
    const uint32_t row = n * sizeof(half) - 1, wide_row = n * sizeof(float) - 1;
    simd<float, 32 * 64> sums = 0;
    for (int step = 0; step < n; step += 256) {
#pragma unroll
      for (int k = 0; k < 256; k += 32) {
        simd<half, 32 * 32> as = load_2d<half, 16, 32, 2>(a, row, n - 1, row, step + k, top);
        simd<half, 32 * 64> bs;
#pragma unroll
        for (int j = 0; j < 2; j++)
          bs.select<1024, 1>(1024 * j) =
              load_2d<half, 16, 32, 2, false, true>(b, row, n - 1, row, left + 32 * j, step + k);
#pragma unroll
        for (int tile = 0; tile < 32; tile++) {
          const int half_k = tile / 16, i = tile / 4 % 4, j = tile % 4;
          auto sum = sums.select<128, 1>(128 * (tile % 16));
          sum = xmx::dpas<8, 8, float>(sum.read(), bs.select<256, 1>(512 * j + 256 * half_k).read(),
                                       as.select<128, 1>(512 * half_k + 128 * i).read());
        }
      }
    }
#pragma unroll
    for (int tile = 0; tile < 16; tile++)
      store_2d<float, 16, 8>(c, wide_row, n - 1, wide_row, left + tile % 4 * 16, top + tile / 4 * 8,
                             sums.select<128, 1>(128 * tile).read());
  });
}
