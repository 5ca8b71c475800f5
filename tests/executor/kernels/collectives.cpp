// Every collective, for each size of sub-group and of number. `in` begins with the group's two
// sizes.
#include <sycl/sycl.hpp>

constexpr int groups = 3, results = 16;

template <int Size, class T, class Body>
void launch(const int* in, int*& out, sycl::queue& queue, Body body) {
  const sycl::range<2> local(in[0], in[1]);
  const auto kernel = [=](sycl::nd_item<2> item) [[sycl::reqd_sub_group_size(Size)]] {
    const int id = item.get_global_linear_id();
    int* to = out + results * id;
    body(item, T(in[2 + id]), [&](auto value) { *to++ = int(value); });
  };
  queue.parallel_for(sycl::nd_range<2>({groups * local[0], local[1]}, local), kernel);
  out += results * groups * local.size();
}

template <class Team, class T, class Put> void of_team(Team team, T x, Put put) {
  put(sycl::reduce_over_group(team, x, sycl::plus<T>()));
  put(sycl::reduce_over_group(team, x, sycl::maximum<T>()));
  put(sycl::inclusive_scan_over_group(team, x, sycl::plus<T>()));
  put(sycl::inclusive_scan_over_group(team, x, sycl::minimum<T>()));
  put(sycl::exclusive_scan_over_group(team, x, sycl::plus<T>()));
  put(sycl::any_of_group(team, x == T(7)));
  put(sycl::all_of_group(team, x != T(5)));
}

template <int Size, class T> void of_type(const int* in, int*& out, sycl::queue& queue) {
  launch<Size, T>(in, out, queue, [](auto item, T x, auto put) {
    const auto sub = item.get_sub_group();
    const uint32_t own = sub.get_local_linear_id(), size = sub.get_local_linear_range();
    of_team(sub, x, put);
    put(sycl::group_broadcast(sub, x, size - 1));
    put(sycl::select_from_group(sub, x, int(x) % size));
    const T left = sycl::shift_group_left(sub, x, 3), right = sycl::shift_group_right(sub, x, 2);
    put(own + 3 < size ? left : x), put(own >= 2 ? right : x);
    put(sycl::permute_group_by_xor(sub, x, size == Size ? Size / 2 + 1 : size % 2 == 0));
    // Sub-groups go their own ways.
    for (uint32_t round = 0; round < sub.get_group_linear_id() % 3; round++)
      x = sycl::select_from_group(sub, x, (own + 1) % size);
    put(x), put(size), put(sub.get_group_linear_range());
  });
  launch<Size, T>(in, out, queue,
                  [](auto item, T x, auto put) { of_team(item.get_group(), x, put); });
  launch<Size, T>(in, out, queue, [](auto item, T x, auto put) {
    const auto group = item.get_group();
    put(sycl::group_broadcast(group, x)), put(sycl::group_broadcast(group, x, 5));
  });
}

template <int Size> void of_size(const int* in, int*& out, sycl::queue& queue) {
  of_type<Size, int>(in, out, queue);
  of_type<Size, int64_t>(in, out, queue);
  of_type<Size, float>(in, out, queue);
  of_type<Size, sycl::half>(in, out, queue);
}

extern "C" void all_collectives(const int* in, int* out, sycl::queue* queue) {
  of_size<8>(in, out, *queue);
  of_size<16>(in, out, *queue);
  of_size<32>(in, out, *queue);
}
