// The `plain_scale` of scale.cpp as a program for Intel's device AddressSanitizer, which knows only
// SYCL's own allocations, and passes over a source that has ESIMD. It prints the median nanoseconds
// for that many floats, and then overruns them.
#include <sycl/sycl.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>

void plain_scale(const float* x, float* y, int64_t n, float factor, sycl::queue& queue) {
  queue.parallel_for(n, [=](sycl::id<1> i) { y[i] = x[i] * factor; }).wait();
}

int main(int, char** arguments) {
  const int64_t n = std::stoll(arguments[1]);
  sycl::queue queue(sycl::cpu_selector_v);
  float *x = sycl::malloc_shared<float>(n, queue), *y = sycl::malloc_shared<float>(n, queue);
  std::fill_n(x, n, 2.0f);
  std::array<std::chrono::nanoseconds, 11> times;
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    plain_scale(x, y, n, 1.5f, queue);
    time = std::chrono::steady_clock::now() - start;
  }
  std::sort(times.begin(), times.end());
  std::cout << times[times.size() / 2].count() << std::flush;
  plain_scale(x, y + 1, n, 1.5f, queue);
}
