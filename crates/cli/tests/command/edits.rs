//! Precompiled headers, which serve a source from its first edit on.

use std::fs;

use super::*;

const SOURCE: &str = r#"// A sum, which takes all three passes.
#include <tch_xpu/kernel.hpp>

struct Counted {
  Counted() = default;
  Counted(const Counted&) {}
};

TCH_XPU_KERNEL(total, "(y: InOut<f32, [64]>, queue)", float* y, sycl::queue& queue) {
  const int captured = 0;
  queue.parallel_for(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> item) {
    (void)&captured;
    float& own = y[item.get_global_id(0)];
    own = sycl::reduce_over_group(item.get_sub_group(), own, sycl::plus<>());
  });
  return tch_xpu::ok;
}
"#;

#[test]
fn an_edit_precompiles_the_headers_once_and_builds_the_same() {
    let dir = folder();
    let build = |code, text: &str| {
        fs::write(dir.path().join("k.cpp"), text).unwrap();
        let mut command = tch_xpu("build");
        command.args(["k.cpp", "--target", "cpu", "-o", "k.so"]);
        command.env("TCH_XPU_CACHE", dir.path().join("cache"));
        let report = exits(code, command.current_dir(&dir)).err;
        assert!(code != 0 || !report.contains("warning"), "{report}");
        let library = fs::read(dir.path().join("k.so")).unwrap();
        (report.matches("precompiling").count(), library, report)
    };
    let first = build(0, SOURCE);
    let second = build(0, &SOURCE.replace("plus", "maximum"));
    let third = build(0, &format!("{SOURCE}// As it was.\n"));
    assert_eq!([first.0, second.0, third.0], [0, 3, 0]);
    assert!(first.1 != second.1 && first.1 == third.1);

    let refusal = build(
        1,
        &SOURCE.replace("const int captured = 0", "Counted captured"),
    )
    .2;
    assert_has(&refusal, &["not device copyable"]);
}
