// A kernel for each form of the signature language.
#include <atomic>
#include <chrono>
#include <thread>

#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

// Dtype parameters, strides, a default, and an output that may be the input.
template <class T>
void scale(const T* x, T* y, int rows, int cols, int64_t from, int64_t to, float by,
           sycl::queue& queue) {
  queue.parallel_for(sycl::range<2>(rows, cols), [=](sycl::id<2> i) {
    y[i[0] * to + i[1]] = T(float(x[i[0] * from + i[1]]) * by);
  });
}
TCH_XPU_TEMPLATE(scale,
                 "<T: f16 | bf16 | f32>(x: In<T, [..rows, cols], strides = [from, 1], align = 2>,"
                 " y: Out<T, [..rows, cols], strides = [to, 1], align = 2, may_be = x>,"
                 " rows: i32, cols: i32, from: i64, to: i64, by: f32 = 2.0, queue)")

// Two dtype parameters, and a scalar of one.
template <class T, class I>
tch_xpu::Status take(const T* x, const I* index, T* y, int n, int m, T missing,
                     sycl::queue& queue) {
  queue.parallel_for(
      m, [=](sycl::id<1> i) { y[i] = index[i] >= 0 && index[i] < n ? x[index[i]] : missing; });
  return tch_xpu::ok;
}
TCH_XPU_TEMPLATE(take,
                 "<T: f16 | f32, I: i32 | i64>(x: In<T, [n]>, index: In<I, [m]>, y: Out<T, [m]>,"
                 " n: i32, m: i32, missing: T = -1, queue)")

struct View {
  float* data;
  int64_t pitch;
};
struct Pair {
  int32_t rows, cols;
  View a, b;
};

// Structs, and two views that change in place. `reach` moves each store, for checked mode.
TCH_XPU_KERNEL(
    exchange,
    "(pair: { rows: i32, cols: i32,"
    " left: { q: InOut<f32, [rows, cols], strides = [q_ld, 1], align = 4>, q_ld: i64 },"
    " right: { k: InOut<f32, [rows, cols], strides = [k_ld, 1], align = 4>, k_ld: i64 } },"
    " reach: i32 = 0, queue)",
    Pair pair, int reach, sycl::queue& queue) {
  queue.parallel_for(sycl::range<2>(pair.rows, pair.cols), [=](sycl::id<2> i) {
    float *q = pair.a.data + i[0] * pair.a.pitch + i[1],
          *k = pair.b.data + i[0] * pair.b.pitch + i[1];
    const float held = *q;
    *q = *k;
    k[reach] = held;
  });
  return tch_xpu::ok;
}

// Scratch, and a passed integer in extents.
TCH_XPU_KERNEL(running_sums,
               "(x: In<f32, [n]>, y: Out<f32, [(n + chunk - 1) / chunk]>,"
               " parts: Scratch<f32, [(n + chunk - 1) / chunk], align = 256>, n: i32, chunk: i32,"
               " extra: i32 = 0, queue) where chunk > 0",
               const float* x, float* y, float* parts, int n, int chunk, int extra,
               sycl::queue& queue) {
  if (reinterpret_cast<uintptr_t>(parts) % 256 != 0)
    return tch_xpu::fail("misaligned scratch");
  const int count = (n + chunk - 1) / chunk;
  queue.parallel_for(count + extra, [=](sycl::id<1> part) {
    float sum = 0;
    for (int i = part * chunk; i < std::min<int>(n, (part + 1) * chunk); i++)
      sum += x[i];
    parts[part] = sum;
  });
  queue.single_task([=] {
    float sum = 0;
    for (int part = 0; part < count; part++)
      y[part] = sum += parts[part];
  });
  return tch_xpu::ok;
}

// y = x^power * w + bias, and its slope. Only x and w have a gradient, and only from y.
template <class T>
void weigh(const T* x, const T* w, const T* bias, T* y, T* slope, int rows, int cols, int power,
           sycl::queue& queue) {
  queue.parallel_for(rows * cols, [=](sycl::id<1> i) {
    T below = 1;
    for (int k = 1; k < power; k++)
      below *= x[i];
    y[i] = below * x[i] * w[i % cols] + (bias ? bias[i % cols] : 0);
    slope[i] = below;
  });
}

template <class T>
void weigh_backward(const T* grad_y, const T* x, const T* w, const T* slope, T* grad_x, T* grad_w,
                    int rows, int cols, int power, sycl::queue& queue) {
  queue.parallel_for(cols, [=](sycl::id<1> col) {
    for (int i = col; i < rows * cols; i += cols) {
      grad_x[i] = grad_y[i] * power * slope[i] * w[col];
      if (grad_w)
        grad_w[col] += grad_y[i] * slope[i] * x[i];
    }
  });
}

#ifndef WIDEST
#define WIDEST ""
#endif
TCH_XPU_TEMPLATE(weigh,
                 "<T: f32" WIDEST ">(x: In<T, [..rows, cols]>, w: In<T, [cols]>,"
                 " bias: Option<In<T, [cols]>>, y: Out<T, [..rows, cols], may_be = x>,"
                 " slope: Out<T, [..rows, cols]>, rows: i32, cols: i32, power: i32 = 2, queue)"
                 " backward = weigh_backward")
TCH_XPU_TEMPLATE(weigh_backward,
                 "<T: f32" WIDEST
                 ">(grad_y: In<T, [..rows, cols]>, x: In<T, [..rows, cols]>, w: In<T, [cols]>,"
                 " slope: In<T, [..rows, cols]>, grad_x: Out<T, [..rows, cols]>,"
                 " grad_w: Option<Zeroed<T, [cols]>>, rows: i32, cols: i32, power: i32, queue)")

// A backward kernel that gets an output, and a default of its own.
TCH_XPU_KERNEL(grow,
               "(x: In<f32, [..n]>, y: Out<f32, [..n]>, n: i32, queue) backward = grow_backward",
               const float* x, float* y, int n, sycl::queue& queue) {
  queue.parallel_for(n, [=](sycl::id<1> i) { y[i] = sycl::exp(x[i]); });
  return tch_xpu::ok;
}
TCH_XPU_KERNEL(grow_backward,
               "(grad_y: In<f32, [..n]>, y: In<f32, [..n]>, grad_x: Out<f32, [..n]>, n: i32, by: "
               "f32 = 1, queue)",
               const float* grad_y, const float* y, float* grad_x, int n, float by,
               sycl::queue& queue) {
  queue.parallel_for(n, [=](sycl::id<1> i) { grad_x[i] = grad_y[i] * y[i] * by; });
  return tch_xpu::ok;
}

// A plain library has a function for each dtype.
template <class T> void fill(T* y, int n, float value, sycl::queue* queue) {
  queue->parallel_for(n, [=](sycl::id<1> i) { y[i] = T(value); });
}
extern "C" void fill_f16(sycl::half* y, int n, float value, sycl::queue* queue) {
  fill(y, n, value, queue);
}
extern "C" void fill_i32(int* y, int n, float value, sycl::queue* queue) {
  fill(y, n, value, queue);
}

// Each way in which C passes a struct: in one kind of register, in both, on the stack for its size,
// and on the stack because the registers have run out, with a scalar after it that still gets one.
struct Floats {
  float a, b, c;
};
struct Mixed {
  int8_t d;
  float e, f;
};
struct Large {
  int16_t g;
  int64_t h;
  sycl::half i;
};
struct Wide {
  int64_t j, k;
};
extern "C" void spread(Floats one, Mixed two, Large three, float* y, sycl::queue* queue, int l,
                       int m, Wide four, int8_t n, float o) {
  const std::array<float, 15> all{one.a,    one.b,          one.c,          float(two.d), two.e,
                                  two.f,    float(three.g), float(three.h), three.i,      float(l),
                                  float(m), float(four.j),  float(four.k),  float(n),     o};
  queue->parallel_for(all.size(), [=](sycl::id<1> i) { y[i] = all[i]; });
}

// The variants differ only in how long they hold the queue up, but one is refused, and one writes
// `reach` elements past the end. `told` is the variant, and the number of calls in this process.
TCH_XPU_KERNEL(accumulate,
               "(x: In<f32, [n]>, sum: InOut<f32, [n]>, y: Out<f32, [n], may_be = x>,"
               " told: Zeroed<i32, [2]>, parts: Scratch<i32, [ms + 1]>, n: i32,"
               " ms: i32 = tune(40, 7, 0, 30), reach: i32 = 0, queue)"
               " where ms != 0 || n % 2 == 0, n < 1000",
               const float* x, float* sum, float* y, int* told, int* parts, int n, int ms,
               int reach, sycl::queue& queue) {
  static std::atomic<int> calls;
  const int call = ++calls;
  if (reach < 0 && (ms == 7 || reach < -1))
    return tch_xpu::fail("no such group");
  queue.submit([=](sycl::handler& handler) {
    handler.host_task(
        [=] { std::this_thread::sleep_for(std::chrono::milliseconds(ms == 7 ? 20 : ms)); });
  });
  queue.single_task([=] {
    parts[ms] = ms;
    told[0] += parts[ms];
    told[1] += call;
    for (int i = 0; i < n; ++i) {
      sum[i] += x[i];
      y[i] = 2 * x[i];
    }
    if (ms == 30 && reach > 0)
      y[n - 1 + reach] = 0;
  });
  return tch_xpu::ok;
}
