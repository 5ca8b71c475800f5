// What the executor asks of the GPU that `tch-xpu emulate` gives a process.
#pragma once

#include <tch_xpu/executor/runtime/fault.hpp>

#include <cstdlib>
#include <dlfcn.h>
#include <span>
#include <string>

namespace tch_xpu::executor {

/// A USM allocation.
struct Region {
  char* start;
  size_t bytes;
  /// The one device that may use it, or -1.
  int device;
  bool is_freed;
  /// Stray writes so far from it harm nothing.
  size_t gap;
  /// As in `malloc_device #3`.
  char name[40];
};

struct Emulator {
  bool is_checked;
  CheckOptions options;
  Choice choice;
  const Target* (*target)(int device);
  /// Gives the allocation that `address` is in, or near.
  bool (*find)(const void* address, Region* region);
  /// Counts a launch. Returns false if the device has no sub-groups of this size.
  bool (*note_launch)(int device, uint32_t sub_group_size);
  /// Counts a launch of which only a sample ran.
  void (*note_sample)();
  /// Fails the command, for the findings in the image that is loaded at `image`, or else for the
  /// `detail` of one. Returns the message, which is empty if all are allowed.
  std::string (*report)(std::span<const Finding> findings, const char* kernel, const void* image);

  /// Null outside `emulate`.
  static const Emulator* get() {
    static const auto* const loaded = []() -> const void* {
      const char* path = std::getenv("TCH_XPU_EMULATOR");
      void* library = path && *path ? dlopen(path, RTLD_NOW) : nullptr;
      return library ? dlsym(library, "tch_xpu_emulator_v1") : nullptr;
    }();
    return static_cast<const Emulator*>(loaded);
  }

  std::string fail(const char* kernel, const std::string& reason) const {
    Finding failure{};
    reason.copy(failure.first.detail, sizeof failure.first.detail - 1);
    return report({&failure, 1}, kernel, nullptr);
  }
};

} // namespace tch_xpu::executor
