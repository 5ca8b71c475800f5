// The random backbone: each element is a function of random bits that depend only on the seed, the
// generator's offset and the element's row-major position.
//
//   namespace mine {
//   struct Sign {
//     int64_t operator()(const tch_xpu::ops::Block& bits, int lane) const {
//       return bits[lane] & 1 ? 1 : -1;
//     }
//   };
//   } // namespace mine
//
//   TCH_XPU_RANDOM(signs) { return call.draw<4>(mine::Sign{}); }
//
// Rust runs it with `Custom::random_`.
#pragma once

#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops {

using Block = std::array<uint32_t, 4>;

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
/// The key's first word is the low half of `key`.
TCH_XPU_OPS_INLINE Block philox(Block counter, uint64_t key) {
  auto key0 = static_cast<uint32_t>(key), key1 = static_cast<uint32_t>(key >> 32);
#pragma unroll
  for (int round = 0; round < 10; round++) {
    const uint64_t first = uint64_t{0xd2511f53} * counter[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key0, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key1, static_cast<uint32_t>(first)};
    key0 += 0x9e3779b9;
    key1 += 0xbb67ae85;
  }
  return counter;
}

/// A multiple of 2^-24 in [0, 1), from the top bits of `word`.
TCH_XPU_OPS_INLINE float unit(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24f; }

struct RandomPlan {
  /// The output and the given tensor, in row-major order.
  Walk<2> walk;
  Number parameters[max_parameters];
  uint64_t seed, offset;
  /// For the operators of this crate: which functor.
  uint32_t selector;
  Kind result, given;
};

/// A functor that also takes each element's value in a given tensor, and says which values it can.
template <class Functor>
concept Conditional = requires(const Functor& functor) { functor.accepts(0.f); };

/// What the body of a TCH_XPU_RANDOM has as `call`.
struct RandomCall {
  sycl::queue& queue;
  const RandomPlan& plan;
  void* output;
  const void* given;
  /// Becomes 1 if a given value is not accepted, else 0. Null if no tensor is given.
  int32_t* refused;
  /// The output has values, which must stay if a given one is refused.
  bool keeps;

  /// The caller's scalar number `k`, as float or int64_t.
  template <class T> T parameter(int k) const { return plan.parameters[k].as<T>(); }

  /// Submits `functor(bits, lane)`, which returns a float or an int64_t. `Lanes` consecutive
  /// elements share a block: element i has lane i % Lanes of the block whose counter holds
  /// i / Lanes in its first two words, and the generator's offset in the others.
  ///
  /// A Conditional functor is called as `functor(bits, lane, given)`.
  template <int Lanes, class Functor> Status draw(const Functor& functor) const {
    if (Conditional<Functor> != (refused != nullptr))
      return fail(refused ? "wanted no given tensor, found one" : "wanted a given tensor");
    if constexpr (Conditional<Functor>)
      examine(functor);
    submit(functor, std::make_integer_sequence<int, Lanes>());
    return ok;
  }

private:
  const void* given_data() const { return given ? given : output; }

  template <class Functor> void examine(const Functor& functor) const {
    queue.memset(refused, 0, sizeof *refused);
    const Indexer<2> locate(plan.walk);
    for_each_index(queue, plan.walk.count,
                   [=, in = given_data(), kind = plan.given, flag = refused](uint32_t index) {
                     if (!functor.accepts(load<float>(in, kind, locate(index)[1])))
                       *flag = 1;
                   });
  }

  template <class Functor, int... Lane>
  void submit(const Functor& functor, std::integer_sequence<int, Lane...>) const {
    constexpr uint32_t lanes = sizeof...(Lane);
    const Indexer<1 + Conditional<Functor>> locate(plan.walk);
    const uint64_t first_block = plan.walk.first / lanes, seed = plan.seed, offset = plan.offset;
    // The walk may begin and end within a block.
    const uint32_t skipped = plan.walk.first % lanes, count = plan.walk.count;
    const Kind result = plan.result, kind = plan.given;
    void* const out = output;
    const void* const in = given_data();
    const int32_t* const stop = keeps ? refused : nullptr;
    for_each_index(queue, (skipped + count + lanes - 1) / lanes, [=](uint32_t item) {
      const uint64_t block = first_block + item;
      const Block bits =
          philox({static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
                  static_cast<uint32_t>(offset), static_cast<uint32_t>(offset >> 32)},
                 seed);
      // Before the walk's first element this wraps, and so is beyond its last.
      const uint32_t start = item * lanes - skipped;
      if constexpr (Conditional<Functor>) {
        if (stop && *stop)
          return;
        const auto write = [&](int lane) __attribute__((always_inline)) {
          if (start + lane >= count)
            return;
          const auto at = locate.at(start + lane);
          store(out, result, at[0], functor(bits, lane, load<float>(in, kind, at[1])));
        };
        (write(Lane), ...);
      } else {
        // All before any branch, so that the compiler can share their common work.
        const std::array values{functor(bits, Lane)...};
        ((start + Lane < count ? store(out, result, locate.at(start + Lane)[0], values[Lane])
                               : void()),
         ...);
      }
    });
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has a RandomCall `call`, and returns a Status.
#define TCH_XPU_RANDOM(name)                                                                       \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::RandomCall& call);                    \
  TCH_XPU_KERNEL(name,                                                                             \
                 "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_INPUT(                                         \
                     given) "refused: Option<Out<i32, []>>, random: &RandomPlan, queue)",          \
                 void* fresh, void* kept, const void* given, int32_t* refused,                     \
                 const ::tch_xpu::ops::RandomPlan& plan, sycl::queue& queue) {                     \
    return name##_body({queue, plan, fresh ? fresh : kept, given, refused, !fresh});               \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::RandomCall& call)
