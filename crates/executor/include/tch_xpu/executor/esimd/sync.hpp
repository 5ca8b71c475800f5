// Barriers, fences and the allocation of SLM.
#pragma once

#include <tch_xpu/executor/access.hpp>

namespace tch_xpu::executor::intrinsics {

/// Claims the SLM from offset 0 on.
TCH_XPU_INLINE void __esimd_slm_init(uint32_t bytes) {
  if (const uint32_t taken = worker().item.slm_top; bytes > taken)
    allocate_slm(bytes - taken, 1);
}

/// The GPU's compiler packs these, whatever that does to their alignment.
TCH_XPU_INLINE uint32_t __esimd_slm_alloc(uint32_t bytes) { return allocate_slm(bytes, 1); }
TCH_XPU_INLINE void __esimd_slm_free(uint32_t offset) { worker().item.slm_top = offset; }

TCH_XPU_INLINE void __esimd_barrier() { barrier(Team::group, no_fence); }

template <class Action> TCH_XPU_INLINE void __esimd_sbarrier(Action action) {
  action == Action::signal ? barrier_signal() : barrier_wait();
}

TCH_XPU_INLINE void __esimd_nbarrier_init(uint8_t count) { worker().item.named_barriers = count; }

/// Barrier 0 is the work-group's own, so the first to be handed out is 1.
TCH_XPU_INLINE uint8_t __esimd_named_barrier_allocate(uint8_t count) {
  uint32_t& used = worker().item.named_barriers;
  return std::exchange(used, used + count) + 1;
}

/// `role` is 0 for a producer and consumer, 1 for a producer and 2 for a consumer.
TCH_XPU_INLINE void __esimd_nbarrier_arrive(uint8_t id, uint8_t role, uint8_t producers,
                                            uint8_t consumers) {
  named_signal(id, role != 2, role != 1, producers, consumers);
}

TCH_XPU_INLINE void __esimd_nbarrier(uint8_t signals, uint8_t id, uint8_t count) {
  signals & 1 ? named_signal(id, true, true, count, count) : named_wait(id);
}

/// `fence_mask::local_barrier` makes it a fence for SLM alone, as in `barrier()`.
TCH_XPU_INLINE void __esimd_fence(uint8_t mask) {
  executor::fence(mask & 0x20 ? local_fence : global_fence);
}

/// `memory_kind::local` is 3.
template <auto Kind, auto, auto, int N> TCH_XPU_INLINE void __esimd_lsc_fence(Mask<N>) {
  executor::fence(static_cast<int>(Kind) == 3 ? local_fence : global_fence);
}

/// Waits for a register's pending load; here none is ever pending.
TCH_XPU_INLINE void __esimd_wait(uint16_t) {}

} // namespace tch_xpu::executor::intrinsics
