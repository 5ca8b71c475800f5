// Attention for one new position over a cache of keys and values. With a single query, memory sets
// the pace: a group shares the keys out, and merges its work-items' softmaxes at the end.
#include "../rows.hpp"
#include "problem.hpp"

namespace tch_xpu::transformer {

constexpr int step_keys = 8;

template <class T, int D> ESIMD_INLINE simd<float, D> load_row(const T* row) {
  return esimd::block_load<T, D>(row, block_aligned);
}

/// One group for each query of each head. `D` is the head size.
template <class T, int D> void decode(Attention<T> p, sycl::queue& queue) {
  const size_t items = std::min<int64_t>(div_up(p.keys, 4 * step_keys), most_items);
  const sycl::nd_range<1> range(int64_t{p.batch} * p.heads * items, items);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    constexpr uint32_t sums_at = 2 * Exchange::bytes, sums_bytes = D * sizeof(float);
    esimd::slm_init<sums_at + most_items * sums_bytes>();
    const int group = item.get_group(0), batch = group / p.heads, head = group % p.heads;
    const int me = item.get_local_id(0), count = item.get_local_range(0);
    const T *k = p.k.head(batch, head / p.sharing), *v = p.v.head(batch, head / p.sharing);
    const simd<float, D> q = load_row<T, D>(p.q.head(batch, head));
    // It multiplies only differences from the peak, which may overflow to -infinity with no harm.
    const float scale = p.scale * log2e;

    // The greatest score, the sum of the weights exp(score - peak), and the weighted sum of v.
    float peak = lowest, total = 0;
    simd<float, D> sums = 0;
    for (int first = me * step_keys; first < p.keys; first += count * step_keys) {
      // A tail reads the last key again, and gives it no weight.
      simd<int, step_keys> keys(first, 1);
      const esimd::simd_mask<step_keys> beyond = keys >= p.keys;
      keys.merge(p.keys - 1, beyond);
      simd<float, step_keys> scores;
#pragma unroll
      for (int i = 0; i < step_keys; i++)
        scores[i] = sum_of(q * load_row<T, D>(k + int(keys[i]) * p.k.row_stride));
      scores.merge(-infinity, beyond);

      const float earlier = peak;
      peak = std::max(peak, max_of(scores));
      const float shrink = esimd::exp2((earlier - peak) * scale);
      const simd<float, step_keys> weights = esimd::exp2((scores - peak) * scale);
      total = total * shrink + sum_of(weights);
      sums *= shrink;
#pragma unroll
      for (int i = 0; i < step_keys; i++)
        sums += weights[i] * load_row<T, D>(v + int(keys[i]) * p.v.row_stride);
    }

    const Exchange peaks{0}, totals{Exchange::bytes};
    peaks.put(item, peak);
    totals.put(item, total);
    esimd::slm_block_store(sums_at + me * sums_bytes, sums);
    esimd::barrier();
    if (me != 0)
      return;
    const auto all_peaks = peaks.all(item, lowest);
    simd<float, most_items> shares = esimd::exp2((all_peaks - max_of(all_peaks)) * scale);
    shares /= sum_of(shares * totals.all(item, 0));
    sums = 0;
    for (int other = 0; other < count; other++)
      sums += float(shares[other]) * esimd::slm_block_load<float, D>(sums_at + other * sums_bytes);
    store<D>(p.out.head(batch, head), D, sums);
  });
}

template <class T> Status attention_decode(Attention<T> p, sycl::queue& queue) {
  if (p.queries != 1)
    return fail("wanted one query, found " + std::to_string(p.queries));
  p.head_size == 64 ? decode<T, 64>(p, queue) : decode<T, 128>(p, queue);
  return ok;
}

TCH_XPU_ATTENTION(attention_decode)

} // namespace tch_xpu::transformer
