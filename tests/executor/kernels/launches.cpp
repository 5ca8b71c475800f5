// Barriers, the forms of a launch, and plain SYCL beside ESIMD.
#include "cases.hpp"

#include <cassert>

#include <cmath>
#include <sycl/ext/oneapi/work_group_static.hpp>
#include <thread>

namespace syclex = sycl::ext::oneapi::experimental;

// Values move one work-item along in each of three rounds.
template <class Meet> ESIMD_INLINE void rotate(const int* in, int* out, uint32_t id, Meet meet) {
  slm_init<8 * 64>();
  simd<int, 16> v(in + 16 * id);
  for (int round = 0; round < 3; round++) {
    slm_block_store(id % 8 * 64, v);
    meet();
    v = slm_block_load<int, 16>((id + 1) % 8 * 64);
    meet();
  }
  v.copy_to(out + 16 * id);
}

GRID(plain_barrier, int, int, 256, 8) {
  rotate(in, out, id, [] { barrier(); });
}

GRID(split_barrier, int, int, 256, 8) {
  rotate(in, out, id, [] {
    fence<fence_mask::local_barrier>();
    lab::split_barrier<lab::split_barrier_action::signal>();
    lab::split_barrier<lab::split_barrier_action::wait>();
  });
}

GRID(named_barrier, int, int, 256, 8) {
  const uint8_t barrier = lab::named_barrier_allocate<1>();
  rotate(in, out, id, [=] {
    named_barrier_signal(barrier, 0, 8, 8);
    named_barrier_wait(barrier);
  });
}

// The last work-item feeds four rows, one at a time, to the others, which add them up.
GRID(producer_and_consumers, int, int, 4, 4) {
  constexpr uint8_t full = 1, empty = 2, producer = 1, consumer = 2;
  slm_init<64>();
  named_barrier_init<3>();
  simd<int, 16> sum = 0;
  for (int row = 0; row < 4; row++) {
    if (id == 3) {
      slm_block_store(0, simd<int, 16>(in + 16 * row));
      named_barrier_signal(full, producer, 1, 3);
      named_barrier_signal(empty, consumer, 3, 1);
      named_barrier_wait(empty);
    } else {
      named_barrier_signal(full, consumer, 1, 3);
      named_barrier_wait(full);
      sum += slm_block_load<int, 16>(0);
      named_barrier_signal(empty, producer, 3, 1);
    }
  }
  if (id < 3)
    sum.copy_to(out + 16 * id);
}

// Each form doubles 960 integers.
ESIMD_INLINE void twice(const int* in, int* out, size_t row) {
  (simd<int, 16>(in + 16 * row) * 2).copy_to(out + 16 * row);
}

struct Twice {
  const int* in;
  int* out;
  [[intel::sycl_explicit_simd]] void operator()(sycl::item<2> item) const {
    twice(in, out, item.get_linear_id());
  }
};

DISPATCHER(as_functor, int, int) { queue->parallel_for(sycl::range<2>(12, 5), Twice{in, out}); }

DISPATCHER(as_named_range, int, int) {
  queue->parallel_for<class Named>(60, [=](auto row) SYCL_ESIMD_KERNEL { twice(in, out, row); });
}

DISPATCHER(as_single_task, int, int) {
  queue->single_task([=]() [[intel::sycl_explicit_simd]] {
    for (int row = 0; row < 60; row++)
      twice(in, out, row);
  });
}

DISPATCHER(as_three_dimensions, int, int) {
  syclex::nd_launch(*queue, sycl::nd_range<3>({2, 6, 5}, {1, 3, 5}),
                    [=](sycl::nd_item<3> item)
                        SYCL_ESIMD_KERNEL { twice(in, out, item.get_global_linear_id()); });
}

DISPATCHER(as_accessors, int, int) {
  sycl::buffer<int> buffer(960);
  queue->submit([&](sycl::handler& h) {
    sycl::accessor to(buffer, h, sycl::write_only, sycl::no_init);
    h.parallel_for(960, [=](sycl::id<1> i) { to[i] = in[i]; });
  });
  queue->submit([&](sycl::handler& h) {
    sycl::accessor from(buffer, h, sycl::read_only);
    sycl::local_accessor<int> first(32, h), second(32, h);
    h.parallel_for(sycl::nd_range<1>(60, 2), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
      const uint32_t row = item.get_global_id(0), own = item.get_local_id(0) * 64;
      const simd<uint32_t, 16> at(own, 4);
      block_store(first, own, block_load<int, 16>(from, row * 64));
      scatter<int, 16>(second, at, gather<int, 16>(first, at));
      const uint32_t offset = reinterpret_cast<uintptr_t>(&second[0]);
      (block_load<int, 16>(first, own) + slm_block_load<int, 16>(offset + own))
          .copy_to(out + 16 * row);
    });
  });
}

// Through the dispatcher's own memory, and with a copy that no kernel makes.
DISPATCHER(as_scratch, int, int) {
  int* scratch = sycl::malloc_device<int>(960, *queue);
  queue->parallel_for(sycl::range<3>(4, 6, 40), [=](sycl::item<3> item) {
    scratch[item.get_linear_id()] = 2 * in[item.get_linear_id()];
  });
  queue->memcpy(out, scratch, 960 * sizeof(int)).wait();
  sycl::free(scratch, *queue);
}

// On a queue with no order of its own, so that only the event keeps the kernel behind the copy.
DISPATCHER(as_after_event, int, int) {
  queue->wait();
  sycl::queue free(queue->get_context(), queue->get_device());
  sycl::event last;
  for (int task = 0; task < 2; task++)
    last = free.submit([&](sycl::handler& h) {
      h.depends_on(last);
      h.host_task([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
    });
  last = free.memcpy(out, in, 960 * sizeof(int), last);
  free.parallel_for(sycl::nd_range<2>({30, 32}, {3, 8}), last,
                    [=](sycl::nd_item<2> item) { out[item.get_global_linear_id()] *= 2; })
      .wait();
}

// Reverses each group of 96, three times, through each kind of local memory.
DISPATCHER(local_memory, int, int) {
  queue->submit([&](sycl::handler& h) {
    sycl::local_accessor<int, 2> a({8, 12}, h);
    h.parallel_for(sycl::nd_range<1>(960, 96), [=](sycl::nd_item<1> item) {
      const size_t own = item.get_local_id(0), other = 95 - own;
      auto& b = *sycl::ext::oneapi::group_local_memory_for_overwrite<int[96]>(item.get_group());
      static syclex::work_group_static<int[96]> c;
      a[own / 12][own % 12] = in[item.get_global_id(0)];
      sycl::group_barrier(item.get_group());
      b[own] = a[other / 12][other % 12];
      sycl::group_barrier(item.get_group());
      c[own] = b[other];
      sycl::group_barrier(item.get_group());
      // Memory that all groups shared would show only if two ran at once. This shows it always, on
      // the executor's own loop, where the assertion keeps it.
      assert(in != out);
      const auto is_near = [&](const int& value) {
        return uintptr_t(&value) - uintptr_t(&a[0][0]) + (1 << 20) < (2 << 20);
      };
      out[item.get_global_id(0)] = is_near(b[0]) && is_near(c[0]) ? c[other] : -1;
    });
  });
}

DISPATCHER(collectives, int, int) {
  queue->parallel_for(sycl::nd_range<1>(960, 96),
                      [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
                        const auto group = item.get_group();
                        const auto sub = item.get_sub_group();
                        const int x = in[item.get_global_id(0)];
                        int* own = out + 8 * item.get_global_id(0);
                        own[0] = sycl::reduce_over_group(group, x, sycl::plus<>());
                        own[1] = sycl::exclusive_scan_over_group(group, x, sycl::plus<>());
                        own[2] = sycl::group_broadcast(group, x, 5);
                        own[3] = sycl::any_of_group(group, x % 64 == 0);
                        own[4] = sycl::reduce_over_group(sub, x, sycl::maximum<>());
                        own[5] = sycl::inclusive_scan_over_group(sub, x, sycl::bit_xor<>());
                        own[6] = sycl::permute_group_by_xor(sub, x, 17);
                        own[7] = sycl::select_from_group(sub, x, sub.get_local_range()[0] - 1);
                      });
}

// What a shift brings in from beyond the sub-group is undefined.
DISPATCHER(shifts, int, int) {
  queue->parallel_for(sycl::nd_range<1>(960, 96),
                      [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
                        const auto sub = item.get_sub_group();
                        const size_t i = item.get_global_id(0), lane = sub.get_local_linear_id();
                        const int later = sycl::shift_group_left(sub, in[i], 3);
                        const int earlier = sycl::shift_group_right(sub, in[i], 5);
                        out[i] = lane < 16 ? later : earlier;
                      });
}

DISPATCHER(plain_atomics, int, int) {
  queue->parallel_for(960, [=](sycl::id<1> i) {
    using Atomic = sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device,
                                    sycl::access::address_space::global_space>;
    Atomic(out[0]).fetch_add(in[i]);
    Atomic(out[1]).fetch_max(in[i]);
    int seen = Atomic(out[2]).load();
    while (!Atomic(out[2]).compare_exchange_weak(seen, seen ^ in[i])) {
    }
  });
  queue->parallel_for(sycl::range<1>(960), sycl::reduction(out + 3, sycl::plus<>()),
                      [=](sycl::id<1> i, auto& sum) { sum += in[i]; });
}

DISPATCHER(plain_math, float, float) {
  queue->parallel_for(1024, [=](sycl::id<1> i) {
    const float x = in[i];
    const sycl::float4 v(x, -x, 2 * x, 0.5f);
    float* own = out + 16 * i;
    own[0] = sycl::exp(x);
    own[1] = sycl::tanh(x);
    own[2] = sycl::erfc(x / 8);
    own[3] = sycl::sinpi(x);
    own[4] = sycl::pown(x, 3);
    own[5] = sycl::clamp(x, -1.f, 2.f);
    own[6] = std::log1p(std::fabs(x));
    own[7] = sycl::fmax(v, sycl::float4(1.f)).y();
    own[8] = sycl::dot(v, v);
    own[9] = sycl::isless(v, sycl::float4(0.f)).x() + 2 * sycl::isnan(sycl::sqrt(x));
    own[10] = sycl::floor(half(x)) + static_cast<float>(bfloat16(x));
    own[11] = sycl::mul_hi(int(x * 1e6f), 1 << 20) + sycl::popcount(int(i));
    own[12] = v.convert<int, sycl::rounding_mode::rtp>().x();
    own[13] = v.convert<int>().y();
    own[14] = v.convert<half, sycl::rounding_mode::rtz>().x();
    own[15] = v.convert<half, sycl::rounding_mode::rtn>().x();
  });
}

// One place in a loop is one piece of local memory.
DISPATCHER(local_memory_in_a_loop, int, int) {
  queue->parallel_for(sycl::nd_range<1>(4, 4), [=](sycl::nd_item<1> item) {
    const int own = item.get_local_id(0);
    for (int step = 0; step < in[0]; step++) {
      auto& sums = *sycl::ext::oneapi::group_local_memory_for_overwrite<int[4]>(item.get_group());
      auto& other = *sycl::ext::oneapi::group_local_memory_for_overwrite<int[4]>(item.get_group());
      sums[own] = step == 0 ? own : sums[own] + 1;
      other[own] = -1;
      sycl::group_barrier(item.get_group());
      out[own] = sums[3 - own];
      sycl::group_barrier(item.get_group());
    }
  });
}

DISPATCHER(scaled_up, float, float) {
  queue->parallel_for(1 << 16, [=](sycl::id<1> i) { out[i] = in[0] * 0x1p120f; });
}

// `in` has a value and a count.
ONE(shifts_of_lanes, int, int) {
  const simd<int, 16> values = in[0], counts = in[1];
  put(out, lsr<int>(values, counts));
  put(out, asr<int>(values, counts));
  put(out, values >> counts);
  put(out, values << counts);
  put(out, pow(simd<float, 16>(-2), simd<float, 16>(counts & 3)) + 0.5f);
}

ONE(printing, int, int) {
  syclex::printf("%s %d\n", "first", in[0]);
  syclex::printf("%.2f %lld %c\n", in[0] / 4.f, 1LL << in[0], 'x');
  *out = *in;
}
