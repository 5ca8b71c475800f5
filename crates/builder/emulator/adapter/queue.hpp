// Contexts, queues and buffers. Each command is done by the time that it is enqueued, since SYCL
// itself holds back what must follow a host task.
#pragma once

#include "memory.hpp"

#include <chrono>
#include <memory>

struct ur_context_handle_t_ : emulator::Handle {
  std::vector<ur_device_handle_t> devices;
};

struct ur_queue_handle_t_ : emulator::Handle {
  ur_context_handle_t context;
  ur_device_handle_t device;
  ur_queue_flags_t flags;
};

struct ur_event_handle_t_ : emulator::Handle {
  uint64_t time;
};

struct ur_mem_handle_t_ : emulator::Handle {
  std::shared_ptr<char[]> owned;
  char* data;
};

namespace emulator {

inline uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Makes the event, which is the last of a command's arguments.
template <class... Rest> ur_result_t done(Rest... rest) {
  if (ur_event_handle_t* event = (rest, ...))
    (*event = new ur_event_handle_t_)->time = now();
  return ok;
}
constexpr auto does_nothing = [](auto... all) { return done(all...); };

inline void fill(void* to, size_t bytes, const void* pattern, size_t pattern_bytes) {
  if (pattern_bytes == 1)
    std::memset(to, *static_cast<const char*>(pattern), bytes);
  for (size_t at = 0; pattern_bytes > 1 && at < bytes; at += pattern_bytes)
    std::memcpy(static_cast<char*>(to) + at, pattern, std::min(pattern_bytes, bytes - at));
}

/// One side of a copy in three dimensions. A pitch of 0 is that of the region.
struct Box {
  const void* data;
  ur_rect_offset_t origin;
  size_t row_pitch, slice_pitch;

  char* row(const ur_rect_region_t& region, size_t y, size_t z) const {
    const size_t row = row_pitch ? row_pitch : region.width;
    const size_t slice = slice_pitch ? slice_pitch : row * region.height;
    return (char*)data + (origin.z + z) * slice + (origin.y + y) * row + origin.x;
  }
};

inline void copy(const Box& to, const Box& from, const ur_rect_region_t& region) {
  for (size_t z = 0; z < region.depth; z++)
    for (size_t y = 0; y < region.height; y++)
      std::memmove(to.row(region, y, z), from.row(region, y, z), region.width);
}

IMPLEMENT(urContextCreate, [](auto count, auto devices, auto, auto made) {
  return (*made = new ur_context_handle_t_)->devices.assign(devices, devices + count), ok;
});
IMPLEMENT(urContextRetain, retain);
IMPLEMENT(urContextRelease, release);
IMPLEMENT(urContextGetInfo, [](auto context, auto query, auto... to) {
  const Answer answer{to...};
  return query == UR_CONTEXT_INFO_DEVICES       ? answer.list(context->devices)
         : query == UR_CONTEXT_INFO_NUM_DEVICES ? answer(uint32_t(context->devices.size()))
                                                : answer.unknown();
});

IMPLEMENT(urQueueCreate, [](auto context, auto device, auto properties, auto made) {
  *made = new ur_queue_handle_t_{{}, context, device, properties ? properties->flags : 0};
  return ok;
});
IMPLEMENT(urQueueRetain, retain);
IMPLEMENT(urQueueRelease, release);
IMPLEMENT(urQueueFinish, nothing);
IMPLEMENT(urQueueFlush, nothing);
IMPLEMENT(urQueueGetInfo, [](auto queue, auto query, auto... to) {
  const Answer answer{to...};
  return query == UR_QUEUE_INFO_EMPTY     ? answer(true)
         : query == UR_QUEUE_INFO_CONTEXT ? answer(queue->context)
         : query == UR_QUEUE_INFO_DEVICE  ? answer(queue->device)
         : query == UR_QUEUE_INFO_FLAGS   ? answer(queue->flags)
                                          : answer.unknown();
});

IMPLEMENT(urEventRetain, retain);
IMPLEMENT(urEventRelease, release);
IMPLEMENT(urEventWait, nothing);
IMPLEMENT(urEventGetInfo, [](auto, auto query, auto... to) {
  const Answer answer{to...};
  return query == UR_EVENT_INFO_COMMAND_EXECUTION_STATUS ? answer(UR_EVENT_STATUS_COMPLETE)
                                                         : answer.unknown();
});
IMPLEMENT(urEventGetProfilingInfo,
          [](auto event, auto, auto... to) { return Answer{to...}(event->time); });
IMPLEMENT(urDeviceGetGlobalTimestamps, [](auto, auto device, auto host) {
  for (uint64_t* time : {device, host})
    if (time)
      *time = now();
  return ok;
});

IMPLEMENT(urEnqueueEventsWait, does_nothing);
IMPLEMENT(urEnqueueEventsWaitWithBarrier, does_nothing);
IMPLEMENT(urEnqueueEventsWaitWithBarrierExt, does_nothing);
IMPLEMENT(urEnqueueUSMPrefetch, does_nothing);
IMPLEMENT(urEnqueueUSMAdvise, does_nothing);
IMPLEMENT(urEnqueueMemUnmap, does_nothing);

IMPLEMENT(urEnqueueUSMMemcpy, [](auto, auto, auto to, auto from, auto bytes, auto... rest) {
  for (const void* side : {(const void*)to, from})
    if (const ur_result_t result = only<Memory>()->check("memcpy", side, bytes))
      return result;
  return std::memmove(to, from, bytes), done(rest...);
});
IMPLEMENT(urEnqueueUSMFill, [](auto, auto to, auto size, auto pattern, auto bytes, auto... rest) {
  if (const ur_result_t result = only<Memory>()->check("fill", to, bytes))
    return result;
  return fill(to, bytes, pattern, size), done(rest...);
});

IMPLEMENT(urMemBufferCreate, [](auto, auto flags, auto bytes, auto properties, auto made) {
  ur_mem_handle_t_& it = *(*made = new ur_mem_handle_t_);
  char* const host = properties ? static_cast<char*>(properties->pHost) : nullptr;
  if (!(flags & UR_MEM_FLAG_USE_HOST_POINTER))
    it.owned.reset(new (std::nothrow) char[bytes]);
  if (!(it.data = flags & UR_MEM_FLAG_USE_HOST_POINTER ? host : it.owned.get()))
    return UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  if (flags & UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER)
    std::memcpy(it.data, host, bytes);
  return ok;
});
IMPLEMENT(urMemBufferPartition, [](auto whole, auto, auto, auto region, auto made) {
  return *made = new ur_mem_handle_t_{{}, whole->owned, whole->data + region->origin}, ok;
});
IMPLEMENT(urMemRetain, retain);
IMPLEMENT(urMemRelease, release);
IMPLEMENT(urEnqueueMemBufferMap,
          [](auto, auto buffer, auto, auto, auto offset, auto, auto, auto, auto event, auto to) {
            return *to = buffer->data + offset, done(event);
          });
IMPLEMENT(urEnqueueMemBufferRead,
          [](auto, auto buffer, auto, auto offset, auto bytes, auto to, auto... rest) {
            return std::memmove(to, buffer->data + offset, bytes), done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferWrite,
          [](auto, auto buffer, auto, auto offset, auto bytes, auto from, auto... rest) {
            return std::memmove(buffer->data + offset, from, bytes), done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferCopy,
          [](auto, auto from, auto to, auto from_offset, auto to_offset, auto bytes, auto... rest) {
            std::memmove(to->data + to_offset, from->data + from_offset, bytes);
            return done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferFill,
          [](auto, auto buffer, auto pattern, auto size, auto offset, auto bytes, auto... rest) {
            return fill(buffer->data + offset, bytes, pattern, size), done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferReadRect,
          [](auto, auto buffer, auto, auto at, auto host_at, auto region, auto row, auto slice,
             auto host_row, auto host_slice, auto host, auto... rest) {
            copy({host, host_at, host_row, host_slice}, {buffer->data, at, row, slice}, region);
            return done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferWriteRect,
          [](auto, auto buffer, auto, auto at, auto host_at, auto region, auto row, auto slice,
             auto host_row, auto host_slice, auto host, auto... rest) {
            copy({buffer->data, at, row, slice}, {host, host_at, host_row, host_slice}, region);
            return done(rest...);
          });
IMPLEMENT(urEnqueueMemBufferCopyRect, [](auto, auto from, auto to, auto from_at, auto to_at,
                                         auto region, auto from_row, auto from_slice, auto to_row,
                                         auto to_slice, auto... rest) {
  copy({to->data, to_at, to_row, to_slice}, {from->data, from_at, from_row, from_slice}, region);
  return done(rest...);
});

} // namespace emulator
