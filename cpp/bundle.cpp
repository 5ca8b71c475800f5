#include "tch-xpu/cpp/bundle.h"

#include <cstdint>
#include <stdexcept>

#include <sycl/sycl.hpp>

#include <sycl/backend/opencl.hpp>
#include <sycl/ext/oneapi/backend/level_zero.hpp>

#include "tch-xpu/src/sys/bundle.rs.h"

namespace tch_xpu {
namespace {

constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
constexpr auto opencl = sycl::backend::opencl;

sycl::queue& queue_at(std::size_t address) { return *reinterpret_cast<sycl::queue*>(address); }

template <sycl::backend Backend> Handles handles_of(const sycl::queue& queue) {
  return {
      .is_level_zero = Backend == level_zero,
      .context = reinterpret_cast<std::size_t>(sycl::get_native<Backend>(queue.get_context())),
      .device = reinterpret_cast<std::size_t>(sycl::get_native<Backend>(queue.get_device())),
  };
}

sycl::kernel adopt(const sycl::context& context, std::size_t program, std::size_t kernel) {
  if (context.get_backend() == opencl)
    return sycl::make_kernel<opencl>(reinterpret_cast<cl_kernel>(kernel), context);
  using sycl::ext::oneapi::level_zero::ownership;
  const auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>(
      {reinterpret_cast<ze_module_handle_t>(program), ownership::keep}, context);
  // The first Level Zero adapter allows indirect memory access only to the kernels that it owns.
  return sycl::make_kernel<level_zero>(
      {bundle, reinterpret_cast<ze_kernel_handle_t>(kernel), ownership::transfer}, context);
}

void set_argument(sycl::handler& handler, int index, const Argument& argument) {
  switch (argument.bytes) {
  case 0:
    return handler.set_arg(index, reinterpret_cast<void*>(argument.bits));
  case 1:
    return handler.set_arg(index, static_cast<std::uint8_t>(argument.bits));
  case 2:
    return handler.set_arg(index, static_cast<std::uint16_t>(argument.bits));
  case 4:
    return handler.set_arg(index, static_cast<std::uint32_t>(argument.bits));
  default:
    return handler.set_arg(index, std::uint64_t{argument.bits});
  }
}

} // namespace

std::size_t keep_queue(std::size_t queue) {
  return reinterpret_cast<std::size_t>(new sycl::queue(queue_at(queue)));
}

Handles native_handles(std::size_t address) {
  const sycl::queue& queue = queue_at(address);
  if (queue.get_backend() == level_zero)
    return handles_of<level_zero>(queue);
  if (queue.get_backend() == opencl)
    return handles_of<opencl>(queue);
  throw std::runtime_error("wanted a Level Zero or OpenCL device, found another back end");
}

std::size_t adopt_kernel(std::size_t queue, std::size_t program, std::size_t kernel) {
  // Never destroyed: work may be in flight, and the runtime may be gone before a destructor runs.
  const auto* adopted = new sycl::kernel(adopt(queue_at(queue).get_context(), program, kernel));
  return reinterpret_cast<std::size_t>(adopted);
}

void submit_kernel(std::size_t queue, const Submission& work) {
  const auto& kernel = *reinterpret_cast<const sycl::kernel*>(work.kernel);
  const sycl::range<3> global(work.global[0], work.global[1], work.global[2]);
  const sycl::range<3> local(work.local[0], work.local[1], work.local[2]);
  queue_at(queue).submit([&](sycl::handler& handler) {
    for (std::size_t index = 0; index < work.count; ++index)
      set_argument(handler, static_cast<int>(index), work.arguments[index]);
    if (local.size() == 0)
      handler.parallel_for(global, kernel);
    else
      handler.parallel_for(sycl::nd_range<3>(global, local), kernel);
  });
}

} // namespace tch_xpu
