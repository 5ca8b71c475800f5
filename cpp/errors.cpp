#include "tch-xpu/cpp/errors.h"

#include <string>

#ifdef TCH_XPU_TORCH
#include <c10/util/Exception.h>
#endif

namespace tch_xpu {

const char* current_exception_message() noexcept {
  // The caller's catch block keeps the exception, and so the message, alive.
  try {
    throw;
#ifdef TCH_XPU_TORCH
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
#endif
  } catch (const std::exception& error) {
    return error.what();
  } catch (const char* message) {
    return message ? message : "a null pointer was thrown";
  } catch (const std::string& message) {
    return message.c_str();
  } catch (...) {
    return "a C++ exception that is no std::exception";
  }
}

} // namespace tch_xpu
