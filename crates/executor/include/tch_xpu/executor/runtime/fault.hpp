// Checked mode: what it exchanges with a dispatcher's caller. A test compares Rust's mirror of it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tch_xpu::executor {

enum class Direction : uint32_t { in, out, in_out, scratch };

/// The byte at this offset of memory that nothing wrote: a NaN in half, bfloat16 and float.
constexpr char blank(size_t offset) { return offset % 2 ? '\x7f' : '\xa5'; }

inline void fill_with_blanks(char* memory, size_t begin, size_t end) {
  const char pair[] = {blank(begin), blank(begin + 1)};
  for (size_t i = 0; i < (end - begin) / 2; i++)
    __builtin_memcpy(memory + begin + 2 * i, pair, 2);
  if (begin < end)
    memory[end - 1] = blank(end - 1);
}

struct TensorInfo {
  char* data;
  size_t bytes;
  uint32_t element_bytes;
  Direction direction;
};

struct Strides {
  /// Each size with its stride, in elements. All are 0 for a contiguous tensor.
  int64_t dims[8][2];
};

enum class FaultKind : uint32_t {
  none,
  read_outside,
  write_outside,
  write_to_input,
  unwritten,
  group_race,
  slm_outside,
  slm_race,
  misaligned,
  surface,
  region,
  undefined,
  use_after_free,
  item_race,
  read_unwritten,
  private_outside,
  hardware,
  barrier,
  waits,
};

struct CheckOptions {
  /// Bit `kind` is set if such faults are to pass.
  uint32_t allowed;
  /// Nonzero if 2-D loads give all ones, a NaN, past the edge of their surface.
  uint32_t poison;
};

struct Fault {
  FaultKind kind;
  /// The index of the tensor, or -1.
  int32_t tensor;
  /// In bytes, from the start of the tensor, the SLM or the `simd` object.
  int64_t offset;
  /// How many of the ids count: 0 if no work-item is to blame.
  uint32_t dimensions;
  uint32_t frame_count;
  /// The work-item's global id and its group's, in SYCL's order.
  uint64_t item[3], group[3];
  /// Return addresses from the start of the image, the innermost first.
  uint64_t frames[16];
  /// What happened, as a phrase that ends in a zero.
  char detail[256];
};

/// All faults of one kind, from one place in the code, in one piece of memory.
struct Finding {
  Fault first;
  uint64_t count;
  /// The offsets that they span.
  int64_t low, high;
  /// The frames of a race's other access, up to the first 0.
  uint64_t other_frames[16];
  /// What the memory is called, if it has a name and is no tensor.
  char region[40];
  /// Nonzero if the memory is merely the nearest to the address.
  uint32_t is_guess;
  /// Nonzero if the launch could not go on.
  uint32_t is_last;
};

/// Which groups run, and in what order.
struct Choice {
  /// Unless 0, it shuffles the groups and their work-items.
  uint64_t seed;
  /// Unless 0, about so many groups of each kernel run.
  uint64_t sample;
  /// A bit for each kind that the caller may allow by its place, after which a launch must go on.
  uint64_t tolerated;
};

/// What a launch's caller asks for besides its `CheckOptions`, and then learns.
struct Plan {
  Choice choice;
  /// A bit for each tensor that the dispatcher can be given a copy of.
  uint64_t movable;
  uint64_t must_not_wait;
  /// From the beginning on: the address that the dispatcher is to get for each tensor.
  char* places[64];
  /// From the end on, until this thread's next check begins.
  const Finding* findings;
  size_t finding_count;
  uint64_t groups, groups_run;
};

/// The limits of a GPU that kernels are judged by.
struct Target {
  const char* name;
  /// The most threads of a work-group, with 128 registers and with 256.
  uint32_t group_threads[2];
  /// The smallest sub-group.
  uint32_t lanes;
  uint32_t slm_bytes;
  /// A bit for each `Feature`.
  uint32_t features;
};

} // namespace tch_xpu::executor
