// What comes between the precompiled headers and a source, whose facts the build defines first.
#pragma once

namespace tch_xpu::executor {

template <class> struct Source {
  static constexpr unsigned long number = TCH_XPU_SOURCE_NUMBER;

  /// Whether the kernel is to get its form for lockstep.
  static constexpr bool is_plain(unsigned long id) {
    constexpr unsigned long all[] = {TCH_XPU_PLAIN_KERNELS ~0ul};
    for (const unsigned long plain : all)
      if (plain == id)
        return true;
    return false;
  }
};

#ifdef __SYCL_DEVICE_ONLY__
template <class T> struct Parts {
  static constexpr unsigned fields = __builtin_num_fields(T), bases = __builtin_num_bases(T);
  template <unsigned I> static decltype(__builtin_field_type(T, I)) field;
  template <unsigned I> static decltype(__builtin_base_type(T, I)) base;
};
#endif

} // namespace tch_xpu::executor
