// Checked mode's entry points: for intrinsics, for instrumented code, and for the library's caller.
#pragma once

#include <tch_xpu/executor/runtime/checker.hpp>

namespace tch_xpu::executor {
namespace {

thread_local const Strides* next_strides = nullptr;

/// An access that is partly outside, and allowed to be, takes place byte by byte where it may.
template <class F> void each_permitted(const char* address, size_t bytes, Access access, F action) {
  for (size_t i = 0; i < bytes; i++)
    if (checker().permits(address + i, 1, access))
      action(i);
}

__attribute__((noinline)) void judge(const char* address, size_t bytes, Access access) {
  if (!checker().permits(address, bytes, access) && access == Access::write)
    fail("a faulty write through a pointer cannot be left out, even if its kind is allowed");
}

TCH_XPU_INLINE void follow(const char* address, size_t bytes, Access access) {
  Session& session = *Session::current;
  if (!session.passes_at_once(address, bytes, access == Access::write) &&
      !session.reports.scheduler->is_private(address))
    judge(address, bytes, access);
}

/// It stands apart, so that a trial does not save the registers that it needs.
template <size_t Bytes, Access Kind> __attribute__((noinline)) void follow(const char* address) {
  follow(address, Bytes, Kind);
}

/// An access through a pointer, which the kernel makes itself once this returns. `Bytes` is 0 if
/// the size varies.
template <Access Kind, size_t Bytes = 0>
TCH_XPU_INLINE void announce(const char* address, size_t bytes = Bytes) {
  if (const Trial* trial = Trial::current)
    return Kind == Access::write ? trial->write(address, bytes) : trial->read(address, bytes);
  Bytes ? follow<Bytes, Kind>(address) : follow(address, bytes, Kind);
}

/// Does an intrinsic's access in a trial.
void try_move(void* to, const void* from, size_t bytes, size_t alignment, Access access) {
  const char* address = static_cast<const char*>(access == Access::write ? to : from);
  if (reinterpret_cast<uintptr_t>(address) & (alignment - 1))
    Trial::give_up();
  access == Access::write ? Trial::current->write(address, bytes)
                          : Trial::current->read(address, bytes);
  std::memmove(to, from, bytes);
}

/// Does a lane's access of one `T`, if that is plainly right.
template <class T>
TCH_XPU_INLINE bool moved_lane(void* to, const void* from, size_t bytes, bool writes) {
  const char* address = static_cast<const char*>(writes ? to : from);
  if (bytes != sizeof(T) || reinterpret_cast<uintptr_t>(address) % sizeof(T) != 0 ||
      !checker().passes_at_once(address, sizeof(T), writes))
    return false;
  std::memcpy(to, from, sizeof(T));
  return true;
}

template <class... Ts>
TCH_XPU_INLINE bool moved_any_lane(void* to, const void* from, size_t bytes, size_t alignment,
                                   bool writes) {
  return alignment <= bytes && (moved_lane<Ts>(to, from, bytes, writes) || ...);
}

__attribute__((noinline)) void judge_load(void* to, const void* address, size_t bytes,
                                          size_t alignment) {
  const char* from = static_cast<const char*>(address);
  checker().check_alignment(from, alignment);
  if (checker().permits(from, bytes, Access::read)) {
    std::memmove(to, from, bytes);
  } else {
    char* copy = static_cast<char*>(std::memset(to, 0, bytes));
    each_permitted(from, bytes, Access::read, [&](size_t i) { copy[i] = from[i]; });
  }
}

__attribute__((noinline)) void judge_store(void* address, const void* from, size_t bytes,
                                           size_t alignment) {
  char* to = static_cast<char*>(address);
  checker().check_alignment(to, alignment);
  if (checker().permits(to, bytes, Access::write, from))
    std::memmove(to, from, bytes);
  else
    each_permitted(to, bytes, Access::write,
                   [&](size_t i) { to[i] = static_cast<const char*>(from)[i]; });
}

} // namespace

void checked_load(void* to, const void* address, size_t bytes, size_t alignment) {
  if (Trial::current)
    return try_move(to, address, bytes, alignment, Access::read);
  if (!moved_any_lane<uint32_t, uint16_t, uint64_t, uint8_t>(to, address, bytes, alignment, false))
    judge_load(to, address, bytes, alignment);
}

void checked_store(void* address, const void* from, size_t bytes, size_t alignment) {
  if (Trial::current)
    return try_move(address, from, bytes, alignment, Access::write);
  if (!moved_any_lane<uint32_t, uint16_t, uint64_t, uint8_t>(address, from, bytes, alignment, true))
    judge_store(address, from, bytes, alignment);
}

void checked_atomic_load(void* to, const void* address, size_t bytes, bool writes) {
  checker().check_alignment(address, bytes);
  std::memset(to, 0, bytes);
  if (checker().permits(static_cast<const char*>(address), bytes,
                        writes ? Access::atomic_write : Access::atomic_read))
    std::memcpy(to, address, bytes);
}

void checked_atomic_store(void* address, const void* from, size_t bytes) {
  if (checker().permits(static_cast<const char*>(address), bytes, Access::atomic_write))
    std::memcpy(address, from, bytes);
}

uint8_t checked_surface(const Surface& s, int x, uint32_t element_bytes) {
  constexpr uint32_t limit = 1 << 24;
  const auto require = [&](bool holds, const char* format, int64_t found) {
    if (!holds)
      checker().reports.report(FaultKind::surface, s.base, format, static_cast<long long>(found));
  };
  const auto misalignment = reinterpret_cast<uintptr_t>(s.base) % 64;
  require(misalignment == 0,
          "a 2-D surface must start at a multiple of 64 bytes, not %lld past one", misalignment);
  require(s.width_bytes >= 64 && s.width_bytes <= limit &&
              s.width_bytes % std::max(4u, element_bytes) == 0,
          "a 2-D surface's width must be 64 to 2^24 bytes, a multiple of 4 and of its element, "
          "not %lld",
          s.width_bytes);
  require(s.height >= 1 && s.height <= limit, "a 2-D surface must have 1 to 2^24 rows, not %lld",
          s.height);
  require(s.pitch >= s.width_bytes && s.pitch <= limit && s.pitch % 16 == 0,
          "a 2-D surface's pitch must be from its width to 2^24 bytes and a multiple of 16, "
          "not %lld",
          s.pitch);
  require(int64_t{x} * element_bytes % 4 == 0,
          "a 2-D block must start at a multiple of 4 bytes in its row, not at element %lld", x);
  return checker().reports.options.poison ? 0xff : 0;
}

void checked_region(size_t end, size_t size) {
  checker().reports.report(FaultKind::region, nullptr,
                           "a region ends at byte %zu of a simd object of %zu", end, size);
}

void checked_ignored_region() {
  checker().reports.report(
      FaultKind::region, nullptr,
      "Intel's headers ignore the offset and stride of a select that is as large as "
      "its parent, on a GPU too");
}

void checked_undefined(const char* what) {
  checker().reports.report(FaultKind::undefined, nullptr,
                           "%s, for which a GPU and the executor give different results", what);
}

bool follows_items() { return !Trial::current; }
void checked_item(size_t linear) { checker().begin_tick(linear); }

void note_allocation(const void* start, size_t bytes) { Allocations::instance().add(start, bytes); }
void note_release(const void* start) { Allocations::instance().remove(start); }

// AddressSanitizer's instrumentation calls these before each load and store of kernel code. Nothing
// of its runtime is used.
extern "C" {

#define TCH_XPU_HOOKS(size)                                                                        \
  TCH_XPU_RUNTIME void __asan_load##size(const char* p) { announce<Access::read, size>(p); }       \
  TCH_XPU_RUNTIME void __asan_store##size(const char* p) { announce<Access::write, size>(p); }
TCH_XPU_HOOKS(1)
TCH_XPU_HOOKS(2)
TCH_XPU_HOOKS(4)
TCH_XPU_HOOKS(8)
TCH_XPU_HOOKS(16)
#undef TCH_XPU_HOOKS

TCH_XPU_RUNTIME void __asan_loadN(const char* p, size_t size) { announce<Access::read>(p, size); }
TCH_XPU_RUNTIME void __asan_storeN(const char* p, size_t size) { announce<Access::write>(p, size); }
TCH_XPU_RUNTIME void __asan_handle_no_return() {}

// UndefinedBehaviorSanitizer's calls these.
TCH_XPU_RUNTIME void __ubsan_handle_shift_out_of_bounds() {
  checked_undefined("a shift by a negative count, or by the width of its type or more");
}
TCH_XPU_RUNTIME void __ubsan_handle_float_cast_overflow() { checked_undefined(float_outside); }

TCH_XPU_RUNTIME void* __asan_memmove(char* to, const char* from, size_t size) {
  announce<Access::read>(from, size);
  announce<Access::write>(to, size);
  return std::memmove(to, from, size);
}
TCH_XPU_RUNTIME void* __asan_memcpy(char* to, const char* from, size_t size) {
  return __asan_memmove(to, from, size);
}
TCH_XPU_RUNTIME void* __asan_memset(char* to, int value, size_t size) {
  announce<Access::write>(to, size);
  return std::memset(to, value, size);
}

/// Gives the strides of each tensor of the calling thread's next `tch_xpu_check_begin_v1`.
__attribute__((visibility("default"))) void
tch_xpu_check_strides_v1(const Strides* strides) noexcept {
  next_strides = strides;
}

/// Checks the kernels that the calling thread submits from now on. Nothing may be using the
/// tensors: outputs are filled with blanks. Returns 0 if memory is short.
__attribute__((visibility("default"))) int
tch_xpu_check_begin_v1(const TensorInfo* tensors, size_t count, CheckOptions options) noexcept {
  const Strides* const strides = std::exchange(next_strides, nullptr);
  try {
    Session::open = std::make_shared<Session>(tensors, strides, count, options);
    return 1;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

/// Ends that, once their queue is idle.
__attribute__((visibility("default"))) void tch_xpu_check_end_v1(Fault* fault) noexcept {
  const auto session = std::exchange(Session::open, nullptr);
  *fault = session ? session->finish() : Fault{};
}
}

} // namespace tch_xpu::executor
