// Quantised weights, laid out for the matrix engine.
//
// `numbers` is [blocks, spans, bytes] and so is `scales`: a block is 16 rows of the weight, and a
// span 256 of its columns. The two sizes in bytes tell the format. What pads the weight has the
// scale 0.
//
// The numbers of a block are right tiles, which share 256 words of 16 bits: the first has the
// lowest bits of each word. Numbers of 6 bits have their lower 4 in one such plane, and the rest in
// another.
#pragma once

#include "../tiles.hpp"

namespace tch_xpu::transformer {

inline constexpr int span = 256;

/// How a number q and its group's scales give a weight. The middle is 2 to the power `Bits - 1`.
enum class Code {
  /// (q - middle) * scale, in f16.
  centred,
  /// The same, plus an offset. A group has 16 scales, and then 16 offsets.
  offset,
  /// q is a float of the kind e4m3, and the scale an f32, times 256.
  e4m3,
};

/// `Group` columns share a scale.
template <int Bits, int Group, Code C> struct Format {
  static constexpr int bits = Bits, group = Group, middle = 1 << (Bits - 1);
  static constexpr Code code = C;
  /// The bits of the first plane.
  static constexpr int low_bits = Bits == 6 ? 4 : Bits;
  /// These count words of 16 bits.
  static constexpr int group_words = C == Code::centred ? 16 : 32;
  static constexpr int number_words = span * Bits, scale_words = span / Group * group_words;
};

using Centred4 = Format<4, 32, Code::centred>;
using Offset4 = Format<4, 32, Code::offset>;
using Offset4Wide = Format<4, 128, Code::offset>;
using Centred6 = Format<6, 16, Code::centred>;
using Centred8 = Format<8, 32, Code::centred>;
using Float8 = Format<8, 128, Code::e4m3>;

template <class T, class F> struct Packed {
  /// At least 2 KiB of numbers.
  static constexpr int step = F::bits == 8 ? span / 2 : span;
  const uint16_t *numbers, *scales;
  int64_t spans;

  struct Reader {
    static constexpr int number_words = step * F::bits;
    static constexpr int scale_words = step / F::group * F::group_words;
    const uint16_t *numbers, *scales;
    simd<uint16_t, number_words> words;
    simd<uint16_t, scale_words> groups;

    ESIMD_INLINE void load(uint32_t at) {
      constexpr esimd::properties aligned{esimd::alignment<16>};
      groups = esimd::block_load<uint16_t, scale_words>(scales + at / step * scale_words, aligned);
      words = esimd::block_load<uint16_t, number_words>(numbers + at * F::bits, aligned);
    }

    ESIMD_INLINE simd<T, right_tile> tile(uint32_t index) {
      simd<uint16_t, right_tile> q = plane<F::low_bits>(0, index);
      if constexpr (F::bits == 6)
        q |= plane<2>(4 * span, index) << 4;
      auto own =
          groups.template select<F::group_words, 1>(index * 16 / F::group * F::group_words).read();
      if constexpr (F::code == Code::e4m3) {
        const simd<float, right_tile> values = e4m3_over_256<right_tile>(q);
        return values * for_tile(own.template bit_cast_view<float>().read());
      } else {
        // As an f16, this is 1024 more than the number.
        q |= 0x6400;
        auto halves = own.template bit_cast_view<f16>();
        simd<f16, right_tile> values = q.bit_cast_view<f16>().read() - f16(1024 + F::middle);
        values *= for_tile(halves.template select<16, 1>(0).read());
        if constexpr (F::code == Code::offset)
          values += for_tile(halves.template select<16, 1>(16).read());
        return from_half<T>(values);
      }
    }

  private:
    template <int Bits> ESIMD_INLINE simd<uint16_t, right_tile> plane(int start, uint32_t index) {
      constexpr int sharing = 16 / Bits;
      simd<uint16_t, right_tile> own =
          words.template select<right_tile, 1>(start + index / sharing * right_tile);
      own >>= uint16_t(index % sharing * Bits);
      return own & uint16_t{(1 << Bits) - 1};
    }

    /// Each of a tile's 8 rows has two neighbouring weights for each of these.
    template <class E> static ESIMD_INLINE simd<E, right_tile> for_tile(simd<E, 16> each) {
      return each.template replicate_vs_w_hs<16, 1, 2, 0>(0).template replicate<8>();
    }
  };

  ESIMD_INLINE Reader columns(int left) const {
    const int64_t first = left / 16 * spans;
    return {numbers + first * F::number_words, scales + first * F::scale_words};
  }
};

/// Calls `use` with the format that has these bytes in a span.
template <class Use> Status with_format(int number_bytes, int scale_bytes, Use use) {
  const auto is_it = [&]<class F>(F format) {
    return number_bytes == 2 * F::number_words && scale_bytes == 2 * F::scale_words &&
           (use(format), true);
  };
  if (is_it(Centred4()) || is_it(Offset4()) || is_it(Offset4Wide()) || is_it(Centred6()) ||
      is_it(Centred8()) || is_it(Float8()))
    return ok;
  return fail("the numbers and the scales are of no packed format");
}

} // namespace tch_xpu::transformer
