// ESIMD kernels, compiled from a string, beside a plain one.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

namespace ex = sycl::ext::oneapi::experimental;
using namespace sycl::ext::intel::esimd;
using sycl::ext::oneapi::this_work_item::get_nd_item;

#define KERNEL extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<1>))

KERNEL SYCL_ESIMD_KERNEL void axpy(const float* x, int unused, sycl::half a, float* y) {
  const int first = get_nd_item<1>().get_global_id(0) * 16;
  const simd<float, 16> sum = block_load<float, 16>(x + first) * float(a);
  block_store<float, 16>(y + first, sum + block_load<float, 16>(y + first)); // the store
}

KERNEL void negate(int* out, int v) { out[get_nd_item<1>().get_global_id(0)] = -v; }
