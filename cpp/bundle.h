// Kernels that a driver has built, on their way into the SYCL runtime and onto a queue. Queues and
// kernels travel as the addresses of a sycl::queue and a sycl::kernel.
#pragma once

#include <cstddef>

#include "tch-xpu/cpp/errors.h"

namespace tch_xpu {

struct Argument;
struct Handles;
struct Submission;

std::size_t keep_queue(std::size_t queue);
Handles native_handles(std::size_t queue);
std::size_t adopt_kernel(std::size_t queue, std::size_t program, std::size_t kernel);
void submit_kernel(std::size_t queue, const Submission& submission);

} // namespace tch_xpu
