// The sort backbone: orders each line by the unsigned keys that a functor gives its elements.
//
//   namespace mine {
//   struct Magnitude {
//     uint32_t operator()(float x) const { return tch_xpu::ops::ordered(sycl::fabs(x)); }
//   };
//   } // namespace mine
//
//   TCH_XPU_SORT(by_magnitude) { return call.keys<float>(mine::Magnitude{}); }
//
// Rust runs it with `Custom::sort` or `Custom::topk`. The instance only pairs keys with indices;
// the crate's own radix sort orders the pairs, in one pass for each 8 bits of a key.
#pragma once

#include <tch_xpu/ops/strips.hpp>

namespace tch_xpu::ops {

/// The key of a binary float with this sign bit and this infinity.
TCH_XPU_OPS_INLINE uint32_t ordered_bits(uint32_t bits, uint32_t sign, uint32_t infinity) {
  const uint32_t size = bits & (sign - 1);
  return size > infinity ? sign + (sign - 1) : bits & sign ? sign - size : sign + size;
}

/// A key in torch's order: the two zeros are equal, and all NaNs are equal and the greatest.
TCH_XPU_OPS_INLINE uint32_t ordered(float value) {
  return ordered_bits(__builtin_bit_cast(uint32_t, value), 0x80000000, 0x7f800000);
}

TCH_XPU_OPS_INLINE uint64_t ordered(int64_t value) {
  return static_cast<uint64_t>(value) ^ uint64_t { 1 } << 63;
}

struct KeyTraits {
  uint32_t bits;
};

/// Writes pairs: 32 bits of a key above an index. A line is cut into groups of `group` elements.
struct KeyPlan {
  /// The pair, its line, its slot, its place in the group, and the chosen pair of its slot. A slot
  /// stands for the group of its number, or for the one that its chosen pair has as index.
  Walk<5> walk;
  /// The dispatcher only fills in its traits.
  bool asks;
  int64_t stride;
  uint32_t length, group, shift;
  /// For the operators of this crate: if not 0, elements are their own keys, of so many bits.
  uint32_t index_bits;
  Kind kind;
  bool descending;
  /// Each pair has the least key of its group, and the group's number.
  bool of_groups;
};

/// What the body of a TCH_XPU_SORT has as `call`. The body runs several times, and must choose the
/// same functor each time: by `plan.kind`, if it has several.
struct SortCall {
  sycl::queue& queue;
  const KeyPlan& plan;
  KeyTraits& traits;
  const void* x;
  const uint64_t* chosen;
  uint64_t* pairs;

  /// `key` takes a T (float or int64_t), and returns an unsigned integer below 2^bits.
  template <class T, class Key>
  Status keys(const Key& key, uint32_t bits = 8 * sizeof(std::invoke_result_t<Key, T>)) const {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, int64_t>);
    static_assert(std::is_unsigned_v<std::invoke_result_t<Key, T>>);
    if (bits < 1 || bits > 64)
      return fail("wanted keys of 1 to 64 bits, found " + std::to_string(bits));
    if (plan.asks) {
      traits.bits = bits;
      return ok;
    }
    const uint32_t length = plan.length, group = plan.group, span = plan.of_groups ? group : 1;
    const uint32_t flip = plan.descending ? ~0u : 0, shift = plan.shift;
    const auto body = [=, x = x, chosen = chosen, pairs = pairs, stride = plan.stride,
                       kind = plan.kind, of_groups = plan.of_groups](const auto& at) {
      const auto slot = static_cast<uint32_t>(chosen ? chosen[at[4]] : at[2]);
      const uint32_t first = slot * group + static_cast<uint32_t>(at[3]);
      // Past the end of the line, this stays: such a pair sorts after every other.
      uint32_t least = ~0u;
#pragma clang loop vectorize(disable) unroll(disable)
      for (uint32_t i = first, end = std::min(first + span, length); i < end; i++) {
        const uint64_t whole = key(load<T>(x, kind, at[1] + i * stride));
        least = std::min(least, static_cast<uint32_t>(whole >> shift) ^ flip);
      }
      pairs[at[0]] = uint64_t{least} << 32 | (of_groups ? slot : first);
    };
    for_each_element<5>(queue, plan.walk, body);
    return ok;
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has a SortCall `call`, and returns a Status.
#define TCH_XPU_SORT(name)                                                                         \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::SortCall& call);                      \
  TCH_XPU_KERNEL(                                                                                  \
      name,                                                                                        \
      "(" TCH_XPU_OPS_INPUT(                                                                       \
          x) "chosen: Option<In<i64, [..m]>>, "                                                    \
             "pairs: Option<InOut<i64, [..n]>>, sort: &KeyPlan, traits: &mut KeyTraits, queue)",   \
      const void* x, const uint64_t* chosen, uint64_t* pairs, const ::tch_xpu::ops::KeyPlan& plan, \
      ::tch_xpu::ops::KeyTraits& traits, sycl::queue& queue) {                                     \
    return name##_body({queue, plan, traits, x, chosen, pairs});                                   \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::SortCall& call)
