// Checked mode: what it exchanges with a dispatcher's caller. A test compares Rust's mirror of it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tch_xpu::executor {

enum class Direction : uint32_t { in, out, in_out };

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

} // namespace tch_xpu::executor
