// Regions, views and indirect access.
//
// Intel's headers copy a whole `simd` object to reach a part of it, which a GPU's compiler turns
// into register addressing. Here a view reads and writes its own elements in place.
#pragma once

#include <tch_xpu/executor/lanes.hpp>

namespace tch_xpu::executor {

/// `Rows` rows of `Width` elements of `T`, with strides in elements.
template <class T, int Rows, int RowStride, int Width, int Stride> struct Pattern {
  static constexpr int count = Rows * Width;
  static constexpr int index(int i) { return i / Width * RowStride + i % Width * Stride; }
  static constexpr int span = index(count - 1) + 1;
  static constexpr bool dense = (Width == 1 || Stride == 1) && (Rows == 1 || RowStride == Width);

  static TCH_XPU_INLINE Vector<T, count> read(const char* at) {
    if constexpr (dense)
      return read_lanes<T, count>(at);
    else if constexpr (span <= 4 * count && count <= 256)
      return shuffle(at, std::make_integer_sequence<int, count>());
    else
      return generate<T, count>([&](int i) { return reinterpret_cast<const T*>(at)[index(i)]; });
  }

  static TCH_XPU_INLINE void write(char* at, const Vector<T, count>& v) {
    if constexpr (dense)
      write_lanes(at, v);
    else
      for (int i = 0; i < count; i++)
        reinterpret_cast<T*>(at)[index(i)] = lane(v, i);
  }

private:
  /// Two loads of a power of two, which may overlap, cover the span and nothing beyond it.
  template <int... I>
  static TCH_XPU_INLINE Vector<T, count> shuffle(const char* at, std::integer_sequence<int, I...>) {
    constexpr int part = 1 << (31 - __builtin_clz(span)), second = span - part;
    return __builtin_shufflevector(read_lanes<T, part>(at),
                                   read_lanes<T, part>(at + second * sizeof(T)),
                                   (index(I) < part ? index(I) : index(I) - second + part)...);
  }
};

/// Keeps a large object in memory. Given only constant offsets, the optimizer would make it one
/// value of thousands of lanes, and take minutes to split that up again.
template <size_t Bytes> TCH_XPU_INLINE char* storage(const void* object) {
  size_t zero = 0;
  if constexpr (Bytes > 128)
    asm("" : "+r"(zero));
  return static_cast<char*>(const_cast<void*>(object)) + zero;
}

template <class P, size_t Bytes> TCH_XPU_INLINE char* checked_offset(char* base, size_t offset) {
  if constexpr (checked)
    if (const size_t end = offset + P::span * sizeof(Lane<decltype(P::read(base))>); end > Bytes)
      checked_region(end, Bytes);
  return base + offset;
}

/// Where the region `R` lies in a parent of `Bytes` bytes whose rows have `Pitch` elements.
template <class R, size_t Bytes, int Pitch> struct Placement {
  using T = __ESIMD_DNS::__raw_t<typename R::element_type>;
  // As in Intel's headers, a region as large as its parent is the parent, whatever its strides.
  static constexpr bool whole = R::Size_in_bytes == Bytes;
  using P = std::conditional_t<whole, Pattern<T, 1, 0, R::length, 1>,
                               Pattern<T, R::Size_y, R::Stride_y * Pitch, R::Size_x, R::Stride_x>>;

  static TCH_XPU_INLINE char* locate(char* parent, const R& r) {
    if constexpr (whole && checked)
      if (r.M_offset_x || r.M_offset_y || (R::Size_x > 1 && R::Stride_x != 1) ||
          (R::Size_y > 1 && R::Stride_y != 1))
        checked_ignored_region();
    const size_t first = whole ? 0 : size_t{r.M_offset_y} * Pitch + r.M_offset_x;
    return checked_offset<P, Bytes>(parent, first * sizeof(T));
  }
};

/// A region of an object of `Bytes` bytes.
template <size_t Bytes, class R> struct View : Placement<R, Bytes, 0> {
  using Top = R;
  using P = typename View::P;
  static constexpr bool dense = P::dense;

  static TCH_XPU_INLINE auto read(char* base, const R& r) { return P::read(View::locate(base, r)); }
  template <class V> static TCH_XPU_INLINE void write(char* base, const R& r, const V& v) {
    P::write(View::locate(base, r), v);
  }
};

/// A region of a region. It goes through a copy of its parent only if that has gaps.
template <size_t Bytes, class R, class Outer> struct View<Bytes, std::pair<R, Outer>> {
  using Top = R;
  using Parent = View<Bytes, Outer>;
  using Place = Placement<R, Parent::Top::Size_in_bytes, R::Is_2D ? Parent::Top::Size_x : 0>;
  using P = typename Place::P;
  static constexpr bool dense = Parent::dense && P::dense;

  static TCH_XPU_INLINE char* locate(char* base, const std::pair<R, Outer>& r) {
    return Place::locate(Parent::locate(base, r.second), r.first);
  }

  static TCH_XPU_INLINE auto read(char* base, const std::pair<R, Outer>& r) {
    if constexpr (Parent::dense) {
      return P::read(locate(base, r));
    } else {
      auto copy = Parent::read(base, r.second);
      return P::read(Place::locate(storage<sizeof copy>(&copy), r.first));
    }
  }

  template <class V>
  static TCH_XPU_INLINE void write(char* base, const std::pair<R, Outer>& r, const V& v) {
    if constexpr (Parent::dense) {
      P::write(locate(base, r), v);
    } else {
      auto copy = Parent::read(base, r.second);
      P::write(Place::locate(storage<sizeof copy>(&copy), r.first), v);
      Parent::write(base, r.second, copy);
    }
  }
};

template <class Simd>
inline constexpr size_t bytes_of = Simd::length * sizeof(typename Simd::raw_element_type);

template <class Simd, class R> TCH_XPU_INLINE auto read_view(const Simd& base, const R& region) {
  using It = View<bytes_of<Simd>, R>;
  // A cast of all of it, as of each operand of `dpas`, then costs no copy.
  constexpr bool is_cast = It::Top::Size_in_bytes == bytes_of<Simd> && bytes_of<Simd> <= 512;
  return It::read(storage<(is_cast ? 0 : bytes_of<Simd>)>(&base), region);
}

template <class Simd, class R, class V>
TCH_XPU_INLINE void write_view(Simd& base, const R& region, const V& v) {
  View<bytes_of<Simd>, R>::write(storage<bytes_of<Simd>>(&base), region, v);
}

/// The region `P` of the vector at `vector`, from the byte `offset` on.
template <class P, class V> TCH_XPU_INLINE char* region_at(const V* vector, size_t offset) {
  constexpr size_t bytes = lanes<V> * sizeof(Lane<V>);
  return checked_offset<P, bytes>(storage<bytes>(vector), offset);
}

template <class V> TCH_XPU_INLINE Lane<V> read_element(const V& v, size_t index) {
  using P = Pattern<Lane<V>, 1, 0, 1, 1>;
  return P::read(region_at<P>(&v, index * sizeof(Lane<V>)))[0];
}

} // namespace tch_xpu::executor

namespace tch_xpu::executor::intrinsics {

template <class T, int N> TCH_XPU_INLINE Vector<T, N> __esimd_vload(const Vector<T, N>* from) {
  return *from;
}

template <class T, int N> TCH_XPU_INLINE void __esimd_vstore(Vector<T, N>* to, Vector<T, N> v) {
  *to = v;
}

template <class T, int N, int M, int RowStride, int Width, int Stride, int = 0>
TCH_XPU_INLINE Vector<T, M> __esimd_rdregion(const Vector<T, N>& v, uint16_t offset) {
  using P = Pattern<T, M / Width, RowStride, Width, Stride>;
  // The hardware drops the part of an offset that is less than an element.
  return P::read(region_at<P>(&v, offset / sizeof(T) * sizeof(T)));
}

template <class T, int N, int M, int RowStride, int Width, int Stride, int = 0>
TCH_XPU_INLINE Vector<T, N> __esimd_wrregion(Vector<T, N> old, const Vector<T, M>& v,
                                             uint16_t offset, const Mask<M>& mask = 1) {
  using P = Pattern<T, M / Width, RowStride, Width, Stride>;
  if constexpr (M == N && P::dense) {
    return choose(mask != 0, v, old);
  } else {
    char* at = region_at<P>(&old, offset);
    P::write(at, choose(mask != 0, v, P::read(at)));
    return old;
  }
}

template <class T, int N, int M, int = 0>
TCH_XPU_INLINE Vector<T, M> __esimd_rdindirect(const Vector<T, N>& v,
                                               const Vector<uint16_t, M>& offsets) {
  return each<T>([&](uint16_t offset) { return read_element(v, offset / sizeof(T)); }, offsets);
}

template <class T, int N, int M, int = 0>
TCH_XPU_INLINE Vector<T, N> __esimd_wrindirect(Vector<T, N> old, const Vector<T, M>& v,
                                               const Vector<uint16_t, M>& offsets,
                                               const Mask<M>& mask = 1) {
  using P = Pattern<T, 1, 0, 1, 1>;
  for (int i = 0; i < M; i++)
    if (lane(mask, i))
      P::write(region_at<P>(&old, lane(offsets, i)), lane(v, i));
  return old;
}

template <class T, int N> TCH_XPU_INLINE uint16_t __esimd_any(const Vector<T, N>& v) {
  return __builtin_reduce_or(v) != 0;
}

template <class T, int N> TCH_XPU_INLINE uint16_t __esimd_all(const Vector<T, N>& v) {
  return __builtin_reduce_and(v != 0) != 0;
}

template <int N> TCH_XPU_INLINE uint32_t __esimd_pack_mask(const Mask<N>& mask) {
  const auto bit = generate<uint32_t, N>([](int i) { return 1u << i; });
  return __builtin_reduce_or(choose(mask != 0, bit, Vector<uint32_t, N>(0)));
}

template <int N> TCH_XPU_INLINE Mask<N> __esimd_unpack_mask(uint32_t packed) {
  return generate<uint16_t, N>([&](int i) { return packed >> i & 1; });
}

} // namespace tch_xpu::executor::intrinsics
