// Calls into the libtorch that Python has loaded, with none of its headers and without linking it.
// A tensor is the address of an at::Tensor. Each function gives false where it cannot do its job.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tch_xpu_python {

struct Ordinary;

bool bind_libtorch() noexcept;
bool describe(std::size_t tensor, bool writes, bool strided, Ordinary& facts) noexcept;
bool is_included(const std::array<std::uint16_t, 3>& keys) noexcept;
bool bump_version(std::size_t tensor) noexcept;
bool record_stream(std::size_t tensor, std::int32_t device, std::size_t queue) noexcept;
/// Gives a new Python object, or 0. The GIL must be held.
std::size_t allocate(const Ordinary& like, std::size_t& address) noexcept;

} // namespace tch_xpu_python
