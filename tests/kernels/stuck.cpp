// Kernels that would end or hang a process. With `how` 0, each fills y with ones.
#include <tch_xpu/kernel.hpp>

#include <sycl/ext/intel/esimd.hpp>

#include <climits>

#define STUCK(name)                                                                                \
  TCH_XPU_KERNEL(name, "(y: InOut<i32, [n]>, n: i32, how: i32, queue)", int* y, int n, int how,    \
                 sycl::queue& queue)

namespace stuck {

STUCK(least_by_minus_one) {
  const int least = how ? INT_MIN : 1, by = how ? -1 : 1;
  queue.parallel_for(n, [=](sycl::id<1> i) { y[i] = how == 2 ? least % by : least / (by + y[i]); });
  return tch_xpu::ok;
}

STUCK(trap) {
  queue.parallel_for(n, [=](sycl::id<1> i) {
    if (how && i == n - 1)
      __builtin_trap();
    y[i] = 1;
  });
  return tch_xpu::ok;
}

STUCK(wild_write) {
  int* const to = how ? reinterpret_cast<int*>(4096) : y;
  queue.parallel_for(n, [=](sycl::id<1> i) { to[i] = 1; });
  return tch_xpu::ok;
}

template <int Depth> __attribute__((noinline)) int large_frames(int at) {
  volatile char bytes[900 << 10];
  bytes[at] = 1;
  if constexpr (Depth > 0)
    bytes[at] = large_frames<Depth - 1>(at);
  return bytes[at];
}

// The last work-item of a large group has the last of many stacks.
STUCK(deep) {
  queue.parallel_for(sycl::nd_range<1>(n, 256), [=](sycl::nd_item<1> item) {
    sycl::group_barrier(item.get_group());
    const int i = item.get_global_id(0);
    y[i] = how && i == n - 1 ? large_frames<2>(i) : large_frames<1>(i);
  });
  return tch_xpu::ok;
}

// 1 spins, 2 is waited for, 3 meets at barriers, 4 is mostly in libm, 5 is ESIMD, and 6 launches
// anew.
STUCK(endless) {
  volatile int* const seen = y;
  if (how == 3) {
    queue.parallel_for(sycl::nd_range<1>(n, 16), [=](sycl::nd_item<1> item) {
      while (!seen[0])
        sycl::group_barrier(item.get_group());
    });
  } else if (how == 5) {
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
      while (!seen[0])
        ;
    });
  } else {
    do {
      queue.parallel_for(n, [=](sycl::id<1> i) {
        for (double x = 0; how && how != 6 && seen[0] + (how == 4 && x > 2) == 0;)
          x = sycl::erf(x + 0.1);
        y[i] = 1;
      });
      if (how == 2 || how == 6)
        queue.wait_and_throw();
    } while (how == 6);
  }
  return tch_xpu::ok;
}

} // namespace stuck
