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
  Kind kind, common;
  bool narrowed;

  TCH_XPU_OPS_INLINE T element(int64_t offset) const {
    if (!data)
      return constant;
    const T value = load<T>(data, kind, offset);
    return narrowed ? narrow(value, common) : value;
  }
};

// ESIMD kernels take four dims and 32-bit offsets, in plain fields. Given an Indexer's arrays, the
// GPU compiler first copies them byte by byte, which is more work than a tile.
inline constexpr uint32_t max_tiled_dims = 4;

/// The indices of a tile, or an operand's strides for those.
struct Four {
  uint32_t a, b, c, d;

  TCH_XPU_OPS_INLINE uint32_t dot(Four other) const {
    return a * other.a + b * other.b + c * other.c + d * other.d;
  }
};

template <class T> struct TileReader {
  Reader<T> reader;
  Four strides;

  template <int N> TCH_XPU_OPS_INLINE esimd::simd<T, N> tile(Four at) const {
    if (strides.a == 0)
      return esimd::simd<T, N>(reader.element(strides.dot(at)));
    return load_tile<T, N>(reader.data, reader.kind, strides.dot(at));
  }
};

/// Submits the ESIMD kernel, with a work-item for each tile of N elements.
template <class T, int N, class Functor, class... Readers>
void map_tiles(sycl::queue& queue, const Functor& functor, Four sizes, void* out, Kind result,
               Four strides, Readers... in) {
  const uint32_t count = sizes.a * sizes.b * sizes.c * sizes.d;
  const Divisor a(sizes.a), b(sizes.b), c(sizes.c);
  queue.parallel_for(padded_range(count, 16), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const auto index = static_cast<uint32_t>(item.get_global_id(0));
    if (index >= count)
      return;
    // Each division waits for the one before, and the loads for all. Contiguous tensors need none.
    Four at{index, 0, 0, 0};
    if (index >= a.value) {
      const uint32_t row = a.quotient(index), plane = b.quotient(row), block = c.quotient(plane);
      at = {index - row * a.value, row - plane * b.value, plane - block * c.value, block};
    }
    store_tile<T, N>(out, result, strides.dot(at),
                     ops::invoke(functor, in.template tile<N>(at)...));
  });
}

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
  void submit(const Functor& functor, std::index_sequence<K...> each) const {
    auto rest = plan.walk;
    if constexpr (Tiled<Functor>)
      submit_tiles<T>(functor, each, rest);

    const Indexer<1 + sizeof...(K)> locate(rest);
    const std::array<detail::Reader<T>, sizeof...(K)> in{reader<T>(K, 0)...};
    void* const out = output;
    const Kind common = plan.common, result = plan.result;
    const bool narrowed = plan.narrowed;
    for_each_index(queue, rest.count, [=](uint32_t index) {
      const auto at = locate(index);
      const T value = functor(in[K].element(at[1 + K])...);
      store(out, result, at[0], narrowed ? narrow(value, common) : value);
    });
  }

  /// If the operands allow it, submits the whole tiles of each row and takes them out of `walk`.
  template <class T, class Functor, size_t... K>
  void submit_tiles(const Functor& functor, std::index_sequence<K...>,
                    Walk<1 + max_inputs>& walk) const {
    constexpr int lanes = 256 / sizeof(T);
    const uint32_t tiles = walk.sizes[0] / lanes, ends = walk.sizes[0] % lanes;
    if (tiles == 0 || (ends != 0 && walk.count < worth_two_launches) ||
        walk.rank > detail::max_tiled_dims)
      return;
    if (!has_tiles(0, output, plan.result, plan.narrowed) ||
        !(has_tiles(1 + K, input(K), plan.sources[K].kind, plan.sources[K].narrowed) && ...))
      return;
    const auto strides = [&](int k) -> detail::Four {
      const auto of = [&](int d) { return static_cast<uint32_t>(walk.strides[k][d]); };
      return {of(0) * lanes, of(1), of(2), of(3)};
    };
    detail::map_tiles<T, lanes>(
        queue, functor, {tiles, walk.sizes[1], walk.sizes[2], walk.sizes[3]},
        static_cast<char*>(output) + walk.origins[0] * size_of(plan.result), plan.result,
        strides(0), detail::TileReader<T>{reader<T>(K, walk.origins[1 + K]), strides(1 + K)}...);
    walk.count = walk.count / walk.sizes[0] * ends;
    walk.sizes[0] = ends;
    for (int k = 0; k <= max_inputs; k++)
      walk.origins[k] += tiles * lanes * walk.strides[k][0];
  }

  /// Whether the ESIMD kernel can take operand `k`: as one value for each row of an input, or as
  /// contiguous rows that start where tiles may and need no rounding.
  bool has_tiles(int k, const void* data, Kind kind, bool narrowed) const {
    const auto& walk = plan.walk;
    const auto& strides = walk.strides[k];
    uint64_t starts = reinterpret_cast<uintptr_t>(data) + walk.origins[k] * size_of(kind);
    int64_t reach = (walk.sizes[0] - 1) * strides[0];
    for (uint32_t d = 1; d < walk.rank; d++) {
      starts |= strides[d] * size_of(kind);
      reach += (walk.sizes[d] - 1) * strides[d];
    }
    const bool is_dense = strides[0] == 1 && starts % tile_alignment == 0 && !narrowed;
    return reach <= UINT32_MAX && (is_dense || (k != 0 && strides[0] == 0));
  }

  const void* input(size_t k) const {
    return plan.sources[k].place == Place::output ? output : inputs[k];
  }

  /// Input `k`, from its element `origin` on.
  template <class T> detail::Reader<T> reader(size_t k, int64_t origin) const {
    const Source& source = plan.sources[k];
    return {static_cast<const char*>(input(k)) + origin * size_of(source.kind),
            source.constant.as<T>(), source.kind, plan.common, source.narrowed};
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has an ElementwiseCall `call`, and returns a Status.
#define TCH_XPU_ELEMENTWISE(name)                                                                  \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ElementwiseCall& call);               \
  TCH_XPU_KERNEL(name,                                                                             \
                 "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_INPUT(a) TCH_XPU_OPS_INPUT(b)                  \
                     TCH_XPU_OPS_INPUT(c) TCH_XPU_OPS_INPUT(d) "elementwise: &MapPlan, queue)",    \
                 void* fresh, void* kept, const void* a, const void* b, const void* c,             \
                 const void* d, const ::tch_xpu::ops::MapPlan& plan, sycl::queue& queue) {         \
    return name##_body({queue, plan, fresh ? fresh : kept, {a, b, c, d}});                         \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ElementwiseCall& call)
