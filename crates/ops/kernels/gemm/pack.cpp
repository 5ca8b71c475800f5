// Packs the quantised weights of other programs. It runs once for each weight, so it is plain SYCL.
//
// A source gives the `number` of a row and a column, and the `scaling` of the group there.
#include "packed.hpp"

namespace tch_xpu::transformer {

/// A weight is (number - middle) * scale + offset.
struct Scaling {
  float scale, offset = 0;
};

template <class F, class Source>
void pack(Source source, int n, int k, uint16_t* numbers, uint16_t* scales, sycl::queue& queue) {
  const size_t blocks = div_up(n, 16), spans = div_up(k, span);
  queue.parallel_for(sycl::range<3>(blocks, spans, F::number_words), [=](sycl::item<3> item) {
    const bool is_low = item[2] < span * F::low_bits;
    const int bits = is_low ? F::low_bits : 2, word = item[2] % (span * F::low_bits);
    const int row = item[0] * 16 + word % 32 / 2;
    int col = item[1] * span + word / right_tile * (16 / bits) * 16 + word % right_tile / 32 * 2 +
              word % 2;
    uint16_t all = 0;
    for (int shift = 0; shift < 16; shift += bits, col += 16)
      if (row < n && col < k)
        all |= (source.number(row, col) >> (is_low ? 0 : F::low_bits) & ((1 << bits) - 1)) << shift;
    numbers[item.get_linear_id()] = all;
  });
  const size_t groups = spans * (span / F::group);
  queue.parallel_for(sycl::range<3>(blocks, groups, 16), [=](sycl::id<3> id) {
    const int row = id[0] * 16 + id[2], col = id[1] * F::group;
    const Scaling it = row < n && col < k ? source.scaling(row, col) : Scaling{0};
    uint16_t* const group = scales + (id[0] * groups + id[1]) * F::group_words;
    if constexpr (F::code == Code::e4m3)
      reinterpret_cast<float*>(group)[id[2]] = it.scale * 256;
    else
      reinterpret_cast<f16*>(group)[id[2]] = it.scale;
    if constexpr (F::code == Code::offset)
      reinterpret_cast<f16*>(group)[16 + id[2]] = it.offset;
  });
}

inline float half_at(const uint8_t* bytes) {
  return sycl::bit_cast<f16>(uint16_t(bytes[0] | bytes[1] << 8));
}

// GGUF's blocks. Each of these has the number and the scaling of the weight `i` in a block.

/// An f16 scale, and 16 bytes whose low halves come first.
struct BlockQ4_0 {
  using Format = Centred4;
  static constexpr int weights = 32, bytes = 18;
  static int number(const uint8_t* block, int i) { return block[2 + i % 16] >> i / 16 * 4 & 15; }
  static Scaling scaling(const uint8_t* block, int) { return {half_at(block)}; }
};

/// An f16 scale, and 32 signed bytes.
struct BlockQ8_0 {
  using Format = Centred8;
  static constexpr int weights = 32, bytes = 34;
  static int number(const uint8_t* block, int i) { return block[2 + i] ^ 0x80; }
  static Scaling scaling(const uint8_t* block, int) { return {half_at(block)}; }
};

/// Two f16 factors; 12 bytes with 6 bits of a scale and of a minimum for each 32 weights; and for
/// each 64 weights 32 bytes, whose low halves come first.
struct BlockQ4_K {
  using Format = Offset4;
  static constexpr int weights = 256, bytes = 144;
  static int number(const uint8_t* block, int i) {
    return block[16 + i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
  }
  static Scaling scaling(const uint8_t* block, int i) {
    const uint8_t* const own = block + 4 + i / 32 % 4;
    const auto field = [&](int which) {
      return i < 128 ? own[4 * which] & 63 : (own[8] >> 4 * which & 15) | own[4 * which] >> 6 << 4;
    };
    const float scale = half_at(block) * field(0);
    return {scale, Format::middle * scale - half_at(block + 2) * field(1)};
  }
};

/// For each 128 weights, 64 bytes of their low 4 bits; for each 128, 32 bytes of their high 2; a
/// signed byte that scales each 16; and an f16 factor.
struct BlockQ6_K {
  using Format = Centred6;
  static constexpr int weights = 256, bytes = 210;
  static int number(const uint8_t* block, int i) {
    const int low = block[i / 128 * 64 + i % 64] >> i / 64 % 2 * 4 & 15;
    return low | (block[128 + i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3) << 4;
  }
  static Scaling scaling(const uint8_t* block, int i) {
    return {half_at(block + 208) * int8_t(block[192 + i / 16])};
  }
};

template <class B> struct Gguf {
  const uint8_t* blocks;
  int64_t count;

  const uint8_t* at(int row, int col) const {
    return blocks + (row * count + col / B::weights) * B::bytes;
  }
  int number(int row, int col) const { return B::number(at(row, col), col % B::weights); }
  Scaling scaling(int row, int col) const { return B::scaling(at(row, col), col % B::weights); }
};

/// GPTQ's and AWQ's: eight numbers in a word, and a scale and a zero for each group of columns.
struct Int4 {
  const uint32_t *words, *zeros;
  const f16* scales;
  int64_t n;
  int group;
  bool is_awq;
  /// What a stored zero lacks.
  int zero_bias;
  /// A GPU would divide in double precision. This is exact below 2^23.
  uint64_t reciprocal = div_up(int64_t{1} << 46, group);

  /// In a matrix whose words have eight rows of the weight. AWQ has the even ones first.
  int across(const uint32_t* matrix, int64_t line, int row) const {
    const int place = is_awq ? row % 8 / 2 + row % 2 * 4 : row % 8;
    return matrix[line * (n / 8) + row / 8] >> 4 * place & 15;
  }
  int number(int row, int col) const {
    return is_awq ? across(words, col, row) : words[col / 8 * n + row] >> col % 8 * 4 & 15;
  }
  Scaling scaling(int row, int col) const {
    const int64_t line = col * reciprocal >> 46;
    const float scale = scales[line * n + row];
    return {scale, (Offset4::middle - ((across(zeros, line, row) + zero_bias) & 15)) * scale};
  }
};

Status pack_int4(Int4 source, int k, uint16_t* numbers, uint16_t* scales, int scale_bytes,
                 sycl::queue& queue) {
  if (scale_bytes == 2 * Offset4::scale_words)
    pack<Offset4>(source, source.n, k, numbers, scales, queue);
  else if (scale_bytes == 2 * Offset4Wide::scale_words &&
           (source.group % 128 == 0 || source.group == k))
    pack<Offset4Wide>(source, source.n, k, numbers, scales, queue);
  else
    return fail("wanted scale_bytes to be 512, or 128 for groups of a multiple of 128");
  return ok;
}

/// A scale for each block of weights, whose sizes are 2 to the power of the shifts.
struct Fp8 {
  const uint8_t* bytes;
  const float* scales;
  int64_t k, across;
  int row_shift, col_shift;

  int number(int row, int col) const { return bytes[row * k + col]; }
  Scaling scaling(int row, int col) const {
    return {scales[(row >> row_shift) * across + (col >> col_shift)]};
  }
};

// clang-format off
#define OUTPUTS(k, number_bytes, scale_bytes)                                                      \
  " numbers: Out<u8, [(n + 15) / 16, (" k " + 255) / 256, " #number_bytes "], align = 64>,"        \
  " scales: Out<u8, [(n + 15) / 16, (" k " + 255) / 256, " #scale_bytes "], align = 64>,"
#define LIMITS(k) " queue) where n <= 1073741824, " k " <= 8388608"

#define GGUF(name, B, weights_in_block, block_bytes, number_bytes, scale_bytes)                    \
  static_assert(B::weights == weights_in_block && B::bytes == block_bytes &&                       \
      2 * B::Format::number_words == number_bytes && 2 * B::Format::scale_words == scale_bytes);   \
  TCH_XPU_KERNEL(name, "(blocks: In<u8, [n, " #block_bytes " * count], align = 1>,"                \
      OUTPUTS(#weights_in_block " * count", number_bytes, scale_bytes) " n: i32, count: i32,"      \
      LIMITS(#weights_in_block " * count"), const uint8_t* blocks, uint16_t* numbers,              \
      uint16_t* scales, int n, int count, sycl::queue& queue) {                                    \
    pack<B::Format>(Gguf<B>{blocks, count}, n, count * B::weights, numbers, scales, queue);        \
    return ok;                                                                                     \
  }
GGUF(pack_q4_0, BlockQ4_0, 32, 18, 2048, 256)
GGUF(pack_q8_0, BlockQ8_0, 32, 34, 4096, 256)
GGUF(pack_q4_k, BlockQ4_K, 256, 144, 2048, 512)
GGUF(pack_q6_k, BlockQ6_K, 256, 210, 3072, 512)

#define INT4(shape, k, more)                                                                       \
  "(qweight: In<i32, " shape ", align = 4>, qzeros: In<i32, [groups, n / 8], align = 4>,"          \
  " factors: In<f16, [groups, n], align = 2>," OUTPUTS(k, 2048, scale_bytes) " n: i32, " more      \
  " groups: i32, scale_bytes: i32," LIMITS(k) ", n % 8 == 0, groups >= 1, " k " >= 1,"             \
  " groups == 1 || " k " % (32 * groups) == 0"

TCH_XPU_KERNEL(pack_gptq, INT4("[lines, n]", "8 * lines", "lines: i32, zero_bias: i32,"),
               const uint32_t* qweight, const uint32_t* qzeros, const f16* factors,
               uint16_t* numbers, uint16_t* scales, int n, int lines, int zero_bias, int groups,
               int scale_bytes, sycl::queue& queue) {
  const Int4 source{qweight, qzeros, factors, n, 8 * lines / groups, false, zero_bias & 15};
  return pack_int4(source, 8 * lines, numbers, scales, scale_bytes, queue);
}

TCH_XPU_KERNEL(pack_awq, INT4("[k, n / 8]", "k", "k: i32,"), const uint32_t* qweight,
               const uint32_t* qzeros, const f16* factors, uint16_t* numbers, uint16_t* scales,
               int n, int k, int groups, int scale_bytes, sycl::queue& queue) {
  const Int4 source{qweight, qzeros, factors, n, k / groups, true, 0};
  return pack_int4(source, k, numbers, scales, scale_bytes, queue);
}

TCH_XPU_KERNEL(pack_fp8, "(weight: In<f8e4m3fn, [n, k], align = 1>,"
               " factors: In<f32, [down, across], align = 4>," OUTPUTS("k", 4096, 128)
               " n: i32, k: i32, down: i32, across: i32," LIMITS("k")
               ", down == 1 || down == n || down == (n + 127) / 128,"
               " across == 1 || across == (k + 127) / 128",
               const uint8_t* weight, const float* factors, uint16_t* numbers, uint16_t* scales,
               int n, int k, int down, int across, sycl::queue& queue) {
  const Fp8 source{weight, factors, k, across, down == 1 ? 31 : down == n ? 0 : 7,
                   across == 1 ? 31 : 7};
  pack<Float8>(source, n, k, numbers, scales, queue);
  return ok;
}
// clang-format on

} // namespace tch_xpu::transformer
