// Products with packed weights. Each weight is rounded to the kind of x, and the sums are in f32.
#include "packed.hpp"
#include "thin.hpp"

namespace tch_xpu::transformer {

template <class T>
Status linear_packed(const T* x, const uint16_t* numbers, const uint16_t* scales, const T* bias,
                     T* y, int m, int n, int k, int number_bytes, int scale_bytes,
                     sycl::queue& queue) {
  return with_format(number_bytes, scale_bytes, [&]<class F>(F) {
    thin<T>({x, m, k, k}, Packed<T, F>{numbers, scales, div_up(k, span)}, {y, bias, n, n}, queue);
  });
}
TCH_XPU_TEMPLATE(
    linear_packed,
    "<T: f16 | bf16>(x: In<T, [..m, k], align = 64>,"
    " numbers: In<u8, [(n + 15) / 16, (k + 255) / 256, number_bytes], align = 64>,"
    " scales: In<u8, [(n + 15) / 16, (k + 255) / 256, scale_bytes], align = 64>,"
    " bias: Option<In<T, [n], align = 2>>, y: Out<T, [..m, n]>, m: i32, n: i32, k: i32,"
    " number_bytes: i32, scale_bytes: i32, queue) where n <= 1073741824, m <= "
    "1073741824," TCH_XPU_SURFACE_ROW(k))

} // namespace tch_xpu::transformer
