// A plain kernel in the form that Intel's compiler for CPUs gets. That compiler makes one function
// of a whole work-group, with a vector lane for each work-item and a loop between two barriers.
#pragma once

#include <tch_xpu/executor/state.hpp>

#include <limits>
#include <utility>

namespace tch_xpu::executor {

template <uint64_t Id> struct Lockstep;

template <class Name, class Kernel>
[[clang::sycl_kernel]] void lockstep_kernel(const Kernel& kernel) {
  kernel();
}

/// The function object comes as parameters of 64 bits each. So the runtime passes its bytes as they
/// are, and the compiler still sees that all work-items have the same captures.
template <uint64_t Id, class Element, class Functor, class... Words>
void define_lockstep(Words... words) {
  lockstep_kernel<Lockstep<Id>>([=] {
    alignas(Functor) alignas(uint64_t) const uint64_t captures[] = {words...};
    (*reinterpret_cast<const Functor*>(captures))(
        sycl::detail::Builder::getElement(sycl::detail::declptr<Element>()));
  });
}

template <uint64_t Id, class Element, class Functor> void lockstep() {
  if constexpr (sizeof(Functor) <= max_lockstep_captures)
    []<size_t... I>(std::index_sequence<I...>) {
      define_lockstep<Id, Element, Functor>(uint64_t{I}...);
    }(std::make_index_sequence<(sizeof(Functor) + 7) / 8>());
}

} // namespace tch_xpu::executor

// That compiler would quietly divide by 1 where x86 traps. The build calls one of these before each
// division.
#define TCH_XPU_GUARD(T)                                                                           \
  extern "C" __attribute__((sycl_device)) void tch_xpu_guard_##T(T dividend, T divisor) {          \
    constexpr T least = std::numeric_limits<T>::min();                                             \
    if (divisor == 0 || (least < 0 && dividend == least && divisor == T(-1)))                      \
      ((__attribute__((opencl_global)) int*)tch_xpu::executor::division_trap)[divisor != 0] = 0;   \
  }
TCH_XPU_GUARD(int8_t)
TCH_XPU_GUARD(int16_t)
TCH_XPU_GUARD(int32_t)
TCH_XPU_GUARD(int64_t)
TCH_XPU_GUARD(uint8_t)
TCH_XPU_GUARD(uint16_t)
TCH_XPU_GUARD(uint32_t)
TCH_XPU_GUARD(uint64_t)
#undef TCH_XPU_GUARD
