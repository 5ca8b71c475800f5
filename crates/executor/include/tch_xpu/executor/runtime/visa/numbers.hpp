// vISA's arithmetic, on one channel.
#pragma once

#include <tch_xpu/executor/runtime/visa/program.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

namespace tch_xpu::executor {
namespace {

/// It holds any value of any type, and any product of two, well enough to round it once.
struct Number {
  bool is_real;
  __int128 whole;
  double real;

  double as_real() const { return is_real ? real : static_cast<double>(whole); }
};

Number decode(uint64_t bits, const Operand& operand) {
  const Type type = operand.type;
  const int spare = 64 - 8 * type.bytes;
  Number it{type.number == Register::real, bits << spare >> spare, 0};
  if (type.number == Register::integer)
    it.whole = static_cast<int64_t>(bits << spare) >> spare;
  else if (it.is_real)
    it.real = type.is_bfloat    ? std::bit_cast<float>(uint32_t(bits << 16))
              : type.bytes == 2 ? float(std::bit_cast<_Float16>(uint16_t(bits)))
              : type.bytes == 4 ? std::bit_cast<float>(uint32_t(bits))
                                : std::bit_cast<double>(bits);
  if (operand.is_absolute)
    it.whole = it.whole < 0 ? -it.whole : it.whole, it.real = std::fabs(it.real);
  if (operand.is_negated)
    it.whole = -it.whole, it.real = -it.real;
  return it;
}

/// The nearest number with this many bits after the point and this least exponent, ties to even.
double rounded(double x, int fraction_bits, int least_exponent) {
  if (x == 0 || !std::isfinite(x))
    return x;
  const int unit = std::max(std::ilogb(x), least_exponent) - fraction_bits;
  return std::ldexp(std::nearbyint(std::ldexp(x, -unit)), unit);
}

uint64_t encode(Number it, Type type, bool saturates) {
  if (type.number == Register::real) {
    const double x = saturates ? std::fmin(std::fmax(it.as_real(), 0), 1) : it.as_real();
    return type.is_bfloat    ? std::bit_cast<uint32_t>(float(rounded(x, 7, -126))) >> 16
           : type.bytes == 2 ? std::bit_cast<uint16_t>(_Float16(float(rounded(x, 10, -14))))
           : type.bytes == 4 ? std::bit_cast<uint32_t>(float(x))
                             : std::bit_cast<uint64_t>(x);
  }
  const bool is_signed = type.number == Register::integer;
  const __int128 beyond = __int128{1} << (8 * type.bytes - is_signed);
  if (it.is_real)
    it.whole = std::isnan(it.real) ? 0 : __int128(std::clamp(it.real, -0x1p65, 0x1p65));
  const __int128 least = is_signed ? -beyond : 0;
  return saturates || it.is_real ? std::clamp(it.whole, least, beyond - 1) : it.whole;
}

/// Nothing, if this is no instruction for these sources.
std::optional<Number> compute(const Instruction& it, const Number* from, size_t count) {
  const std::string_view name = it.name[0], option = it.name.size() > 1 ? it.name[1] : name;
  const bool is_real = std::any_of(from, from + count, [](Number n) { return n.is_real; });
  const double x = from[0].as_real(), y = from[1].as_real();
  const __int128 a = from[0].whole, b = from[1].whole, c = from[2].whole;
  const auto either = [&](double real, __int128 whole) { return Number{is_real, whole, real}; };
  const auto is = [&](std::string_view wanted, size_t sources) {
    return name == wanted && count == sources;
  };
  if (is("cmp", 2)) {
    const auto order = is_real ? x <=> y : std::partial_ordering(a <=> b);
    const std::pair<std::string_view, bool> all[] = {{"eq", order == 0}, {"ne", order != 0},
                                                     {"gt", order > 0},  {"ge", order >= 0},
                                                     {"lt", order < 0},  {"le", order <= 0}};
    for (const auto& [relation, holds] : all)
      if (option == relation)
        return Number{false, -holds, 0};
  }
  if (is("bfn", 3) && option.starts_with('x')) {
    const long table = std::strtol(&option[1], nullptr, 16);
    __int128 bits = 0;
    for (int i = 0; i < 8; i++)
      bits |= table >> i & 1 ? (i & 1 ? a : ~a) & (i & 2 ? b : ~b) & (i & 4 ? c : ~c) : 0;
    return Number{false, bits, 0};
  }
  if (it.name.size() > 1 && option != "sat")
    return {};
  if (is("mov", 1))
    return from[0];
  if (is("add", 2))
    return either(x + y, a + b);
  if (is("mul", 2))
    return either(x * y, __int128((unsigned __int128)a * b));
  if (is("mad", 3))
    return either(std::fma(x, y, from[2].as_real()), __int128((unsigned __int128)a * b + c));
  if (is("min", 2))
    return either(std::fmin(x, y), std::min(a, b));
  if (is("max", 2))
    return either(std::fmax(x, y), std::max(a, b));
  const bool is_wide = it.operands[0].type.bytes == 8 || it.operands[1].type.bytes == 8;
  const int shift = b & (is_wide ? 63 : 31);
  const std::optional<__int128> bits = is("not", 1)   ? std::optional(~a)
                                       : is("and", 2) ? a & b
                                       : is("or", 2)  ? a | b
                                       : is("xor", 2) ? a ^ b
                                       : is("shl", 2) ? a << shift
                                       : is("asr", 2) ? a >> shift
                                       : is("shr", 2) ? (a & (is_wide ? ~0ul : ~0u)) >> shift
                                                      : std::optional<__int128>();
  return bits && !is_real ? std::optional(Number{false, *bits, 0}) : std::nullopt;
}

} // namespace
} // namespace tch_xpu::executor
