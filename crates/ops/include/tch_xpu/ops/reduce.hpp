// The reduce backbone: folds any dims of a tensor with a functor, which fold.hpp describes.
//
//   namespace mine {
//   struct Hypot {
//     float operator()(float a, float b) const { return sycl::hypot(a, b); }
//   };
//   } // namespace mine
//
//   TCH_XPU_REDUCE(my_norm) { return call.reduce(tch_xpu::ops::Monoid<float, mine::Hypot>{0}); }
//
// Rust runs it with `Custom::reduce`. Elements are combined in an order that depends only on the
// tensor's sizes and strides, but not from first to last: `combine` must be commutative.
#pragma once

#include <tch_xpu/ops/fold.hpp>

namespace tch_xpu::ops {

/// What the body of a TCH_XPU_REDUCE has as `call`. The body runs once for each pass, and must
/// choose the same functor each time: by `plan.input` and `plan.result`, if it has several.
struct ReduceCall {
  sycl::queue& queue;
  const FoldPlan& plan;
  FoldTraits& traits;
  const void *source, *carries;
  void* target;

  template <class F> Status reduce(const F& fold) const {
    constexpr int lanes = 256 / sizeof(typename F::Value);
    return detail::fold_pass<lanes>(queue, plan, traits, {plan, source, target}, fold);
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has a ReduceCall `call`, and returns a Status.
#define TCH_XPU_REDUCE(name) TCH_XPU_OPS_FOLD(name, reduce, ReduceCall)
