// It compiles only if each pass gets the flags that are meant for it.
#ifdef __OPTIMIZE__
#error "-O0 was overridden"
#endif

#ifdef __SYCL_DEVICE_ONLY__
static_assert(SIDE == 1);
#else
static_assert(SIDE == 2);
#endif

extern "C" void fill(int* y, int n, void* queue) {
  static_cast<sycl::queue*>(queue)->parallel_for(sycl::nd_range<1>(n, 16), [=](sycl::nd_item<1> i) {
    y[i.get_global_id(0)] = sycl::reduce_over_group(i.get_sub_group(), 1, sycl::plus<>());
  });
}
