// `ESIMD_PRIVATE` variables, of which each work-item has its own. They lie in one section, which
// the running work-item has to itself. So an image that has any runs one kernel at a time, on one
// thread.
#pragma once

#include <mutex>
#include <span>
#include <string>

extern "C" __attribute__((weak, visibility("hidden"))) char __start_tch_xpu_private[],
    __stop_tch_xpu_private[];

namespace tch_xpu::executor {

struct ItemVariables {
  static std::span<char> own() { return {__start_tch_xpu_private, __stop_tch_xpu_private}; }

  static void reset() {
    static const std::string first(own().begin(), own().end());
    first.copy(own().data(), first.size());
  }

  static inline std::mutex mutex;
};

} // namespace tch_xpu::executor
