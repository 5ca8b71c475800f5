fn main() {
    tch_xpu_build::Kernels::new("squares")
        .file("kernels/square.cpp")
        .targets(["bmg"])
        .compile();
    tch_xpu_build::Kernels::new("cubes")
        .file("kernels/cubes.cpp")
        .include(std::env::var("DEP_TCH_XPU_OPS_INCLUDE").unwrap())
        .targets(["bmg"])
        .compile();
}
