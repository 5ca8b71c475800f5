// Faults that a CPU would forgive: of the GPU's limits, of fences, and of values that nothing
// wrote.
#include "faults.hpp"

#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <tch_xpu/kernel.hpp>

using Item = sycl::nd_item<1>;
using Space = sycl::access::fence_space;
namespace ex = sycl::ext::oneapi::experimental;

/// Plain SYCL in groups of 32, with two local arrays of 32 floats.
#define GROUPS(name)                                                                               \
  inline void name##_body(const float* x, float* y, int n, bool ok, Item item, int i, float* a,    \
                          float* b);                                                               \
  PLAIN(name) {                                                                                    \
    queue->submit([&](sycl::handler& h) {                                                          \
      sycl::local_accessor<float> a(32, h), b(32, h);                                              \
      h.parallel_for(sycl::nd_range<1>(n, 32), [=](Item item) {                                    \
        name##_body(x, y, n, ok, item, item.get_global_id(0), &a[0], &b[0]);                       \
      });                                                                                          \
    });                                                                                            \
  }                                                                                                \
  inline void name##_body(const float* x, float* y, int n, bool ok, Item item, int i, float* a,    \
                          float* b)

PLAIN(large_group) {
  const sycl::nd_range<1> range(n / 16, ok ? n / 32 : n / 16);
  const auto kernel = [=](Item it)
                          SYCL_ESIMD_KERNEL { Row(1).copy_to(y + 16 * it.get_global_id(0)); };
  queue->parallel_for(range, kernel); // FAULT large_group
}

struct WithLargeRegisters {
  float* y;
  void operator()(Item it) const SYCL_ESIMD_KERNEL { Row(1).copy_to(y + 16 * it.get_global_id(0)); }
  auto get(ex::properties_tag) const {
    return ex::properties{sycl::ext::intel::experimental::grf_size<256>};
  }
};
PLAIN(own_registers) {
  queue->parallel_for(sycl::nd_range<1>(n / 16, ok ? 32 : 64), WithLargeRegisters{y});
}

PLAIN(large_slm) {
  queue->submit([&](sycl::handler& h) {
    sycl::local_accessor<float> a(8192, h), b(ok ? 8192 : 8193, h);
    h.parallel_for(sycl::nd_range<1>(n, 1),
                   [=](Item it) { y[it.get_global_id(0)] = a[0] = b[0] = 1; });
  });
}

BODY(bad_prefetch) {
  constexpr properties hints{cache_hint_L1<cache_hint::cached>, cache_hint_L2<cache_hint::cached>};
  prefetch_2d<float, 8, 8>(x, 63, 7, corrected ? 63 : 71, 0, 0, hints); // FAULT bad_prefetch
  Row(x).copy_to(y);
}
FAULTY(bad_prefetch, 1, 1)

BODY(split_without_fence) {
  slm_init<128>();
  slm_block_store(64 * id, Row(x + 16 * id));
  if (corrected)
    fence<memory_kind::local, fence_flush_op::none, fence_scope::group>();
  lab::split_barrier<lab::split_barrier_action::signal>();
  lab::split_barrier<lab::split_barrier_action::wait>();
  slm_block_load<float, 16>(64 * (1 - id)).copy_to(y + 16 * id); // FAULT split_without_fence
}
FAULTY(split_without_fence, 2, 2)

// `barrier()` has a fence for SLM alone.
BODY(esimd_hand_over) {
  Row(x + 16 * id).copy_to(y + 16 * id);
  if (corrected)
    fence();
  barrier();
  if (id == 0)
    (Row(y) + Row(y + 16)).copy_to(y); // FAULT esimd_hand_over
}
FAULTY(esimd_hand_over, 2, 2)

GROUPS(local_fence_only) {
  y[i] = x[i]; // OTHER local_fence_only
  item.barrier(ok ? Space::global_and_local : Space::local_space);
  const float other = y[i ^ 31]; // FAULT local_fence_only
  sycl::group_barrier(item.get_group());
  y[i] = other;
}

GROUPS(global_fence_only) {
  a[i % 32] = x[i];
  item.barrier(ok ? Space::local_space : Space::global_space);
  y[i] = a[31 - i % 32]; // FAULT global_fence_only
}

// A shuffle orders the lanes of one sub-group, and no others.
GROUPS(other_sub_group) {
  y[i] = x[i];
  sycl::group_barrier(item.get_sub_group());
  if (i % 32 == 16)
    y[i] = y[ok ? i + 1 : i - 1]; // FAULT other_sub_group
}

// All may store one value.
GROUPS(shared_element) {
  y[i] = 1;
  sycl::group_barrier(item.get_group());
  y[i / 32 * 32] = ok ? 2 : x[i]; // FAULT shared_element
}

GROUPS(slm_never_cleared) {
  if (ok)
    a[i % 32] = 0;
  y[i] = a[i % 32] += x[i]; // FAULT slm_never_cleared
}

// Only the first group clears its counter.
GROUPS(counter_never_cleared) {
  if (ok ? i % 32 == 0 : i == 0)
    a[0] = 0;
  sycl::group_barrier(item.get_group());
  sycl::atomic_ref<float, sycl::memory_order::relaxed, sycl::memory_scope::work_group> sum(a[0]);
  sum += x[i]; // FAULT counter_never_cleared
  sycl::group_barrier(item.get_group());
  y[i] = a[0];
}

PLAIN(output_never_cleared) {
  if (ok)
    queue->memset(y, 0, n * sizeof(float));
  queue->parallel_for(n, [=](sycl::id<1> i) {
    y[i] += x[i]; // FAULT output_never_cleared
  });
}

// These show as NaN: a sum that nothing cleared, masked lanes, and the end of a block of SLM.
BODY(unset_values) {
  slm_init<64>();
  Row sum;
  if (corrected)
    sum = 0;
  for (int i = 0; i < n / 64; i++)
    sum += Row(x);
  sum.copy_to(y);
  const simd<uint32_t, 16> at(0, 4);
  (corrected ? gather<float, 16>(x, at, at < 32, Row(0)) : gather<float, 16>(x, at, at < 32))
      .copy_to(y + 16);
  slm_block_store(0, simd<float, 8>(x));
  if (corrected)
    slm_block_store(32, simd<float, 8>(0));
  slm_block_load<float, 16>(0).copy_to(y + 32);
  simd<half, 16> narrow;
  if (corrected)
    narrow = 0;
  Row(narrow).copy_to(y + 48);
}
FAULTY(unset_values, 1, 1)

BODY(kept_rows) {
  Row kept[8];
  const int rows = corrected ? 8 : n / 16;
  for (int row = 0; row < rows; row++)
    kept[row] = Row(x + 16 * row); // FAULT kept_rows
  for (int row = 0; row < n / 16; row++)
    kept[(rows - 1 - row) & 7].copy_to(y + 16 * row);
}
FAULTY(kept_rows, 1, 1)

GROUPS(private_by_one) {
  float kept[4] = {x[0], x[1], x[2], x[3]};
  const float* const last = kept + n / 32 + 2;
  y[i] = last[!ok]; // FAULT private_by_one
}

[[gnu::noinline]] inline void fill(float* to, int count) {
  for (int i = 0; i < count; i++)
    to[i] = i; // FAULT smashed_stack
}
GROUPS(smashed_stack) {
  float kept[4];
  fill(kept, ok ? 4 : 100 * n);
  y[i] = kept[i % 4];
}

GROUPS(into_next_array) {
  b[i % 32] = 0;
  a[i % 32 + !ok] = x[i]; // FAULT into_next_array
  y[i] = b[i % 32];
}

GROUPS(misaligned_vector) {
  const auto* halves = reinterpret_cast<const half*>(x) + (ok ? 4 : 1);
  const auto* vectors = reinterpret_cast<const sycl::vec<half, 4>*>(halves);
  const auto& four = *vectors; // FAULT misaligned_vector
  y[i] = four[0] + four[3];
}

GROUPS(misaligned_copy) {
  using Four = sycl::vec<half, 4>;
  const auto* from = reinterpret_cast<const Four*>(x + !ok);
  if (i < n / 2)
    reinterpret_cast<Four*>(y)[i] = *from; // FAULT misaligned_copy
}

GROUPS(missing_lane) {
  y[i] = sycl::permute_group_by_xor(item.get_sub_group(), x[i], ok ? 8 : 16); // FAULT missing_lane
}

GROUPS(early_return) {
  y[i] = x[i];
  if (!ok && i % 32 == 5)
    return;
  sycl::group_barrier(item.get_group()); // FAULT early_return
}

PLAIN(long_copy) {
  queue->memcpy(y, x, (n + !ok) * sizeof(float)); // FAULT long_copy
}

PLAIN(long_fill) {
  queue->submit([&](sycl::handler& h) { h.fill(y, 1.f, n + !ok); }); // FAULT long_fill
}

PLAIN(short_workspace) {
  float* own = sycl::malloc_device<float>(ok ? n : n - 1, *queue);
  queue->parallel_for(n, [=](sycl::id<1> i) {
    own[i] = x[i]; // FAULT short_workspace
    y[i] = x[i];
  });
  queue->wait();
  sycl::free(own, *queue);
}

TCH_XPU_KERNEL(waiting, "(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, ok: i32, queue)",
               const float* x, float* y, int n, int ok, sycl::queue& queue) {
  queue.memcpy(y, x, n * sizeof(float));
  if (!ok)
    queue.wait(); // FAULT waiting
  return tch_xpu::ok;
}

// The usual reduction, whose slots are aligned only as their elements are.
BODY(reduction_slots) {
  slm_init<16>();
  slm_block_store<float, 1>(4 * id, simd<float, 1>(x + id));
  barrier();
  y[id] = reduce<float>(slm_block_load<float, 4>(0), std::plus<>());
}
FAULTY(reduction_slots, 4, 4)

// The rest are for reports.

// The store lands in `y`, through a pointer into `x`, if the two lie as `n` says.
extern "C" void into_neighbour(float* x, float*, int n, int, sycl::queue* queue) {
  queue->single_task([=] { x[n] = 5; });
}

BODY(merged_stores) {
  if (corrected) {
    block_store(y, Row(x));
    block_store(y + 16, Row(x) * 2.f);
  } else {
    block_store(y + n, Row(x) + 1.f); // FAULT merged_stores
  }
}
FAULTY(merged_stores, 1, 1)

PLAIN(merged_plain_stores) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    if (ok || i != 3)
      y[i] = x[i] * 2;
    else
      y[i + n] = x[i] + 1; // FAULT merged_plain_stores
  });
}

// Rows of 16, with 12 spare ones. The read is harmless, and the write is not.
BODY(two_faults) {
  const Row row(x + 16 * id); // FAULT two_faults
  if (!corrected || 16 * id < n)
    row.copy_to(y + 16 * id); // OTHER two_faults
}
FAULTY(two_faults, n / 16 + 12, 1)

BODY(allowed_here) {
  TCH_XPU_ALLOW_HERE("read-outside");
  Row row(x + 16 * id + 1);
  if (!corrected)
    row += Row(x + 16 * id + 2); // FAULT allowed_here
  row.copy_to(y + 16 * id);
}
FAULTY(allowed_here, n / 16, 1)

// Each work-item notes its turn, and the last element counts them.
PLAIN(turns) {
  queue->parallel_for(sycl::nd_range<1>(n - 1, 8), [=](Item it) {
    sycl::atomic_ref<float, sycl::memory_order::relaxed, sycl::memory_scope::device> next(y[n - 1]);
    y[it.get_global_id(0)] = next.fetch_add(1) + 1;
  });
}

// Only the last group of the first row goes too far.
PLAIN(far_corner) {
  queue->parallel_for(sycl::nd_range<2>({1 << 15, 1 << 20}, {1, 32}), [=](sycl::nd_item<2> it) {
    const bool is_corner = it.get_group(0) == 0 && it.get_group(1) == it.get_group_range(1) - 1;
    y[0] = x[is_corner && !ok ? n : 0] * 0; // FAULT far_corner
  });
}
