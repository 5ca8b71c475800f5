// Kernels whose figures are known from their source, for the tests of `inspect`.
#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

using namespace sycl::ext::intel::esimd;

class TwoProducts;
class Spills;
class Doubles;
class PlainSpills;
class PrivateArray;

// Two dpas instructions and 2,048 bytes of SLM.
TCH_XPU_KERNEL(two_products, "(ab: In<f16, [384]>, c: Out<f32, [128]>, queue)",
               const sycl::half* ab, float* c, sycl::queue& queue) {
  queue.parallel_for<TwoProducts>(sycl::nd_range<1>(1, 1), [=](sycl::nd_item<1>) SYCL_ESIMD_KERNEL {
    slm_init<2048>();
    simd<sycl::half, 128> a(ab);
    simd<sycl::half, 256> b(ab + 128);
    simd<float, 128> sum = xmx::dpas<8, 8, float>(b, a);
    slm_block_store(0, sum);
    barrier();
    sum = xmx::dpas<8, 8, float>(slm_block_load<float, 128>(512), b, a);
    sum.copy_to(c);
  });
  return tch_xpu::ok;
}

// Keeps 20 KiB live across a loop; 256 registers hold 16 KiB.
extern "C" void spills(float* x, int rounds, void* queue) {
  static_cast<sycl::queue*>(queue)->single_task<Spills>([=]() SYCL_ESIMD_KERNEL {
    constexpr int count = 40;
    simd<float, 128> rows[count];
#pragma unroll
    for (int i = 0; i < count; ++i)
      rows[i].copy_from(x + i * 128);
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        rows[i] *= rows[(i + 1) % count];
    }
#pragma unroll
    for (int i = 0; i < count; ++i)
      rows[i].copy_to(x + i * 128);
  });
}

// Plain SYCL, with the usual stray double: a constant without its `f`.
extern "C" void doubles(float* x, void* queue) {
  static_cast<sycl::queue*>(queue)->single_task<Doubles>([=] { x[0] = x[1] * 1.1; });
}

// The same excess in plain SYCL, which another compiler handles: 160 values for each of 32 lanes.
extern "C" void plain_spills(float* x, int rounds, void* queue) {
  auto kernel = [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
    constexpr int count = 160;
    float* own = x + item.get_local_id(0);
    float values[count];
#pragma unroll
    for (int i = 0; i < count; ++i)
      values[i] = own[i * 32];
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        values[i] *= values[(i + 1) % count];
    }
#pragma unroll
    for (int i = 0; i < count; ++i)
      own[i * 32] = values[i];
  };
  static_cast<sycl::queue*>(queue)->parallel_for<PlainSpills>(sycl::nd_range<1>(32, 32), kernel);
}

// An array indexed at run time lives in memory too, but is no spill.
extern "C" void private_array(int* x, int n, void* queue) {
  static_cast<sycl::queue*>(queue)->single_task<PrivateArray>([=] {
    int counts[1024] = {};
    for (int i = 0; i < n; ++i)
      ++counts[x[i] & 1023];
    x[0] = counts[x[1] & 1023];
  });
}
