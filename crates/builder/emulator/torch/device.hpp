// What the parts of the emulated device of PyTorch share.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/GeneratorImpl.h>

namespace emulator {

/// Waits for the device's current stream.
void finish_stream(c10::DeviceIndex device);
/// A seed for one of torch's own operators, from this generator or else the device's default one.
uint64_t draw_seed(c10::GeneratorImpl* generator, c10::DeviceIndex device);

} // namespace emulator
