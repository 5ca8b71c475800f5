// 2-D block loads, stores and prefetches.
#pragma once

#include <tch_xpu/executor/access.hpp>
#include <tch_xpu/executor/block_layout.hpp>

namespace tch_xpu::executor {

TCH_XPU_INLINE Corner corner_of(const Vector<uint32_t, 16>& d, uint32_t dx, uint32_t dy) {
  return corner_of(uint64_t{d[1]} << 32 | d[0], d[2], d[3], d[4], d[5] + dx, d[6] + dy);
}

/// `Blocks` blocks side by side, of `Height` rows of `Width` elements. `T` is an unsigned type.
template <class T, int Blocks, int Width, int Height, BlockOrder O> struct Block2d {
  static constexpr BlockLayout layout{sizeof(T), Blocks, Width, Height, O};
  static constexpr int pack = layout.pack(), pitch = layout.pitch(), rows = layout.rows();
  static constexpr int block = layout.block();
  static constexpr int length = Blocks * block;

  /// Fills `length` elements. Those off the surface, and the padding, are zero.
  static __attribute__((noinline, nodebug)) void load(T* __restrict to, const Corner& at) {
    const Surface& s = at.surface;
    const Overlap xs(at.x, Blocks * Width, s.width_bytes / sizeof(T)), ys(at.y, Height, s.height);
    const char* first = s.base + int64_t{at.y} * s.pitch + int64_t{at.x} * int64_t{sizeof(T)};
    if (!checked && xs.begin == 0 && xs.end == Blocks * Width && ys.begin == 0 && ys.end == Height)
      return arrange(to, first, s.pitch);
    T tile[Height][Blocks * Width];
    __builtin_memset(tile, checked ? checked_surface(s, at.x, sizeof(T)) : 0, sizeof tile);
    const OneMessage message;
    for (int64_t y = ys.begin; y < ys.end && xs.begin < xs.end; y++)
      executor::load(&tile[y][xs.begin], first + y * s.pitch + xs.begin * sizeof(T),
                     (xs.end - xs.begin) * sizeof(T), 1);
    arrange(to, reinterpret_cast<const char*>(tile), sizeof tile[0]);
  }

  /// Leaves out the elements off the surface.
  static __attribute__((noinline, nodebug)) void store(const T* from, const Corner& at) {
    const Surface& s = at.surface;
    const Overlap xs(at.x, Width, s.width_bytes / sizeof(T)), ys(at.y, Height, s.height);
    char* first = s.base + int64_t{at.y} * s.pitch + int64_t{at.x} * int64_t{sizeof(T)};
    if constexpr (checked)
      checked_surface(s, at.x, sizeof(T));
    const OneMessage message;
    for (int64_t y = ys.begin; y < ys.end && xs.begin < xs.end; y++) {
      if (xs.end - xs.begin == Width)
        executor::store(first + y * s.pitch, from + y * pitch, Width * sizeof(T), 1);
      else
        executor::store(first + y * s.pitch + xs.begin * sizeof(T), from + y * pitch + xs.begin,
                        (xs.end - xs.begin) * sizeof(T), 1);
    }
  }

private:
  static TCH_XPU_INLINE void arrange(T* __restrict to, const char* from, size_t stride) {
    if constexpr (length != Blocks * Width * Height)
      __builtin_memset(to, 0, length * sizeof(T));
    for (int b = 0; b < Blocks; b++, to += block, from += Width * sizeof(T)) {
      if constexpr (O == BlockOrder::plain) {
        for (int y = 0; y < Height; y++)
          write_lanes(to + y * pitch, read_lanes<T, Width>(from + y * stride));
      } else if constexpr (O == BlockOrder::vnni) {
        for (int row = 0; row < rows; row++) {
          Vector<uint32_t, Width> packed = 0;
          for (int i = 0; i < pack && row * pack + i < Height; i++)
            packed |= cast<uint32_t>(read_lanes<T, Width>(from + (row * pack + i) * stride))
                      << (i * 32 / pack);
          write_lanes(to + row * pitch, packed);
        }
      } else if constexpr (Width == 8 && Height % 8 == 0 && sizeof(T) == 4) {
        for (int y = 0; y < Height; y += 8)
          transpose_8x8(to + y, from + y * stride, stride);
      } else {
        for (int y = 0; y < Height; y++)
          for (int x = 0; x < Width; x++)
            to[x * pitch + y] = read_lanes<T, 1>(from + y * stride + x * sizeof(T))[0];
      }
    }
  }

  /// Transposes 4 by 4 within each half of a register, having loaded rows `i` and `i + 4` as one.
  static TCH_XPU_INLINE void transpose_8x8(T* to, const char* from, size_t stride) {
    for (int x = 0; x < 8; x += 4, from += 4 * sizeof(T)) {
      Vector<T, 8> r[4], t[4];
      for (int i = 0; i < 4; i++)
        r[i] = __builtin_shufflevector(read_lanes<T, 4>(from + i * stride),
                                       read_lanes<T, 4>(from + (i + 4) * stride), 0, 1, 2, 3, 4, 5,
                                       6, 7);
      for (int i = 0; i < 2; i++) {
        t[i] = __builtin_shufflevector(r[2 * i], r[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        t[i + 2] = __builtin_shufflevector(r[2 * i], r[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
      }
      for (int i = 0; i < 4; i += 2) {
        write_lanes(to + (x + i) * pitch,
                    __builtin_shufflevector(t[i], t[i + 1], 0, 1, 8, 9, 4, 5, 12, 13));
        write_lanes(to + (x + i + 1) * pitch,
                    __builtin_shufflevector(t[i], t[i + 1], 2, 3, 10, 11, 6, 7, 14, 15));
      }
    }
  }
};

template <class T, int N, int Blocks, int Width, int Height, BlockOrder O>
TCH_XPU_INLINE Vector<T, N> load_2d(const Corner& at) {
  using Block = Block2d<Unsigned<sizeof(T)>, Blocks, Width, Height, O>;
  // Intel's headers can ask for more registers than the hardware fills.
  alignas(32) Unsigned<sizeof(T)> registers[N > Block::length ? N : Block::length];
  for (int i = Block::length; i < N; i++)
    registers[i] = 0;
  Block::load(registers, at);
  return read_lanes<T, N>(registers);
}

template <class T, int N, int Width, int Height>
TCH_XPU_INLINE void store_2d(const Corner& at, const Vector<T, N>& v) {
  using Block = Block2d<Unsigned<sizeof(T)>, 1, Width, Height, BlockOrder::plain>;
  static_assert(N >= (Height - 1) * Block::pitch + Width,
                "the hardware takes each row of a 2-D store padded to a power of two");
  Block::store(reinterpret_cast<const Unsigned<sizeof(T)>*>(&v), at);
}

} // namespace tch_xpu::executor

namespace tch_xpu::executor::intrinsics {

#define TCH_XPU_STATELESS                                                                          \
  template <class T, auto, auto, auto, __ESIMD_DNS::lsc_data_order Transposed, uint8_t Blocks,     \
            int Width, int Height, bool Vnni, int N>                                               \
  TCH_XPU_INLINE

TCH_XPU_STATELESS Vector<T, N> __esimd_lsc_load2d_stateless(Mask<1>, uint64_t base, int width,
                                                            int height, int pitch, int x, int y) {
  constexpr BlockOrder order = Transposed == __ESIMD_DNS::lsc_data_order::transpose
                                   ? BlockOrder::transposed
                               : Vnni ? BlockOrder::vnni
                                      : BlockOrder::plain;
  return load_2d<T, N, Blocks, Width, Height, order>(corner_of(base, width, height, pitch, x, y));
}

TCH_XPU_STATELESS void __esimd_lsc_store2d_stateless(Mask<1>, uint64_t base, int width, int height,
                                                     int pitch, int x, int y,
                                                     const Vector<T, N>& v) {
  store_2d<T, N, Width, Height>(corner_of(base, width, height, pitch, x, y), v);
}

TCH_XPU_STATELESS void __esimd_lsc_prefetch2d_stateless(Mask<1>, uint64_t base, int width,
                                                        int height, int pitch, int x, int y) {
  executor::prefetch_2d(corner_of(base, width, height, pitch, x, y), sizeof(T));
}

#undef TCH_XPU_STATELESS

// Intel's headers never turn these off through their predicate.
#define TCH_XPU_DESCRIBED(Result, name, body)                                                      \
  template <class T, uint8_t Blocks, uint8_t Width, uint8_t Height, uint32_t Dx, uint32_t Dy,      \
            int N>                                                                                 \
  TCH_XPU_INLINE Result name(uint16_t, const Vector<uint32_t, 16>& descriptor,                     \
                             [[maybe_unused]] const Vector<T, N>& v, Vector<uint8_t, 2>) {         \
    [[maybe_unused]] const Corner at = corner_of(descriptor, Dx, Dy);                              \
    return body;                                                                                   \
  }
#define TCH_XPU_DESCRIBED_LOAD(name, order)                                                        \
  TCH_XPU_DESCRIBED(auto, name, (load_2d<T, N, Blocks, Width, Height, BlockOrder::order>(at)))
TCH_XPU_DESCRIBED_LOAD(__esimd_lsc_load2d_descriptor, plain)
TCH_XPU_DESCRIBED_LOAD(__esimd_lsc_load2d_descriptor_transpose, transposed)
TCH_XPU_DESCRIBED_LOAD(__esimd_lsc_load2d_descriptor_transform, vnni)
TCH_XPU_DESCRIBED(void, __esimd_lsc_store_descriptor, (store_2d<T, N, Width, Height>(at, v)))
TCH_XPU_DESCRIBED(void, __esimd_lsc_prefetch_descriptor, executor::prefetch_2d(at, sizeof(T)))
#undef TCH_XPU_DESCRIBED_LOAD
#undef TCH_XPU_DESCRIBED

} // namespace tch_xpu::executor::intrinsics
