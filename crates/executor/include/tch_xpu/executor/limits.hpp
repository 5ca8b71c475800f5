// SYCL's CPU device reports more than a GPU has. Dispatchers hear the executor's limits instead.
#pragma once

#include <sycl/info/info_desc.hpp>
#include <tch_xpu/executor/state.hpp>

#include <type_traits>

namespace tch_xpu::executor {

template <class> inline constexpr int sizes_in = 0;
template <int Dims>
inline constexpr int sizes_in<sycl::info::device::max_work_item_sizes<Dims>> = Dims;

template <class Query, class Device, class Answer>
Answer limited([[maybe_unused]] const Device& device, Answer answer) {
  namespace info = sycl::info::device;
  if constexpr (std::is_same_v<Query, info::max_work_group_size>)
    return device.is_cpu() ? max_group_size : answer;
  else if constexpr (std::is_same_v<Query, info::local_mem_size>)
    return device.is_cpu() ? max_slm_bytes : answer;
  else if constexpr (std::is_same_v<Query, info::max_num_sub_groups>)
    return device.is_cpu() ? max_group_size / 16 : answer;
  else if constexpr (std::is_same_v<Query, info::sub_group_sizes>)
    return device.is_cpu() ? Answer{16, 32} : answer;
  else if constexpr (sizes_in<Query> != 0)
    for (int d = 0; d < sizes_in<Query> && device.is_cpu(); d++)
      answer[d] = max_group_size;
  return answer;
}

} // namespace tch_xpu::executor
