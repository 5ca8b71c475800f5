// y = factor * x, for a multiple of 1024 floats.
#include <sycl/sycl.hpp>
#include <sycl/ext/intel/esimd.hpp>

using namespace sycl::ext::intel::esimd;

extern "C" void scale(const float* x, float* y, int64_t n, float factor, sycl::queue* queue) {
  queue->parallel_for(sycl::nd_range<1>(n / 64, 16), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const size_t first = item.get_global_id(0) * 64;
    block_store(y + first, block_load<float, 64>(x + first) * factor);
  });
}

// The same in plain SYCL, an element for each work-item.
extern "C" void plain_scale(const float* x, float* y, int64_t n, float factor, sycl::queue* queue) {
  queue->parallel_for(n, [=](sycl::id<1> i) { y[i] = x[i] * factor; });
}
