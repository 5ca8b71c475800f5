// Checked mode: short names for the chains of calls that lead to an access.
#pragma once

#include <tch_xpu/executor/runtime/fiber.hpp>

#include <array>
#include <bit>
#include <execinfo.h>
#include <map>
#include <vector>

// The linker's names for the two ends of this image.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace tch_xpu::executor {

/// 0 is unknown.
using Site = uint16_t;

class Sites {
public:
  /// Return addresses from the start of the image, the innermost first, and then zeros.
  using Frames = std::array<uint64_t, 16>;

  /// On a fiber.
  TCH_XPU_INLINE Site here() { return of(static_cast<const Frame*>(__builtin_frame_address(0))); }

  /// The same, or 0 if `here` has not met it of late.
  TCH_XPU_INLINE Site known_here() const {
    const uint64_t key = key_of(static_cast<const Frame*>(__builtin_frame_address(0)));
    return recent[key >> 56].key == key ? recent[key >> 56].site : 0;
  }

  TCH_XPU_INLINE Site of(const Frame* first) {
    const uint64_t key = key_of(first);
    Recent& it = recent[key >> 56];
    if (it.key != key)
      it = {key, walk(first)};
    return it.site;
  }

  /// In a dispatcher, which keeps no frame pointers.
  Site of_host() {
    void* all[64];
    Frames frames{};
    for (int i = 0, count = backtrace(all, std::size(all)), next = 0; i < count && next < 16; i++)
      if (__ehdr_start <= all[i] && all[i] < _end)
        frames[next++] = static_cast<char*>(all[i]) - __ehdr_start;
    return name(frames);
  }

  const Frames& operator[](Site site) const { return chains[site]; }

private:
  struct Recent {
    uint64_t key;
    Site site;
  };

  static TCH_XPU_INLINE uint64_t key_of(const Frame* frame) {
    uint64_t key = 0;
    for (; frame->caller > frame; frame = frame->caller)
      key = std::rotl(key, 23) + reinterpret_cast<uint64_t>(frame->return_address);
    return key * 0x9e3779b97f4a7c15;
  }

  __attribute__((noinline)) Site walk(const Frame* frame) {
    Frames frames{};
    for (size_t i = 0; i < frames.size() && frame->caller > frame; i++, frame = frame->caller)
      frames[i] = frame->return_address - __ehdr_start;
    return name(frames);
  }

  Site name(const Frames& frames) {
    if (const auto known = names.find(frames); known != names.end())
      return known->second;
    if (chains.size() > UINT16_MAX)
      return 0;
    chains.push_back(frames);
    return names[frames] = chains.size() - 1;
  }

  Recent recent[256] = {};
  std::vector<Frames> chains{1};
  std::map<Frames, Site> names;
};

} // namespace tch_xpu::executor
