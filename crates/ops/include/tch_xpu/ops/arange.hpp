// The arange backbone: each element of a new 1-D tensor is a function of its index.
//
//   namespace mine {
//   struct Squares {
//     int64_t operator()(int64_t index) const { return index * index; }
//   };
//   } // namespace mine
//
//   TCH_XPU_ARANGE(squares) { return call.generate(mine::Squares{}); }
//
// Rust runs it with `Custom::arange`.
#pragma once

#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops {

struct ArangePlan {
  Number parameters[max_parameters];
  int64_t first;
  uint32_t count;
  Kind result;
};

/// What the body of a TCH_XPU_ARANGE has as `call`.
struct ArangeCall {
  sycl::queue& queue;
  const ArangePlan& plan;
  void* output;

  /// Whether the output is a float.
  bool is_float() const { return ops::is_float(plan.result); }

  /// The caller's scalar number `k`, as float or int64_t.
  template <class T> T parameter(int k) const { return plan.parameters[k].as<T>(); }

  /// Submits `functor`, which takes an int64_t index and returns a float or an int64_t.
  template <class Functor> Status generate(const Functor& functor) const {
    for_each_index(queue, plan.count,
                   [functor, out = output, first = plan.first, kind = plan.result](uint32_t index) {
                     store(out, kind, first + index, functor(first + index));
                   });
    return ok;
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has an ArangeCall `call`, and returns a Status.
#define TCH_XPU_ARANGE(name)                                                                       \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ArangeCall& call);                    \
  TCH_XPU_KERNEL(name, "(" TCH_XPU_OPS_TARGET "arange: &ArangePlan, queue)", void* fresh,          \
                 void* kept, const ::tch_xpu::ops::ArangePlan& plan, sycl::queue& queue) {         \
    return name##_body({queue, plan, fresh ? fresh : kept});                                       \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::ArangeCall& call)
