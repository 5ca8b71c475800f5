fn main() {
    tch_xpu_build::Kernels::new("squares")
        .file("kernels/square.cpp")
        .targets(["bmg"])
        .compile();
}
