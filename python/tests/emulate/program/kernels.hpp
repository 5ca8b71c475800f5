#pragma once

#include <sycl/sycl.hpp>

constexpr int factor = 2;

/// The value of the neighbouring lane, times `factor`.
SYCL_EXTERNAL int neighbour(sycl::sub_group group, int value);
/// `y[i] = neighbour(x[i])`, in whole groups of 32.
void swap_pairs(sycl::queue& queue, const int* x, int* y, size_t count);
