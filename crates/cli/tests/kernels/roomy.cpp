// 96 KiB of shared local memory, which Battlemage has and Arc A does not.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

using namespace sycl::ext::intel::esimd;

extern "C" void roomy(float* x, unsigned offset, sycl::queue& queue) {
  queue.parallel_for<class Roomy>(sycl::nd_range<1>(2, 2), [=](sycl::nd_item<1>) SYCL_ESIMD_KERNEL {
    slm_init<96 * 1024>();
    slm_block_store(offset, simd<float, 16>(x));
    barrier();
    slm_block_load<float, 16>(0).copy_to(x);
  });
}
