// Which work-item is running.
#pragma once

#include <tch_xpu/executor/access.hpp>

#define TCH_XPU_AXIS(name, d, value)                                                               \
  TCH_XPU_INLINE size_t name() {                                                                   \
    const auto& w = tch_xpu::executor::worker();                                                   \
    constexpr int axis = d;                                                                        \
    return value;                                                                                  \
  }
#define TCH_XPU_AXES(name, value)                                                                  \
  TCH_XPU_AXIS(name##_x, 0, value) TCH_XPU_AXIS(name##_y, 1, value) TCH_XPU_AXIS(name##_z, 2, value)

TCH_XPU_AXES(__spirv_GlobalSize, w.grid.global[axis])
TCH_XPU_AXES(__spirv_GlobalOffset, w.grid.offset[axis])
TCH_XPU_AXES(__spirv_NumWorkgroups, w.grid.groups[axis])
TCH_XPU_AXES(__spirv_WorkgroupSize, w.grid.local[axis])
TCH_XPU_AXES(__spirv_WorkgroupId, w.group[axis])
TCH_XPU_AXES(__spirv_LocalInvocationId, w.item.local[axis])
TCH_XPU_AXES(__spirv_GlobalInvocationId,
             w.grid.offset[axis] + w.item.local[axis] + w.group[axis] * w.grid.local[axis])

#undef TCH_XPU_AXES
#undef TCH_XPU_AXIS

TCH_XPU_INLINE uint32_t __spirv_SubgroupMaxSize() { return tch_xpu::executor::sub_group_size(); }
TCH_XPU_INLINE uint32_t __spirv_SubgroupId() {
  return tch_xpu::executor::worker().item.linear / __spirv_SubgroupMaxSize();
}
TCH_XPU_INLINE uint32_t __spirv_SubgroupLocalInvocationId() {
  return tch_xpu::executor::worker().item.linear % __spirv_SubgroupMaxSize();
}
TCH_XPU_INLINE uint32_t __spirv_NumSubgroups() {
  return (tch_xpu::executor::worker().grid.group_size - 1) / __spirv_SubgroupMaxSize() + 1;
}
TCH_XPU_INLINE uint32_t __spirv_SubgroupSize() {
  const uint32_t full = __spirv_SubgroupMaxSize();
  const uint32_t rest = tch_xpu::executor::worker().grid.group_size - __spirv_SubgroupId() * full;
  return rest < full ? rest : full;
}

TCH_XPU_INLINE uint64_t __spirv_ReadClockKHR(int) { return tch_xpu::executor::clock_ticks(); }

extern "C" TCH_XPU_INLINE __attribute__((opencl_local)) uint8_t*
__sycl_allocateLocalMemory(size_t bytes, size_t alignment) {
  using namespace tch_xpu::executor;
  return (__attribute__((opencl_local)) uint8_t*)(worker().slm + allocate_slm(bytes, alignment));
}

namespace tch_xpu::executor {
template <class T> TCH_XPU_INLINE bool in_slm(T* pointer) {
  return (uintptr_t)pointer - (uintptr_t)worker().slm < slm_window;
}
} // namespace tch_xpu::executor

template <class T> TCH_XPU_INLINE auto __spirv_GenericCastToPtrExplicit_ToLocal(T* p, int) {
  return (__attribute__((opencl_local)) T*)(tch_xpu::executor::in_slm(p) ? p : nullptr);
}
template <class T> TCH_XPU_INLINE auto __spirv_GenericCastToPtrExplicit_ToGlobal(T* p, int) {
  return (__attribute__((opencl_global)) T*)(tch_xpu::executor::in_slm(p) ? nullptr : p);
}
