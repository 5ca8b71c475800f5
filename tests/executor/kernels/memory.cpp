// Blocks, gathers and scatters, in global memory and SLM, and atomics.
#include "cases.hpp"

constexpr properties cached{cache_hint_L1<cache_hint::cached>, cache_hint_L2<cache_hint::cached>,
                            alignment<8>};

/// The byte offsets of the elements 1, 6, 11 and so on.
template <class T, int N> ESIMD_INLINE simd<uint32_t, N> every_fifth() {
  return simd<uint32_t, N>(sizeof(T), 5 * sizeof(T));
}

template <class T> ESIMD_INLINE void loads(const T* in, T* out) {
  const auto at = every_fifth<T, 16>();
  const auto mask = two_in_three<16>();
  const simd<T, 16> seven = 7;
  put(out, block_load<T, 32>(in + 8));
  put(out, simd<T, 19>(in + 3));
  put(out, block_load<T, 16>(in + 16, cached));
  put(out, block_load<T, 16>(in + 16, simd_mask<1>(0), seven, cached));
  put(out, gather<T, 16>(in, at));
  put(out, gather<T, 16>(in, at, mask, seven));
  put(out, gather<T, 16>(in, at, mask, seven, cached));
  put(out, lab::lsc_gather<T>(in, at));
  prefetch<T, 16>(in + (1 << 28), at, cached);
}

template <class T> ESIMD_INLINE void stores(const T* in, T* out) {
  const simd<T, 16> v(in);
  const auto at = every_fifth<T, 16>();
  block_store(out, v);
  simd<T, 7>(in).copy_to(out + 17);
  lab::lsc_block_store<T, 16>(out + 32, v);
  lab::lsc_block_store<T, 16>(out + 48, v, simd_mask<1>(0));
  scatter<T, 16>(out + 64, at, v, two_in_three<16>());
  lab::lsc_scatter<T>(out + 160, at, v, two_in_three<16>());
}

template <class T> ESIMD_INLINE void through_slm(const T* in, T* out) {
  slm_init<256 * sizeof(T)>();
  const auto at = every_fifth<T, 16>();
  slm_block_store<T, 64>(0, simd<T, 64>(in));
  lab::lsc_slm_block_store<T, 16>(64 * sizeof(T), simd<T, 16>(in + 64));
  put(out, slm_gather<T, 16>(at, two_in_three<16>(), simd<T, 16>(7)));
  put(out, lab::lsc_slm_block_load<T, 16>(16 * sizeof(T)));
  put(out, slm_block_load<T, 16>(32 * sizeof(T), simd_mask<1>(1)));
  put(out, simd<T, 1>(slm_scalar_load<T>(9 * sizeof(T))));
  slm_scatter<T, 16>(at, simd<T, 16>(0), two_in_three<16>());
  put(out, slm_block_load<T, 64>(0));
}

#define FOR_WIDTH(bits)                                                                            \
  ONE(loads_##bits, uint##bits##_t, uint##bits##_t) { loads(in, out); }                            \
  ONE(stores_##bits, uint##bits##_t, uint##bits##_t) { stores(in, out); }                          \
  ONE(slm_##bits, uint##bits##_t, uint##bits##_t) { through_slm(in, out); }
FOR_WIDTH(8)
FOR_WIDTH(16)
FOR_WIDTH(32)
FOR_WIDTH(64)

// Several elements at each address.
ONE(channels, uint32_t, uint32_t) {
  slm_init<1024>();
  const simd<uint32_t, 16> at(0, 32);
  put(out, gather<uint32_t, 48, 3>(in, at));
  put(out, gather_rgba<rgba_channel_mask::AG>(in, at));
  lab::lsc_slm_scatter<uint32_t, 4>(simd<uint32_t, 16>(0, 16), simd<uint32_t, 64>(in));
  put(out, slm_block_load<uint32_t, 64>(0));
  put(out, slm_gather_rgba<uint32_t, 16, rgba_channel_mask::BR>(simd<uint32_t, 16>(0, 16)));
  slm_scatter_rgba<uint32_t, 16, rgba_channel_mask::GR>(simd<uint32_t, 16>(0, 8),
                                                        simd<uint32_t, 32>(in));
  put(out, slm_block_load<uint32_t, 32>(0));
  scatter_rgba<rgba_channel_mask::GR>(out, simd<uint32_t, 16>(0, 8), simd<uint32_t, 32>(in));
  scatter<uint32_t, 32, 2>(out + 32, simd<uint32_t, 16>(0, 8), simd<uint32_t, 32>(in));
}

// Two allocators that nest, one that reuses the inner one's place, and all beyond `slm_init`'s.
ONE(slm_allocators, int, int) {
  slm_init<64>();
  const simd<int, 16> v(in);
  slm_block_store(0, v);
  slm_allocator<64> outer;
  slm_block_store(outer.get_offset(), v + 1);
  for (int i = 2; i < 4; i++) {
    slm_allocator<64> inner;
    slm_block_store(inner.get_offset(), v + i);
    put(out, slm_block_load<int, 16>(inner.get_offset()));
  }
  put(out, slm_block_load<int, 16>(0));
  put(out, slm_block_load<int, 16>(outer.get_offset()));
}

/// Applies `Op` to a row of `out` that starts as `in`'s first, and puts the result in the next.
template <atomic_op Op, bool Slm, class T, class... Operands>
ESIMD_INLINE void update(const T* in, T*& out, Operands... operands) {
  const simd<uint32_t, 16> at(0, sizeof(T));
  const auto mask = two_in_three<16>();
  simd<T, 16> old;
  if constexpr (Slm) {
    slm_block_store(0, simd<T, 16>(in));
    old = slm_atomic_update<Op, T, 16>(at, operands..., mask);
    put(out, slm_block_load<T, 16>(0));
  } else {
    T* row = out;
    put(out, simd<T, 16>(in));
    fence<memory_kind::global, fence_flush_op::none, fence_scope::gpu>();
    old = atomic_update<Op, T, 16>(row, at, operands..., mask);
  }
  put(out, merge(old, simd<T, 16>(0), mask));
}

template <bool Slm, class U> ESIMD_INLINE void integer_atomics(const U* in, U* out) {
  using S = std::make_signed_t<U>;
  slm_init<128>();
  const simd<U, 16> a(in + 16), b(in + 32);
  update<atomic_op::inc, Slm>(in, out);
  update<atomic_op::dec, Slm>(in, out);
  update<atomic_op::load, Slm>(in, out);
  update<atomic_op::add, Slm>(in, out, a);
  update<atomic_op::sub, Slm>(in, out, a);
  update<atomic_op::umin, Slm>(in, out, a);
  update<atomic_op::umax, Slm>(in, out, a);
  update<atomic_op::bit_and, Slm>(in, out, a);
  update<atomic_op::bit_or, Slm>(in, out, a);
  update<atomic_op::bit_xor, Slm>(in, out, a);
  update<atomic_op::store, Slm>(in, out, a);
  update<atomic_op::cmpxchg, Slm>(in, out, a, b);
  S* signed_out = reinterpret_cast<S*>(out);
  update<atomic_op::smin, Slm>(reinterpret_cast<const S*>(in), signed_out, simd<S, 16>(a));
  update<atomic_op::smax, Slm>(reinterpret_cast<const S*>(in), signed_out, simd<S, 16>(a));
}

ONE(atomics_16, uint16_t, uint16_t) { integer_atomics<false>(in, out); }
ONE(atomics_32, uint32_t, uint32_t) { integer_atomics<false>(in, out); }
ONE(atomics_64, uint64_t, uint64_t) { integer_atomics<false>(in, out); }
ONE(slm_atomics_16, uint16_t, uint16_t) { integer_atomics<true>(in, out); }
ONE(slm_atomics_32, uint32_t, uint32_t) { integer_atomics<true>(in, out); }

template <class T> ESIMD_INLINE void float_atomics(const T* in, T* out) {
  slm_init<128>();
  const simd<T, 16> a(in + 16), b(in + 32);
  update<atomic_op::fadd, false>(in, out, a);
  update<atomic_op::fsub, false>(in, out, a);
  update<atomic_op::fmin, false>(in, out, a);
  update<atomic_op::fmax, true>(in, out, a);
  update<atomic_op::fcmpxchg, false>(in, out, a, b);
}

ONE(atomics_f32, float, float) { float_atomics(in, out); }

// Lanes, work-items and threads all contend for a few counters.
GRID(histogram, uint32_t, uint32_t, 4096, 4) {
  const simd<uint32_t, 16> bins = simd<uint32_t, 16>(in + 16 * id) % 5;
  atomic_update<atomic_op::inc, uint32_t, 16>(out, bins * 4);
}
