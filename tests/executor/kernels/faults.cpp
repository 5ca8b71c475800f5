// Faults of bounds, of races between groups and in SLM, and of the language.
#include "faults.hpp"

#include <cassert>

// The grid is rounded up to whole groups, and the spare work-items store too.
BODY(spare_items) {
  if (corrected && id * 16 >= n)
    return;
  Row(1).copy_to(y + 16 * id); // FAULT spare_items
}
FAULTY(spare_items, (n / 16 + 7) / 8 * 8, 8)

// Tiles of 64 rows, whose count is rounded down.
BODY(missed_rows) {
  for (int row = 64 * id; row < 64 * id + 64 && row < n / 16; row++)
    Row(x + 16 * row).copy_to(y + 16 * row);
}
FAULTY(missed_rows, (n / 16 + (corrected ? 63 : 0)) / 64, 1)

// Every group adds the residual in y's first row, which group 0 updates in place.
BODY(shared_residual) {
  const Row residual(corrected ? x : y); // FAULT shared_residual
  (Row(x + 16 * id) + residual).copy_to(y + 16 * id);
}
FAULTY(shared_residual, n / 16, 1)

// The next tile goes into SLM while a neighbour may still be reading this one.
BODY(early_refill) {
  slm_init<4 * 64>();
  Row sum = 0;
  for (int tile = 0; tile < 2; tile++) {
    slm_block_store(id % 4 * 64, Row(x + 16 * id) + tile); // FAULT early_refill
    barrier();
    sum += slm_block_load<float, 16>((id + 1) % 4 * 64);
    if (corrected)
      barrier();
  }
  sum.copy_to(y + 16 * id);
}
FAULTY(early_refill, n / 16, 4)

// A named barrier joins work-items 0 and 1, and the faulty form reads what work-item 2 wrote.
BODY(wrong_partner) {
  slm_init<4 * 64>();
  named_barrier_init<3>();
  slm_block_store(id % 4 * 64, Row(x + 16 * id));
  named_barrier_signal(1 + id % 4 / 2, 0, 2, 2);
  named_barrier_wait(1 + id % 4 / 2);
  slm_block_load<float, 16>((id % 4 ^ (corrected ? 1 : 2)) * 64).copy_to(y + 16 * id);
}
FAULTY(wrong_partner, n / 16, 4)

// A whole block is read at the tail, and only its valid lanes are stored.
BODY(tail_read) {
  const simd<uint32_t, 16> index(16 * id, 1);
  const Row v = corrected ? gather<float, 16>(x, index * 4, index < n) : Row(x + 16 * id);
  scatter<float, 16>(y, index * 4, v + 1, index < n);
}
FAULTY(tail_read, (n + 15) / 16, 1)

BODY(input_write) { Row(5).copy_to((corrected ? y : const_cast<float*>(x)) + 16 * id); }
FAULTY(input_write, n / 16, 1)

BODY(small_slm) {
  slm_init<64>();
  slm_block_store(corrected ? 0 : 16, Row(x + 16 * id));
  slm_block_load<float, 16>(0).copy_to(y + 16 * id);
}
FAULTY(small_slm, n / 16, 1)

// A block store with no alignment of its own promises 16 bytes.
BODY(misaligned_store) {
  Row(x + 16 * id).copy_to(y + 16 * id);
  block_store(y + 16 * id + (corrected ? 2 : 1), simd<float, 8>(x));
  block_store(y + 16 * id + 1, simd<float, 3>(x + 1));
  block_store(y + 16 * id + 15, simd<float, 1>(x + 15));
}
FAULTY(misaligned_store, n / 16, 1)

// The block's last two rows lie past the surface, which is no fault.
BODY(narrow_surface) {
  const uint32_t width = corrected ? 64 : 32;
  load_2d<float, 16, 4>(x, width - 1, 2 - 1, 64 - 1, 0, 0).copy_to(y + 64 * id);
}
FAULTY(narrow_surface, n / 64, 1)

BODY(wide_region) {
  simd<float, 64> v = 0;
  v.select<16, 1>(corrected ? 48 : 56) = Row(x + 16 * id);
  v.select<16, 1>(48).read().copy_to(y + 16 * id);
}
FAULTY(wide_region, n / 16, 1)

// Meant to repeat lane 3, but a select as large as its parent is that parent.
BODY(ignored_stride) {
  Row v(x + 16 * id);
  (corrected ? v.replicate_w<16, 1>(3) : v.select<16, 0>(3).read()).copy_to(y + 16 * id);
}
FAULTY(ignored_stride, n / 16, 1)

// The last block is moved back over its neighbour's, which is no fault if both write the same.
BODY(overlapping_tail) {
  const int first = std::min<int>(16 * id, n - 16);
  (Row(x + first) + (corrected ? 0.f : id)).copy_to(y + first);
}
FAULTY(overlapping_tail, (n + 15) / 16, 1)

BODY(skipped_barrier) {
  if (corrected || id % 4 != 3)
    barrier();
  Row(x + 16 * id).copy_to(y + 16 * id);
}
FAULTY(skipped_barrier, n / 16, 4)

PLAIN(plain_overrun) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    y[i + !ok] = x[i]; // FAULT plain_overrun
  });
}

PLAIN(plain_shared_flag) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    y[i] = 1;
    y[0] = ok ? 1 : x[i];
  });
}

PLAIN(plain_local_race) {
  queue->submit([&](sycl::handler& h) {
    sycl::local_accessor<float> local(16, h);
    h.parallel_for(sycl::nd_range<1>(n, 16), [=](sycl::nd_item<1> item) {
      local[item.get_local_id(0)] = x[item.get_global_id(0)];
      if (ok)
        sycl::group_barrier(item.get_group());
      y[item.get_global_id(0)] = local[15 - item.get_local_id(0)];
    });
  });
}

PLAIN(plain_division) {
  queue->parallel_for(n, [=](sycl::id<1> i) { y[i] = n / ok + x[i]; });
}

PLAIN(plain_assertion) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    assert(ok || i != 3);
    y[i] = x[i];
  });
}

PLAIN(uneven_groups) {
  queue->parallel_for(sycl::nd_range<1>(n, ok ? 16 : 7),
                      [=](sycl::nd_item<1> i) { y[i.get_global_id(0)] = x[0]; });
}

// Reads past its tail on purpose, and says so.
extern "C" void declared_tail_read(const float* x, float* y, int n, int ok, sycl::queue* queue) {
  tail_read(x, y, n, ok, queue);
}
TCH_XPU_ALLOW(declared_tail_read, "read-outside")

// Every group stores a row, and the last to finish adds them all up into the first.
BODY(last_group_sums) {
  Row(x + 16 * id).copy_to(y + 16 * id);
  fence<memory_kind::global, fence_flush_op::evict, fence_scope::gpu>();
  auto* const finished = reinterpret_cast<uint32_t*>(y + n - 1);
  uint32_t earlier = id;
  if (corrected)
    earlier = atomic_update<atomic_op::inc, uint32_t, 1>(finished, simd<uint32_t, 1>(0))[0];
  if (earlier != 2)
    return;
  (Row(y) + Row(y + 16) + Row(y + 32)).copy_to(y);
}
FAULTY(last_group_sums, 3, 1)

// SYCL writes the output, where no kernel does: all of it, or all but its last row.
PLAIN(copied_output) { queue->memcpy(y, x, (ok ? n : n - 16) * sizeof(float)); }

// The mask of the low bits, which fails for all 32 of them.
PLAIN(wide_shift) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    y[i] = (1u << (ok ? 5 : int(x[i]))) - 1; // FAULT wide_shift
  });
}

PLAIN(float_past_int8) {
  queue->parallel_for(n, [=](sycl::id<1> i) {
    y[i] = int8_t(x[i] * (ok ? 1 : 4)); // FAULT float_past_int8
  });
}

BODY(lanes_past_int8) {
  const simd<int8_t, 16> narrow =
      Row(x + 16 * id) * (corrected ? 1.f : 4.f); // FAULT lanes_past_int8
  Row(narrow).copy_to(y + 16 * id);
}
FAULTY(lanes_past_int8, n / 16, 1)

// Its first kernel fails, and it falls back on another.
PLAIN(falls_back) {
  try {
    queue->single_task([=] { y[0] = n / ok; });
    queue->wait_and_throw();
  } catch (const std::exception&) {
  }
  queue->parallel_for(n, [=](sycl::id<1> i) { y[i] = x[i]; });
}

// A queue of its own, for which only the corrected form waits.
PLAIN(own_queue) {
  static auto& own = *new sycl::queue(queue->get_context(), queue->get_device());
  own.parallel_for(n, [=](sycl::id<1> i) { y[i] = x[i]; });
  if (ok)
    own.wait();
}
