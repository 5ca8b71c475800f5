// A dispatcher that takes structs by reference, which Rust reads from this file.
#include <tch_xpu/kernel.hpp>

inline constexpr int most_terms = 3;

enum class Sign : uint8_t { plus, minus = 4 };

template <int N> struct Term {
  Sign sign; // struct Sum { is not here }
  float factors[2][N];

  float value() const { return factors[1][N - 1] * (sign == Sign::minus ? -1 : 1); }
};

struct Sum {
  uint32_t count, unused;
  Term<most_terms - 1> terms[most_terms];
};

struct Answer {
  double total;
  bool is_negative;
};

TCH_XPU_KERNEL(add_up, "(sum: &Sum, answer: &mut Answer, queue)", const Sum& sum, Answer& answer,
               sycl::queue&) {
  for (uint32_t i = 0; i < sum.count && i < most_terms; i++)
    answer.total += sum.terms[i].value();
  answer.is_negative = answer.total < 0;
  return tch_xpu::ok;
}
