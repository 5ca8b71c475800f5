// Calls a dispatcher whose parameters are known only at run time.
#pragma once

#include "tch-xpu/cpp/errors.h"

namespace tch_xpu {

struct Call;

// Calls the dispatcher with `queue`, a sycl::queue*. Throws what it throws or reports.
void invoke(const Call& call, void* queue);

// Calls the dispatcher on the CPU executor's queue, and waits until its work is done.
void run_on_cpu(const Call& call);

} // namespace tch_xpu
