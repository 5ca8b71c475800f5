#include "kernels.hpp"

void swap_pairs(sycl::queue& queue, const int* x, int* y, size_t count) {
  queue.parallel_for(sycl::nd_range<1>((count + 31) / 32 * 32, 32), [=](sycl::nd_item<1> it) {
    const int value = neighbour(it.get_sub_group(), x[it.get_global_id(0)]);
    y[it.get_global_id(0)] = value; // the overrun
  });
}
