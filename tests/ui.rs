//! Misuse of `kernels!` does not compile, and the error says why.

#[test]
fn misuse_does_not_compile() {
    // SAFETY: this program has one test, so no other thread reads the environment.
    unsafe {
        // trybuild ignores the workspace's profiles, and would compile torch-sys's C++ again.
        std::env::set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    }
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
