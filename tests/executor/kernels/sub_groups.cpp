// The instructions of whole sub-groups, as built-ins and as inline vISA.
#include "cases.hpp"

template <class T, int N> using Lanes = T __attribute__((ext_vector_type(N)));
using At = Lanes<int, 2>;

#ifdef __SYCL_DEVICE_ONLY__
#define BLOCK int, int, int, int
#define SURFACE const void*, int, int, int, At
SYCL_EXTERNAL void __spirv_Subgroup2DBlockLoadINTEL(BLOCK, SURFACE, void*);
SYCL_EXTERNAL void __spirv_Subgroup2DBlockLoadTransformINTEL(BLOCK, SURFACE, void*);
SYCL_EXTERNAL void __spirv_Subgroup2DBlockLoadTransposeINTEL(BLOCK, SURFACE, void*);
SYCL_EXTERNAL void __spirv_Subgroup2DBlockStoreINTEL(BLOCK, void*, SURFACE);
SYCL_EXTERNAL Lanes<float, 8> __spirv_SubgroupMatrixMultiplyAccumulateINTEL(int, Lanes<short, 8>,
                                                                            Lanes<int, 8>,
                                                                            Lanes<float, 8>, int);
SYCL_EXTERNAL extern "C" int*
__builtin_IB_subgroup_createBlock2DAddressPayload(long, int, int, int, int, int, int, int, int);
SYCL_EXTERNAL extern "C" void __builtin_IB_subgroup_setBlock2DAddressPayloadBlockY(int*, int);
#endif

/// The body that follows runs in one sub-group of 16.
#define SUB_GROUP(name, In, Out)                                                                   \
  inline void name##_body(const In* in, Out* out, int lane, int* slm);                             \
  DISPATCHER(name, In, Out) {                                                                      \
    queue->submit([&](sycl::handler& h) {                                                          \
      const sycl::local_accessor<int> slm(32, h);                                                  \
      h.parallel_for(sycl::nd_range<1>(16, 16),                                                    \
                     [=](sycl::nd_item<1> it) [[sycl::reqd_sub_group_size(16)]] {                  \
                       name##_body(in, out, it.get_local_id(0), &slm[0]);                          \
                     });                                                                           \
    });                                                                                            \
  }                                                                                                \
  inline void name##_body(const In* in, Out* out, int lane, int* slm)

// The input is 24 rows of 32 halves, with A in the first 8 and B in the rest, each from column 16
// on. The output has 6 rows of 16 floats, so two rows of the product are left out.
SUB_GROUP(product_by_built_ins, half, float) {
#ifdef __SYCL_DEVICE_ONLY__
  Lanes<short, 8> a;
  Lanes<int, 8> b;
  __spirv_Subgroup2DBlockLoadINTEL(2, 16, 8, 1, in, 64, 24, 64, At{16, 0}, &a);
  __spirv_Subgroup2DBlockLoadTransformINTEL(2, 16, 16, 1, in, 64, 24, 64, At{16, 8}, &b);
  auto c = __spirv_SubgroupMatrixMultiplyAccumulateINTEL(16, a, b, Lanes<float, 8>(1), 0xc00);
  __spirv_Subgroup2DBlockStoreINTEL(4, 16, 8, 1, &c, out, 64, 6, 64, At{0, 0});
#endif
}

#define PRODUCT(type)                                                                              \
  asm("{\n"                                                                                        \
      ".decl C v_type=G type=F num_elts=%3 alias=<%0,0>\n"                                         \
      ".decl B v_type=G type=UD num_elts=128 alias=<%2,0>\n"                                       \
      ".decl A v_type=G type=UD num_elts=64 alias=<%1,0>\n"                                        \
      "dpas." #type "." #type ".8.8 (M1, 16) C.0 C.0 B.0 A(0,0)\n"                                 \
      "}\n"                                                                                        \
      : "+rw"(c)                                                                                   \
      : "rw"(a), "rw"(b), "P"(128))

SUB_GROUP(product_by_assembly, half, float) {
#ifdef __SYCL_DEVICE_ONLY__
#define payload __builtin_IB_subgroup_createBlock2DAddressPayload
  Lanes<short, 8> a;
  Lanes<int, 8> b;
  Lanes<float, 8> c = 1;
  int* const at_a = payload((long)in, 63, 23, 63, 16, 0, 16, 8, 1);
  int* const at_b = payload((long)in, 63, 23, 63, 16, 0, 16, 16, 1);
  int* const at_c = payload((long)out, 63, 5, 63, 0, 0, 16, 8, 1);
  __builtin_IB_subgroup_setBlock2DAddressPayloadBlockY(at_b, 8 + lane); // the first lane counts
  asm("lsc_load_block2d.ugm.ca.ca (M1, 1) %%null:d16.16x8nn flat[%0+(0,0)]" ::"rw.u"(at_a));
  asm("lsc_load_block2d.ugm (M1, 1) %0:d%2.1x16x8nn flat[%1+(0,0)]"
      : "=rw"(a)
      : "rw.u"(at_a), "P"(16));
  asm("lsc_load_block2d.ugm (M1, 1) %0:d16.1x16x16nt flat[%1+(0,0)]" : "=rw"(b) : "rw.u"(at_b));
  PRODUCT(hf);
  asm("lsc_store_block2d.ugm (M1, 1) flat[%1+(0,0)] %0:d32.16x8nn" ::"rw"(c), "rw.u"(at_c));
#endif
}

/// From 16 rows of 64 bytes, each lane puts 16 bytes for each way to load a block.
SUB_GROUP(lanes_of_blocks, uint8_t, uint8_t) {
#ifdef __SYCL_DEVICE_ONLY__
  auto* const own = reinterpret_cast<Lanes<int, 4>*>(out) + 3 * lane;
  Lanes<int, 4> wide, two, transposed;
  __spirv_Subgroup2DBlockLoadINTEL(1, 32, 8, 1, in, 64, 16, 64, At{4, 12}, &wide);
  __spirv_Subgroup2DBlockLoadINTEL(2, 16, 4, 2, in, 64, 16, 64, At{0, 1}, &two);
  __spirv_Subgroup2DBlockLoadTransposeINTEL(4, 4, 16, 1, in, 64, 16, 64, At{2, 0}, &transposed);
  own[0] = wide, own[1] = two, own[2] = transposed;
#endif
}

/// Each lane has a word of the input, and puts 8.
SUB_GROUP(arithmetic, uint32_t, uint32_t) {
#ifdef __SYCL_DEVICE_ONLY__
  Lanes<uint32_t, 8> r;
  asm("{\n"
      ".decl X v_type=G type=UD num_elts=16 alias=<%1,0>\n"
      ".decl XD v_type=G type=D num_elts=16 alias=<%1,0>\n"
      ".decl XB v_type=G type=UB num_elts=64 alias=<%1,0>\n"
      ".decl R v_type=G type=UD num_elts=128 alias=<%0,0>\n"
      ".decl RD v_type=G type=D num_elts=128 alias=<%0,0>\n"
      ".decl RF v_type=G type=F num_elts=128 alias=<%0,0>\n"
      ".decl H v_type=G type=HF num_elts=16 align=32\n"
      ".decl B v_type=G type=UB num_elts=16 align=32\n"
      ".decl ABOVE v_type=P num_elts=16\n"
      "shl (M1, 16) R(0,0)<1> X(0,0)<1;1,0> 3:uw\n"
      "xor (M1, 16) R(0,0)<1> R(0,0)<1;1,0> X(0,1)<0;1,0>\n"
      "asr (M1, 16) RD(1,0)<1> XD(0,0)<1;1,0> 4:uw\n"
      "and (M1, 16) R(1,0)<1> R(1,0)<1;1,0> 0xF00000FF:ud\n"
      "shr (M1, 16) R(2,0)<1> X(0,0)<1;1,0> 28:uw\n"
      "not (M1, 16) R(2,0)<1> R(2,0)<1;1,0>\n"
      "bfn.xCA (M1, 16) R(3,0)<1> R(0,0)<1;1,0> X(0,0)<1;1,0> 0xF0F0:uw\n"
      "or (M1, 16) R(3,0)<1> R(3,0)<1;1,0> 1:uw\n"
      "add.sat (M1, 16) RD(4,0)<1> XD(0,0)<1;1,0> 0x70000000:d\n"
      "mov (M1, 16) H(0,0)<1> XB(0,1)<4;1,0>\n"
      "fcvt (M1_NM, 16) B(0,0)<1> H(0,0)<1;1,0>\n"
      "mov (M1, 16) RF(5,0)<1> H(0,0)<1;1,0>\n"
      "mad (M1, 16) RF(5,0)<1> RF(5,0)<1;1,0> RF(5,0)<1;1,0> (-)RF(5,0)<1;1,0>\n"
      "fcvt (M1_NM, 16) H(0,0)<1> B(0,0)<1;1,0>\n"
      "mov (M1, 16) RF(6,0)<1> H(0,0)<1;1,0>\n"
      "mul (M1, 16) RF(6,0)<1> RF(6,0)<1;1,0> 0x3F000000:f\n"
      "min (M1, 16) RD(7,0)<1> XD(0,0)<1;1,0> 5:d\n"
      "max (M1, 16) RD(7,0)<1> RD(7,0)<1;1,0> -7:d\n"
      "cmp.ge (M1, 16) ABOVE XB(0,0)<4;1,0> 128:uw\n"
      "(ABOVE) mov (M1, 16) R(7,0)<1> 99:ud\n"
      "}\n"
      : "=rw"(r)
      : "rw"(in[lane]));
  for (int i = 0; i < 8; i++)
    out[8 * lane + i] = r[i];
#endif
}

/// Reverses 16 pairs of words through SLM.
SUB_GROUP(local_messages, int, int) {
#ifdef __SYCL_DEVICE_ONLY__
  const auto offset = [&](int i) {
    return uint32_t(uintptr_t((__attribute__((opencl_local)) int*)slm + 2 * i));
  };
  Lanes<int, 2> pair = {in[2 * lane], in[2 * lane + 1]};
  asm volatile("lsc_store.slm (M1, 16) flat[%1]:a32 %0:d32x2" ::"rw"(pair), "rw"(offset(lane)));
  asm volatile("lsc_fence.slm.none.group\nsbarrier.signal\nsbarrier.wait\nbarrier\n");
  asm volatile("lsc_load.slm (M1, 16) %0:d32x2 flat[%1]:a32"
               : "=rw"(pair)
               : "rw"(offset(15 - lane)));
  out[2 * lane] = pair[0], out[2 * lane + 1] = pair[1];
#endif
}

/// Lane `i` has the elements `i` and `16 + i`, and stores them the other way round.
SUB_GROUP(striped, int, int) {
  namespace ex = sycl::ext::oneapi::experimental;
  const auto group = sycl::ext::oneapi::this_work_item::get_sub_group();
  constexpr ex::properties form{ex::data_placement_striped, ex::contiguous_memory, ex::full_group};
  sycl::vec<int, 2> own;
  ex::group_load(group, in, own, form);
  ex::group_store(group, sycl::vec<int, 2>(own[1] + lane, own[0]), out, form);
}
