// The attributes are what SYCL's macros expand to. Without its headers, this compiles at once.
#define EXTERNAL __attribute__((sycl_device))
#define KERNEL [[__sycl_detail__::add_ir_attributes_function("sycl-single-task-kernel", 0)]]

EXTERNAL int needed(int v);

EXTERNAL int offered(int v) { return v + 1; }

extern "C" KERNEL void call(int* out, int v) { *out = needed(v); }
