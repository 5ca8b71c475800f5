// Every built-in function of plain SYCL that the executor defines. Row `k` of the output is the
// function `k` of three rows of input, and `*_names` lists the functions.
#include <cstring>
#include <sycl/sycl.hpp>

using namespace sycl;
using Mode = rounding_mode;

template <class To, Mode M, class From> To convert(From x) {
  return vec<From, 2>(x).template convert<To, M>()[0];
}
// Which of two zeros is the greater is not specified.
template <class T> T plain(T x) { return x == 0 ? fabs(x) : x; }
template <class T> T whole_part(T x) {
  T whole;
  modf(x, &whole);
  return whole;
}
template <class T> T mantissa(T x) {
  int exponent;
  return frexp(x, &exponent);
}
template <class T> T fraction(T x) {
  T whole;
  return fract(x, &whole) + 0 * whole;
}
template <class T> int quotient(T x, T y) {
  int low_bits;
  return remquo(x, y, &low_bits), low_bits % 8;
}
template <class T> int gamma_sign(T x) {
  int sign;
  return lgamma_r(x, &sign), sign;
}
template <class T> vec<T, 3> point(T x, T y) { return {x, y, x + y}; }

// clang-format off
// `n` is a small integer. `p` and `q` are from 1 to 9, where the approximate functions are defined,
// and `w` is a number that fits an `int`. The CPU driver's `mad_sat` is wrong beyond 16 bits.
#define REAL(X)                                                                                    \
  X(acos(a)) X(acosh(a)) X(acospi(a)) X(asin(a)) X(asinh(a)) X(asinpi(a)) X(atan(a)) X(atan2(a, b)) \
  X(atanh(a)) X(atanpi(a)) X(atan2pi(a, b)) X(cbrt(a)) X(cos(a)) X(cosh(a)) X(cospi(a)) X(erf(a))  \
  X(erfc(a)) X(exp(a)) X(exp10(a)) X(exp2(a)) X(expm1(a)) X(hypot(a, b)) X(lgamma(p + 2)) X(log(a)) \
  X(log10(a)) X(log1p(a)) X(log2(a)) X(pow(a, b)) X(pown(a, n)) X(powr(a, b)) X(rsqrt(a)) X(sin(a)) \
  X(sinh(a)) X(sinpi(a)) X(tan(a)) X(tanh(a)) X(tanpi(a)) X(tgamma(a)) X(degrees(a)) X(radians(a)) \
  X(sqrt(a)) X(a / b) X(mad(p, q, p)) X(mix(p, q, T(0.25))) X(smoothstep(T(1), T(10), p))        \
  X(rootn(a, n)) X(length(point(p, q))) X(distance(point(p, q), point(-q, -p))) X(length(a))       \
  X(normalize(point(p, q))[1]) X(dot(point(p, q), point(q, p))) X(cross(point(p, q), point(-q, p))[2])
#define EXACT(X)                                                                                   \
  X(ceil(a)) X(copysign(a, p - 5)) X(fabs(a)) X(fdim(a, b)) X(floor(a)) X(fma(a, b, c))            \
  X(plain(fmax(a, b))) X(plain(fmin(a, b))) X(fmod(a, b)) X(ilogb(p)) X(ldexp(a, n)) X(logb(a))          \
  X(plain(maxmag(a, b))) X(plain(minmag(a, b))) X(nextafter(a, b)) X(remainder(a, b)) X(rint(a))         \
  X(round(a)) X(trunc(a)) X(whole_part(a)) X(mantissa(a)) X(sign(a)) X(step(p, q))                 \
  X(clamp(p, T(2), T(5))) X(max(p, q)) X(min(p, q)) X(isequal(a, b)) X(isnotequal(a, b))           \
  X(isgreater(a, b)) X(isgreaterequal(a, b)) X(isless(a, b)) X(islessequal(a, b))                  \
  X(islessgreater(a, b)) X(isordered(a, b)) X(isunordered(a, b)) X(isfinite(a)) X(isinf(a))        \
  X(isnan(a)) X(isnormal(a)) X(signbit(a)) X(select(a, b, n > 0)) X(bitselect(p, q, p))            \
  X(fraction(w)) X(quotient(w, q)) X(gamma_sign(T(0.01) - p)) X(sycl::nan(unsigned(n)))            \
  ROUNDINGS(X, int, w) ROUNDINGS(X, half, a) ROUNDINGS(X, float, a)
#define ROUNDINGS(X, To, x)                                                                        \
  X((convert<To, Mode::automatic>(x))) X((convert<To, Mode::rte>(x))) X((convert<To, Mode::rtz>(x))) \
  X((convert<To, Mode::rtp>(x))) X((convert<To, Mode::rtn>(x)))
#define APPROXIMATE_IN(X, space)                                                                   \
  X(space::cos(p) + 2) X(space::divide(p, q)) X(space::exp(p)) X(space::exp10(p)) X(space::exp2(p)) \
  X(space::log(p) + 1) X(space::log10(p) + 1) X(space::log2(p) + 1) X(space::powr(p, q))           \
  X(space::recip(p)) X(space::rsqrt(p)) X(space::sin(p) + 2) X(space::sqrt(p)) X(space::tan(p / 9))
#define APPROXIMATE(X) APPROXIMATE_IN(X, native) APPROXIMATE_IN(X, half_precision)                   \
  X(fast_length(point(p, q))) X(fast_distance(point(p, q), point(-q, p))) X(fast_normalize(point(p, q))[0])
#define INTEGER(X)                                                                                 \
  X(abs(T(a | 1))) X(abs_diff(T(a / 2), T(b / 2))) X(add_sat(a, b)) X(sub_sat(a, b)) X(mad_sat(int16_t(a), int16_t(b), int16_t(c))) \
  X(hadd(a, b)) X(rhadd(a, b)) X(mul_hi(a, b)) X(mad_hi(a, b, c)) X(max(a, b)) X(min(a, b))        \
  X(clamp(a, min(b, c), max(b, c))) X(clz(a)) X(ctz(a)) X(popcount(a)) X(rotate(a, b))             \
  X(bitselect(a, b, c)) X(mul24(int(a % 1000), int(b % 1000))) X(upsample(int16_t(a), uint16_t(b))) \
  X(mad24(int(a % 1000), int(b % 1000), 7)) ROUNDINGS(X, float, a) ROUNDINGS(X, half, a)
// clang-format on

/// A real as a double, and an integer as its bits.
template <class R, class T> void keep(double* to, T value) {
  if constexpr (std::is_integral_v<R> && std::is_integral_v<T>)
    *reinterpret_cast<int64_t*>(to) = value;
  else
    *to = value;
}

#define KEEP(...) keep<T>(out + row++ * count + i, __VA_ARGS__);
#define NAME(...) #__VA_ARGS__ "\n"
#define REALS                                                                                      \
  const T p = isfinite(a) ? 1 + fmod(fabs(a), T(8)) : T(1);                                        \
  const T q = isfinite(b) ? 1 + fmod(fabs(b), T(8)) : T(2);                                        \
  const T w = isfinite(a) ? fmod(a, T(1000)) : T(0);                                               \
  const int n = int(i % 9) - 4;
#define SWEEP(name, Type, LIST, ...)                                                               \
  extern "C" void name(const void* in, double* out, int count, queue* queue) {                     \
    using T = Type;                                                                                \
    const T* x = static_cast<const T*>(in);                                                        \
    queue->parallel_for(range<1>(count), [=](size_t i) {                                           \
      [[maybe_unused]] const T a = x[i], b = x[count + i], c = x[2 * count + i];                   \
      size_t row = 0;                                                                              \
      __VA_ARGS__ LIST(KEEP)                                                                       \
    });                                                                                            \
  }                                                                                                \
  extern "C" void name##_names(char* out, void*) { std::strcpy(out, LIST(NAME)); }

SWEEP(real_f32, float, REAL, REALS)
SWEEP(real_f64, double, REAL, REALS)
SWEEP(exact_f32, float, EXACT, REALS)
SWEEP(exact_f64, double, EXACT, REALS)
SWEEP(approximate_f32, float, APPROXIMATE, REALS)
SWEEP(integer_i8, int8_t, INTEGER)
SWEEP(integer_u16, uint16_t, INTEGER)
SWEEP(integer_i32, int32_t, INTEGER)
SWEEP(integer_u32, uint32_t, INTEGER)
SWEEP(integer_i64, int64_t, INTEGER)
SWEEP(integer_u64, uint64_t, INTEGER)
