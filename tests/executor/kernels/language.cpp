// What libraries use of SYCL and ESIMD besides kernels: queries, launch forms and kinds of memory.
#include "cases.hpp"

#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <sycl/ext/oneapi/work_group_scratch_memory.hpp>

namespace ex = sycl::ext::oneapi::experimental;
using Item = sycl::nd_item<1>;
constexpr auto executable = sycl::bundle_state::executable;

/// Launches as much as the device says that it can take, and counts the work-items.
DISPATCHER(largest_group, int, int) {
  const sycl::device device = queue->get_device();
  const size_t items = device.get_info<sycl::info::device::max_work_group_size>();
  const size_t words = device.get_info<sycl::info::device::local_mem_size>() / 4;
  const size_t side = device.get_info<sycl::info::device::max_work_item_sizes<1>>()[0];
  queue->submit([&](sycl::handler& h) {
    const sycl::local_accessor<int> slm(words, h);
    h.parallel_for(sycl::nd_range<1>(items, items), [=](Item it) {
      slm[words - 1 - it.get_local_id(0)] = 1;
      const int count =
          reduce_over_group(it.get_group(), slm[words - 1 - it.get_local_id(0)], sycl::plus<>());
      if (it.get_local_id(0) == 0)
        out[0] = count, out[1] = 4 * words, out[2] = side;
    });
  });
}

struct Wide {
  int* out;
  size_t items, lanes;
  void operator()(Item it) const {
    if (it.get_local_id(0) == items - 1)
      out[0] = items, out[1] = lanes, out[2] = it.get_sub_group().get_max_local_range()[0];
  }
  auto get(ex::properties_tag) const {
    return ex::properties{ex::sub_group_size<32>, sycl::ext::intel::experimental::grf_size<256>};
  }
};

DISPATCHER(kernel_query, int, int) {
  namespace info = sycl::info::kernel_device_specific;
  const sycl::device device = queue->get_device();
  const sycl::kernel_id id = sycl::get_kernel_id<Wide>();
  const auto bundle = sycl::get_kernel_bundle<executable>(queue->get_context(), {device}, {id});
  const sycl::kernel kernel = bundle.get_kernel(id);
  const size_t items = bundle.has_kernel(id) ? kernel.get_info<info::work_group_size>(device) : 1;
  queue->submit([&](sycl::handler& h) {
    h.use_kernel_bundle(bundle);
    h.parallel_for(sycl::nd_range<1>(items, items),
                   Wide{out, items, kernel.get_info<info::compile_sub_group_size>(device)});
  });
}

// In the other order, DPC++ 2025.3 drops the size, for a GPU too.
SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::sub_group_size<32>))
SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::nd_range_kernel<2>))
void add_lanes(const int* in, short factor, int* out) {
  const auto it = sycl::ext::oneapi::this_work_item::get_nd_item<2>();
  const size_t i = it.get_global_id(0) * 64 + it.get_global_id(1);
  out[i] = in[i] * factor + it.get_sub_group().get_local_linear_id();
}

DISPATCHER(free_function, int, int) {
  auto bundle = ex::get_kernel_bundle<add_lanes, executable>(queue->get_context());
  ex::nd_launch(*queue, sycl::nd_range<2>({2, 64}, {1, 64}),
                bundle.ext_oneapi_get_kernel<add_lanes>(), in, short{3}, out);
}

struct Pair {
  int a, b;
};
constexpr sycl::specialization_id<int> factor(2), unset(7);
constexpr sycl::specialization_id<Pair> pair(Pair{1, 2});

DISPATCHER(constants, int, int) {
  for (int turn = 0; turn < 2; turn++)
    queue->submit([&](sycl::handler& h) {
      if (turn == 0) {
        h.set_specialization_constant<factor>(4);
        h.set_specialization_constant<factor>(h.get_specialization_constant<factor>() + 1);
        h.set_specialization_constant<pair>({10, 20});
      }
      h.parallel_for(sycl::range<1>(1), [=](sycl::item<1>, sycl::kernel_handler kernel) {
        out[3 * turn] = kernel.get_specialization_constant<factor>();
        out[3 * turn + 1] = kernel.get_specialization_constant<unset>();
        out[3 * turn + 2] = kernel.get_specialization_constant<pair>().b;
      });
    });
}

#ifdef __SYCL_DEVICE_ONLY__
SYCL_EXTERNAL void __spirv_ControlBarrierArriveINTEL(int, int, int);
SYCL_EXTERNAL void __spirv_ControlBarrierWaitINTEL(int, int, int);
#endif

/// Each group of 32 reverses its input through the scratch memory, and adds it from an accessor.
DISPATCHER(scratch_and_split_barrier, int, int) {
  queue->submit([&](sycl::handler& h) {
    const sycl::local_accessor<int> own(33, h);
    const ex::launch_config config(sycl::nd_range<1>(64, 32),
                                   ex::properties{ex::work_group_scratch_size(128)});
    ex::nd_launch(h, config, [=](Item it) {
      int* scratch = static_cast<int*>(ex::get_work_group_scratch_memory());
      const size_t i = it.get_local_id(0);
      scratch[i] = in[it.get_global_id(0)];
#ifdef __SYCL_DEVICE_ONLY__
      __spirv_ControlBarrierArriveINTEL(2, 2, 0x104);
#endif
      own[i] = 1000 * i;
#ifdef __SYCL_DEVICE_ONLY__
      __spirv_ControlBarrierWaitINTEL(2, 2, 0x102);
#endif
      out[it.get_global_id(0)] = scratch[31 - i] + own[i];
    });
  });
}

/// The queue takes the property itself. Its second launch depends on the event of its first.
DISPATCHER(scratch_with_no_handler, int, int) {
  const sycl::event copied = queue->parallel_for(32, [=](sycl::id<1> i) { out[i] = in[i]; });
  queue->parallel_for(sycl::range<1>(32), copied, [=](sycl::id<1> i) { out[i] *= 2; });
  const ex::launch_config config(sycl::nd_range<1>(32, 32),
                                 ex::properties{ex::work_group_scratch_size(128)});
  ex::nd_launch(*queue, config, [=](Item it) {
    int* scratch = static_cast<int*>(ex::get_work_group_scratch_memory());
    const size_t i = it.get_local_id(0);
    scratch[i] = out[i];
    sycl::group_barrier(it.get_group());
    out[i] = scratch[31 - i];
  });
}

/// The first `in[0]` lanes exchange their indices with the lane that differs in the bits `in[1]`.
DISPATCHER(shuffle_after_return, int, int) {
  queue->parallel_for(sycl::nd_range<1>(32, 32), [=](Item it) {
    const int i = it.get_local_id(0);
    if (i >= in[0])
      return;
    out[i] = sycl::permute_group_by_xor(it.get_sub_group(), i, in[1]);
    // It also keeps the kernel out of lockstep, as on a machine without Intel's driver.
    assert(out[i] >= 0);
  });
}

/// Without a GPU's reconvergence, the lanes that skip the first shuffle would take part in it.
DISPATCHER(shuffle_in_a_branch, int, int) {
  queue->parallel_for(sycl::nd_range<1>(16, 16), [=](Item it) {
    int value = it.get_local_id(0);
    if (value < in[0])
      value = 100 + sycl::permute_group_by_xor(it.get_sub_group(), value, 1);
    out[it.get_local_id(0)] = sycl::select_from_group(it.get_sub_group(), value, 0);
    assert(value >= 0);
  });
}

ESIMD_PRIVATE simd<int, 16> total;
__attribute__((noinline)) void add_to_total(int x) SYCL_ESIMD_FUNCTION { total += x; }

GRID(private_variable, int, int, 8, 4) {
  total = id;
  barrier();
  add_to_total(in[id]);
  barrier();
  out[id] = total[3];
}

ONE(packed_allocators, int, int) {
  slm_init<4>();
  const slm_allocator<6> first;
  const slm_allocator<64> second;
  out[0] = first.get_offset(), out[1] = second.get_offset();
}

ONE(assembly, int, int) {
  simd<int, 16> a(in), b(in + 16), sum;
#ifdef __SYCL_DEVICE_ONLY__
  asm volatile("fence_sw");
  asm("add (M1, 16) %0 %1 %2" : "=r"(sum.data_ref()) : "r"(a.data()), "r"(b.data()));
#endif
  put(out, sum);
}
