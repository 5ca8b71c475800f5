// What kernels, dispatchers and the executor's runtime share. Plain C++: it names nothing of SYCL.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __SYCL_DEVICE_ONLY__
#define TCH_XPU_RUNTIME                                                                            \
  __attribute__((sycl_device, sycl_explicit_simd, visibility("hidden"), nothrow))
#define TCH_XPU_ENTRY __attribute__((sycl_device, visibility("hidden")))
#else
#define TCH_XPU_ENTRY TCH_XPU_RUNTIME
#define TCH_XPU_RUNTIME __attribute__((visibility("hidden")))
#endif

// Without debug information of its own, inlined code takes the source line of its caller.
#define TCH_XPU_INLINE inline __attribute__((always_inline, nodebug))

namespace tch_xpu::executor {

#ifdef TCH_XPU_CHECKED
inline constexpr bool checked = true;
#else
inline constexpr bool checked = false;
#endif

/// The most work-items in a work-group, as on Intel's GPUs.
inline constexpr uint32_t max_group_size = 1024;
/// The most shared local memory (SLM) that a work-group may have, as on Xe2.
inline constexpr uint32_t max_slm_bytes = 128 << 10;
/// SLM offsets wrap here, so that a stray one cannot reach other memory.
inline constexpr uint32_t slm_window = 1 << 20;

/// The most bytes that a kernel in lockstep may capture.
inline constexpr size_t max_lockstep_captures = 1024;
/// An address without memory, to which such a kernel writes instead of dividing by zero. A division
/// that overflows takes the next `int`.
inline constexpr uintptr_t division_trap = -uintptr_t{64};

/// The index space of a launch. Dimension 0 varies fastest: the reverse of SYCL's order.
struct Grid {
  int dimensions = 1;
  /// False for a plain range, whose work-items are each a group of their own.
  bool has_groups = false;
  /// Whether each work-item is a thread of the GPU, and not a lane of one.
  bool is_esimd = false;
  size_t global[3] = {1, 1, 1};
  size_t local[3] = {1, 1, 1};
  size_t groups[3] = {1, 1, 1};
  size_t offset[3] = {0, 0, 0};
  uint32_t group_size = 1;
  uint32_t sub_group_size = 16;
};

/// The running work-item, which is saved and restored with its fiber.
struct Item {
  uint32_t linear;
  uint32_t local[3];
  /// The end of the SLM that this work-item has set aside.
  uint32_t slm_top;
  uint32_t named_barriers;
  /// A bit for each lane that its sub-group's last barrier went on without.
  uint64_t absent_lanes;
};

/// One thread's share of a launch.
struct Worker {
  Grid grid;
  /// The kernel's function object, with its accessors bound.
  const void* functor;
  char* slm;
  /// The SLM taken by local accessors and by the scratch memory, which is the last of it.
  uint32_t slm_reserved, slm_scratch;
  /// Whether the image has `ESIMD_PRIVATE` variables.
  bool has_item_variables;
  /// Whether checked mode chooses the order of a group's work-items.
  bool is_shuffled;
  size_t group[3];
  /// The running group, and the end of the run of groups that this thread has claimed.
  size_t group_linear, group_end;
  uint32_t next_item;
  /// The group has state in the scheduler, which must therefore see it end.
  bool scheduled;
  Item item;
};

/// Derives `worker.group` from `worker.group_linear`.
template <int Dimensions> TCH_XPU_INLINE void locate_group(Worker& worker) {
  size_t rest = worker.group_linear;
  for (int d = 0; d + 1 < Dimensions; d++) {
    worker.group[d] = rest % worker.grid.groups[d];
    rest /= worker.grid.groups[d];
  }
  worker.group[Dimensions - 1] = rest;
}

/// As in `header.rs`.
constexpr uint64_t hash(uint64_t seed, const char* text) {
  for (; *text; text++)
    seed = (seed ^ static_cast<unsigned char>(*text)) * 0x100000001b3 + 1;
  return seed >> 1;
}

/// Names a specialization constant alike in both passes.
template <auto& Constant> constexpr uint64_t constant_key() { return hash(0, __PRETTY_FUNCTION__); }

/// Names a kernel's entry point, which the kernel pass defines and the dispatcher pass calls.
template <uint64_t Id> struct Entry {
  friend TCH_XPU_ENTRY void enter(Entry);
};

/// The work-items that take part in a barrier or a collective.
enum class Team : uint8_t { group, sub_group };

/// The memories in which a fence completes a work-item's accesses.
enum Fence : uint8_t { no_fence, local_fence, global_fence, full_fence };

/// What only some GPUs have, by its number in `feature.rs`.
enum class Feature : uint8_t { block_2d = 1, dpas_8, dpas_16, dpasw = 5 };

/// What an atomic does with the value that it finds.
enum class Atomic : uint8_t { reads, replaces, updates };

/// One work-item's operand of a collective.
struct alignas(16) Slot {
  char bytes[16];
};

/// The operands of a collective, in the order of the team's work-items.
struct Slots {
  Slot* slots;
  uint32_t size, own;
};

/// A 2-D surface, with its extents decoded.
struct Surface {
  char* base;
  uint32_t width_bytes, height, pitch;
};

/// The calling thread's worker.
TCH_XPU_RUNTIME __attribute__((const)) Worker& worker();
/// Kernels reach the size through this, which tells the build that they care about it.
TCH_XPU_RUNTIME __attribute__((const)) uint32_t sub_group_size();
/// Abandons the launch, which ends in an exception with this text.
[[noreturn]] TCH_XPU_RUNTIME void fail(const char* reason);
/// Lets the group's other work-items run now and then, in case the caller spins on one of them.
TCH_XPU_RUNTIME void poll();

/// Waits for the team. Returns true in the work-item that came last, before any other goes on.
TCH_XPU_RUNTIME bool barrier(Team team, Fence fence = full_fence);
TCH_XPU_RUNTIME void barrier_signal();
TCH_XPU_RUNTIME void barrier_wait();
TCH_XPU_RUNTIME void named_signal(uint32_t id, bool produces, bool consumes, uint32_t producers,
                                  uint32_t consumers);
TCH_XPU_RUNTIME void named_wait(uint32_t id);
/// Where the team leaves its operands before its next barrier; they last until the one after.
TCH_XPU_RUNTIME Slots collective_slots(Team team);
/// Exchanges `bytes` bytes with the other work-item of a fused pair: `both` gets the even one's
/// and then the odd one's.
TCH_XPU_RUNTIME void share_with_pair(void* both, const void* own, uint32_t bytes);
/// The SLM of a variable with work-group scope, whose address is `key`.
TCH_XPU_RUNTIME void* group_variable(const void* key, size_t bytes, size_t alignment);
/// Gives the `ESIMD_PRIVATE` variables their first values.
TCH_XPU_RUNTIME void reset_item_variables();
/// Copies the specialization constant with this key, if the launch has set it.
TCH_XPU_RUNTIME void read_constant(void* to, uint64_t key);
/// Fails the launch for a shuffle from this lane, or for an operation that needs it.
TCH_XPU_RUNTIME void absent_lane(uint32_t lane, bool is_shuffle);
/// A number that no other work-group of this thread has had.
TCH_XPU_RUNTIME uint64_t group_serial();
TCH_XPU_RUNTIME uint64_t clock_ticks();
/// Sends the further kernels of this thread's dispatcher through its queue.
TCH_XPU_RUNTIME void stop_direct_launches();

// Two calls that the optimizer has made one would have one source line.
#define TCH_XPU_HOOK TCH_XPU_RUNTIME __attribute__((nomerge))

// Checked mode performs these accesses itself, so that it can leave out a faulty one.
TCH_XPU_HOOK void checked_load(void* to, const void* address, size_t bytes, size_t alignment);
TCH_XPU_HOOK void checked_store(void* address, const void* from, size_t bytes, size_t alignment);
/// An atomic reads and writes the location through these. Checked mode has one thread, so nothing
/// comes between them.
TCH_XPU_HOOK void checked_atomic_load(void* to, const void* address, size_t bytes, Atomic use);
TCH_XPU_HOOK void checked_atomic_store(void* address, const void* from, size_t bytes);
/// Checks the hardware's rules for a surface. Returns the byte that reads past its edge give.
TCH_XPU_HOOK uint8_t checked_surface(const Surface& surface, int x, uint32_t element_bytes);
/// A fault: a region reaches to the byte `end` of a `simd` object of `size` bytes.
TCH_XPU_HOOK void checked_region(size_t end, size_t size);
/// A fault: a region has an offset or a stride that will be ignored.
TCH_XPU_HOOK void checked_ignored_region();
/// A fault: the kernel does `what`, whose result C++ leaves undefined.
TCH_XPU_HOOK void checked_undefined(const char* what);
inline constexpr char float_outside[] = "a conversion of a float that its integer cannot hold";
/// The kernel uses this.
TCH_XPU_HOOK void checked_feature(Feature feature);
/// The same for a `dpas`, whose result has this many columns.
TCH_XPU_HOOK void checked_product(uint32_t columns, uint32_t multiply_adds);
/// From a call with true to one with false, the accesses are one message of the GPU.
TCH_XPU_RUNTIME void checked_message(bool begins);
/// The work-item has set aside more SLM.
TCH_XPU_HOOK void checked_slm();
TCH_XPU_RUNTIME void checked_fence(Fence fence);
/// The work-item of a shuffled group that starts in this position.
TCH_XPU_RUNTIME uint32_t shuffled_item(uint32_t position);
/// Whether the launch is to call `checked_item`, which starts a work-item of a plain range.
TCH_XPU_RUNTIME bool follows_items();
TCH_XPU_RUNTIME void checked_item(size_t linear);

} // namespace tch_xpu::executor
