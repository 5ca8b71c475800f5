// Which instructions the processor has.
#pragma once

#include <cpuid.h>
#include <cstdlib>
#include <string>
#include <strings.h>

namespace tch_xpu::executor {

/// 4 for x86-64-v4, which has AVX-512; 3 for x86-64-v3, which has AVX2; else 0.
inline int processor_level() {
  unsigned a, b, c, d, saved;
  const auto all = [](unsigned have, unsigned need) { return (have & need) == need; };
  if (!__get_cpuid(1, &a, &b, &c, &d) ||
      !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT))
    return 0;
  // The system must save the vector registers, too.
  asm("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!all(saved, 0x06) || !__get_cpuid(0x80000001, &a, &b, &c, &d) || !all(c, bit_LZCNT) ||
      !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !all(b, bit_AVX2 | bit_BMI | bit_BMI2))
    return 0;
  const unsigned wide = bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return all(saved, 0xe6) && all(b, wide) ? 4 : 3;
}

/// Decides on AVX-512. Returns why no kernel can run, if none can.
inline std::string choose_instructions(bool& has_avx512) {
  const int level = processor_level();
  const char* wanted = std::getenv("TCH_XPU_ISA");
  if (level == 0)
    return "this processor lacks AVX2, FMA, F16C or BMI2 (x86-64-v3), which kernels are built for";
  if (wanted && strcasecmp(wanted, "avx2") == 0)
    return {};
  if (wanted && *wanted && strcasecmp(wanted, "avx512") != 0)
    return "TCH_XPU_ISA is `" + std::string(wanted) + "`, and must be `avx2` or `avx512`";
  if (wanted && *wanted && level < 4)
    return "TCH_XPU_ISA asks for AVX-512, which this processor lacks";
  has_avx512 = level == 4;
  return {};
}

} // namespace tch_xpu::executor
