// ESIMD's intrinsics in plain C++, in the place of Intel's declarations of them.
#pragma once

#include <sycl/ext/intel/esimd/detail/elem_type_traits.hpp>

#include <algorithm>
#include <sycl/ext/intel/esimd/xmx/common.hpp>

// Checked mode poisons a kernel's variables, which for these would only take time.
#pragma clang attribute push(__attribute__((uninitialized)), apply_to = variable(is_local))
#include <tch_xpu/executor/esimd/atomic.hpp>
#include <tch_xpu/executor/esimd/bits.hpp>
#include <tch_xpu/executor/esimd/block2d.hpp>
#include <tch_xpu/executor/esimd/convert.hpp>
#include <tch_xpu/executor/esimd/dpas.hpp>
#include <tch_xpu/executor/esimd/math.hpp>
#include <tch_xpu/executor/esimd/memory.hpp>
#include <tch_xpu/executor/esimd/regions.hpp>
#include <tch_xpu/executor/esimd/sync.hpp>
#pragma clang attribute pop

using namespace tch_xpu::executor::intrinsics;
