// The machine code that Intel's compiler for CPUs made of an image's kernels, as the build lists
// it.
#pragma once

#include <tch_xpu/executor/state.hpp>

namespace tch_xpu::executor {

/// A word of the code, to which an address must be added.
struct Fixup {
  uint32_t position;
  /// The function whose address that is, or null for the start of the code.
  const char* symbol;
};

/// The kernels of one source, for one set of instructions.
struct LockstepCode {
  const char* bytes;
  size_t size;
  /// The last is at position `size`, and is none.
  const Fixup* fixups;
  bool was_loaded;
  /// Null if it cannot run here.
  char* start;
};

struct LockstepKernel {
  LockstepCode* code;
  /// The size that it is compiled for, or 0 if its source knows nothing of sub-groups.
  uint32_t sub_group_size;
  uint32_t slm_bytes;
  /// The positions of its function for any group, and of that for rows of `width` work-items.
  uint32_t entry, wide_entry, width;
};

} // namespace tch_xpu::executor
