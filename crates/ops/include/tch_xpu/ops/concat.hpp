// The concat backbone: inputs go side by side into one output, each value through a functor.
//
//   namespace mine {
//   struct Halving {
//     float operator()(float value, uint32_t input) const { return sycl::ldexp(value, -int(input));
//     }
//   };
//   } // namespace mine
//
//   TCH_XPU_CONCAT(cat_halving) { return call.join<float>(mine::Halving{}); }
//
// Rust runs it with `Custom::cat`. A functor may be `tiled`, as in elementwise.hpp.
#pragma once

#include <tch_xpu/ops/elementwise.hpp>

namespace tch_xpu::ops {

inline constexpr int max_parts = 16;

struct ConcatPlan {
  /// Each maps an input, or a piece of one, to its place. Its `selector` is the input's number.
  MapPlan parts[max_parts];
  uint32_t count;
};

namespace detail {

template <class Functor> struct OfInput {
  static constexpr bool tiled = Tiled<Functor>;
  Functor functor;
  uint32_t input;

  template <class V> TCH_XPU_OPS_INLINE V operator()(V value) const {
    return functor(value, input);
  }
};

/// A small contiguous input, whose rows lie `pitch` elements apart in the output.
struct SmallPart {
  const void* from;
  void* to;
  uint32_t count, input, pitch;
  Divisor row;
  Kind kind;
};

} // namespace detail

/// What the body of a TCH_XPU_CONCAT has as `call`.
struct ConcatCall {
  sycl::queue& queue;
  const ConcatPlan& plan;
  void* output;
  const void* inputs[max_parts];

  /// Whether the inputs promote to a float.
  bool is_float() const { return ops::is_float(plan.parts[0].common); }

  /// Submits `functor`, which takes a value of type T (float or int64_t) and its input's number,
  /// and returns a T. Small contiguous inputs share one kernel; each other input has its own.
  template <class T, class Functor> Status join(const Functor& functor) const {
    if (std::is_same_v<T, int64_t> && is_float())
      return fail("wanted integers or bools, found floats");
    std::array<detail::SmallPart, max_parts> small{};
    uint32_t smalls = 0;
    for (uint32_t k = 0; k < plan.count; k++) {
      const MapPlan& part = plan.parts[k];
      if (is_small(part.walk)) {
        small[smalls++] = describe(part, inputs[k]);
        continue;
      }
      const ElementwiseCall alone{queue, part, output, {inputs[k]}};
      if (const Status failure = alone.map<T, 1>(detail::OfInput<Functor>{functor, part.selector}))
        return failure;
    }
    if (smalls != 0)
      submit<T>(functor, small, smalls, std::make_index_sequence<max_parts>());
    return ok;
  }

private:
  /// An input with more elements than this is worth a launch.
  static constexpr uint32_t most_small = 4096, group = 128;

  static bool is_small(const Walk<1 + max_inputs>& walk) {
    const auto &to = walk.strides[0], &from = walk.strides[1];
    if (walk.count > most_small || walk.rank > 2 || to[walk.rank - 1] > UINT32_MAX)
      return false;
    return (walk.count == 1 || from[0] == 1) &&
           (walk.rank == 1 || (to[0] == 1 && from[1] == walk.sizes[0]));
  }

  detail::SmallPart describe(const MapPlan& part, const void* input) const {
    const auto& walk = part.walk;
    const Kind kind = part.sources[0].kind;
    return {static_cast<const char*>(input) + walk.origins[1] * size_of(kind),
            static_cast<char*>(output) + walk.origins[0] * size_of(part.result),
            walk.count,
            part.selector,
            static_cast<uint32_t>(walk.strides[0][walk.rank - 1]),
            Divisor(walk.rank == 1 ? 1 : walk.sizes[0]),
            kind};
  }

  template <class T, class Functor, size_t... K>
  void submit(const Functor& functor, const std::array<detail::SmallPart, max_parts>& parts,
              uint32_t count, std::index_sequence<K...>) const {
    const size_t groups = (std::max({parts[K].count...}) + group - 1) / group;
    const Kind result = plan.parts[0].result;
    const sycl::nd_range<2> range({count, groups * group}, {1, group});
    queue.parallel_for(range, [=](sycl::nd_item<2> item) {
      // A subscript that varies would make a GPU copy the whole array for each work-item.
      detail::SmallPart part = parts[0];
      (void)((item.get_group(0) == K && (part = parts[K], true)) || ...);
      const auto index = static_cast<uint32_t>(item.get_global_id(1));
      if (index >= part.count)
        return;
      const uint32_t row = part.row.quotient(index), column = index - row * part.row.value;
      const T value = functor(load<T>(part.from, part.kind, index), part.input);
      store(part.to, result, int64_t{row} * part.pitch + column, value);
    });
  }
};

} // namespace tch_xpu::ops

#define TCH_XPU_OPS_FOUR(each, prefix)                                                             \
  each(prefix##0) each(prefix##1) each(prefix##2) each(prefix##3)
#define TCH_XPU_OPS_PARTS(each)                                                                    \
  TCH_XPU_OPS_FOUR(each, a)                                                                        \
  TCH_XPU_OPS_FOUR(each, b) TCH_XPU_OPS_FOUR(each, c) TCH_XPU_OPS_FOUR(each, d)
#define TCH_XPU_OPS_PARAMETER(name) const void *name,
#define TCH_XPU_OPS_ARGUMENT(name) name,

// Begins the dispatcher `name`. Its body has a ConcatCall `call`, and returns a Status.
#define TCH_XPU_CONCAT(name)                                                                       \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ConcatCall& call);                    \
  TCH_XPU_KERNEL(                                                                                  \
      name,                                                                                        \
      "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_PARTS(TCH_XPU_OPS_INPUT) "concat: &ConcatPlan, queue)",   \
      void* fresh, void* kept,                                                                     \
      TCH_XPU_OPS_PARTS(TCH_XPU_OPS_PARAMETER) const ::tch_xpu::ops::ConcatPlan& plan,             \
      sycl::queue& queue) {                                                                        \
    return name##_body(                                                                            \
        {queue, plan, fresh ? fresh : kept, {TCH_XPU_OPS_PARTS(TCH_XPU_OPS_ARGUMENT)}});           \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ConcatCall& call)
