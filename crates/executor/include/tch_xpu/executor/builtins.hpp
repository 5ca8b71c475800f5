// The SPIR-V built-ins under SYCL's headers, in plain C++. The device pass includes this first:
// the compiler declares a built-in of its own only where it finds nothing of that name.
#pragma once

#include <tch_xpu/executor/spirv/atomic.hpp>
#include <tch_xpu/executor/spirv/convert.hpp>
#include <tch_xpu/executor/spirv/group.hpp>
#include <tch_xpu/executor/spirv/ids.hpp>
#include <tch_xpu/executor/spirv/integer.hpp>
#include <tch_xpu/executor/spirv/math.hpp>
#include <tch_xpu/executor/spirv/sub_group.hpp>
