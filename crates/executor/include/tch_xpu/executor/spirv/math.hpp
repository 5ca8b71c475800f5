// SYCL's and ESIMD's floating-point functions, for scalars and vectors.
#pragma once

#include <tch_xpu/executor/lanes.hpp>

namespace tch_xpu::executor {

/// The type in which a function of `V` is computed: half has no arithmetic of its own here.
template <class V> using Real = std::conditional_t<std::is_same_v<Lane<V>, double>, double, float>;

/// The C library's function `name`, for float and for double.
#define TCH_XPU_LIBM(name)                                                                         \
  template <class T, class... Rest> TCH_XPU_INLINE auto c_##name(T x, Rest... rest) {              \
    if constexpr (std::is_same_v<T, double>)                                                       \
      return __builtin_##name(x, rest...);                                                         \
    else                                                                                           \
      return __builtin_##name##f(x, rest...);                                                      \
  }

/// 2 to the power of each lane of a vector of floats, within 2 ulp. `IsNormal` promises that all
/// lie within 125 of zero, and changes no result.
template <bool IsNormal, class V> TCH_XPU_INLINE V exp2_in_registers(V x) {
  using Whole = Like<int32_t, V>;
  if constexpr (!IsNormal) {
    // Both comparisons are false for NaN, which so passes through.
    x = x < V(-151) ? V(-151) : x;
    x = x > V(129) ? V(129) : x;
  }
  // Adding 1.5 * 2^23 leaves the nearest whole number in the low bits.
  const V shifted = __builtin_elementwise_roundeven(x) + 0x1.8p23f;
  const Whole n = bits<Whole>(shifted) - 0x4b400000;
  const V f = x - __builtin_elementwise_roundeven(x);
  // The Taylor series of e^(f ln 2), for |f| <= 1/2.
  V p = 1.525273380e-5f;
  p = __builtin_elementwise_fma(p, f, V(1.540353039e-4f));
  p = __builtin_elementwise_fma(p, f, V(1.333355815e-3f));
  p = __builtin_elementwise_fma(p, f, V(9.618129108e-3f));
  p = __builtin_elementwise_fma(p, f, V(5.550410866e-2f));
  p = __builtin_elementwise_fma(p, f, V(2.402265070e-1f));
  p = __builtin_elementwise_fma(p, f, V(6.931471806e-1f));
  p = __builtin_elementwise_fma(p, f, V(1));
  if constexpr (IsNormal)
    return bits<V>(bits<Whole>(p) + (n << 23));
  // Two factors, since 2^n itself need not be a normal number.
  const Whole half = n >> 1;
  return p * bits<V>((half + 127) << 23) * bits<V>((n - half + 127) << 23);
}

/// It takes a few registers at a time: the steps of a longer vector would each go through memory.
template <class V> TCH_XPU_INLINE V vector_exp2(V x) {
  constexpr int width = 32;
  if constexpr (lanes<V> % width != 0) {
    return exp2_in_registers<false>(x);
  } else {
    auto* const pieces = reinterpret_cast<typename VectorOf<float, width>::unaligned*>(&x);
#pragma nounroll
    for (int i = 0; i < lanes<V> / width; i++) {
      const Vector<float, width> piece = pieces[i];
      if (__builtin_reduce_and(__builtin_elementwise_abs(piece) <= 125.f))
        pieces[i] = exp2_in_registers<true>(piece);
      else
        pieces[i] = exp2_in_registers<false>(piece);
    }
    return x;
  }
}

/// sin(pi x), exact at whole numbers.
TCH_XPU_INLINE double sin_pi(double x) {
  const double n = __builtin_rint(x), s = __builtin_sin(3.14159265358979323846 * (x - n));
  return x == n ? 0.0 * x : __builtin_fmod(n, 2) != 0 ? -s : s;
}
TCH_XPU_INLINE double cos_pi(double x) {
  return sin_pi(0.5 - __builtin_fabs(__builtin_remainder(x, 2)));
}

TCH_XPU_INLINE double root(double x, int n) {
  if (n == 0 || (x < 0 && n % 2 == 0))
    return __builtin_nan("");
  return __builtin_copysign(__builtin_pow(__builtin_fabs(x), 1.0 / n), n % 2 ? x : 1);
}

} // namespace tch_xpu::executor

// ESIMD names the element and the length; the first two template parameters absorb them.
#define TCH_XPU_FUNCTION(name, ...)                                                                \
  template <class = void, int = 0, class V, class... Rest>                                         \
  TCH_XPU_INLINE auto name(V v, Rest... rest) {                                                    \
    using namespace tch_xpu::executor;                                                             \
    using R [[maybe_unused]] = Real<V>;                                                            \
    __VA_ARGS__;                                                                                   \
  }
// In `result`, `a`, `b` and `c` are one lane's operands.
#define TCH_XPU_EACH_AS(T, name, result)                                                           \
  TCH_XPU_FUNCTION(                                                                                \
      name, const auto f = [](R a, [[maybe_unused]] R b = 0,                                       \
                              [[maybe_unused]] R c = 0) { return result; };                        \
      return each<T>(f, v, rest...))
#define TCH_XPU_EACH(name, result) TCH_XPU_EACH_AS(Lane<V>, __spirv_ocl_##name, result)
#define TCH_XPU_FROM_LIBM(name, ...)                                                               \
  namespace tch_xpu::executor {                                                                    \
  TCH_XPU_LIBM(name)                                                                               \
  }                                                                                                \
  TCH_XPU_EACH(name, c_##name(__VA_ARGS__))
// These have vector instructions; in `result`, `x` is the whole first operand.
#define TCH_XPU_WHOLE(name, result)                                                                \
  TCH_XPU_FUNCTION(__spirv_ocl_##name, const auto x = cast<R>(v); return cast<Lane<V>>(result))
#define TCH_XPU_ELEMENTWISE(name, builtin)                                                         \
  TCH_XPU_WHOLE(name, __builtin_elementwise_##builtin(x, cast<R>(rest)...))
#define TCH_XPU_ALIAS(name, target) TCH_XPU_FUNCTION(name, return target(v, rest...))

TCH_XPU_FROM_LIBM(acos, a)
TCH_XPU_FROM_LIBM(acosh, a)
TCH_XPU_FROM_LIBM(asin, a)
TCH_XPU_FROM_LIBM(asinh, a)
TCH_XPU_FROM_LIBM(atan, a)
TCH_XPU_FROM_LIBM(atan2, a, b)
TCH_XPU_FROM_LIBM(atanh, a)
TCH_XPU_FROM_LIBM(cbrt, a)
TCH_XPU_FROM_LIBM(cos, a)
TCH_XPU_FROM_LIBM(cosh, a)
TCH_XPU_FROM_LIBM(erf, a)
TCH_XPU_FROM_LIBM(erfc, a)
TCH_XPU_FROM_LIBM(exp, a)
TCH_XPU_FROM_LIBM(exp10, a)
TCH_XPU_FROM_LIBM(exp2, a)
TCH_XPU_FROM_LIBM(expm1, a)
TCH_XPU_FROM_LIBM(fdim, a, b)
TCH_XPU_FROM_LIBM(fmod, a, b)
TCH_XPU_FROM_LIBM(hypot, a, b)
TCH_XPU_FROM_LIBM(lgamma, a)
TCH_XPU_FROM_LIBM(log, a)
TCH_XPU_FROM_LIBM(log10, a)
TCH_XPU_FROM_LIBM(log1p, a)
TCH_XPU_FROM_LIBM(log2, a)
TCH_XPU_FROM_LIBM(logb, a)
TCH_XPU_FROM_LIBM(pow, a, b)
TCH_XPU_FROM_LIBM(remainder, a, b)
TCH_XPU_FROM_LIBM(sin, a)
TCH_XPU_FROM_LIBM(sinh, a)
TCH_XPU_FROM_LIBM(tan, a)
TCH_XPU_FROM_LIBM(tanh, a)
TCH_XPU_FROM_LIBM(tgamma, a)

TCH_XPU_ELEMENTWISE(ceil, ceil)
TCH_XPU_ELEMENTWISE(copysign, copysign)
TCH_XPU_ELEMENTWISE(fabs, abs)
TCH_XPU_ELEMENTWISE(floor, floor)
TCH_XPU_ELEMENTWISE(fma, fma)
TCH_XPU_ELEMENTWISE(fmax, max)
TCH_XPU_ELEMENTWISE(fmax_common, max)
TCH_XPU_ELEMENTWISE(fmin, min)
TCH_XPU_ELEMENTWISE(fmin_common, min)
TCH_XPU_ELEMENTWISE(mad, fma)
TCH_XPU_ELEMENTWISE(rint, roundeven)
TCH_XPU_ELEMENTWISE(round, round)
TCH_XPU_ELEMENTWISE(sqrt, sqrt)
TCH_XPU_ELEMENTWISE(trunc, trunc)
TCH_XPU_WHOLE(rsqrt, R(1) / __builtin_elementwise_sqrt(x))
TCH_XPU_WHOLE(native_recip, R(1) / x)
TCH_XPU_WHOLE(native_divide, (x / ... / cast<R>(rest)))

TCH_XPU_EACH(acospi, __builtin_acos(a) / 3.14159265358979323846)
TCH_XPU_EACH(asinpi, __builtin_asin(a) / 3.14159265358979323846)
TCH_XPU_EACH(atanpi, __builtin_atan(a) / 3.14159265358979323846)
TCH_XPU_EACH(atan2pi, __builtin_atan2(a, b) / 3.14159265358979323846)
TCH_XPU_EACH(sinpi, sin_pi(a))
TCH_XPU_EACH(cospi, cos_pi(a))
TCH_XPU_EACH(tanpi, sin_pi(a) / cos_pi(a))
TCH_XPU_EACH(degrees, a * 57.295779513082320877)
TCH_XPU_EACH(radians, a * 0.017453292519943295769)
TCH_XPU_EACH(powr, __builtin_isnan(b* c_log(a)) ? R(__builtin_nanf(""))
                                                : c_pow(__builtin_elementwise_abs(a), b))
TCH_XPU_EACH(sign, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? a : 0)
TCH_XPU_EACH(step, b < a ? 0 : 1)
TCH_XPU_EACH(mix, a + (b - a) * c)
TCH_XPU_EACH(fclamp, __spirv_ocl_fmin(__spirv_ocl_fmax(a, b), c))
TCH_XPU_EACH(smoothstep, (c = __spirv_ocl_fclamp((c - a) / (b - a), 0, 1), c * c * (3 - 2 * c)))
TCH_XPU_EACH(maxmag, __builtin_fabs(a) > __builtin_fabs(b)   ? a
                     : __builtin_fabs(b) > __builtin_fabs(a) ? b
                                                             : __spirv_ocl_fmax(a, b))
TCH_XPU_EACH(minmag, __builtin_fabs(a) < __builtin_fabs(b)   ? a
                     : __builtin_fabs(b) < __builtin_fabs(a) ? b
                                                             : __spirv_ocl_fmin(a, b))
TCH_XPU_EACH_AS(int, __spirv_ocl_ilogb, __builtin_ilogb(a))

// The second operand of these is an integer.
TCH_XPU_FUNCTION(__spirv_ocl_ldexp,
                 return each<Lane<V>>([](R a, int n) { return __builtin_ldexp(a, n); }, v, rest...))
TCH_XPU_FUNCTION(__spirv_ocl_pown,
                 return each<Lane<V>>([](R a, int n) { return __builtin_pow(a, n); }, v, rest...))
TCH_XPU_FUNCTION(__spirv_ocl_rootn,
                 return each<Lane<V>>([](R a, int n) { return root(a, n); }, v, rest...))
template <class V> TCH_XPU_INLINE auto __spirv_ocl_nan(V code) {
  using namespace tch_xpu::executor;
  constexpr size_t bytes = sizeof(Lane<V>);
  using T = std::conditional_t<bytes == 2, _Float16, std::conditional_t<bytes == 4, float, double>>;
  return each<T>([](auto) { return __builtin_nanf(""); }, code);
}

template <class V> TCH_XPU_INLINE V __spirv_ocl_nextafter(V from, V to) {
  using namespace tch_xpu::executor;
  using T = Lane<V>;
  using U = Unsigned<sizeof(T)>;
  const auto next = [](T a, T b) -> T {
    if (a != a || b != b || a == b)
      return a != a ? a : b;
    if (a == 0)
      return b > 0 ? bits<T>(U(1)) : -bits<T>(U(1));
    return bits<T>(U(bits<U>(a) + ((a < b) == (a > 0) ? 1 : -1)));
  };
  return each<T>(next, from, to);
}

// These return a second result through a pointer.
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_sincos(V v, P* cosine) {
  *cosine = __spirv_ocl_cos(v);
  return __spirv_ocl_sin(v);
}
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_modf(V v, P* whole) {
  *whole = __spirv_ocl_trunc(v);
  return __spirv_ocl_copysign(tch_xpu::executor::choose(v == *whole, V(0), V(v - *whole)), v);
}
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_frexp(V v, P* exponent) {
  using namespace tch_xpu::executor;
  const auto of = [](double a) { return a == 0 || a - a != 0 ? 0 : __builtin_ilogb(a) + 1; };
  *exponent = each<int>(of, v);
  return __spirv_ocl_ldexp(v, -each<int>(of, v));
}
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_fract(V v, P* whole) {
  using namespace tch_xpu::executor;
  using T = Lane<V>;
  *whole = __spirv_ocl_floor(v);
  const auto of = [](T a) -> T {
    if (a == 0 || a - a != 0)
      return a != a ? a : __spirv_ocl_copysign(T(0), a);
    return __spirv_ocl_fmin(T(a - __spirv_ocl_floor(a)), __spirv_ocl_nextafter(T(1), T(0)));
  };
  return each<T>(of, v);
}
/// It gives the low seven bits of the quotient.
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_remquo(V x, V y, P* quotient) {
  const auto of = [](double a, double b) {
    const double near = __builtin_fmod(a, 128 * b),
                 whole = (near - __builtin_remainder(near, b)) / b;
    return whole - whole == 0 ? static_cast<int>(__builtin_rint(whole)) % 128 : 0;
  };
  *quotient = tch_xpu::executor::each<int>(of, x, y);
  return __spirv_ocl_remainder(x, y);
}
template <class V, class P> TCH_XPU_INLINE V __spirv_ocl_lgamma_r(V v, P* sign) {
  const auto of = [](double a) {
    const double whole = __builtin_floor(a);
    return a > 0 ? 1 : a == whole || a != a ? 0 : __builtin_fmod(whole, 2) != 0 ? -1 : 1;
  };
  *sign = tch_xpu::executor::each<int>(of, v);
  return __spirv_ocl_lgamma(v);
}

// The hardware's approximations are modelled by functions at least as accurate.
TCH_XPU_FUNCTION(__spirv_ocl_native_exp2,
                 if constexpr (lanes<V> == 0) return __spirv_ocl_exp2(v, rest...);
                 else return cast<Lane<V>>(vector_exp2(cast<float>(v))))
#define TCH_XPU_APPROXIMATE(name)                                                                  \
  TCH_XPU_ALIAS(__spirv_ocl_native_##name, __spirv_ocl_##name)                                     \
  TCH_XPU_ALIAS(__spirv_ocl_half_##name, __spirv_ocl_##name)
TCH_XPU_APPROXIMATE(cos)
TCH_XPU_APPROXIMATE(exp)
TCH_XPU_APPROXIMATE(exp10)
TCH_XPU_APPROXIMATE(log)
TCH_XPU_APPROXIMATE(log10)
TCH_XPU_APPROXIMATE(log2)
TCH_XPU_APPROXIMATE(rsqrt)
TCH_XPU_APPROXIMATE(sin)
TCH_XPU_APPROXIMATE(sqrt)
TCH_XPU_APPROXIMATE(tan)
// The instruction, which `esimd::pow` is, takes the magnitude of its base.
TCH_XPU_EACH(native_powr, c_pow(__builtin_elementwise_abs(a), b))
TCH_XPU_ALIAS(__spirv_ocl_half_powr, __spirv_ocl_powr)
TCH_XPU_ALIAS(__spirv_ocl_half_exp2, __spirv_ocl_native_exp2)
TCH_XPU_ALIAS(__spirv_ocl_half_recip, __spirv_ocl_native_recip)
TCH_XPU_ALIAS(__spirv_ocl_half_divide, __spirv_ocl_native_divide)
TCH_XPU_ALIAS(__spirv_FRem, __spirv_ocl_fmod)

// A relation gives a bool for scalars, and a byte of all ones or none for each lane of vectors.
#define TCH_XPU_RELATION(name, holds) TCH_XPU_EACH_AS(Truth<V>, name, (holds) ? -1 : 0)
namespace tch_xpu::executor {
template <class V> using Truth = std::conditional_t<lanes<V> == 0, bool, signed char>;
} // namespace tch_xpu::executor
TCH_XPU_RELATION(__spirv_FOrdEqual, a == b)
TCH_XPU_RELATION(__spirv_FUnordNotEqual, a != b)
TCH_XPU_RELATION(__spirv_FOrdGreaterThan, a > b)
TCH_XPU_RELATION(__spirv_FOrdGreaterThanEqual, a >= b)
TCH_XPU_RELATION(__spirv_FOrdLessThan, a < b)
TCH_XPU_RELATION(__spirv_FOrdLessThanEqual, a <= b)
TCH_XPU_RELATION(__spirv_FOrdNotEqual, __builtin_islessgreater(a, b))
TCH_XPU_RELATION(__spirv_Ordered, !__builtin_isunordered(a, b))
TCH_XPU_RELATION(__spirv_Unordered, __builtin_isunordered(a, b))
TCH_XPU_RELATION(__spirv_IsFinite, __builtin_isfinite(a))
TCH_XPU_RELATION(__spirv_IsInf, __builtin_isinf(a))
TCH_XPU_RELATION(__spirv_IsNan, __builtin_isnan(a))
TCH_XPU_RELATION(__spirv_IsNormal, __builtin_isnormal(static_cast<Lane<V>>(a)))
TCH_XPU_RELATION(__spirv_SignBitSet, __builtin_signbit(a))

template <class V> TCH_XPU_INLINE auto __spirv_Dot(V a, V b) {
  using namespace tch_xpu::executor;
  Real<V> sum = 0;
  for (int i = 0; i < (lanes<V> ? lanes<V> : 1); i++)
    sum += Real<V>(lane(a, i)) * Real<V>(lane(b, i));
  return static_cast<Lane<V>>(sum);
}

namespace tch_xpu::executor {
template <class V> TCH_XPU_INLINE double length(V v) {
  double all = 0;
  for (int i = 0; i < (lanes<V> ? lanes<V> : 1); i++)
    all = __builtin_hypot(all, lane(v, i));
  return all;
}
} // namespace tch_xpu::executor

TCH_XPU_FUNCTION(__spirv_ocl_length, return static_cast<Lane<V>>(length(v, rest...)))
TCH_XPU_FUNCTION(__spirv_ocl_distance,
                 return static_cast<Lane<V>>(length((cast<double>(v) - ... - cast<double>(rest)))))
/// Infinite lanes count as 1, and the others then as 0.
template <class V> TCH_XPU_INLINE V __spirv_ocl_normalize(V v) {
  using namespace tch_xpu::executor;
  const auto finite = [](double a) {
    return __builtin_isinf(a) ? __builtin_copysign(1, a) : 0 * a;
  };
  const auto all = __builtin_isinf(length(v)) ? each<double>(finite, v) : cast<double>(v);
  return length(all) == 0 ? v : cast<Lane<V>>(all / length(all));
}
template <class V> TCH_XPU_INLINE V __spirv_ocl_cross(V a, V b) {
  V product = 0;
  for (int i = 0; i < 3; i++)
    product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
  return product;
}
TCH_XPU_ALIAS(__spirv_ocl_fast_length, __spirv_ocl_length)
TCH_XPU_ALIAS(__spirv_ocl_fast_distance, __spirv_ocl_distance)
TCH_XPU_ALIAS(__spirv_ocl_fast_normalize, __spirv_ocl_normalize)

#undef TCH_XPU_RELATION
#undef TCH_XPU_APPROXIMATE
#undef TCH_XPU_ALIAS
#undef TCH_XPU_ELEMENTWISE
#undef TCH_XPU_WHOLE
#undef TCH_XPU_FROM_LIBM
#undef TCH_XPU_EACH
#undef TCH_XPU_EACH_AS
#undef TCH_XPU_FUNCTION
#undef TCH_XPU_LIBM
