// What the CPU executor must refuse to compile, chosen by a macro.
#include "cases.hpp"

#if defined(RAW_SEND)
ONE(send, uint32_t, uint32_t) { raw_send<1, 0xf, 1>(simd<uint32_t, 16>(in), 0, 0x4200584); }
#elif defined(ASSEMBLY)
ONE(assembly, float, float) {
  simd<float, 16> v(in);
#ifdef __SYCL_DEVICE_ONLY__
  asm("lrp (M1, 16) %0 %0 %0 %0" : "+r"(v.data_ref()));
#endif
  put(out, v);
}
#elif defined(LANGUAGE)
DISPATCHER(hierarchical, int, int) {
  queue->submit([&](sycl::handler& h) {
    h.parallel_for_work_group(sycl::range<1>(1), [=](sycl::group<1>) { *out = *in; });
  });
}

sycl::ext::oneapi::experimental::device_global<int> counter;

// As a form of launch would that a later release adds.
DISPATCHER(past_the_hook, int, int) {
  sycl::detail::KernelWrapperHelperFuncs::kernel_single_task<class Missed>([=] { *out = *in; });
}
#endif
