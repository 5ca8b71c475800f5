// Checked mode's entry points: for intrinsics, for instrumented code, and for the library's caller.
#pragma once

#include <tch_xpu/executor/runtime/check/session.hpp>

namespace tch_xpu::executor {
namespace {

thread_local const Strides* next_strides = nullptr;
thread_local Plan* plan = nullptr;
/// The verdict on the atomic that has just been loaded.
bool atomic_is_permitted = false;

/// An access that is partly outside takes place byte by byte where it may.
template <class F> void each_permitted(const char* address, size_t bytes, Access access, F action) {
  // It has been reported as a whole.
  const uint32_t allowed = std::exchange(checker().reports.options.allowed, ~0u);
  for (size_t i = 0; i < bytes; i++)
    if (checker().permits(address + i, 1, access))
      action(i);
  checker().reports.options.allowed = allowed;
}

TCH_XPU_INLINE void follow(const char* address, size_t bytes, Access access) {
  Session& session = *Session::current;
  const Scheduler& s = *session.reports.scheduler;
  const bool writes = access == Access::write;
  if (s.is_private(address) ? writes && s.running->stack.hits_a_frame(address, bytes)
                            : !session.global.passes_at_once(address, bytes, writes))
    session.judge(address, bytes, access);
}

/// It stands apart, so that the quick ways do not save the registers that it needs. As a
/// tail call it has their frames, and so names the site for them.
template <size_t Bytes, Access Kind> __attribute__((noinline)) void follow(const char* address) {
  follow(address, Bytes, Kind);
}

TCH_XPU_INLINE void count(const void* address, size_t bytes, Access access) {
  if (Profile* profile = Profile::current) [[unlikely]]
    profile->note_access(address, bytes, access);
}

__attribute__((noinline)) void count_and_follow(const char* address, size_t bytes, Access access) {
  count(address, bytes, access);
  follow(address, bytes, access);
}

__attribute__((noinline)) void follow_misaligned(const char* address, size_t bytes, Access access) {
  if (!Scheduler::current->is_private(address))
    checker().check_alignment(address, std::min<size_t>(bytes, 8));
  if (Trial::current)
    Trial::give_up();
  count_and_follow(address, bytes, access);
}

/// An access through a pointer, which the kernel makes itself once this returns. `Bytes` is 0 if
/// the size varies.
template <Access Kind, size_t Bytes = 0>
TCH_XPU_INLINE void announce(const char* address, size_t bytes = Bytes) {
  // A hook has a size only if the access promises to be so aligned. That is all that is left of the
  // type of a vector that is copied whole.
  if constexpr (Bytes >= 4)
    if (reinterpret_cast<uintptr_t>(address) % std::min<size_t>(Bytes, 8)) [[unlikely]]
      return follow_misaligned(address, Bytes, Kind);
  if (const Trial* trial = Trial::current)
    return Kind == Access::write ? trial->write(address, bytes) : trial->read(address, bytes);
  if (Profile::current) [[unlikely]]
    return count_and_follow(address, bytes, Kind);
  if constexpr (Bytes == 0)
    follow(address, bytes, Kind);
  else if (!Session::current->global.passes_again(address, Bytes, Kind == Access::write))
    follow<Bytes, Kind>(address);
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
      !Session::current->global.passes_at_once(address, sizeof(T), writes))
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
  count(address, bytes, Access::read);
  if (!moved_any_lane<uint32_t, uint16_t, uint64_t, uint8_t>(to, address, bytes, alignment, false))
    judge_load(to, address, bytes, alignment);
}

void checked_store(void* address, const void* from, size_t bytes, size_t alignment) {
  if (Trial::current)
    return try_move(address, from, bytes, alignment, Access::write);
  count(address, bytes, Access::write);
  if (!moved_any_lane<uint32_t, uint16_t, uint64_t, uint8_t>(address, from, bytes, alignment, true))
    judge_store(address, from, bytes, alignment);
}

void checked_atomic_load(void* to, const void* address, size_t bytes, Atomic use) {
  const Access access = use == Atomic::reads      ? Access::atomic_read
                        : use == Atomic::replaces ? Access::atomic_write
                                                  : Access::atomic_update;
  checker().check_alignment(address, bytes);
  count(address, bytes, access);
  std::memset(to, 0, bytes);
  if ((atomic_is_permitted = checker().permits(static_cast<const char*>(address), bytes, access)))
    std::memcpy(to, address, bytes);
}

void checked_atomic_store(void* address, const void* from, size_t bytes) {
  if (atomic_is_permitted)
    std::memcpy(address, from, bytes);
}

uint8_t checked_surface(const Surface& s, int x, uint32_t element_bytes) {
  constexpr uint32_t limit = 1 << 24;
  const auto require = [&](bool holds, const char* format, int64_t found) {
    if (!holds)
      checker().reports.report(FaultKind::surface, checker().place_of(s.base), format, found);
  };
  checked_feature(Feature::block_2d);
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
  checker().reports.report_damage(FaultKind::region,
                                  "a region ends at byte %zu of a simd object of %zu", end, size);
}

void checked_ignored_region() {
  checker().reports.report(
      FaultKind::region, {},
      "Intel's headers ignore the offset and stride of a select that is as large as "
      "its parent, on a GPU too");
}

void checked_undefined(const char* what) {
  checker().reports.report(FaultKind::undefined, {},
                           "%s, for which a GPU and the executor give different results", what);
}

void checked_feature(Feature feature) {
  if (!Session::current->hardware.has(feature))
    checker().hardware.report_lack(feature, checker().reports);
}

void checked_product(uint32_t columns, uint32_t multiply_adds) {
  if (Profile* profile = Profile::current)
    profile->note_product(multiply_adds);
  checked_feature(columns == 8 ? Feature::dpas_8 : Feature::dpas_16);
}

void checked_message(bool begins) {
  if (Profile* profile = Profile::current)
    profile->set_joining(begins);
}

void checked_slm() {
  const size_t bytes = Scheduler::current->item.slm_top + Scheduler::current->slm_apart;
  if (!Session::current->hardware.fits(bytes))
    checker().hardware.report_slm(bytes, checker().reports);
}

void checked_fence(Fence fence) {
  if (!Trial::current)
    checker().order.fence(Scheduler::current->item.linear, fence);
}

uint32_t shuffled_item(uint32_t position) {
  const Scheduler& s = *Scheduler::current;
  return permuted(position, s.grid.group_size,
                  checker().reports.choice.seed + ~s.group_linear * 0x10001);
}

bool follows_items() { return !Trial::current; }
void checked_item(size_t linear) { Session::current->begin_item(linear); }

void note_allocation(const void* start, size_t bytes) { Allocations::instance().add(start, bytes); }
void note_release(const void* start) { Allocations::instance().remove(start); }

size_t permitted_of_copy(size_t to, size_t from, size_t bytes) {
  for (const auto& [address, access] : {std::pair(from, Access::read), {to, Access::write}})
    if (Session::open && address && bytes)
      bytes = Session::open->permitted_of_copy(reinterpret_cast<char*>(address), bytes, access);
  return bytes;
}

void note_wait() {
  if (Session::open)
    Session::open->note_wait();
}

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

/// As the compiler lays them out. A type's name follows two numbers of 16 bits.
struct SourceLocation {
  const char* file;
  uint32_t line, column;
};
struct ArrayCheck {
  SourceLocation place;
  const char *array_type, *index_type;
};
struct PointerCheck {
  SourceLocation place;
  const char* type;
  uint8_t alignment_shift;
};

TCH_XPU_RUNTIME void __ubsan_handle_out_of_bounds(const ArrayCheck* check, uint64_t index) {
  checker().reports.report_damage(FaultKind::private_outside,
                                  "the index %d is outside an array of type %s", index,
                                  check->array_type + 4);
}
TCH_XPU_RUNTIME void __ubsan_handle_local_out_of_bounds() {
  checker().reports.report_damage(FaultKind::private_outside,
                                  "an access reaches outside a private array");
}
/// A message needs the alignment of its unit, which the GPU's compiler takes from the type.
TCH_XPU_RUNTIME void __ubsan_handle_type_mismatch_v1(const PointerCheck* check,
                                                     const char* address) {
  const size_t alignment = size_t{1} << std::min<int>(check->alignment_shift, 3);
  if (reinterpret_cast<uintptr_t>(address) % alignment && !Scheduler::current->is_private(address))
    checker().check_alignment(address, alignment);
}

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

/// Gives the plan of that check, which must last until its end.
__attribute__((visibility("default"))) void tch_xpu_check_plan_v1(Plan* given) noexcept {
  plan = given;
}

/// Checks the kernels that the calling thread submits from now on. Nothing may be using the
/// tensors: outputs are filled with blanks. Returns 0 if memory is short.
__attribute__((visibility("default"))) int
tch_xpu_check_begin_v1(const TensorInfo* tensors, size_t count, CheckOptions options) noexcept {
  const Strides* const strides = std::exchange(next_strides, nullptr);
  try {
    Plan none{};
    Session::open =
        std::make_shared<Session>(std::span(tensors, count), strides, options, plan ? *plan : none);
    return 1;
  } catch (const std::bad_alloc&) {
    plan = nullptr;
    return 0;
  }
}

/// Ends that, once their queue is idle. Gives the first fault.
__attribute__((visibility("default"))) void tch_xpu_check_end_v1(Fault* fault) noexcept {
  static thread_local std::vector<Finding> findings;
  Plan none{}, &own = plan ? *std::exchange(plan, nullptr) : none;
  findings = std::exchange(Session::open, nullptr)->finish(own);
  own.findings = findings.data(), own.finding_count = findings.size();
  *fault = findings.empty() ? Fault{} : findings[0].first;
}
}

} // namespace tch_xpu::executor
