__attribute__((sycl_device)) int needed(int v) { return v * 3; }
