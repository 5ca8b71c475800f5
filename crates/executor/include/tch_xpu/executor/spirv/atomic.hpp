// SYCL's atomics and fences. Each is sequentially consistent, whatever order it asks for.
#pragma once

#include <tch_xpu/executor/access.hpp>

template <class P> TCH_XPU_INLINE auto __spirv_AtomicLoad(P* p, int, int) {
  using T = decltype(tch_xpu::executor::by_value(*p));
  return tch_xpu::executor::atomic_read<T>((const void*)p);
}

#define TCH_XPU_ATOMIC(name, next, ...)                                                            \
  template <class P, class U> TCH_XPU_INLINE auto name(P* p, int, int, U operand) {                \
    using T = decltype(tch_xpu::executor::by_value(*p));                                           \
    const T value = operand;                                                                       \
    return tch_xpu::executor::atomic_update<T>(                                                    \
        (void*)p, [&]([[maybe_unused]] T old) { return next; }, ##__VA_ARGS__);                    \
  }

TCH_XPU_ATOMIC(__spirv_AtomicStore, value, true)
TCH_XPU_ATOMIC(__spirv_AtomicExchange, value, true)
TCH_XPU_ATOMIC(__spirv_AtomicIAdd, std::make_unsigned_t<T>(old) + value)
TCH_XPU_ATOMIC(__spirv_AtomicISub, std::make_unsigned_t<T>(old) - value)
TCH_XPU_ATOMIC(__spirv_AtomicFAddEXT, old + value)
TCH_XPU_ATOMIC(__spirv_AtomicAnd, (old & value))
TCH_XPU_ATOMIC(__spirv_AtomicOr, old | value)
TCH_XPU_ATOMIC(__spirv_AtomicXor, old ^ value)
TCH_XPU_ATOMIC(__spirv_AtomicMin, value < old || old != old ? value : old)
TCH_XPU_ATOMIC(__spirv_AtomicMax, value > old || old != old ? value : old)
TCH_XPU_ATOMIC(__spirv_AtomicFMinEXT, __builtin_elementwise_min(old, value))
TCH_XPU_ATOMIC(__spirv_AtomicFMaxEXT, __builtin_elementwise_max(old, value))

#undef TCH_XPU_ATOMIC

template <class P, class T>
TCH_XPU_INLINE T __spirv_AtomicCompareExchange(P* p, int, int, int, T desired, T expected) {
  return tch_xpu::executor::atomic_update<T>(
      (void*)p, [&](T old) { return old == expected ? desired : old; });
}

namespace tch_xpu::executor {
/// SPIR-V's memory semantics have 0x100 for the work-group's memory, and 0x200 for the global one.
TCH_XPU_INLINE Fence fence_of(int semantics) { return Fence(semantics >> 8 & full_fence); }
} // namespace tch_xpu::executor

TCH_XPU_INLINE void __spirv_MemoryBarrier(int, int semantics) {
  tch_xpu::executor::fence(tch_xpu::executor::fence_of(semantics));
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
