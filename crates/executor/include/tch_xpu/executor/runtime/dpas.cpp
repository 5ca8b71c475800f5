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

/// The sums of each two neighbours in `low` and `high`.
template <int W, size_t... I>
TCH_XPU_INLINE void add_pairs(Lanes<float, W>& to, const Lanes<float, W>& low,
                              const Lanes<float, W>& high, std::index_sequence<I...>) {
  to = __builtin_shufflevector(low, high, 2 * I...) +
       __builtin_shufflevector(low, high, 2 * I + 1 ...);
}

/// Sums `W` columns of `Rows` rows in registers. `b` stays in VNNI order, so a column's even and
/// odd products have a lane each, and one load of a pair of `a` serves two registers.
template <Format F, int Columns, int Rows, int W>
TCH_XPU_INLINE void sum_tile(Lanes<float, W>* to, const float* a, const void* b, int part) {
  using Reals = Lanes<float, W>;
  constexpr int pack = F == Format::tf32 ? 1 : 2;
  using Unit = std::conditional_t<pack == 1, float, double>;
  using Units = Lanes<Unit, W / pack>;
  Reals sums[Rows][pack];
#pragma unroll
  for (int step = 0; step < 8; step++) {
    Reals right[pack];
    for (int k = 0; k < pack; k++)
      load_reals<W>(right[k], b, F, (step * Columns / W + part) * pack + k);
#pragma unroll
    for (int m = 0; m < Rows; m++) {
      Unit unit;
      std::memcpy(&unit, a + (m * 8 + step) * pack, sizeof unit);
      const auto left = (Reals)(Units)unit;
      for (int k = 0; k < pack; k++)
        sums[m][k] = step ? __builtin_elementwise_fma(left, right[k], sums[m][k]) : left * right[k];
    }
  }
#pragma unroll
  for (int m = 0; m < Rows; m++)
    if constexpr (pack == 1)
      to[m] = sums[m][0];
    else
      add_pairs<W>(to[m], sums[m][0], sums[m][1], std::make_index_sequence<W>());
}

/// It takes `Rows` rows from `top` on, `Most` at a time.
template <Format F, int Columns, int Rows, int W, int Most>
TCH_XPU_INLINE void product(void* result, Format result_format, const void* c, Format c_format,
                            const void* b, const void* a, int top = 0) {
  constexpr int depth = F == Format::tf32 ? 8 : 16, parts = Columns / W, piece = std::min(W, depth);
  constexpr int rows = std::min(Rows, Most);
  alignas(64) float wide[rows * depth];
  for (int i = 0; i < rows * depth / piece; i++)
    load_reals<piece>(reinterpret_cast<Lanes<float, piece>*>(wide)[i], a, F,
                      top * depth / piece + i);
#pragma nounroll
  for (int part = 0; part < parts; part++) {
    // Broadcasts from memory are free, and the shuffles that the optimizer prefers are not.
    asm("" : "+m"(wide));
    Lanes<float, W> sums[rows], earlier[rows] = {};
    sum_tile<F, Columns, rows, W>(sums, wide, b, part);
    const int first = top * parts + part;
    if (c && c_format == Format::f32)
      for (int m = 0; m < rows; m++)
        load_reals<W>(earlier[m], c, Format::f32, first + m * parts);
    else if (c)
      for (int m = 0; m < rows; m++)
        load_reals<W>(earlier[m], c, F, first + m * parts);
    if (result_format == Format::f32)
      for (int m = 0; m < rows; m++)
        store_reals<W>(result, Format::f32, first + m * parts, earlier[m] + sums[m]);
    else
      for (int m = 0; m < rows; m++)
        store_reals<W>(result, F, first + m * parts, earlier[m] + sums[m]);
  }
  if constexpr (Rows > Most)
    product<F, Columns, Rows - Most, W, Most>(result, result_format, c, c_format, b, a, top + Most);
}

template <Format F, int Columns, int Rows>
void in_avx2(void* result, Format result_format, const void* c, Format c_format, const void* b,
             const void* a) {
  product<F, Columns, Rows, 8, 4>(result, result_format, c, c_format, b, a);
}

template <Format F, int Columns, int Rows>
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"), min_vector_width(512))) void
in_avx512(void* result, Format result_format, const void* c, Format c_format, const void* b,
          const void* a) {
  product<F, Columns, Rows, Columns, 8>(result, result_format, c, c_format, b, a);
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
