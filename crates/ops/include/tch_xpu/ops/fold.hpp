// What the backbones of reduce.hpp and scan.hpp share: their functors, and the pass that folds each
// run of a line into one result. No work-item waits for another: the host chains passes instead.
//
// The simplest functor is a `Monoid`. One with a state of its own has these members:
//
//   using Value = float;                                 // or int64_t: what elements are loaded as
//   State identity() const;                              // any trivially copyable type
//   State lift(Value element, int64_t index) const;      // row-major among the folded dims
//   State combine(State earlier, State later) const;     // associative
//   float finish(State state, int64_t count) const;      // or int64_t; of `count` elements
//
// With `static constexpr bool exact = true` it says that `combine` never rounds, so that long
// chains of it are fine. ESIMD kernels first shrink contiguous elements, if it also has:
//
//   Value neutral() const;
//   template <class V> V lanes(V a, V b) const;          // V is an esimd::simd of Value
//
// `lanes` must be commutative, and give one element that can stand for both. Indices are then lost.
// A reduction that only picks one element keeps them, if in place of `lanes` it has:
//
//   template <class V> auto beats(V later, V earlier) const;   // a mask; false for `neutral()`
#pragma once

#include <tch_xpu/ops/ragged.hpp>
#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops {

/// The functor for an associative `Op` on T, of which `start` is the identity. An `Op` that
/// declares `static constexpr bool tiled = true` must be commutative, and also take `esimd::simd`.
template <class T, class Op> struct Monoid {
  using Value = T;
  T start;
  Op op = {};

  TCH_XPU_OPS_INLINE T identity() const { return start; }
  TCH_XPU_OPS_INLINE T lift(T element, int64_t) const { return element; }
  TCH_XPU_OPS_INLINE T combine(T earlier, T later) const { return op(earlier, later); }
  TCH_XPU_OPS_INLINE T finish(T state, int64_t) const { return state; }

  TCH_XPU_OPS_INLINE T neutral() const { return start; }
  template <class V>
    requires(Op::tiled)
  TCH_XPU_OPS_INLINE V lanes(V a, V b) const {
    return op(a, b);
  }
};

/// What the host must know of a functor to plan its passes.
struct FoldTraits {
  uint32_t state_bytes;
  /// The lanes of a tile, or 0 if it takes none.
  uint32_t lanes;
  bool is_float;
  /// It takes tiles only along a line, and they give states.
  bool picks;
};

/// What a work-item takes at each step along its line.
enum class Stepping : uint8_t {
  element,
  /// A tile of the line.
  along,
  /// One element of each of a tile of lines.
  across,
};

struct FoldPlan {
  /// One work-item for each run. `detail::Start` names the operands.
  Walk<5> walk;
  /// The dispatcher only fills in its traits.
  bool asks;
  /// The elements of a line, and the lines that lie side by side for `Stepping::across`.
  int64_t length, columns;
  /// What a step adds to each operand.
  int64_t source_step, target_step, index_step;
  /// How far apart the partials of two runs in a row are.
  int64_t run_step;
  /// How many elements each result of a reduction has.
  int64_t count;
  /// A run's most steps. Each moves on by 2^step_shift elements of the line.
  uint32_t steps, step_shift;
  /// For the operators of this crate: which functor, and its parameter.
  uint32_t selector;
  float parameter;
  /// The kinds of the input and of the result, whatever this pass reads and writes.
  Kind input, result;
  /// Those of this pass, unless it has states there. Elements are rounded to `precision`.
  Kind source, target, precision;
  bool from_states, to_states;
  Stepping stepping;
  /// It writes results, and not one partial for each run.
  bool is_last;
};

template <class F>
concept Exact = F::exact;

template <class F>
concept HasLanes = requires(const F& fold, esimd::simd<typename F::Value, 16> tile) {
  fold.neutral();
  fold.lanes(tile, tile);
};

template <class F>
concept Picks = requires(const F& fold, esimd::simd<typename F::Value, 16> tile) {
  fold.neutral();
  fold.beats(tile, tile);
};

namespace detail {

template <class F> using StateOf = decltype(std::declval<const F&>().identity());

/// Where a run begins: in memory, on its line, among the folded elements, and among the partials.
/// For `Stepping::across`, `index` is the first of its columns.
struct Start {
  int64_t source, target, position, index, partial;
  uint32_t steps;
};

/// A pass as its kernel captures it.
struct Runs {
  Indexer<5> locate;
  const void* source;
  void* target;
  int64_t length, columns, source_step, target_step, index_step;
  uint32_t count, steps, step_shift;
  Kind source_kind, target_kind, precision;
  bool from_states, to_states, is_across;

  Runs(const FoldPlan& plan, const void* source, void* target)
      : locate(plan.walk), source(source), target(target), length(plan.length),
        columns(plan.columns), source_step(plan.source_step), target_step(plan.target_step),
        index_step(plan.index_step), count(plan.walk.count), steps(plan.steps),
        step_shift(plan.step_shift), source_kind(plan.source), target_kind(plan.target),
        precision(plan.precision), from_states(plan.from_states), to_states(plan.to_states),
        is_across(plan.stepping == Stepping::across) {}

  TCH_XPU_OPS_INLINE Start operator[](uint32_t run) const {
    const auto at = locate(run);
    const int64_t left = (length - at[2] + (int64_t{1} << step_shift) - 1) >> step_shift;
    return {at[0], at[1], at[2], at[3], at[4], left < steps ? static_cast<uint32_t>(left) : steps};
  }

  template <class F>
  TCH_XPU_OPS_INLINE StateOf<F> read(const F& fold, const Start& start, uint32_t step) const {
    using T = typename F::Value;
    const int64_t offset = start.source + step * source_step;
    if (from_states)
      return static_cast<const StateOf<F>*>(source)[offset];
    T element = source_kind == kind_of<T> ? load<T>(source, kind_of<T>, offset)
                                          : load<T>(source, source_kind, offset);
    if constexpr (std::is_same_v<T, float>)
      if (precision != Kind::f32)
        element = narrow(element, precision);
    return fold.lift(element, start.index + step * index_step);
  }

  template <class F>
  TCH_XPU_OPS_INLINE void write(const F& fold, int64_t offset, const StateOf<F>& state,
                                int64_t elements) const {
    if (to_states)
      static_cast<StateOf<F>*>(target)[offset] = state;
    else
      store(target, target_kind, offset, fold.finish(state, elements));
  }

  /// How many of a tile's N lanes have an element at this step.
  template <int N> TCH_XPU_OPS_INLINE uint32_t width(const Start& start, uint32_t step) const {
    const int64_t left = is_across ? columns - start.index : length - start.position - step * N;
    return left < N ? static_cast<uint32_t>(left) : N;
  }

  /// How many of a run's first steps read whole tiles of T, and so can do without every test.
  template <class T, int N> TCH_XPU_OPS_INLINE uint32_t plain_steps(const Start& start) const {
    if (source_kind != kind_of<T> || width<N>(start, 0) < N)
      return 0;
    return start.steps - (width<N>(start, start.steps - 1) < N);
  }

  template <class T, int N>
  TCH_XPU_OPS_INLINE auto read_plain(const Start& start, uint32_t step) const {
    return load_tile<T, N>(source, kind_of<T>, start.source + step * source_step);
  }

  template <int N, class F>
  TCH_XPU_OPS_INLINE auto read_tile(const F& fold, const Start& start, uint32_t step) const {
    return load_some<typename F::Value, N>(source, source_kind, start.source + step * source_step,
                                           width<N>(start, step), fold.neutral());
  }
};

/// Submits an ESIMD kernel that calls `body(const Runs&, const Start&)` for each run.
template <class Body> void for_each_tiled_run(sycl::queue& queue, Runs runs, const Body& body) {
  queue.parallel_for(padded_range(runs.count, 16), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const auto run = static_cast<uint32_t>(item.get_global_id(0));
    if (run < runs.count) [[clang::always_inline]]
      body(runs, runs[run]);
  });
}

/// A run is folded in blocks of so many steps, so that no chain of roundings grows long.
inline constexpr uint32_t block_steps = 16;

template <class F>
void fold_elements(sycl::queue& queue, const FoldPlan& plan, const Runs& runs, const F& fold) {
  const bool is_last = plan.is_last;
  const int64_t count = plan.count;
  for_each_index(queue, runs.count, [=](uint32_t run) {
    const Start start = runs[run];
    auto total = fold.identity();
    for (uint32_t step = 0; step < start.steps;) {
      auto block = fold.identity();
      const uint32_t end = Exact<F> ? start.steps : std::min(step + block_steps, start.steps);
#pragma unroll 1
      for (; step < end; step++)
        block = fold.combine(block, runs.read(fold, start, step));
      total = fold.combine(total, block);
    }
    runs.write(fold, is_last ? start.target : start.partial, total, count);
  });
}

/// Its partials are elements, of the functor's own type.
template <int N, class F> void fold_tiles(sycl::queue& queue, const Runs& pass, const F& fold) {
  using T = typename F::Value;
  using Tile = esimd::simd<T, N>;
  for_each_tiled_run(queue, pass, [=](const Runs& runs, const Start& start) SYCL_ESIMD_FUNCTION {
    // Reading the four quarters of the run side by side keeps more loads in flight.
    const uint32_t quarter = runs.plain_steps<T, N>(start) / 4;
    const auto pair = [&](uint32_t step) {
      return fold.lanes(runs.read_plain<T, N>(start, step),
                        runs.read_plain<T, N>(start, step + quarter));
    };
    Tile total = fold.neutral();
    for (uint32_t step = 0; step < quarter;) {
      Tile block = fold.neutral();
#pragma unroll 1
      for (const uint32_t end = std::min(step + block_steps, quarter); step < end; step++)
        block = fold.lanes(block, fold.lanes(pair(step), pair(step + 2 * quarter)));
      total = fold.lanes(total, block);
    }
    for (uint32_t step = 4 * quarter; step < start.steps;) {
      Tile block = fold.neutral();
#pragma unroll 1
      for (const uint32_t end = std::min(step + block_steps, start.steps); step < end; step++)
        block = fold.lanes(block, runs.read_tile<N>(fold, start, step));
      total = fold.lanes(total, block);
    }
    if (runs.is_across)
      store_some(runs.target, kind_of<T>, start.partial, runs.width<N>(start, 0), total);
    else
      static_cast<T*>(runs.target)[start.partial] =
          fold_lanes(total, [&](auto a, auto b) { return fold.lanes(a, b); });
  });
}

/// Each lane keeps its best element and that one's step, and only those become states.
template <int N, class F> void pick_tiles(sycl::queue& queue, const Runs& pass, const F& fold) {
  using T = typename F::Value;
  for_each_tiled_run(queue, pass, [=](const Runs& runs, const Start& start) SYCL_ESIMD_FUNCTION {
    esimd::simd<T, N> best = runs.read_tile<N>(fold, start, 0);
    esimd::simd<uint32_t, N> steps = 0;
#pragma unroll 1
    for (uint32_t step = 1; step < start.steps; step++) {
      const auto next = runs.read_tile<N>(fold, start, step);
      const auto wins = fold.beats(next, best);
      best.merge(next, wins);
      steps.merge(step, wins);
    }
    auto total = fold.identity();
#pragma unroll 1
    for (uint32_t lane = 0, width = runs.width<N>(start, 0); lane < width; lane++) {
      const uint32_t position = uint32_t(steps[lane]) * N + lane;
      const int64_t index = start.index + position * (runs.index_step / N);
      total = fold.combine(total, fold.lift(best[lane], index));
    }
    static_cast<StateOf<F>*>(runs.target)[start.partial] = total;
  });
}

/// Answers a plan that asks for the traits, or submits its fold. Tiles have N lanes.
template <int N, class F>
Status fold_pass(sycl::queue& queue, const FoldPlan& plan, FoldTraits& traits, const Runs& runs,
                 const F& fold) {
  using T = typename F::Value;
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, int64_t>);
  static_assert(alignof(StateOf<F>) <= 64);
  if (plan.asks)
    traits = {sizeof(StateOf<F>),
              Picks<F>      ? N / 2
              : HasLanes<F> ? N
                            : 0,
              std::is_same_v<T, float>, Picks<F>};
  else if (plan.stepping == Stepping::element)
    fold_elements(queue, plan, runs, fold);
  else if constexpr (Picks<F>)
    pick_tiles<N / 2>(queue, runs, fold);
  else if constexpr (HasLanes<F>)
    fold_tiles<N>(queue, runs, fold);
  return ok;
}

} // namespace detail
} // namespace tch_xpu::ops

// Begins the dispatcher `name`, whose plan is named `family` and whose body has a `Call`.
#define TCH_XPU_OPS_FOLD(name, family, Call)                                                       \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::Call& call);                          \
  TCH_XPU_KERNEL(name,                                                                             \
                 "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_INPUT(x) TCH_XPU_OPS_INPUT(carries) #family    \
                 ": &FoldPlan, traits: &mut FoldTraits, queue)",                                   \
                 void* fresh, void* kept, const void* x, const void* carries,                      \
                 const ::tch_xpu::ops::FoldPlan& plan, ::tch_xpu::ops::FoldTraits& traits,         \
                 sycl::queue& queue) {                                                             \
    return name##_body({queue, plan, traits, x, carries, fresh ? fresh : kept});                   \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::Call& call)
