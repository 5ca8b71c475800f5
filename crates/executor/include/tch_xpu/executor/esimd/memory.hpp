// Block access, gather and scatter, for global memory and SLM.
#pragma once

#include <tch_xpu/executor/access.hpp>

#include <algorithm>

namespace tch_xpu::executor {

using DataSize = __ESIMD_DNS::lsc_data_size;

/// The bytes that an element of a `T` in registers takes in memory.
template <class T> constexpr size_t memory_bytes(DataSize size) {
  switch (size) {
  case DataSize::u8:
  case DataSize::u8u32:
    return 1;
  case DataSize::u16:
  case DataSize::u16u32:
  case DataSize::u16u32h:
    return 2;
  case DataSize::u32:
    return 4;
  case DataSize::u64:
    return 8;
  default:
    return sizeof(T);
  }
}

/// A message of `N` addresses with `Depth` elements at each. Registers hold the first element of
/// every address, then the second, and so on. Memory has `Bytes` of each, which lie `Skip` bytes
/// into the register's zero-extended `T`.
template <class T, int N, int Depth, size_t Bytes = sizeof(T), size_t Skip = 0> struct Message {
  using Data = Vector<T, N * Depth>;

  template <class Addresses>
  static TCH_XPU_INLINE Data gather(const Mask<N>& mask, const Addresses& addresses,
                                    const Data& otherwise = unspecified<Data>()) {
    if constexpr (N == 1 && Bytes == sizeof(T)) {
      return mask[0] ? load_block<T, Depth>(address_of(addresses[0]), Bytes) : otherwise;
    } else {
      T result[N * Depth];
      write_lanes(result, otherwise);
      const OneMessage message;
      for (int i = 0; i < N; i++) {
        if (!lane(mask, i))
          continue;
        char elements[Depth][Bytes];
        load(elements, address_of(lane(addresses, i)), sizeof elements, Bytes);
        for (int j = 0; j < Depth; j++) {
          T element{};
          __builtin_memcpy(reinterpret_cast<char*>(&element) + Skip, elements[j], Bytes);
          result[j * N + i] = element;
        }
      }
      return read_lanes<T, N * Depth>(result);
    }
  }

  template <class Addresses>
  static TCH_XPU_INLINE void scatter(const Mask<N>& mask, const Addresses& addresses,
                                     const Data& data) {
    if constexpr (N == 1 && Bytes == sizeof(T)) {
      if (mask[0])
        store_block(address_of(addresses[0]), data, Bytes);
    } else {
      const OneMessage message;
      for (int i = 0; i < N; i++) {
        if (!lane(mask, i))
          continue;
        char elements[Depth][Bytes];
        for (int j = 0; j < Depth; j++) {
          const T element = lane(data, j * N + i);
          __builtin_memcpy(elements[j], reinterpret_cast<const char*>(&element) + Skip, Bytes);
        }
        store(address_of(lane(addresses, i)), elements, sizeof elements, Bytes);
      }
    }
  }
};

template <class T, DataSize Size, auto Depth, int N>
using LscMessage = Message<T, N, __ESIMD_DNS::to_int<Depth>(), memory_bytes<T>(Size),
                           Size == DataSize::u16u32h ? 2 : 0>;

/// The enabled ones of four channels of 4 bytes at each address, one channel after another.
template <class T, int N, __ESIMD_NS::rgba_channel_mask Channels> struct RgbaMessage {
  static constexpr int count = __ESIMD_NS::get_num_channels_enabled(Channels);
  using Data = Vector<T, N * count>;

  template <class Addresses>
  static TCH_XPU_INLINE Data gather(const Mask<N>& mask, const Addresses& addresses) {
    Vector<T, N> channels[count];
    for (int c = 0, next = 0; c < 4; c++)
      if (static_cast<int>(Channels) >> c & 1)
        channels[next++] = Message<T, N, 1>::gather(mask, addresses + 4 * c);
    return generate<T, N * count>([&](int i) { return lane(channels[i / N], i % N); });
  }

  template <class Addresses>
  static TCH_XPU_INLINE void scatter(const Mask<N>& mask, const Addresses& addresses, Data data) {
    const T* next = reinterpret_cast<const T*>(&data);
    for (int c = 0; c < 4; c++)
      if (static_cast<int>(Channels) >> c & 1)
        Message<T, N, 1>::scatter(mask, addresses + 4 * c,
                                  read_lanes<T, N>(std::exchange(next, next + N)));
  }
};

/// The alignment that a block needs. The GPU's compiler moves it in the widest unit, of at most 8
/// bytes, that its size and its author's promise allow. A message needs its unit's alignment.
template <size_t Bytes, size_t Promised>
inline constexpr size_t block_alignment =
    std::min({size_t{1} << (63 - __builtin_clzl(Bytes)), Promised, size_t{Bytes == 12 ? 4 : 8}});

} // namespace tch_xpu::executor

namespace tch_xpu::executor::intrinsics {

template <class T, int N, size_t Align>
TCH_XPU_INLINE Vector<T, N> __esimd_svm_block_ld(const void* address) {
  return load_block<T, N>(address, block_alignment<sizeof(T) * N, Align>);
}

template <class T, int N, size_t Align>
TCH_XPU_INLINE void __esimd_svm_block_st(void* address, const Vector<T, N>& v) {
  store_block(address, v, block_alignment<sizeof(T) * N, Align>);
}

template <class T, int N, size_t Align>
TCH_XPU_INLINE Vector<T, N> __esimd_slm_block_ld(uint32_t offset) {
  return load_block<T, N>(address_of(offset), block_alignment<sizeof(T) * N, Align>);
}

template <class T, int N, size_t Align>
TCH_XPU_INLINE void __esimd_slm_block_st(uint32_t offset, const Vector<T, N>& v) {
  store_block(address_of(offset), v, block_alignment<sizeof(T) * N, Align>);
}

#define TCH_XPU_GATHER_SCATTER(gather_name, scatter_name, Address)                                 \
  template <class T, int N, size_t>                                                                \
  TCH_XPU_INLINE Vector<T, N> gather_name(const Vector<Address, N>& at, const Mask<N>& mask,       \
                                          const Vector<T, N>& otherwise) {                         \
    return Message<T, N, 1>::gather(mask, at, otherwise);                                          \
  }                                                                                                \
  template <class T, int N, size_t>                                                                \
  TCH_XPU_INLINE void scatter_name(const Vector<T, N>& v, const Vector<Address, N>& at,            \
                                   const Mask<N>& mask) {                                          \
    Message<T, N, 1>::scatter(mask, at, v);                                                        \
  }
TCH_XPU_GATHER_SCATTER(__esimd_gather_ld, __esimd_scatter_st, uint64_t)
TCH_XPU_GATHER_SCATTER(__esimd_slm_gather_ld, __esimd_slm_scatter_st, uint32_t)
#undef TCH_XPU_GATHER_SCATTER

// These give each address `1 << Log` elements of a register, and Intel's headers use the first.
template <class T, int N, int Log = 0, int = 0>
TCH_XPU_INLINE Vector<T, N << Log> __esimd_svm_gather(const Vector<uint64_t, N>& at,
                                                      const Mask<N>& mask = 1) {
  using Padded = Unsigned<sizeof(T) << Log>;
  const auto padded = Message<Padded, N, 1, sizeof(T)>::gather(mask, at);
  return read_lanes<T, N << Log>(&padded);
}

template <class T, int N, int Log = 0, int = 0>
TCH_XPU_INLINE void __esimd_svm_scatter(const Vector<uint64_t, N>& at, const Vector<T, N << Log>& v,
                                        const Mask<N>& mask = 1) {
  using Padded = Unsigned<sizeof(T) << Log>;
  Message<Padded, N, 1, sizeof(T)>::scatter(mask, at, read_lanes<Padded, N>(&v));
}

template <class T, int N, __ESIMD_NS::rgba_channel_mask Channels>
TCH_XPU_INLINE auto __esimd_svm_gather4_scaled(const Vector<uint64_t, N>& at,
                                               const Mask<N>& mask = 1) {
  return RgbaMessage<T, N, Channels>::gather(mask, at);
}

template <class T, int N, __ESIMD_NS::rgba_channel_mask Channels, class V>
TCH_XPU_INLINE void __esimd_svm_scatter4_scaled(const Vector<uint64_t, N>& at, const V& v,
                                                const Mask<N>& mask = 1) {
  RgbaMessage<T, N, Channels>::scatter(mask, at, v);
}

// The surface of these four is always SLM: no other can get an index.
template <class T, int N, class Index, int Log, int16_t = 0>
TCH_XPU_INLINE Vector<T, N> __esimd_gather_masked_scaled2(Index, uint32_t base,
                                                          const Vector<uint32_t, N>& offsets,
                                                          const Mask<N>& mask) {
  return Message<T, N, 1, 1 << Log>::gather(mask, offsets + base);
}

template <class T, int N, class Index, int Log, int16_t = 0>
TCH_XPU_INLINE void __esimd_scatter_scaled(const Mask<N>& mask, Index, uint32_t base,
                                           const Vector<uint32_t, N>& offsets,
                                           const Vector<T, N>& v) {
  Message<T, N, 1, 1 << Log>::scatter(mask, offsets + base, v);
}

template <class T, int N, __ESIMD_NS::rgba_channel_mask Channels, class Index, int16_t = 0>
TCH_XPU_INLINE auto __esimd_gather4_masked_scaled2(Index, uint32_t base,
                                                   const Vector<uint32_t, N>& offsets,
                                                   const Mask<N>& mask) {
  return RgbaMessage<T, N, Channels>::gather(mask, offsets + base);
}

template <class T, int N, class Index, __ESIMD_NS::rgba_channel_mask Channels, int16_t = 0, class V>
TCH_XPU_INLINE void __esimd_scatter4_scaled(const Mask<N>& mask, Index, uint32_t base,
                                            const Vector<uint32_t, N>& offsets, const V& v) {
  RgbaMessage<T, N, Channels>::scatter(mask, offsets + base, v);
}

// The template parameters of an LSC message. Cache hints mean nothing here. A transposed message
// has one address, for which both orders are the same.
#define TCH_XPU_LSC                                                                                \
  template <class T, auto, auto, uint16_t Scale, int Offset, DataSize Size, auto Depth, auto,      \
            int N, class M = LscMessage<T, Size, Depth, N>>                                        \
  TCH_XPU_INLINE
#define TCH_XPU_LSC_LOAD(name, Address)                                                            \
  TCH_XPU_LSC auto name(const Mask<N>& mask, const Vector<Address, N>& at,                         \
                        const typename M::Data& otherwise = unspecified<typename M::Data>()) {     \
    return M::gather(mask, at * Scale + Offset, otherwise);                                        \
  }
#define TCH_XPU_LSC_STORE(name, Address)                                                           \
  TCH_XPU_LSC void name(const Mask<N>& mask, const Vector<Address, N>& at,                         \
                        const typename M::Data& v) {                                               \
    M::scatter(mask, at * Scale + Offset, v);                                                      \
  }
TCH_XPU_LSC_LOAD(__esimd_lsc_load_merge_stateless, uint64_t)
TCH_XPU_LSC_LOAD(__esimd_lsc_load_merge_slm, uint32_t)
TCH_XPU_LSC_LOAD(__esimd_lsc_load_slm, uint32_t)
TCH_XPU_LSC_STORE(__esimd_lsc_store_stateless, uint64_t)
TCH_XPU_LSC_STORE(__esimd_lsc_store_slm, uint32_t)
TCH_XPU_LSC void __esimd_lsc_prefetch_stateless(const Mask<N>&, const Vector<uint64_t, N>&) {}
#undef TCH_XPU_LSC_STORE
#undef TCH_XPU_LSC_LOAD
#undef TCH_XPU_LSC

} // namespace tch_xpu::executor::intrinsics
