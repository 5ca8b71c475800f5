// Plain SYCL kernels, compiled from a string. "offset.hpp" exists only in memory.
#include <cmath>
#include <sycl/sycl.hpp>

#include "parts/offset.hpp"

namespace ex = sycl::ext::oneapi::experimental;
using sycl::ext::oneapi::bfloat16;
using sycl::ext::oneapi::this_work_item::get_nd_item;

#define OVER(dimensions) SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<dimensions>))
#define ONCE SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::single_task_kernel))

extern "C" OVER(1) void affine(const float* x, const float* bias, float* y, int n) {
  const int i = get_nd_item<1>().get_global_id(0);
  if (i < n)
    y[i] = x[i] * FACTOR + offset + (bias ? bias[i] : 0);
}

extern "C" OVER(2) void places(int* out) {
  const auto item = get_nd_item<2>();
  out[item.get_global_linear_id()] =
      item.get_global_id(0) * 100 + item.get_group(1) * 10 + item.get_local_id(1);
}

extern "C" OVER(1) void row_sums(const int* x, int* sums) {
  const auto item = get_nd_item<1>();
  const int sum = reduce_over_group(item.get_group(), x[item.get_global_id(0)], sycl::plus<>());
  if (item.get_local_id(0) == 0)
    sums[item.get_group(0)] = sum;
}

extern "C" ONCE void echo(std::int8_t a, sycl::half b, bool c, std::uint16_t d, bfloat16 e,
                          std::int64_t f, float g, float* out) {
  const float all[] = {float(a), b, float(c), float(d), e, float(f), std::exp(g), float(g != g)};
  for (int i = 0; i < 8; i++)
    out[i] = all[i];
}

namespace shapes {
template <class T> OVER(1) void fill(T* out, T value) {
  out[get_nd_item<1>().get_global_id(0)] = value;
}
template void fill<float>(float*, float);
} // namespace shapes
