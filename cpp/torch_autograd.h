// Puts a launch into autograd's graph. Tensors are passed by address.
#pragma once

#include <cstddef>

#include "tch-xpu/cpp/errors.h"

namespace tch_xpu {

struct Pass;

void set_history(rust::Slice<const std::size_t> outputs, rust::Slice<const std::size_t> inputs,
                 rust::Slice<const std::size_t> saved, rust::Box<Pass> pass);

} // namespace tch_xpu
