// The scan backbone: each result folds a line's elements up to its own, with a functor that
// fold.hpp describes.
//
//   namespace mine {
//   struct Max {
//     float operator()(float a, float b) const { return sycl::fmax(a, b); }
//   };
//   } // namespace mine
//
//   TCH_XPU_SCAN(my_cummax) {
//     return call.scan(tch_xpu::ops::Monoid<float, mine::Max>{-INFINITY});
//   }
//
// Rust runs it with `Custom::scan`. A long line is cut into runs: one pass folds each, their totals
// are scanned, and a last pass scans each run from its carry. So `combine` need not be commutative.
// For a functor with `lanes`, `finish` must give the element that stands for all so far.
#pragma once

#include <tch_xpu/ops/fold.hpp>

namespace tch_xpu::ops {

/// What the body of a TCH_XPU_SCAN has as `call`. The body runs once for each pass, and must choose
/// the same functor each time: by `plan.input` and `plan.result`, if it has several.
struct ScanCall {
  sycl::queue& queue;
  const FoldPlan& plan;
  FoldTraits& traits;
  /// `carries` has the scanned totals of the runs, unless each line is one run.
  const void *source, *carries;
  void* target;

  template <class F> Status scan(const F& fold) const {
    constexpr int lanes = 128 / sizeof(typename F::Value);
    const detail::Runs runs(plan, source, target);
    if (plan.asks || !plan.is_last)
      return detail::fold_pass<lanes>(queue, plan, traits, runs, fold);
    if (plan.stepping == Stepping::element)
      scan_elements(runs, fold);
    else if constexpr (HasLanes<F>)
      scan_tiles<lanes>(runs, fold);
    return ok;
  }

private:
  template <class F> void scan_elements(const detail::Runs& runs, const F& fold) const {
    const auto* const totals = static_cast<const detail::StateOf<F>*>(carries);
    const int64_t back = plan.run_step;
    for_each_index(queue, runs.count, [=](uint32_t run) {
      const detail::Start start = runs[run];
      auto state = start.position == 0 ? fold.identity() : totals[start.partial - back];
      for (uint32_t step = 0; step < start.steps; step++) {
        state = fold.combine(state, runs.read(fold, start, step));
        runs.write(fold, start.target + step * runs.target_step, state, start.position + step + 1);
      }
    });
  }

  template <int N, class F> void scan_tiles(const detail::Runs& pass, const F& fold) const {
    using namespace detail;
    using T = typename F::Value;
    using Tile = esimd::simd<T, N>;
    const auto* const totals = static_cast<const T*>(carries);
    const int64_t back = plan.run_step;
    for_each_tiled_run(queue, pass, [=](const Runs& runs, const Start& start) SYCL_ESIMD_FUNCTION {
      const auto op = [&](Tile a, Tile b) { return fold.lanes(a, b); };
      // The carry may dwarf the run's own total, so the two meet only in each result.
      Tile carry = fold.neutral(), total = fold.neutral();
      if (start.position != 0 && runs.is_across)
        carry = load_some<T, N>(totals, kind_of<T>, start.partial - back, runs.width<N>(start, 0),
                                fold.neutral());
      else if (start.position != 0)
        carry = totals[start.partial - back];
      uint32_t step = 0;
      if (!runs.is_across && runs.target_kind == kind_of<T>) {
#pragma unroll 1
        for (const uint32_t plain = runs.plain_steps<T, N>(start); step < plain; step++) {
          const Tile own = scan_lanes(runs.read_plain<T, N>(start, step), op);
          store_tile(runs.target, kind_of<T>, start.target + step * N, op(carry, op(total, own)));
          total = op(total, last_lane(own));
        }
      }
      for (; step < start.steps; step++) {
        Tile tile = runs.read_tile<N>(fold, start, step);
        tile = op(total, runs.is_across ? tile : scan_lanes(tile, op));
        total = runs.is_across ? tile : last_lane(tile);
        store_some(runs.target, runs.target_kind, start.target + step * runs.target_step,
                   runs.width<N>(start, step), op(carry, tile));
      }
    });
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has a ScanCall `call`, and returns a Status.
#define TCH_XPU_SCAN(name) TCH_XPU_OPS_FOLD(name, scan, ScanCall)
