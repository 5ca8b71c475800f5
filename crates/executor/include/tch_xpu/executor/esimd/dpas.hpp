// The systolic matrix product.
#pragma once

#include <tch_xpu/executor/access.hpp>
#include <tch_xpu/executor/dpas_kernels.hpp>

#include <sycl/ext/intel/esimd/xmx/common.hpp>

namespace tch_xpu::executor {

using Operand = __ESIMD_XMX_NS::dpas_argument_type;

/// Intel numbers u2, s2, u4, s4, u8 and s8 from 3 on.
constexpr Precision precision_of(Operand operand) {
  const int n = static_cast<int>(operand) - 3;
  return {2 << n / 2, n % 2 == 1};
}

/// A 16-bit accumulator has the operands' format.
template <class T> constexpr Format accumulator_format(Format operands) {
  return sizeof(T) == 4 ? Format::f32 : operands;
}

template <Operand B, Operand A, int Rows, class T, class C, int N>
TCH_XPU_INLINE Vector<T, N> dpas(const void* c, const void* b, const void* a) {
  alignas(64) T result[N];
  if constexpr (B == Operand::fp16 || B == Operand::bf16 || B == Operand::tf32) {
    constexpr Format format = B == Operand::fp16   ? Format::f16
                              : B == Operand::bf16 ? Format::bf16
                                                   : Format::tf32;
    note_product(Rows, N / Rows, depth_of(format));
    real_dpas<format, N / Rows>(result, accumulator_format<T>(format), c,
                                accumulator_format<C>(format), b, a, Rows);
  } else {
    static_assert(sizeof(T) == 4 && sizeof(C) == 4, "an integer dpas has 32-bit accumulators");
    note_product(Rows, N / Rows, depth_of(precision_of(B), precision_of(A)));
    integer_dpas(result, c, b, precision_of(B), a, precision_of(A), Rows, N / Rows);
  }
  return read_lanes<T, N>(result);
}

/// A `dpas` whose precisions and row count come packed in `Info`.
template <int Info, class T, int N>
TCH_XPU_INLINE Vector<T, N> packed_dpas(const void* c, const void* b, const void* a) {
  return dpas<Operand(Info & 0xff), Operand(Info >> 8 & 0xff), (Info >> 24), T, T, N>(c, b, a);
}

/// `dpasw`: two neighbouring work-items each bring half the rows of `a`.
template <int Info, class T, int N, class A>
TCH_XPU_INLINE Vector<T, N> paired_dpas(const void* c, const void* b, const A& half) {
  constexpr size_t bytes = lanes<A> * sizeof(Lane<A>);
  static_assert(bytes % 32 == 0, "the CPU executor cannot model a dpasw that splits a register");
  use(Feature::dpasw);
  char a[2 * bytes];
  share_with_pair(a, &half, bytes);
  return packed_dpas<Info, T, N>(c, b, a);
}

} // namespace tch_xpu::executor

namespace tch_xpu::executor::intrinsics {

template <Operand PB, Operand PA, int, int Rows, class T, class C, class B, class A, int N, int NB,
          int NA, int = 0, int = 0>
TCH_XPU_INLINE Vector<T, N> __esimd_dpas2(const Vector<C, N>& c, const Vector<B, NB>& b,
                                          const Vector<A, NA>& a) {
  return dpas<PB, PA, Rows, T, C, N>(&c, &b, &a);
}

#define TCH_XPU_PACKED template <int Info, class T, class B, class A, int N, int NB, int NA>

TCH_XPU_PACKED TCH_XPU_INLINE auto __esimd_dpas_nosrc0(const Vector<B, NB>& b,
                                                       const Vector<A, NA>& a) {
  return packed_dpas<Info, T, N>(nullptr, &b, &a);
}

TCH_XPU_PACKED TCH_XPU_INLINE auto __esimd_dpasw(const Vector<T, N>& c, const Vector<B, NB>& b,
                                                 const Vector<A, NA>& a) {
  return paired_dpas<Info, T, N>(&c, &b, a);
}

TCH_XPU_PACKED TCH_XPU_INLINE auto __esimd_dpasw_nosrc0(const Vector<B, NB>& b,
                                                        const Vector<A, NA>& a) {
  return paired_dpas<Info, T, N>(nullptr, &b, a);
}

#undef TCH_XPU_PACKED

} // namespace tch_xpu::executor::intrinsics
