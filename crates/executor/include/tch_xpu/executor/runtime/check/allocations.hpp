// Checked mode: the memory that dispatchers allocate for themselves.
#pragma once

#include <map>
#include <mutex>
#include <vector>

namespace tch_xpu::executor {

/// The memory that this library's dispatchers have got from `sycl::malloc` and its kin.
class Allocations {
public:
  struct Block {
    const char* start;
    size_t bytes;
    bool contains(const char* address, size_t count) const {
      const size_t offset = address - start;
      return offset <= bytes && count <= bytes - offset;
    }
  };

  /// Never destroyed: a dispatcher may free its memory as the process exits.
  static Allocations& instance() {
    static Allocations& all = *new Allocations;
    return all;
  }

  void add(const void* start, size_t bytes) {
    const std::lock_guard lock(mutex);
    blocks[static_cast<const char*>(start)] = start ? bytes : 0;
  }
  void remove(const void* start) {
    const std::lock_guard lock(mutex);
    blocks.erase(static_cast<const char*>(start));
  }
  std::vector<Block> all() {
    const std::lock_guard lock(mutex);
    std::vector<Block> list;
    for (const auto& [start, bytes] : blocks)
      list.push_back({start, bytes});
    return list;
  }

private:
  std::mutex mutex;
  std::map<const char*, size_t> blocks;
};

} // namespace tch_xpu::executor
