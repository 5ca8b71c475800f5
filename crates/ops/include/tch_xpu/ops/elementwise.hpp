// The elementwise backbone: each element of the output is a function of one element of each input.
//
//   namespace mine {
//   struct Hypot {
//     float operator()(float a, float b) const { return sycl::hypot(a, b); }
//   };
//   } // namespace mine
//
//   TCH_XPU_ELEMENTWISE(my_hypot) { return call.map<float, 2>(mine::Hypot{}); }
//
// Rust runs it with `Custom::elementwise`. A functor that declares `static constexpr bool tiled =
// true` must also take and return `esimd::simd<T, N>`, and gets those wherever rows are contiguous.
#pragma once

#include <tch_xpu/ops/tiles.hpp>
#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops {

inline constexpr int max_inputs = 4;

/// Where an input's values are.
enum class Place : uint8_t { constant, tensor, output };

struct Source {
  Number constant;
  Place place;
  Kind kind;
  /// Its values must be rounded to the common kind.
  bool narrowed;
};

struct MapPlan {
  /// The output, then the inputs.
  Walk<1 + max_inputs> walk;
  Source sources[max_inputs];
  /// For the operators of this crate: a functor's parameter, and which functor.
  Number parameter;
  uint32_t selector;
  uint8_t arity;
  /// The kind that the inputs promote to, and the output's.
  Kind common, result;
  /// Results must be rounded to the common kind before they are stored.
  bool narrowed;
};

template <class Functor>
concept Tiled = Functor::tiled;

namespace detail {

/// An input as a kernel captures it.
template <class T> struct Reader {
  /// Null for a constant.
  const void* data;
  T constant;
  Kind kind;
  bool narrowed;
  /// One value serves a whole row.
  bool repeats;

  TCH_XPU_OPS_INLINE T element(int64_t offset, Kind common) const {
    if (!data)
      return constant;
    const T value = load<T>(data, kind, offset);
    return narrowed ? narrow(value, common) : value;
  }

  template <int N> TCH_XPU_OPS_INLINE esimd::simd<T, N> tile(int64_t offset, Kind common) const {
    if (repeats)
      return esimd::simd<T, N>(element(offset, common));
    return load_tile<T, N>(data, kind, offset);
  }
};

template <class Tag, bool IsTiled> struct Identity {
  static constexpr bool tiled = IsTiled;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V value) const { return value; }
};

} // namespace detail

/// What the body of a TCH_XPU_ELEMENTWISE has as `call`.
struct ElementwiseCall {
  sycl::queue& queue;
  const MapPlan& plan;
  void* output;
  const void* inputs[max_inputs];

  /// Whether the inputs promote to a float.
  bool is_float() const { return ops::is_float(plan.common); }

  /// Submits `functor`, which takes `Arity` values of type T (float or int64_t) and returns one.
  template <class T, int Arity, class Functor> Status map(const Functor& functor) const {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, int64_t>);
    static_assert(Arity >= 1 && Arity <= max_inputs);
    if (plan.arity != Arity)
      return fail("wanted " + std::to_string(Arity) + " inputs, found " +
                  std::to_string(plan.arity));
    if (std::is_same_v<T, int64_t> && is_float())
      return fail("wanted integers or bools, found floats");
    submit<T>(functor, std::make_index_sequence<Arity>());
    return ok;
  }

  /// Submits a casting copy. `Tag` is a type of this library alone, and tells its kernels apart.
  template <class Tag, bool IsTiled = false> Status copy() const {
    const detail::Identity<Tag, IsTiled> same;
    return is_float() ? map<float, 1>(same) : map<int64_t, 1>(same);
  }

private:
  /// Below this, one launch is quicker than tiles and a second launch for the ends of the rows.
  static constexpr uint32_t worth_two_launches = 2048;

  template <class T, class Functor, size_t... K>
  void submit(const Functor& functor, std::index_sequence<K...>) const {
    constexpr int operands = 1 + sizeof...(K);
    const std::array<detail::Reader<T>, sizeof...(K)> in{reader<T>(K)...};
    void* const out = output;
    const Kind common = plan.common, result = plan.result;
    const bool narrowed = plan.narrowed;
    auto rest = plan.walk;

    if constexpr (Tiled<Functor>) {
      constexpr int lanes = 256 / sizeof(T);
      const uint32_t row = rest.sizes[0], tiles = row / lanes;
      if (tiles != 0 && (row % lanes == 0 || rest.count >= worth_two_launches) && !narrowed &&
          has_tiles(0, out, result) &&
          ((in[K].repeats || (!in[K].narrowed && has_tiles(1 + K, in[K].data, in[K].kind))) &&
           ...)) {
        auto tiled = rest;
        const uint32_t rows = rest.count / row, count = rows * tiles;
        tiled.sizes[0] = tiles;
        rest.sizes[0] = row % lanes;
        rest.count = rows * rest.sizes[0];
        for (int k = 0; k < operands; k++) {
          tiled.strides[k][0] *= lanes;
          rest.origins[k] += tiles * tiled.strides[k][0];
        }
        const Indexer<operands> locate(tiled);
        queue.parallel_for(padded_range(count, 16), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
          const auto index = static_cast<uint32_t>(item.get_global_id(0));
          if (index >= count)
            return;
          const auto at = locate.at(index);
          store_tile<T, lanes>(
              out, result, at[0],
              ops::invoke(functor, in[K].template tile<lanes>(at[1 + K], common)...));
        });
      }
    }

    const Indexer<operands> locate(rest);
    for_each_index(queue, rest.count, [=](uint32_t index) {
      const auto at = locate.at(index);
      const T value = functor(in[K].element(at[1 + K], common)...);
      store(out, result, at[0], narrowed ? narrow(value, common) : value);
    });
  }

  template <class T> detail::Reader<T> reader(size_t k) const {
    const Source& source = plan.sources[k];
    return {source.place == Place::output ? output : inputs[k], source.constant.as<T>(),
            source.kind, source.narrowed, plan.walk.strides[1 + k][0] == 0};
  }

  /// Whether the rows of operand `k` are contiguous, and each starts where a tile may.
  bool has_tiles(int k, const void* data, Kind kind) const {
    const auto& walk = plan.walk;
    uint64_t starts = reinterpret_cast<uintptr_t>(data) + walk.origins[k] * size_of(kind);
    for (uint32_t d = 1; d < walk.rank; d++)
      starts |= walk.strides[k][d] * size_of(kind);
    return walk.strides[k][0] == 1 && starts % tile_alignment == 0;
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has an ElementwiseCall `call`, and returns a Status.
#define TCH_XPU_ELEMENTWISE(name)                                                                  \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ElementwiseCall& call);               \
  TCH_XPU_KERNEL(name,                                                                             \
                 "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_INPUT(a) TCH_XPU_OPS_INPUT(b)                  \
                     TCH_XPU_OPS_INPUT(c) TCH_XPU_OPS_INPUT(d) "elementwise: u64, queue)",         \
                 void* fresh, void* kept, const void* a, const void* b, const void* c,             \
                 const void* d, uint64_t plan, sycl::queue& queue) {                               \
    using namespace ::tch_xpu::ops;                                                                \
    return name##_body({queue, plan_at<MapPlan>(plan), fresh ? fresh : kept, {a, b, c, d}});       \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ElementwiseCall& call)
