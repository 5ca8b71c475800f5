// USM allocations, which are all memory of the host.
#pragma once

#include "device.hpp"
#include "report.hpp"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <optional>

namespace emulator {

struct Allocation {
  char* start;
  size_t bytes;
  ur_usm_type_t type;
  ur_device_handle_t device;
  uint64_t number = 0;
  bool is_freed = false;
  /// In checked mode, the mapping that it lies in.
  char* mapping = nullptr;
  size_t mapped_bytes = 0;

  bool contains(const void* address) const {
    return size_t(static_cast<const char*>(address) - start) < bytes;
  }
};

class Memory {
public:
  ur_result_t allocate(ur_usm_type_t type, ur_device_handle_t device, const ur_usm_desc_t* wanted,
                       size_t bytes, void** result) {
    // PyTorch's allocator promises 512.
    const size_t alignment = std::max<size_t>(wanted ? wanted->align : 0, 512);
    if (alignment & (alignment - 1))
      return UR_RESULT_ERROR_INVALID_VALUE;
    if (bytes > (device ? (device->memory_gib << 30) - device->used_bytes : size_t{1} << 46))
      return UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    Allocation it{nullptr, bytes, type, device};
    if (is_checked) {
      it.mapped_bytes = (bytes + 2 * gap + alignment + 4095) / 4096 * 4096;
      void* mapped = mmap(nullptr, it.mapped_bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      it.mapping = static_cast<char*>(mapped);
      if (mapped != MAP_FAILED)
        it.start = it.mapping + gap + (-uintptr_t(it.mapping + gap) & (alignment - 1));
      if (it.start && bytes < 2 << 20)
        madvise(it.mapping, it.mapped_bytes, MADV_NOHUGEPAGE);
      if (it.start && bytes <= most_blank_bytes)
        fill_with_blanks(it.start, 0, bytes);
    } else {
      // A GPU allocates whole pages, so a small overrun harms nothing there.
      it.start = static_cast<char*>(
          std::aligned_alloc(alignment, (bytes + 4096 + alignment) / alignment * alignment));
    }
    if (!(*result = it.start))
      return UR_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    if (device)
      device->used_bytes += bytes;
    const std::lock_guard lock(mutex);
    it.number = ++count;
    all[it.start] = it;
    return ok;
  }

  /// In checked mode its addresses are not used again for a long while.
  ur_result_t free(void* start) {
    const std::lock_guard lock(mutex);
    const auto found = all.find(static_cast<char*>(start));
    if (found == all.end() || found->second.is_freed)
      return fail("free", "the pointer is not the start of an allocation, or was freed before");
    Allocation& it = found->second;
    if (it.device)
      it.device->used_bytes -= it.bytes;
    if (!is_checked)
      return std::free(start), all.erase(found), ok;
    it.is_freed = true;
    madvise(it.mapping, it.mapped_bytes, MADV_DONTNEED);
    freed.push_back(it.start);
    for (freed_bytes += it.mapped_bytes; freed.size() > 1 && freed_bytes > most_freed_bytes;
         freed.pop_front()) {
      const Allocation oldest = all.extract(freed.front()).mapped();
      munmap(oldest.mapping, oldest.mapped_bytes);
      freed_bytes -= oldest.mapped_bytes;
    }
    return ok;
  }

  /// The allocation that has the address in it or, in checked mode, in its gaps.
  std::optional<Allocation> near(const void* place) {
    char* const address = static_cast<char*>(const_cast<void*>(place));
    const auto has_it = [&](const Allocation& it) {
      return it.contains(address) || size_t(address - it.mapping) < it.mapped_bytes;
    };
    const std::lock_guard lock(mutex);
    const auto next = all.upper_bound(address);
    if (next != all.begin() && has_it(std::prev(next)->second))
      return std::prev(next)->second;
    return next != all.end() && has_it(next->second) ? std::optional(next->second) : std::nullopt;
  }

  /// In checked mode, fails unless the bytes that a `command` moves are in one allocation or none.
  ur_result_t check(const char* command, const void* start, size_t bytes) {
    const auto it = is_checked && bytes ? near(start) : std::nullopt;
    if (it && it->is_freed)
      return fail(command, "it uses an allocation that was freed");
    if (!it || (it->contains(start) && it->contains(static_cast<const char*>(start) + bytes - 1)))
      return ok;
    return fail(command, "its " + std::to_string(bytes) + " bytes from byte " +
                             std::to_string(static_cast<const char*>(start) - it->start) +
                             " on reach outside the allocation's " + std::to_string(it->bytes));
  }

  static ur_result_t fail(const char* command, const std::string& reason) {
    return refuse(Emulator{.report = report}.fail(command, reason));
  }

  /// On both sides of an allocation, in checked mode.
  static constexpr size_t gap = 4 << 20;

private:
  static constexpr size_t most_freed_bytes = size_t{64} << 30;
  /// A larger allocation may be a pool, of which little is ever touched.
  static constexpr size_t most_blank_bytes = 64 << 20;

  const bool is_checked = checks();
  std::mutex mutex;
  std::map<char*, Allocation> all;
  std::deque<char*> freed;
  uint64_t count = 0, freed_bytes = 0;
};

inline bool find_region(const void* address, Region* region) {
  const auto it = only<Memory>()->near(address);
  if (!it)
    return false;
  const bool is_private = it->type == UR_USM_TYPE_DEVICE && !it->device->has_peers;
  *region = {it->start, it->bytes, is_private ? it->device->index : -1, it->is_freed, Memory::gap};
  std::snprintf(region->name, sizeof region->name, "malloc_%s #%lu",
                it->type == UR_USM_TYPE_DEVICE ? "device"
                : it->type == UR_USM_TYPE_HOST ? "host"
                                               : "shared",
                it->number);
  return true;
}

IMPLEMENT(urUSMHostAlloc, [](auto, auto wanted, auto, auto... rest) {
  return only<Memory>()->allocate(UR_USM_TYPE_HOST, nullptr, wanted, rest...);
});
IMPLEMENT(urUSMDeviceAlloc, [](auto, auto device, auto wanted, auto, auto... rest) {
  return only<Memory>()->allocate(UR_USM_TYPE_DEVICE, device, wanted, rest...);
});
IMPLEMENT(urUSMSharedAlloc, [](auto, auto device, auto wanted, auto, auto... rest) {
  return only<Memory>()->allocate(UR_USM_TYPE_SHARED, device, wanted, rest...);
});
IMPLEMENT(urUSMFree, [](auto, auto start) { return only<Memory>()->free(start); });
IMPLEMENT(urUSMImportExp, nothing);
IMPLEMENT(urUSMReleaseExp, nothing);
IMPLEMENT(urUSMGetMemAllocInfo, [](auto, auto address, auto query, auto... to) {
  const Answer answer{to...};
  auto it = only<Memory>()->near(address);
  if (!it || it->is_freed || !it->contains(address))
    it = {nullptr, 0, UR_USM_TYPE_UNKNOWN};
  return query == UR_USM_ALLOC_INFO_TYPE       ? answer(it->type)
         : query == UR_USM_ALLOC_INFO_BASE_PTR ? answer(it->start)
         : query == UR_USM_ALLOC_INFO_SIZE     ? answer(it->bytes)
         : query == UR_USM_ALLOC_INFO_DEVICE   ? answer(it->device)
                                               : answer.unknown();
});

} // namespace emulator
