// With no argument it describes the GPUs and runs correct kernels. An argument names a fault.
#include "kernels.hpp"

#include <iostream>
#include <numeric>

namespace ex = sycl::ext::oneapi::experimental;

void describe(const sycl::device& gpu) {
  namespace info = sycl::info::device;
  std::cout << gpu.get_info<info::name>() << '\n'
            << gpu.get_info<info::max_compute_units>() << " engines, "
            << gpu.get_info<info::max_work_group_size>() << " work-items, "
            << gpu.get_info<info::local_mem_size>() << " bytes, sub-groups from "
            << gpu.get_info<info::sub_group_sizes>()[0] << ", fp64 " << gpu.has(sycl::aspect::fp64)
            << ", bmg "
            << (gpu.get_info<ex::info::device::architecture>() ==
                ex::architecture::intel_gpu_bmg_g21)
            << '\n';
}

/// Buffers, a reduction, copies and events, on a queue that keeps no order.
int sum_through_buffers(sycl::queue& queue, const int* y, int* total) {
  std::vector<int> host(64);
  {
    sycl::buffer<int> buffer(host);
    queue.submit([&](sycl::handler& h) { h.copy(y, sycl::accessor(buffer, h, sycl::write_only)); });
    const sycl::event cleared = queue.fill(total, 0, 1);
    queue.submit([&](sycl::handler& h) {
      const sycl::accessor values(buffer, h);
      h.depends_on(cleared);
      h.parallel_for(sycl::range<1>(64), sycl::reduction(total, sycl::plus<>()),
                     [=](sycl::id<1> i, auto& sum) { sum += values[i]++; });
    });
  }
  queue.wait();
  return std::accumulate(host.begin(), host.end(), 0) - *total;
}

int main(int argc, char** argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  const auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
  sycl::queue queue(gpus[0]);
  int* x = sycl::malloc_shared<int>(64, queue);
  int* y = sycl::malloc_device<int>(fault == "overrun" ? 60 : 64, queue);
  std::iota(x, x + 64, 0);
  int on_stack[64] = {}, result[60];
  if (fault == "freed")
    sycl::free(y, queue);
  try {
    sycl::queue used(fault == "device" ? gpus[1] : gpus[0]);
    swap_pairs(used, fault == "host" ? on_stack : x, y, 60);
    used.wait();
    if (fault == "race")
      queue.parallel_for(64, [=](sycl::id<1> i) { x[0] = i; }).wait();
    if (fault == "large")
      queue.parallel_for(sycl::range<2>(1 << 16, 1 << 15), [=](sycl::id<2>) {});
    if (fault == "narrow")
      queue.parallel_for(sycl::nd_range<1>(8, 8),
                         [=](sycl::nd_item<1> it) [[sycl::reqd_sub_group_size(8)]] {
                           x[it.get_global_id(0)] = it.get_sub_group().get_local_linear_id();
                         });
    queue.memcpy(result, y + (fault == "copy" ? 8 : 0), sizeof result).wait();
  } catch (const std::exception& error) {
    std::cout << "caught: " << error.what() << '\n';
    return 0;
  }
  std::for_each(gpus.begin(), gpus.end(), describe);
  queue.single_task(
      [=] { ex::if_architecture_is<ex::architecture::intel_gpu_bmg_g21>([&] { x[1] = 20; }); });
  const int added = sum_through_buffers(queue, y, x);
  std::cout << result[0] << ' ' << result[59] << ' ' << x[0] << ' ' << added << ' ' << x[1] << ' '
            << sycl::queue(sycl::gpu_selector_v).get_device().is_gpu() << '\n';
  return fault == "status" ? 7 : 0;
}
