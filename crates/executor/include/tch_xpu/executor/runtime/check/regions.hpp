// Checked mode: the global memory that a kernel may use, and the memory that an address belongs to.
#pragma once

#include <tch_xpu/executor/runtime/check/reports.hpp>
#include <tch_xpu/executor/runtime/check/shadow.hpp>
#include <tch_xpu/executor/runtime/emulator.hpp>

namespace tch_xpu::executor {

class Regions {
public:
  static constexpr char of_dispatcher[] = "the dispatcher's allocation";

  void add_tensor(const TensorInfo& info, const Strides* strides, bool is_movable) {
    shadows.emplace_back(info, strides, is_movable);
    tensor_count++;
  }
  std::span<Shadow> tensors() { return {shadows.data(), tensor_count}; }

  void begin_kernel(const Scheduler& on, const Launch& launch) {
    // The dispatcher may have freed these.
    while (shadows.size() > tensor_count)
      shadows.pop_back();
    device = launch.device;
    constants = {{__ehdr_start, static_cast<size_t>(_end - __ehdr_start)},
                 {static_cast<const char*>(on.functor), launch.functor_bytes},
                 {on.slots.front().bytes, on.slots.size() * sizeof(Slot)}};
    allocations.clear();
    if (device < 0 || !emulator)
      allocations = Allocations::instance().all();
    for (const Binding& binding : launch.bindings)
      if (!binding.local)
        adopt(binding.memory, binding.elements() * binding.element_bytes, "an accessor");
  }

  /// Null if these bytes are not all in one tensor or usable allocation.
  Shadow* find(const char* address, size_t bytes) {
    for (Shadow& it : shadows)
      if (it.contains(address, bytes))
        return &it;
    if (is_constant(address, bytes))
      return nullptr;
    for (const Allocations::Block& it : allocations)
      if (it.contains(address, bytes))
        return adopt(const_cast<char*>(it.start), it.bytes, of_dispatcher);
    if (is_in_allocation(address, bytes) && !region.is_freed && !is_foreign())
      return adopt(region.start, region.bytes, region.name);
    return nullptr;
  }

  /// Whether it is memory of the image or of the executor, which a kernel may use as it likes.
  bool is_constant(const char* address, size_t bytes) const {
    return std::ranges::any_of(constants, [&](auto it) { return it.contains(address, bytes); });
  }

  Place place_in(const Shadow& it, const char* address, size_t bytes) const {
    const size_t index = &it - shadows.data();
    return {address - it.data, bytes, index < tensor_count ? int32_t(index) : -1, it.name.c_str(),
            it.bytes};
  }

  /// A tensor that stayed in place has neighbours, so an address beyond it may have come from any.
  Place place_of(const char* address, size_t bytes) {
    for (const Shadow& it : shadows)
      if (it.owns(address) || it.contains(address, 1))
        return place_in(it, address, bytes);
    if (emulator && emulator->find(address, &region))
      return {address - region.start, bytes, -1, region.name, region.bytes};
    Place best{reinterpret_cast<int64_t>(address), bytes};
    int64_t least = INT64_MAX, candidates = 0;
    const auto consider = [&](const Place& it) {
      const int64_t size = it.size, distance = std::max({-it.offset, it.offset - size + 1, 0L});
      if (distance > size + (1 << 16))
        return;
      if (candidates++; distance < least)
        best = it, least = distance;
    };
    for (const Shadow& it : shadows)
      if (!it.is_moved() && it.name != of_dispatcher && it.bytes)
        consider(place_in(it, address, bytes));
    for (const Allocations::Block& it : allocations)
      consider({address - it.start, bytes, -1, of_dispatcher, it.bytes});
    best.is_guess = candidates > 1;
    return best;
  }

  /// Reports an access that `find` has refused.
  void report_stray(const char* address, size_t bytes, Access access, Reports& reports) {
    const auto kind = is_write(access) ? FaultKind::write_outside : FaultKind::read_outside;
    const Place place = place_of(address, bytes);
    const auto report = [&](FaultKind kind, const char* format, auto... rest) {
      reports.report(kind, place, format, verb(access), bytes, rest...);
    };
    if (is_in_allocation(address, bytes) && region.is_freed)
      report(FaultKind::use_after_free, "a %s of %zu bytes is in an allocation that was freed");
    else if (is_in_allocation(address, bytes))
      report(kind, "a %s of %zu bytes on device %d is in the memory of device %d", device,
             region.device);
    else if (!place.is_known())
      report(kind, "a %s of %zu bytes is outside %s",
             emulator ? "the device's memory" : "every tensor");
    else if (place.offset >= 0 && place.offset + bytes <= place.size)
      report(kind, "a %s of %zu bytes reaches into a gap between the tensor's elements");
    else
      report(kind, "a %s of %zu bytes reaches outside the %s's %zu",
             place.tensor < 0 ? "allocation" : "tensor", place.size);
  }

  /// Whether a faulty write there can be let happen, and then be taken back.
  bool absorbs(const char* address, size_t bytes) {
    for (const Shadow& it : shadows)
      if (it.absorbs(address, bytes))
        return true;
    return emulator && emulator->find(address, &region) &&
           Allocations::Block{region.start - region.gap, region.bytes + 2 * region.gap}.contains(
               address, bytes);
  }

  /// The launch's tensors, and then the allocations that this kernel has used.
  std::vector<Shadow> shadows;
  std::vector<Allocations::Block> allocations;
  /// It names the allocations of a kernel with no signature.
  const Emulator* emulator = nullptr;

private:
  /// Nothing says what its elements are, so races are followed byte by byte.
  Shadow* adopt(char* start, size_t bytes, const char* name) {
    return &shadows.emplace_back(TensorInfo{start, bytes, 1, Direction::in_out}, nullptr, false,
                                 name);
  }

  bool is_in_allocation(const char* address, size_t bytes) {
    return emulator && emulator->find(address, &region) &&
           Allocations::Block{region.start, region.bytes}.contains(address, bytes);
  }
  bool is_foreign() const { return region.device >= 0 && device >= 0 && region.device != device; }

  size_t tensor_count = 0;
  std::vector<Allocations::Block> constants;
  /// The emulator's last answer.
  Region region;
  int device = -1;
};

} // namespace tch_xpu::executor
