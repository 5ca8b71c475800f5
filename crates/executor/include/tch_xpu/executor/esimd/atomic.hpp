// Atomic updates of global memory and SLM.
#pragma once

#include <tch_xpu/executor/esimd/memory.hpp>

namespace tch_xpu::executor {

using AtomicOp = __ESIMD_NS::native::lsc::atomic_op;

/// What `Op` leaves in a location that held `old`. All three are bits: `Op` says of what type.
template <AtomicOp Op, class U> TCH_XPU_INLINE U updated(U old, U a, U b) {
  using S = std::make_signed_t<U>;
  using F = std::conditional_t<sizeof(U) == 2, _Float16,
                               std::conditional_t<sizeof(U) == 4, float, double>>;
  switch (Op) {
  case AtomicOp::inc:
    return old + 1;
  case AtomicOp::dec:
    return old - 1;
  case AtomicOp::load:
    return old;
  case AtomicOp::store:
    return a;
  case AtomicOp::add:
    return old + a;
  case AtomicOp::sub:
    return old - a;
  case AtomicOp::smin:
    return S(a) < S(old) ? a : old;
  case AtomicOp::smax:
    return S(a) > S(old) ? a : old;
  case AtomicOp::umin:
    return a < old ? a : old;
  case AtomicOp::umax:
    return a > old ? a : old;
  case AtomicOp::cmpxchg:
    return old == a ? b : old;
  case AtomicOp::fadd:
    return bits<U>(F(bits<F>(old) + bits<F>(a)));
  case AtomicOp::fsub:
    return bits<U>(F(bits<F>(old) - bits<F>(a)));
  case AtomicOp::fmin:
    return bits<U>(__spirv_ocl_fmin(bits<F>(old), bits<F>(a)));
  case AtomicOp::fmax:
    return bits<U>(__spirv_ocl_fmax(bits<F>(old), bits<F>(a)));
  case AtomicOp::fcmpxchg:
    return bits<F>(old) == bits<F>(a) ? b : old;
  case AtomicOp::bit_and:
    return old & a;
  case AtomicOp::bit_or:
    return old | a;
  case AtomicOp::bit_xor:
    return old ^ a;
  }
}

/// Updates `Bytes` bytes for each enabled lane, in the lanes' order, and returns what was there.
template <AtomicOp Op, size_t Bytes, class T, int N, class Addresses>
TCH_XPU_INLINE Vector<T, N> update_lanes(const Mask<N>& mask, const Addresses& at,
                                         const Vector<T, N>& as = 0, const Vector<T, N>& bs = 0) {
  using U = Unsigned<Bytes>;
  using Register = Unsigned<sizeof(T)>;
  const OneMessage message;
  return generate<T, N>([&](int i) __attribute__((nodebug)) {
    if (!lane(mask, i))
      return T{};
    char* address = address_of(lane(at, i));
    const U a = bits<Register>(lane(as, i)), b = bits<Register>(lane(bs, i));
    const Register old = Op == AtomicOp::load
                             ? atomic_read<U>(address)
                             : atomic_update<U>(
                                   address, [&](U value) { return updated<Op>(value, a, b); },
                                   Op == AtomicOp::store);
    return bits<T>(old);
  });
}

/// The older messages number their operations in another way, and have `xchg` for `store`.
template <__ESIMD_NS::atomic_op Op, class T, int N, class Addresses>
TCH_XPU_INLINE Vector<T, N> legacy_update(const Mask<N>& mask, const Addresses& at,
                                          const Vector<T, N>& a = 0, const Vector<T, N>& b = 0) {
  using Legacy = __ESIMD_NS::atomic_op;
  if constexpr (Op == Legacy::xchg)
    return update_lanes<AtomicOp::store, sizeof(T), T, N>(mask, at, a);
  else if constexpr (Op == Legacy::cmpxchg) // Here the new value comes before the expected one.
    return update_lanes<AtomicOp::cmpxchg, sizeof(T), T, N>(mask, at, b, a);
  else
    return update_lanes<__ESIMD_DNS::to_lsc_atomic_op<Op>(), sizeof(T), T, N>(mask, at, a, b);
}

} // namespace tch_xpu::executor

namespace tch_xpu::executor::intrinsics {

template <__ESIMD_NS::atomic_op Op, class T, int N>
TCH_XPU_INLINE auto __esimd_svm_atomic0(Vector<uint64_t, N> at, Mask<N> mask) {
  return legacy_update<Op, T, N>(mask, at);
}

template <__ESIMD_NS::atomic_op Op, class T, int N>
TCH_XPU_INLINE auto __esimd_svm_atomic1(Vector<uint64_t, N> at, Vector<T, N> a, Mask<N> mask) {
  return legacy_update<Op, T, N>(mask, at, a);
}

template <__ESIMD_NS::atomic_op Op, class T, int N>
TCH_XPU_INLINE auto __esimd_svm_atomic2(Vector<uint64_t, N> at, Vector<T, N> a, Vector<T, N> b,
                                        Mask<N> mask) {
  return legacy_update<Op, T, N>(mask, at, a, b);
}

// The surface is always SLM: no other can get an index.
#define TCH_XPU_DWORD_ATOMIC(name)                                                                 \
  template <__ESIMD_NS::atomic_op Op, class T, int N, class Index, class... Operands>              \
  TCH_XPU_INLINE auto name(Mask<N> mask, Index, Vector<uint32_t, N> at, Operands... operands) {    \
    return legacy_update<Op, T, N>(mask, at, operands...);                                         \
  }
TCH_XPU_DWORD_ATOMIC(__esimd_dword_atomic0)
TCH_XPU_DWORD_ATOMIC(__esimd_dword_atomic1)
TCH_XPU_DWORD_ATOMIC(__esimd_dword_atomic2)
#undef TCH_XPU_DWORD_ATOMIC

#define TCH_XPU_LSC_ATOMIC(name, Address)                                                          \
  template <class T, int Op, auto, auto, uint16_t Scale, int Offset, DataSize Size, auto, auto,    \
            int N, class... Operands>                                                              \
  TCH_XPU_INLINE auto name(Mask<N> mask, Vector<Address, N> at, Operands... operands) {            \
    return update_lanes<static_cast<AtomicOp>(Op), memory_bytes<T>(Size), T, N>(                   \
        mask, at * Scale + Offset, operands...);                                                   \
  }
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_stateless_0, uint64_t)
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_stateless_1, uint64_t)
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_stateless_2, uint64_t)
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_slm_0, uint32_t)
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_slm_1, uint32_t)
TCH_XPU_LSC_ATOMIC(__esimd_lsc_xatomic_slm_2, uint32_t)
#undef TCH_XPU_LSC_ATOMIC

} // namespace tch_xpu::executor::intrinsics
