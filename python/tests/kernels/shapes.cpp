// One kernel for each way in which a signature shapes its Python function.
#include <tch_xpu/kernel.hpp>

TCH_XPU_KERNEL(gate,
               "(x: In<f32, [..rows, 2 * cols]>, y: Out<f32, [..rows, cols]>, rows: i64,"
               " cols: i64, queue)",
               const float* x, float* y, int64_t rows, int64_t cols, sycl::queue& queue) {
  queue.parallel_for(sycl::range<2>(rows, cols), [=](sycl::id<2> i) {
    const float* row = x + i[0] * 2 * cols;
    y[i[0] * cols + i[1]] = row[i[1]] * row[cols + i[1]];
  });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(largest,
               "(x: In<f32, [rows, cols]>, value: Out<f32, [rows]>, index: Out<i64, [rows]>,"
               " rows: i64, cols: i64, queue) where cols > 0",
               const float* x, float* value, int64_t* index, int64_t rows, int64_t cols,
               sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) {
    int64_t best = 0;
    for (int64_t col = 1; col < cols; ++col)
      best = x[row * cols + col] > x[row * cols + best] ? col : best;
    value[row] = x[row * cols + best];
    index[row] = best;
  });
  return tch_xpu::ok;
}

// Its output is aligned more strictly than torch's own tensors are.
TCH_XPU_KERNEL(count, "(y: Out<i32, [n], align = 4096>, n: i32, start: i32, queue)", int* y, int n,
               int start, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { y[i] = start + i; });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(accumulate,
               "(total: InOut<f32, [n]>, in: In<f32, [n]>, lambda: f32,"
               " old: Option<Out<f32, [n]>>, n: i32, queue)",
               float* total, const float* in, float lambda, float* old, int n, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    if (old)
      old[i] = total[i];
    total[i] += lambda * in[i];
  });
  return tch_xpu::ok;
}

TCH_XPU_KERNEL(differences, "(x: In<f32, [n + 1]>, y: Out<f32, [n]>, n: i32, queue)",
               const float* x, float* y, int n, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { y[i] = x[i + 1] - x[i]; });
  return tch_xpu::ok;
}

// Every fourth element from the second on.
TCH_XPU_KERNEL(sample,
               "(x: In<f32, [..n]>, y: Out<f16, [(n - 1 + 3) / 4]>, n: i32, negate: bool, queue)",
               const float* x, sycl::half* y, int n, bool negate, sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>((n + 2) / 4),
                     [=](sycl::id<1> i) { y[i] = negate ? -x[4 * i + 1] : x[4 * i + 1]; });
  return tch_xpu::ok;
}

// Names that Python, the package or torch.compile have a use for.
TCH_XPU_KERNEL(
    pass,
    "(self: InOut<f32, [n]>, input: In<f32, [n]>, y: Out<f32, [(n + -3) / 2]>, mode: i32,"
    " dispatch_key: i32, torch: f32, _ops: bool, n: i32, queue)",
    float* self, const float* input, float* y, int mode, int key, float factor, bool negate, int n,
    sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    self[i] += factor * input[i];
    if (int(i) < (n - 3) / 2)
      y[i] = negate ? key - mode : mode - key;
  });
  return tch_xpu::ok;
}
