// Kernels whose counts can be worked out on paper. The tests find each line by its comment.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

namespace esimd = sycl::ext::intel::esimd;
using esimd::simd;
using sycl::half;

/// Each of 4 threads reads the same 64 KiB, with `Blocks` blocks of 256 bytes in flight.
template <int Blocks> class Stream;
template <int Blocks> void stream(sycl::queue& queue, const float* x, float* y, int count) {
  queue.parallel_for<Stream<Blocks>>(4, [=](sycl::id<1> id) SYCL_ESIMD_KERNEL {
    simd<float, 64> sums = 0, blocks[Blocks];
#pragma nounroll
    for (int at = 0; at < count; at += 64 * Blocks) {
#pragma unroll
      for (int i = 0; i < Blocks; i++)
        blocks[i] = esimd::block_load<float, 64>(x + at + 64 * i); // streamed
      esimd::fence<0x80>();
#pragma unroll
      for (int i = 0; i < Blocks; i++)
        sums += blocks[i];
    }
    esimd::block_store(y + 64 * id[0], sums);
  });
}

int main(int, char** arguments) {
  sycl::queue queue{sycl::property::queue::in_order()};
  float* x = sycl::aligned_alloc_shared<float>(64, 1 << 14, queue);
  float* y = sycl::aligned_alloc_shared<float>(64, 1 << 14, queue);
  std::fill_n(x, 1 << 14, 0.0f);
  const int stride = arguments[1] ? std::atoi(arguments[1]) : 16;

  for (int i = 0; i < 3; i++)
    queue.parallel_for<class Strided>(1000, [=](sycl::id<1> id) {
      const float value = x[stride * id[0]]; // strided
      y[id] = value;                         // side by side
    });

  queue.submit([&](sycl::handler& handler) {
    sycl::local_accessor<float> tile(16 * 16, handler);
    const auto transpose = [=](sycl::nd_item<2> item) {
      const size_t row = item.get_local_id(0), col = item.get_local_id(1);
      const float value = x[item.get_global_linear_id()];
      tile[row * 16 + col] = value;              // by rows
      sycl::group_barrier(item.get_group());     // all meet
      const float turned = tile[col * 16 + row]; // by columns
      y[item.get_global_linear_id()] = turned;
    };
    handler.parallel_for<class Transpose>(sycl::nd_range<2>({80, 16}, {16, 16}), transpose);
  });

  const sycl::nd_range<1> groups(64, 32);
  queue.parallel_for<class Product>(groups, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    if (item.get_local_id(0) >= 4)
      return;
    const half* matrix = reinterpret_cast<const half*>(x);
    const auto a = esimd::load_2d<half, 16, 8>(matrix, 255, 63, 255, 0, 0);     // a tile
    const auto b = esimd::gather<half, 256>(matrix, simd<uint32_t, 256>(0, 2)); // <gathered>
    const auto c = esimd::xmx::dpas<8, 8, float>(b, a);                         // multiplied
    c.copy_to(y + 128 * item.get_global_id(0));
  });

  stream<1>(queue, x, y, 1 << 14);
  stream<8>(queue, x, y, 1 << 14);
  queue.wait();
}
