// Checked mode: describes a fault, and ends the launch with the first one that is not allowed.
#pragma once

#include <tch_xpu/executor/runtime/elements.hpp>
#include <tch_xpu/executor/runtime/emulator.hpp>
#include <tch_xpu/executor/runtime/scheduler.hpp>

#include <algorithm>
#include <cstdio>

// The linker's names for the two ends of this image.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace tch_xpu::executor {

enum class Access { read, write, atomic_read, atomic_write };

inline bool is_write(Access a) { return a == Access::write || a == Access::atomic_write; }
inline bool is_atomic(Access a) { return a == Access::atomic_read || a == Access::atomic_write; }

struct Reports {
  /// Ends the launch with this fault, unless its kind is allowed.
  template <class... Values>
  __attribute__((noinline)) void report(FaultKind kind, const void* address, const char* format,
                                        Values... values) {
    if (allows(kind))
      return;
    if (fault.kind == FaultKind::none)
      fault = describe(kind, address, format, values...);
    scheduler->abandon(fault.detail);
  }

  bool allows(FaultKind kind) const { return options.allowed >> static_cast<int>(kind) & 1; }

  const TensorInfo* nearest(const char* address) const {
    const TensorInfo* best = nullptr;
    int64_t least = INT64_MAX;
    for (const TensorInfo& t : tensors) {
      const int64_t size = t.bytes, offset = address - t.data;
      // A gap may be another tensor's element.
      const bool in_gap = !elements[&t - tensors.data()].cover(offset, 1);
      const int64_t distance = offset < 0 ? -offset : std::max<int64_t>(offset - size + 1, in_gap);
      if (distance < least && distance <= size + (1 << 16))
        best = &t, least = distance;
    }
    return best;
  }

  /// A store through a pointer is announced without its value. It races with an earlier one only
  /// if it changes these bytes, which `settle` sees afterwards.
  void suspect(const Fault& if_changed, const char* at, size_t bytes) {
    suspects.push_back({if_changed, const_cast<char*>(at), std::string(at, bytes)});
  }

  __attribute__((noinline)) void settle() {
    for (const Suspect& s : suspects) {
      if (s.before.compare(0, s.before.size(), s.at, s.before.size()) == 0)
        continue;
      s.before.copy(s.at, s.before.size());
      if (fault.kind == FaultKind::none)
        scheduler->failure = (fault = s.fault).detail;
    }
    suspects.clear();
  }

  template <class... Values>
  Fault describe(FaultKind kind, const void* place, const char* format, Values... values) const {
    Scheduler& s = *scheduler;
    const char* address = static_cast<const char*>(place);
    Fault f{kind, -1};
    if (s.is_slm(address)) {
      f.offset = address - s.slm;
    } else if (const TensorInfo* t = nearest(address)) {
      f.tensor = static_cast<int32_t>(t - tensors.data());
      f.offset = address - t->data;
    } else {
      f.offset = reinterpret_cast<intptr_t>(address);
    }
    std::snprintf(f.detail, sizeof f.detail, format, values..., 0);
    f.dimensions = s.grid.dimensions;
    Worker where = s;
    locate_group<3>(where);
    for (uint32_t d = 0; d < f.dimensions; d++) {
      const int axis = f.dimensions - 1 - d;
      f.group[d] = where.group[axis];
      f.item[d] = s.grid.offset[axis] + f.group[d] * s.grid.local[axis] + s.item.local[axis];
    }
    // A fiber's first frame pointer is null.
    void** frame = static_cast<void**>(__builtin_frame_address(0));
    for (; s.is_private(frame) && f.frame_count < 16; frame = static_cast<void**>(*frame))
      f.frames[f.frame_count++] = static_cast<char*>(frame[1]) - __ehdr_start;
    return f;
  }

  struct Suspect {
    Fault fault;
    char* at;
    std::string before;
  };

  Scheduler* scheduler = nullptr;
  std::vector<Suspect> suspects;
  std::vector<TensorInfo> tensors;
  std::vector<Elements> elements;
  CheckOptions options{};
  /// Without a description, global memory is taken on trust and a fault is an exception.
  bool described = false;
  /// If the emulator describes it instead, `tensors` are the allocations that were used so far.
  const Emulator* emulator = nullptr;
  std::vector<std::string> region_names{};
  Fault fault{};
};

} // namespace tch_xpu::executor
