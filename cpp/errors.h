// Turns every C++ exception into a Rust `Err`. cxx's own handler lets through whatever is no
// std::exception, which would end the process.
#pragma once

#include <exception>

#include "rust/cxx.h"

namespace tch_xpu {
// Inside a catch block: the message of the exception being handled.
const char* current_exception_message() noexcept;
} // namespace tch_xpu

namespace rust::behavior {
template <class Try, class Fail> static void trycatch(Try&& body, Fail&& fail) noexcept {
  try {
    body();
  } catch (...) {
    fail(tch_xpu::current_exception_message());
  }
}
} // namespace rust::behavior
