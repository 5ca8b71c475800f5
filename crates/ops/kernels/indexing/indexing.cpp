// index_select, gather, scatter, index_add and masked_fill. The host has the indices checked first;
// each kernel still stays inside its tensors, as another stream may have changed one.
#include <tch_xpu/ops/elementwise.hpp>
#include <tch_xpu/ops/indexing.hpp>
#include <tch_xpu/ops/units.hpp>

namespace tch_xpu::ops::indexing {

/// A negative index becomes greater than any size.
TCH_XPU_OPS_INLINE uint64_t index_at(const void* indices, Kind kind, int64_t offset) {
  return kind == Kind::i32 ? load<int64_t>(indices, Kind::i32, offset)
                           : load<int64_t>(indices, Kind::i64, offset);
}

constexpr uint32_t lanes = 32;
using Indices = esimd::simd<uint64_t, lanes>;

/// The same for the first `count` of a tile, whose others are 0.
ESIMD_INLINE Indices indices_at(const void* indices, Kind kind, int64_t offset, uint32_t count) {
  return kind == Kind::i32 ? load_some<int64_t, lanes>(indices, Kind::i32, offset, count, 0)
                           : load_some<int64_t, lanes>(indices, Kind::i64, offset, count, 0);
}

/// Raises the target's one element to the greatest index that is out of range.
void check(const IndexingCall& call) {
  auto* const worst = static_cast<uint64_t*>(call.target);
  if (call.plan.walk.first == 0)
    for_each_index(call.queue, 1, [=](uint32_t) { *worst = 0; });

  const void* const indices = call.indices;
  const uint64_t size = call.plan.size;
  const Kind kind = call.plan.index_kind;
  const auto in_tiles = [=](const auto& at, uint32_t count) SYCL_ESIMD_FUNCTION {
    Indices greatest = 0;
#pragma unroll 1
    for (uint32_t done = 0; done < count; done += lanes) {
      const Indices next = indices_at(indices, kind, at[2] + done, count - done);
      greatest.merge(next, next > greatest);
    }
    const uint64_t index = fold_lanes(greatest, [](auto a, auto b) { return select(a > b, a, b); });
    if (index >= size)
      esimd::atomic_update<esimd::atomic_op::umax, uint64_t, 1>(worst, esimd::simd<uint32_t, 1>(0),
                                                                esimd::simd<uint64_t, 1>(index));
  };
  if (has_stretches(call.plan.walk, {0, 0, 1}))
    return for_each_stretch<3, 32 * lanes>(call.queue, call.plan.walk, in_tiles);
  for_each_element<3>(call.queue, call.plan.walk, [=](const auto& at) {
    using Atomic =
        sycl::atomic_ref<uint64_t, sycl::memory_order::relaxed, sycl::memory_scope::device,
                         sycl::access::address_space::global_space>;
    if (const uint64_t index = index_at(indices, kind, at[2]); index >= size)
      Atomic(*worst).fetch_max(index);
  });
}

/// `move`, where neighbours of 64 bytes share an index, or there is none.
void move_rows(const IndexingCall& call) {
  const IndexPlan& plan = call.plan;
  const auto body = [source = static_cast<const uint32_t*>(call.source), indices = call.indices,
                     target = static_cast<uint32_t*>(call.target), size = uint64_t(plan.size),
                     target_stride = plan.target_stride, source_stride = plan.source_stride,
                     kind = plan.index_kind](const auto& at, uint32_t count) SYCL_ESIMD_FUNCTION {
    const uint64_t index = indices ? index_at(indices, kind, at[2]) : 0;
    if (indices && index >= size)
      return;
    const uint32_t* const from = source + 16 * (at[1] + index * source_stride);
    uint32_t* const to = target + 16 * (at[0] + index * target_stride);
    uint32_t done = 0;
#pragma unroll 1
    for (; done + 4 <= count; done += 4)
      esimd::block_store(to + 16 * done, esimd::block_load<uint32_t, 64>(from + 16 * done));
#pragma unroll 1
    for (; done < count; done++)
      esimd::block_store(to + 16 * done, esimd::block_load<uint32_t, 16>(from + 16 * done));
  };
  for_each_stretch<3, 64>(call.queue, plan.walk, body);
}

/// `move`, where a row of indices picks from one line of 32-bit elements, which spans under 4 GiB.
void pick(const IndexingCall& call) {
  const IndexPlan& plan = call.plan;
  const auto body = [source = static_cast<const float*>(call.source), indices = call.indices,
                     target = call.target, last = uint32_t(plan.size - 1),
                     step = uint32_t(4 * plan.source_stride),
                     kind = plan.index_kind](const auto& at, uint32_t count) SYCL_ESIMD_FUNCTION {
#pragma unroll 1
    for (uint32_t done = 0; done < count; done += lanes) {
      const esimd::simd<uint32_t, lanes> low =
          indices_at(indices, kind, at[2] + done, count - done);
      const auto picked = esimd::gather<float, lanes>(source + at[1], esimd::min(low, last) * step);
      store_some(target, Kind::f32, at[0] + done, count - done, picked);
    }
  };
  for_each_stretch<3, 32 * lanes>(call.queue, plan.walk, body);
}

/// Moves one unit for each index, which moves on each tensor by its stride. With no indices it is a
/// copy, and with no source it stores the constant.
void move(const IndexingCall& call) {
  const IndexPlan& plan = call.plan;
  if (call.source && plan.unit == 64 && has_stretches(plan.walk, {1, 1, 0}))
    return move_rows(call);
  if (call.source && plan.unit == 4 && plan.target_stride == 0 &&
      plan.size * std::max<int64_t>(plan.source_stride, 1) < (1 << 29) &&
      has_stretches(plan.walk, {1, 0, 1}))
    return pick(call);
  const auto body = [source = call.source, indices = call.indices, target = call.target,
                     size = uint64_t(plan.size), constant = plan.constant,
                     target_stride = plan.target_stride, source_stride = plan.source_stride,
                     unit = plan.unit, kind = plan.kind,
                     index_kind = plan.index_kind](const auto& at) {
    const uint64_t index = indices ? index_at(indices, index_kind, at[2]) : 0;
    if (indices && index >= size)
      return;
    const int64_t to = at[0] + index * target_stride;
    if (source)
      move_unit(unit, target, to, source, at[1] + index * source_stride);
    else if (is_float(kind))
      store(target, kind, to, constant.real);
    else
      store(target, kind, to, constant.integer);
  };
  for_each_element<3>(call.queue, plan.walk, body);
}

/// Of equal indices only the last writes, as on torch's CPU.
void replace(const IndexingCall& call) {
  const IndexPlan& plan = call.plan;
  const auto body = [source = call.source, target = call.target,
                     pairs = static_cast<const uint64_t*>(call.indices), size = plan.size,
                     target_stride = plan.target_stride, source_stride = plan.source_stride,
                     length = plan.sorted_length, unit = plan.unit](const auto& at) {
    const uint64_t* const own = pairs + at[2];
    const int64_t place = *own >> 32;
    if (place < size && (at[3] + 1 == length || int64_t(own[1] >> 32) != place))
      move_unit(unit, target, at[0] + place * target_stride, source,
                at[1] + uint32_t(*own) * source_stride);
  };
  for_each_element<4>(call.queue, plan.walk, body);
}

struct Add {
  static constexpr bool tiled = true;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const { return a + b; }
  TCH_XPU_OPS_INLINE int64_t operator()(int64_t a, int64_t b) const { return uint64_t(a) + b; }
};

struct Fill {
  static constexpr bool tiled = true;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V element, V mask, V value) const {
    return select(mask == V(0), element, value);
  }
};

} // namespace tch_xpu::ops::indexing

using namespace tch_xpu::ops;

TCH_XPU_INDEXING(check_indices) {
  indexing::check(call);
  return tch_xpu::ok;
}

TCH_XPU_INDEXING(move_indexed) {
  indexing::move(call);
  return tch_xpu::ok;
}

TCH_XPU_INDEXING(replace_sorted) {
  indexing::replace(call);
  return tch_xpu::ok;
}

TCH_XPU_INDEXING(add_sorted) {
  return call.is_float() ? call.combine<float>(indexing::Add{})
                         : call.combine<int64_t>(indexing::Add{});
}

TCH_XPU_ELEMENTWISE(masked_fill) {
  return call.is_float() ? call.map<float, 3>(indexing::Fill{})
                         : call.map<int64_t, 3>(indexing::Fill{});
}
