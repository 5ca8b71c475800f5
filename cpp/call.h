// Calls a dispatcher whose parameters are known only at run time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tch-xpu/cpp/errors.h"

namespace tch_xpu {

struct Call;

// Calls the dispatcher with the sycl::queue at this address. Throws what it throws or reports.
void invoke(const Call& call, std::size_t queue);

// Calls the dispatcher on the CPU executor's queue, and waits until its work is done.
// `presses` is as for CtrlC.
void run_on_cpu(const Call& call, std::uint8_t presses);

} // namespace tch_xpu
