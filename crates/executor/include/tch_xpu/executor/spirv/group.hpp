// SYCL's barriers, group algorithms and sub-group shuffles.
#pragma once

#include <tch_xpu/executor/spirv/atomic.hpp>
#include <tch_xpu/executor/spirv/ids.hpp>

namespace tch_xpu::executor {

/// The team of a SPIR-V scope, in which 3 is the sub-group. Its size is never 0: asking for it
/// shows the build that it matters.
TCH_XPU_INLINE Team team_of(int scope) {
  return scope == 3 && sub_group_size() != 0 ? Team::sub_group : Team::group;
}

template <class T> TCH_XPU_INLINE T& operand(const Slots& all, uint32_t index) {
  static_assert(sizeof(T) <= sizeof(Slot));
  return *reinterpret_cast<T*>(all.slots + index);
}

/// The `value` of the team's work-item number `source`. Only a shift may ask for one that it lacks.
template <class T>
TCH_XPU_INLINE T value_of(Team team, T value, size_t source, bool is_shift = false) {
  if constexpr (lanes<T> != 0) {
    return each<Lane<T>>([&](auto x) { return value_of(team, x, source, is_shift); }, value);
  } else {
    const Slots all = collective_slots(team);
    operand<T>(all, all.own) = value;
    barrier(team);
    if constexpr (checked)
      if (source >= all.size && !is_shift)
        checked_undefined("a shuffle or broadcast from a work-item that does not exist");
    if (source >= all.size)
      return checked && !std::is_same_v<T, bool> ? unspecified<T>() : value;
    if (team == Team::sub_group && worker().item.absent_lanes >> source & 1)
      return absent_lane(source, true), value;
    return operand<T>(all, source);
  }
}

/// A SPIR-V group operation: 0 reduces, 1 is an inclusive scan and 2 an exclusive one.
template <class T, class F> T combine(int scope, int operation, T value, Lane<T> identity, F f) {
  if constexpr (lanes<T> != 0) {
    return each<Lane<T>>([&](auto x) { return combine(scope, operation, x, identity, f); }, value);
  } else {
    const Slots all = collective_slots(team_of(scope));
    operand<T>(all, all.own) = value;
    if (barrier(team_of(scope)))
      for (uint32_t i = 1; i < all.size; i++)
        operand<T>(all, i) = f(operand<T>(all, i - 1), operand<T>(all, i));
    if (const uint64_t absent = scope == 3 ? worker().item.absent_lanes : 0)
      absent_lane(__builtin_ctzll(absent), false);
    if (operation == 2)
      return all.own ? operand<T>(all, all.own - 1) : identity;
    return operand<T>(all, operation == 0 ? all.size - 1 : all.own);
  }
}

} // namespace tch_xpu::executor

TCH_XPU_INLINE void __spirv_ControlBarrier(int scope, int, int semantics) {
  using namespace tch_xpu::executor;
  barrier(team_of(scope), fence_of(semantics));
}

// A sub-group's lanes run together on a GPU, so it is enough that they meet once.
TCH_XPU_INLINE void __spirv_ControlBarrierArriveINTEL(int scope, int, int semantics) {
  tch_xpu::executor::fence(tch_xpu::executor::fence_of(semantics));
  if (scope != 3)
    tch_xpu::executor::barrier_signal();
}
TCH_XPU_INLINE void __spirv_ControlBarrierWaitINTEL(int scope, int, int) {
  scope != 3 ? tch_xpu::executor::barrier_wait() : __spirv_ControlBarrier(3, 0, 0);
}

#define TCH_XPU_COMBINE(name, identity, result)                                                    \
  template <class V> TCH_XPU_INLINE V name(int scope, int operation, V value) {                    \
    using T = tch_xpu::executor::Lane<V>;                                                          \
    return tch_xpu::executor::combine(scope, operation, value, static_cast<T>(identity),           \
                                      [](T a, T b) { return static_cast<T>(result); });            \
  }

TCH_XPU_COMBINE(__spirv_GroupIAdd, 0, uint64_t(a) + uint64_t(b))
TCH_XPU_COMBINE(__spirv_GroupFAdd, 0, a + b)
TCH_XPU_COMBINE(__spirv_GroupIMulKHR, 1, uint64_t(a) * uint64_t(b))
TCH_XPU_COMBINE(__spirv_GroupFMulKHR, 1, (a * b))
TCH_XPU_COMBINE(__spirv_GroupSMin, std::numeric_limits<T>::max(), b < a ? b : a)
TCH_XPU_COMBINE(__spirv_GroupUMin, std::numeric_limits<T>::max(), b < a ? b : a)
TCH_XPU_COMBINE(__spirv_GroupFMin, __builtin_inff(), __builtin_elementwise_min(a, b))
TCH_XPU_COMBINE(__spirv_GroupSMax, std::numeric_limits<T>::min(), b > a ? b : a)
TCH_XPU_COMBINE(__spirv_GroupUMax, 0, b > a ? b : a)
TCH_XPU_COMBINE(__spirv_GroupFMax, -__builtin_inff(), __builtin_elementwise_max(a, b))
TCH_XPU_COMBINE(__spirv_GroupBitwiseAndKHR, -1, (a & b))
TCH_XPU_COMBINE(__spirv_GroupBitwiseOrKHR, 0, a | b)
TCH_XPU_COMBINE(__spirv_GroupBitwiseXorKHR, 0, a ^ b)
TCH_XPU_COMBINE(__spirv_GroupLogicalAndKHR, 1, (a && b))
TCH_XPU_COMBINE(__spirv_GroupLogicalOrKHR, 0, a || b)

#undef TCH_XPU_COMBINE

TCH_XPU_INLINE bool __spirv_GroupAll(int scope, bool value) {
  return __spirv_GroupLogicalAndKHR(scope, 0, value);
}
TCH_XPU_INLINE bool __spirv_GroupAny(int scope, bool value) {
  return __spirv_GroupLogicalOrKHR(scope, 0, value);
}

template <class T, class Id> TCH_XPU_INLINE T __spirv_GroupBroadcast(int scope, T value, Id id) {
  using namespace tch_xpu::executor;
  size_t source = lane(id, 0), stride = 1;
  for (int d = 1; d < lanes<Id>; d++) {
    stride *= worker().grid.local[d - 1];
    source += lane(id, d) * stride;
  }
  return value_of(team_of(scope), value, source);
}

/// A lane that is absent has no vote.
template <class = void> TCH_XPU_INLINE auto __spirv_GroupNonUniformBallot(int scope, bool value) {
  using namespace tch_xpu::executor;
  const Slots all = collective_slots(team_of(scope));
  operand<bool>(all, all.own) = value;
  barrier(team_of(scope));
  uint32_t votes = 0;
  for (uint32_t i = 0; i < all.size; i++)
    votes |= uint32_t{operand<char>(all, i) != 0} << i;
  return Vector<uint32_t, 4>{votes & ~uint32_t(worker().item.absent_lanes), 0, 0, 0};
}

template <class T> TCH_XPU_INLINE T __spirv_SubgroupShuffleINTEL(T value, uint32_t source) {
  return tch_xpu::executor::value_of(tch_xpu::executor::team_of(3), value, source);
}
template <class T> TCH_XPU_INLINE T __spirv_SubgroupShuffleXorINTEL(T value, uint32_t mask) {
  return __spirv_SubgroupShuffleINTEL(value, __spirv_SubgroupLocalInvocationId() ^ mask);
}
// SYCL passes one value as both operands of the shifts, which makes them rotations.
template <class T> TCH_XPU_INLINE T __spirv_SubgroupShuffleDownINTEL(T value, T, uint32_t delta) {
  const uint32_t source = (__spirv_SubgroupLocalInvocationId() + delta) % __spirv_SubgroupMaxSize();
  return tch_xpu::executor::value_of(tch_xpu::executor::team_of(3), value, source, true);
}
template <class T> TCH_XPU_INLINE T __spirv_SubgroupShuffleUpINTEL(T value, T, uint32_t delta) {
  return __spirv_SubgroupShuffleDownINTEL(value, value, -delta);
}

// The same from 2026.2. SPIR-V leaves a shift past the end undefined.
template <class T> TCH_XPU_INLINE T __spirv_GroupNonUniformShuffle(int, T value, uint32_t source) {
  return __spirv_SubgroupShuffleINTEL(value, source);
}
template <class T> TCH_XPU_INLINE T __spirv_GroupNonUniformShuffleXor(int, T value, uint32_t mask) {
  return __spirv_SubgroupShuffleXorINTEL(value, mask);
}
template <class T> TCH_XPU_INLINE T __spirv_GroupNonUniformShuffleDown(int, T value, uint32_t by) {
  return __spirv_SubgroupShuffleDownINTEL(value, value, by);
}
template <class T> TCH_XPU_INLINE T __spirv_GroupNonUniformShuffleUp(int, T value, uint32_t by) {
  return __spirv_SubgroupShuffleUpINTEL(value, value, by);
}

/// `async_work_group_copy`: the first work-item copies, and the wait is a barrier.
template <class To, class From, class Event>
TCH_XPU_INLINE Event __spirv_GroupAsyncCopy(int, To* to, From* from, size_t count, size_t stride,
                                            Event event) {
  const bool gathers = tch_xpu::executor::in_slm(to);
  if (tch_xpu::executor::worker().item.linear == 0)
    for (size_t i = 0; i < count; i++)
      to[gathers ? i : i * stride] = from[gathers ? i * stride : i];
  return event;
}
template <class Events> TCH_XPU_INLINE void __spirv_GroupWaitEvents(int scope, int, Events) {
  tch_xpu::executor::barrier(tch_xpu::executor::team_of(scope));
}

template <class P> TCH_XPU_INLINE void __spirv_ocl_prefetch(P*, size_t) {}
