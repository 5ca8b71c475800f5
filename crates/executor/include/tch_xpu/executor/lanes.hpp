// Clang's vectors, which underlie both `esimd::simd` and `sycl::vec` in kernel code.
#pragma once

#include <tch_xpu/executor/state.hpp>

#include <limits>
#include <type_traits>
#include <utility>

namespace tch_xpu::executor {

template <class T, int N> struct VectorOf {
  using type = T __attribute__((ext_vector_type(N)));
  using unaligned __attribute__((aligned(1), may_alias)) = type;
};
template <class T, int N> using Vector = typename VectorOf<T, N>::type;
template <int N> using Mask = Vector<uint16_t, N>;

template <class V> struct Shape {
  using Lane = V;
  static constexpr int lanes = 0;
};
template <class T, int N> struct Shape<T __attribute__((ext_vector_type(N)))> {
  using Lane = T;
  static constexpr int lanes = N;
};
/// The element of a vector, or a scalar itself.
template <class V> using Lane = typename Shape<V>::Lane;
/// The length of a vector; 0 for a scalar.
template <class V> inline constexpr int lanes = Shape<V>::lanes;

template <class T, class V> struct Rebound {
  using type = T;
};
template <class T, class U, int N> struct Rebound<T, U __attribute__((ext_vector_type(N)))> {
  using type = Vector<T, N>;
};
/// The vector or scalar `V` with `T` for its element.
template <class T, class V> using Like = typename Rebound<T, V>::type;

template <size_t Bytes>
using Unsigned = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<Bytes == 2, uint16_t, std::conditional_t<Bytes == 4, uint32_t, uint64_t>>>;

template <class...> inline constexpr bool never = false;

/// For `decltype`: the type of an lvalue without its qualifiers and its address space.
template <class T> T by_value(T);

template <class To, class From> TCH_XPU_INLINE To bits(const From& from) {
  return __builtin_bit_cast(To, from);
}

/// Converts each lane as `static_cast` would.
template <class T, class V> TCH_XPU_INLINE Like<T, V> cast(const V& v) {
  if constexpr (lanes<V> == 0)
    return static_cast<T>(v);
  else
    return __builtin_convertvector(v, Like<T, V>);
}

/// Chooses lane by lane. The condition is a comparison of vectors of any element.
template <class Condition, class V>
TCH_XPU_INLINE V choose(const Condition& condition, const V& yes, const V& no) {
  if constexpr (lanes<V> == 0)
    return condition ? yes : no;
  else
    return cast<std::make_signed_t<Unsigned<sizeof(Lane<V>)>>>(condition) ? yes : no;
}

/// Reads exactly `N` elements from any address.
template <class T, int N> TCH_XPU_INLINE Vector<T, N> read_lanes(const void* from) {
  if constexpr (sizeof(Vector<T, N>) == N * sizeof(T)) {
    return *static_cast<const typename VectorOf<T, N>::unaligned*>(from);
  } else {
    Vector<T, N> v{};
    __builtin_memcpy(&v, from, N * sizeof(T));
    return v;
  }
}

/// Writes exactly the vector's elements, without its padding, to any address.
template <class V> TCH_XPU_INLINE void write_lanes(void* to, const V& v) {
  if constexpr (sizeof(V) == lanes<V> * sizeof(Lane<V>))
    *static_cast<typename VectorOf<Lane<V>, lanes<V>>::unaligned*>(to) = v;
  else
    __builtin_memcpy(to, &v, lanes<V> * sizeof(Lane<V>));
}

/// One lane, reached through memory: indexing a long vector by a variable would copy all of it.
/// A scalar stands for a vector of equal lanes.
template <class V> TCH_XPU_INLINE Lane<V> lane(const V& v, [[maybe_unused]] int i) {
  if constexpr (lanes<V> == 0)
    return v;
  else
    return reinterpret_cast<const Lane<V>*>(&v)[i];
}

/// The vector of `f(0)` to `f(N - 1)`.
template <class T, int N, class F> TCH_XPU_INLINE Vector<T, N> generate(F f) {
  [[clang::uninitialized]] T result[N];
  for (int i = 0; i < N; i++)
    result[i] = static_cast<T>(f(i));
  return read_lanes<T, N>(result);
}

/// Applies `f` lane by lane, for a result of the first operand's shape with the element `T`.
template <class T, class F, class V, class... Rest>
TCH_XPU_INLINE Like<T, V> each(F f, const V& v, const Rest&... rest) {
  if constexpr (lanes<V> == 0)
    return static_cast<T>(f(v, rest...));
  else
    return generate<T, lanes<V>>([&](int i) { return f(lane(v, i), lane(rest, i)...); });
}

/// The `T` nearest to a whole number.
template <class T, class Wide> TCH_XPU_INLINE T saturate(Wide value) {
  constexpr __int128 low = std::numeric_limits<T>::min(), high = std::numeric_limits<T>::max();
  return static_cast<T>(value < low ? low : value > high ? high : value);
}

} // namespace tch_xpu::executor
