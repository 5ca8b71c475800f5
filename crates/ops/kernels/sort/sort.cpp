// The steps of sort, argsort and topk: pair keys with indices, sort the pairs, and read them out.
#include "radix.hpp"

#include <tch_xpu/ops/sort.hpp>
#include <tch_xpu/ops/units.hpp>

namespace tch_xpu::ops::sorts {

// A key has no more bits than its element, since each 8 cost a pass.
struct FloatKey {
  Kind kind;
  TCH_XPU_OPS_INLINE uint32_t operator()(float value) const {
    if (kind == Kind::f16)
      return ordered_bits(sycl::bit_cast<uint16_t>(sycl::half(value)), 0x8000, 0x7c00);
    return ordered(value) >> (kind == Kind::bf16 ? 16 : 0);
  }
};

struct IntegerKey {
  uint64_t bias;
  TCH_XPU_OPS_INLINE uint64_t operator()(int64_t value) const { return value + bias; }
};

Status keys(const SortCall& call) {
  const Kind kind = call.plan.kind;
  const uint32_t bits = 8 * size_of(kind);
  if (call.plan.index_bits != 0)
    return call.keys<int64_t>(IntegerKey{0}, call.plan.index_bits);
  if (is_float(kind))
    return call.keys<float>(FloatKey{kind}, bits);
  return call.keys<int64_t>(IntegerKey{bits == 8 ? 0 : uint64_t{1} << (bits - 1)}, bits);
}

struct ResultPlan {
  /// The result, its pair, and its line of the input.
  Walk<3> walk;
  int64_t stride;
  Kind kind;
  /// The keys are those of `keys` above, each whole in its pair.
  bool has_own_keys, descending;
};

/// The bits of the element that has this key, unless several have it: the zeros, and the NaNs.
TCH_XPU_OPS_INLINE bool element_of(uint32_t key, Kind kind, uint32_t& bits) {
  const uint32_t sign = size_of(kind) == 4 ? 0x80000000 : 0x8000, all = sign + (sign - 1);
  key &= all;
  if (!is_float(kind)) {
    bits = kind == Kind::i32 ? key ^ sign : key;
    return true;
  }
  bits = key > sign ? key - sign : sign | (sign - key);
  return key != sign && key != all;
}

void read_out(sycl::queue& queue, const ResultPlan& plan, const uint64_t* pairs, const void* x,
              void* values, int64_t* indices) {
  const int64_t stride = plan.stride;
  const uint32_t bytes = size_of(plan.kind), flip = plan.descending ? ~0u : 0;
  const Kind kind = plan.kind;
  const bool has_own_keys = plan.has_own_keys;
  for_each_element<3>(queue, plan.walk, [=](const auto& at) {
    const uint64_t pair = pairs[at[1]];
    const auto index = static_cast<uint32_t>(pair);
    indices[at[0]] = index;
    if (!values)
      return;
    // Reading the input in sorted order would miss the cache every time.
    if (uint32_t bits; has_own_keys && element_of(uint32_t(pair >> 32) ^ flip, kind, bits))
      store_bits(bytes, values, at[0], bits);
    else
      move_unit(bytes, values, at[0], x, at[2] + index * stride);
  });
}

} // namespace tch_xpu::ops::sorts

using namespace tch_xpu::ops;

TCH_XPU_SORT(keys) { return sorts::keys(call); }

TCH_XPU_KERNEL(rank_pairs,
               "(from: In<i64, [rows, pitch]>, to: Out<i64, [rows, length]>, rows: i64, pitch: i64,"
               " length: i32, shift: u32, bits: u32, queue)"
               " where length <= pitch, shift < 64, bits >= 1, bits <= 32",
               const uint64_t* from, uint64_t* to, int64_t rows, int64_t pitch, int32_t length,
               uint32_t shift, uint32_t bits, sycl::queue& queue) {
  sorts::rank(queue, {from, to, rows, pitch, uint32_t(length), shift}, bits);
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(radix_pass,
               "(from: In<i64, [rows, pitch]>, to: Out<i64, [rows, length]>,"
               " counts: Option<Out<i32, [rows, chunks + 1, 256]>>, rows: i64, pitch: i64,"
               " length: i32, chunks: i32, shift: u32, queue)"
               " where length <= pitch, shift < 64, rows * (chunks + 16) < 1073741824",
               const uint64_t* from, uint64_t* to, uint32_t* counts, int64_t rows, int64_t pitch,
               int32_t length, int32_t chunks, uint32_t shift, sycl::queue& queue) {
  const uint32_t parts = std::max(chunks, 1), tiles = (length - 1) / sorts::lanes + 1;
  const uint32_t chunk_length = (tiles + parts - 1) / parts * sorts::lanes;
  sorts::RadixPass{{from, to, rows, pitch, uint32_t(length), shift}, counts, parts, chunk_length}
      .submit(queue);
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(
    read_out,
    "(pairs: In<i64, [..n]>, x: In<u8, [..x_bytes], align = 1>,"
    " values: Option<InOut<u8, [..bytes]>>, indices: InOut<i64, [..m]>, plan: &ResultPlan, queue)",
    const uint64_t* pairs, const void* x, void* values, int64_t* indices,
    const sorts::ResultPlan& plan, sycl::queue& queue) {
  sorts::read_out(queue, plan, pairs, x, values, indices);
  return tch_xpu::ok;
}
