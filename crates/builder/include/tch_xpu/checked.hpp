// Lets a kernel opt out of faults in checked mode. It compiles for every target.
#pragma once

/// At file scope: `TCH_XPU_ALLOW(softmax, "read-outside@x")`. `kernel` is the dispatcher's name,
/// and `options` a list with commas between.
#define TCH_XPU_ALLOW(kernel, options)                                                             \
  extern "C" const char* tch_xpu_allow_##kernel() { return options; }

/// In a kernel, for its own line and the next: `TCH_XPU_ALLOW_HERE("read-outside");`.
#ifdef TCH_XPU_CHECKED
#define TCH_XPU_ALLOW_HERE(kinds) TCH_XPU_DETAIL_ALLOW(__LINE__, kinds)
#define TCH_XPU_DETAIL_ALLOW(line, kinds) TCH_XPU_DETAIL_ALLOW_AT(line, kinds)
#define TCH_XPU_DETAIL_ALLOW_AT(line, kinds)                                                       \
  do {                                                                                             \
    [[gnu::retain, gnu::section("tch_xpu_allowed")]] static const char rule[] =                    \
        __FILE__ "\n" #line "\n" kinds;                                                            \
    asm volatile("" : : "r"(rule));                                                                \
  } while (false)
#else
#define TCH_XPU_ALLOW_HERE(kinds) static_cast<void>(0)
#endif
