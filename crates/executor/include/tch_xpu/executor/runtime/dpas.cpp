// The matrix products behind `dpas`, in AVX2 and in AVX-512, which give the same bits.

#include <tch_xpu/executor/dpas_kernels.hpp>

#include <algorithm>
#include <cstring>
#include <immintrin.h>
#include <utility>

namespace tch_xpu::executor {
namespace {

TCH_XPU_INLINE __m256i load_bits(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

template <class T, int N> using Lanes __attribute__((ext_vector_type(N), aligned(2))) = T;

/// Elements `W * index` to `W * index + W - 1`, as floats. Vectors go by reference, since the
/// instructions decide how one is passed.
template <int W>
TCH_XPU_INLINE void load_reals(Lanes<float, W>& to, const void* from, Format format, int index) {
  using Bits = Lanes<uint32_t, W>;
  using Reals = Lanes<float, W>;
  if (format == Format::f16)
    to = __builtin_convertvector(static_cast<const Lanes<_Float16, W>*>(from)[index], Reals);
  else if (format == Format::bf16)
    to = (Reals)(__builtin_convertvector(static_cast<const Lanes<uint16_t, W>*>(from)[index], Bits)
                 << 16);
  else
    to = (Reals)(static_cast<const Bits*>(from)[index] & (format == Format::tf32 ? ~0x1fffu : ~0u));
}

template <int W>
TCH_XPU_INLINE void store_reals(void* to, Format format, int index, const Lanes<float, W>& v) {
  const auto u = (Lanes<uint32_t, W>)v;
  if (format == Format::f16)
    static_cast<Lanes<_Float16, W>*>(to)[index] = __builtin_convertvector(v, Lanes<_Float16, W>);
  else if (format == Format::bf16)
    // To nearest even. A NaN from these operands has no low bits to carry out of it.
    static_cast<Lanes<uint16_t, W>*>(to)[index] =
        __builtin_convertvector((u + 0x7fff + (u >> 16 & 1)) >> 16, Lanes<uint16_t, W>);
  else
    static_cast<Lanes<float, W>*>(to)[index] = v;
}

/// `W` columns of two rows of `b`, which VNNI order interleaves.
template <Format F, int W, size_t... I>
TCH_XPU_INLINE void unpack_pair(Lanes<float, W> (&rows)[2], const void* b, int index,
                                std::index_sequence<I...>) {
  using Reals = Lanes<float, W>;
  const auto pairs = static_cast<const Lanes<uint32_t, W>*>(b)[index];
  if constexpr (F == Format::bf16) {
    rows[0] = (Reals)(pairs << 16);
    rows[1] = (Reals)(pairs & ~0xffffu);
  } else {
    const auto halves = (Lanes<_Float16, 2 * W>)pairs;
    rows[0] = __builtin_convertvector(__builtin_shufflevector(halves, halves, 2 * I...), Reals);
    rows[1] =
        __builtin_convertvector(__builtin_shufflevector(halves, halves, 2 * I + 1 ...), Reals);
  }
}

/// It takes `W` columns of all rows at a time, whose sums stay in registers.
template <Format F, int Columns, int Rows, int W>
TCH_XPU_INLINE void product(void* result, Format result_format, const void* c, Format c_format,
                            const void* b, const void* a) {
  using Reals = Lanes<float, W>;
  constexpr int depth = F == Format::tf32 ? 8 : 16, parts = Columns / W, piece = std::min(W, depth);
  alignas(64) float wide[Rows * depth];
  for (int i = 0; i < Rows * depth / piece; i++)
    load_reals<piece>(reinterpret_cast<Lanes<float, piece>*>(wide)[i], a, F, i);
#pragma nounroll
  for (int part = 0; part < parts; part++) {
    // Broadcasts from memory are free, and the shuffles that the optimizer prefers are not.
    asm("" : "+m"(wide));
    Reals sums[Rows] = {};
    if (c && c_format == Format::f32)
      for (int m = 0; m < Rows; m++)
        load_reals<W>(sums[m], c, Format::f32, m * parts + part);
    else if (c)
      for (int m = 0; m < Rows; m++)
        load_reals<W>(sums[m], c, F, m * parts + part);
#pragma unroll
    for (int step = 0; step < 8; step++) {
      Reals rows[2];
      if constexpr (F == Format::tf32)
        load_reals<W>(rows[0], b, F, step * parts + part);
      else
        unpack_pair<F, W>(rows, b, step * parts + part, std::make_index_sequence<W>());
#pragma unroll
      for (int k = 0; k < depth / 8; k++)
#pragma unroll
        for (int m = 0; m < Rows; m++)
          sums[m] = __builtin_elementwise_fma((Reals)wide[m * depth + step * depth / 8 + k],
                                              rows[k], sums[m]);
    }
    if (result_format == Format::f32)
      for (int m = 0; m < Rows; m++)
        store_reals<W>(result, Format::f32, m * parts + part, sums[m]);
    else
      for (int m = 0; m < Rows; m++)
        store_reals<W>(result, F, m * parts + part, sums[m]);
  }
}

template <Format F, int Columns, int Rows>
void in_avx2(void* result, Format result_format, const void* c, Format c_format, const void* b,
             const void* a) {
  product<F, Columns, Rows, 8>(result, result_format, c, c_format, b, a);
}

template <Format F, int Columns, int Rows>
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"), min_vector_width(512))) void
in_avx512(void* result, Format result_format, const void* c, Format c_format, const void* b,
          const void* a) {
  product<F, Columns, Rows, Columns>(result, result_format, c, c_format, b, a);
}

template <Format F, int Columns, size_t... R> auto choose(int rows, std::index_sequence<R...>) {
  static constexpr decltype(&in_avx2<F, Columns, 1>) all[][sizeof...(R)] = {
      {in_avx2<F, Columns, R + 1>...}, {in_avx512<F, Columns, R + 1>...}};
  return all[has_avx512][rows - 1];
}

int field(uint32_t word, int shift, Precision precision) {
  const uint32_t top = word << (32 - precision.bits - shift);
  return precision.is_signed ? static_cast<int32_t>(top) >> (32 - precision.bits)
                             : static_cast<int32_t>(top >> (32 - precision.bits));
}

} // namespace

template <Format F, int Columns>
void real_dpas(void* result, Format result_format, const void* c, Format c_format, const void* b,
               const void* a, int rows) {
  choose<F, Columns>(rows, std::make_index_sequence<8>())(result, result_format, c, c_format, b, a);
}

#define TCH_XPU_INSTANTIATE(format, columns)                                                       \
  template void real_dpas<Format::format, columns>(void*, Format, const void*, Format,             \
                                                   const void*, const void*, int);
TCH_XPU_INSTANTIATE(f16, 8)
TCH_XPU_INSTANTIATE(f16, 16)
TCH_XPU_INSTANTIATE(bf16, 8)
TCH_XPU_INSTANTIATE(bf16, 16)
TCH_XPU_INSTANTIATE(tf32, 16)

void integer_dpas(void* result, const void* c, const void* b, Precision b_precision, const void* a,
                  Precision a_precision, int rows, int columns) {
  const int depth = a_precision.bits == 8 || b_precision.bits == 8 ? 32 : 64;
  const int parts = columns / 8, spare = 32 - b_precision.bits;
  // Each 32 bits of `b` hold successive rows of one column. `pairs` holds two, of 16 bits each.
  __m256i pairs[32][2];
  for (int part = 0; part < parts; part++) {
    const auto row = [&](int k) {
      const int bit = k * b_precision.bits;
      const __m256i words = load_bits(static_cast<const __m256i*>(b) + bit / 32 * parts + part);
      const __m256i top = _mm256_slli_epi32(words, spare - bit % 32);
      return b_precision.is_signed ? _mm256_srai_epi32(top, spare) : _mm256_srli_epi32(top, spare);
    };
    for (int k = 0; k < depth; k += 2)
      pairs[k / 2][part] = _mm256_blend_epi16(row(k), _mm256_slli_epi32(row(k + 1), 16), 0xaa);
  }
  for (int m = 0; m < rows; m++) {
    __m256i sums[2] = {};
    for (int k = 0; k < depth; k += 2) {
      const int bit = (m * depth + k) * a_precision.bits;
      uint32_t word;
      std::memcpy(&word, static_cast<const char*>(a) + bit / 32 * 4, 4);
      const uint32_t low = field(word, bit % 32, a_precision);
      const uint32_t high = field(word, bit % 32 + a_precision.bits, a_precision);
      const __m256i both = _mm256_set1_epi32(high << 16 | (low & 0xffff));
      for (int part = 0; part < parts; part++)
        sums[part] = _mm256_add_epi32(sums[part], _mm256_madd_epi16(both, pairs[k / 2][part]));
    }
    for (int part = 0; part < parts; part++) {
      const int index = m * parts + part;
      if (c)
        sums[part] =
            _mm256_add_epi32(sums[part], load_bits(static_cast<const __m256i*>(c) + index));
      _mm256_storeu_si256(static_cast<__m256i*>(result) + index, sums[part]);
    }
  }
}

} // namespace tch_xpu::executor
