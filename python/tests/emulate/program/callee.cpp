#include "kernels.hpp"

int neighbour(sycl::sub_group group, int value) {
  return factor * sycl::permute_group_by_xor(group, value, 1);
}
