// ESIMD and plain kernels that ask for each register mode, and for none.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

template <int Registers> struct Asks {
  auto get(experimental::properties_tag) const {
    return experimental::properties{sycl::ext::intel::experimental::grf_size<Registers>};
  }
};
template <> struct Asks<0> {};

template <int Registers> struct Explicit : Asks<Registers> {
  float* y;
  void operator()(sycl::nd_item<1>) const SYCL_ESIMD_KERNEL {
    sycl::ext::intel::esimd::simd<float, 16>(1).copy_to(y);
  }
};

template <int Registers> struct Plain : Asks<Registers> {
  float* y;
  void operator()(sycl::nd_item<1>) const { *y = 1; }
};

template <int... Registers> void submit(float* y, sycl::queue& queue) {
  (queue.parallel_for(sycl::nd_range<1>(1, 1), Explicit<Registers>{{}, y}), ...);
  (queue.parallel_for(sycl::nd_range<1>(1, 1), Plain<Registers>{{}, y}), ...);
}

extern "C" void fill(float* y, sycl::queue& queue) { submit<0, 128, 256>(y, queue); }
