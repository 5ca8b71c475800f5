// Every access of an intrinsic to global memory or SLM goes through here.
#pragma once

#include <tch_xpu/executor/lanes.hpp>

namespace tch_xpu::executor {

/// A global address is a 64-bit integer, and an SLM offset a 32-bit one.
TCH_XPU_INLINE char* address_of(uint64_t address) { return reinterpret_cast<char*>(address); }
TCH_XPU_INLINE char* address_of(uint32_t offset) {
  if constexpr (checked)
    return worker().slm + static_cast<int32_t>(offset);
  else
    return worker().slm + offset % slm_window;
}

TCH_XPU_INLINE void load(void* to, const void* address, size_t bytes, size_t alignment) {
  if constexpr (checked)
    checked_load(to, address, bytes, alignment);
  else
    __builtin_memcpy(to, address, bytes);
}

TCH_XPU_INLINE void store(void* address, const void* from, size_t bytes, size_t alignment) {
  if constexpr (checked)
    checked_store(address, from, bytes, alignment);
  else
    __builtin_memcpy(address, from, bytes);
}

/// While it lasts, the accesses are the lanes or the rows of one message.
struct OneMessage {
  TCH_XPU_INLINE OneMessage() { mark(true); }
  TCH_XPU_INLINE ~OneMessage() { mark(false); }

private:
  static TCH_XPU_INLINE void mark([[maybe_unused]] bool begins) {
    if constexpr (checked)
      checked_message(begins);
  }
};

template <class T, int N>
TCH_XPU_INLINE Vector<T, N> load_block(const void* address, size_t alignment) {
  if constexpr (checked) {
    [[clang::uninitialized]] T copy[N];
    checked_load(copy, address, sizeof copy, alignment);
    return read_lanes<T, N>(copy);
  } else {
    return read_lanes<T, N>(address);
  }
}

template <class V> TCH_XPU_INLINE void store_block(void* address, const V& v, size_t alignment) {
  if constexpr (checked)
    checked_store(address, &v, lanes<V> * sizeof(Lane<V>), alignment);
  else
    write_lanes(address, v);
}

/// What a GPU leaves in lanes that it does not load. All ones are a NaN in every format.
template <class V> TCH_XPU_INLINE V unspecified() {
  V value;
  __builtin_memset(&value, checked ? 0xff : 0, sizeof value);
  return value;
}

/// A group runs on one thread, and groups meet only in atomics, which order all memory here.
TCH_XPU_INLINE void fence([[maybe_unused]] Fence memories) {
  if constexpr (checked)
    checked_fence(memories);
  __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

TCH_XPU_INLINE void use([[maybe_unused]] Feature feature) {
  if constexpr (checked)
    checked_feature(feature);
}

template <class T> TCH_XPU_INLINE T atomic_read(const void* address) {
  Unsigned<sizeof(T)> value;
  poll();
  if constexpr (checked)
    checked_atomic_load(&value, address, sizeof value, Atomic::reads);
  else
    value = __atomic_load_n(static_cast<const decltype(value)*>(address), __ATOMIC_SEQ_CST);
  return bits<T>(value);
}

/// Replaces the `T` at `address` with `update` of it, at one stroke, and returns the old one.
template <class T, class F>
TCH_XPU_INLINE T atomic_update(void* address, F update, [[maybe_unused]] bool replaces = false) {
  using Raw = Unsigned<sizeof(T)>;
  Raw old, next;
  if constexpr (checked) {
    checked_atomic_load(&old, address, sizeof old, replaces ? Atomic::replaces : Atomic::updates);
    next = bits<Raw>(static_cast<T>(update(bits<T>(old))));
    checked_atomic_store(address, &next, sizeof next);
  } else {
    Raw* raw = static_cast<Raw*>(address);
    old = __atomic_load_n(raw, __ATOMIC_RELAXED);
    do
      next = bits<Raw>(static_cast<T>(update(bits<T>(old))));
    while (!__atomic_compare_exchange_n(raw, &old, next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  }
  // An update that changes nothing may be one turn of a spin lock.
  if (old == next)
    poll();
  return bits<T>(old);
}

/// Sets aside SLM. Every work-item of a group does so in the same order, for the same offsets.
TCH_XPU_INLINE uint32_t allocate_slm(size_t bytes, size_t alignment) {
  Worker& w = worker();
  const size_t start = (w.item.slm_top + alignment - 1) / alignment * alignment;
  if (start + bytes > max_slm_bytes)
    fail("the work-group asks for more than 128 KiB of shared local memory");
  w.item.slm_top = static_cast<uint32_t>(start + bytes);
  if constexpr (checked)
    checked_slm();
  return static_cast<uint32_t>(start);
}

} // namespace tch_xpu::executor
