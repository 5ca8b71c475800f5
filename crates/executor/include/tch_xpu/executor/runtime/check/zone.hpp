// Checked mode: a place for a tensor's copy, far from all other memory, so that a stray address
// tells which tensor it came from.
#pragma once

#include <tch_xpu/executor/runtime/fiber.hpp>

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

namespace tch_xpu::executor {

class Zone {
public:
  /// A larger tensor would take longer to copy than to check.
  static constexpr size_t most_bytes = 16 << 20;

  /// The copy keeps the low bits of the address, for its alignment and for a dispatcher that knows
  /// tensors by it. `shadow_bytes` more are mapped beside the zone.
  Zone(char* home, size_t bytes, size_t shadow_bytes)
      : home(home), bytes(bytes), shadow_bytes(shadow_bytes), shadow(shadow_bytes + 1) {
    char* const middle = all.start + reach;
    copy = middle + (uintptr_t(home) - uintptr_t(middle)) % kept;
    char* const first = copy - uintptr_t(copy) % 4096 - margin;
    const size_t usable = bytes + 2 * margin + 4096;
    if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
    madvise(first, usable, bytes < 1 << 20 ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    madvise(shadow.start, shadow.size, MADV_HUGEPAGE);
  }

  /// One call takes far less than a fault for each page. An older kernel may not know it.
  static void populate(void* start, size_t bytes) {
    constexpr int populate_write = 23;
    const size_t before = uintptr_t(start) % 4096;
    madvise(static_cast<char*>(start) - before, before + bytes, populate_write);
  }

  bool contains(const char* address) const { return size_t(address - all.start) < all.size; }
  /// Whether a stray write there harms nothing.
  bool absorbs(const char* address, size_t count) const {
    return address >= copy - margin && count <= margin && address + count <= copy + bytes + margin;
  }

  char *const home, *copy;
  const size_t bytes, shadow_bytes;
  Mapping shadow;

private:
  /// An index of 32 bits reaches this far, and a stray write may land within the margin.
  static constexpr size_t reach = size_t{16} << 30, margin = 64 << 20, kept = 1 << 30;

  Mapping all{2 * reach + kept, PROT_READ};
};

/// The zones of the latest launches. Fresh pages would take longer than the checks.
class SpareZones {
public:
  /// Null if there is none for this tensor.
  std::unique_ptr<Zone> take(const char* home, size_t bytes, size_t shadow_bytes) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(zones, [&](const auto& it) {
      return it->home == home && it->bytes == bytes && it->shadow_bytes == shadow_bytes;
    });
    if (found == zones.end())
      return nullptr;
    auto zone = std::move(*found);
    zones.erase(found);
    held -= bytes + shadow_bytes;
    return zone;
  }

  void keep(std::unique_ptr<Zone> zone) {
    const std::lock_guard lock(mutex);
    held += zone->bytes + zone->shadow_bytes;
    zones.push_back(std::move(zone));
    for (; zones.size() > most_zones || held > most_held; zones.pop_front())
      held -= zones.front()->bytes + zones.front()->shadow_bytes;
  }

private:
  static constexpr size_t most_zones = 64, most_held = 96 << 20;

  std::mutex mutex;
  std::deque<std::unique_ptr<Zone>> zones;
  size_t held = 0;
};

} // namespace tch_xpu::executor
