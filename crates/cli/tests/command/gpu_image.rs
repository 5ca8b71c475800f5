//! What a GPU is given: the machine code is read, and the SPIR-V runs on the CPU device.

use std::fs;

use tch_xpu_abi::syclbin::{DRIVER_OPTIONS, OWN, Syclbin};

use super::*;

/// `kernels/plain.cpp` built into `path`, for `bmg` and SPIR-V.
fn build_plain(path: &Path, options: &[&str]) {
    let arguments = ["tests/kernels/plain.cpp", "--target", "bmg,spirv", "-o"];
    exits(0, tch_xpu("build").args(arguments).arg(path).args(options));
}

/// The hardware's `math.inv` and `math.sqt` approximate. `invm` and `rsqtm` start the sequences
/// that round correctly.
fn assert_exact(path: &Path) {
    for (kernel, exact) in [("Quotient", "math.invm "), ("Root", "math.rsqtm ")] {
        let only = ["--asm", "--kernel", kernel];
        let listing = exits(0, tch_xpu("inspect").arg(path).args(only)).out;
        assert_has(&listing, &[exact, "madm "]);
    }
}

#[test]
fn division_and_square_root_are_exact_in_a_library() {
    let Some(_) = ocloc() else { return };
    let dir = folder();
    let path = dir.path().join("libplain.so");
    build_plain(&path, &[]);
    assert_exact(&path);
    // The SYCL runtime passes these options of the SPIR-V image on to the driver.
    let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
    assert!(text.contains("-foffload-fp32-prec-div -foffload-fp32-prec-sqrt"));
}

#[test]
fn division_and_square_root_are_exact_in_a_syclbin() {
    let Some(ocloc) = ocloc() else { return };
    let dir = folder();
    let path = dir.path().join("plain.syclbin");
    build_plain(&path, &["--syclbin", "object"]);
    assert_exact(&path);

    // ocloc has the driver's compiler, and is given what a bundle gives the driver.
    let units = Syclbin::parse(&fs::read(&path).unwrap()).unwrap().units();
    let units = units.unwrap();
    let unit = units.iter().find(|unit| unit.spirv.is_some()).unwrap();
    fs::write(dir.path().join("a.spv"), unit.spirv.as_ref().unwrap()).unwrap();
    let options = unit.properties.get(OWN, DRIVER_OPTIONS).unwrap().bytes();
    let run = |arguments: &str, last: &str| {
        let mut command = Command::new(&ocloc.path);
        command.current_dir(&dir).args(arguments.split(' '));
        exits(0, command.arg(last));
    };
    let compile = "compile -spirv_input -file a.spv -device bmg -o a.bin -options";
    run(compile, str::from_utf8(options).unwrap());
    run("disasm -file a.bin -dump", "dump");
    let listing = fs::read_to_string(dir.path().join("dump/.text._ZTS8Quotient.asm"));
    assert_has(&listing.unwrap(), &["math.invm "]);
}

#[test]
fn a_range_may_have_more_items_than_an_int_counts() {
    let dir = folder();
    let [library, source, program] = ["libplain.so", "a.cpp", "a"].map(|it| dir.path().join(it));
    build_plain(&library, &[]);
    let main = "extern \"C\" void print_last_id(); int main() { print_last_id(); }";
    fs::write(&source, main).unwrap();
    let mut link = Command::new("g++");
    link.args([&source, &library]).arg("-o").arg(&program);
    exits(0, link.arg("-Wl,--allow-shlib-undefined"));
    let last = (1_u64 << 31) + 1023;
    assert_eq!(
        exits(0, &mut Command::new(program)).out,
        format!("{last}\n")
    );
}

/// The command that builds `kernels/narrow.cpp` into `dir`.
fn build_narrow(dir: &Path, options: &str) -> Command {
    let mut command = tch_xpu("build");
    command.args(["tests/kernels/narrow.cpp", "-o"]);
    command.arg(dir.join("output")).args(options.split(' '));
    command
}

#[test]
fn a_failure_of_ocloc_names_the_target_and_what_it_lacks() {
    let Some(_) = ocloc() else { return };
    let dir = folder();
    for options in ["-t dg2,mtl", "-t dg2,mtl --syclbin executable"] {
        let error = exits(1, &mut build_narrow(dir.path(), options)).err;
        let parts = ["the target mtl\n", "use 8-wide dpas,", "`--needs dpas8`"];
        assert_has(&error, &parts);
    }
    let log = exits(0, &mut build_narrow(dir.path(), "-t dg2,mtl --needs dpas8")).err;
    assert!(log.ends_with(" for dg2\n") || log.ends_with(" for dg2, from the cache\n"));
}

#[test]
fn what_ocloc_accepts_and_the_gpu_lacks_is_an_error() {
    let Some(_) = ocloc() else { return };
    let dir = folder();
    for targets in ["-t bmg", "-t dg2,bmg"] {
        let log = exits(1, &mut build_narrow(dir.path(), targets)).err;
        assert_has(&log, &["error: kernels use 8-wide dpas, which bmg lacks"]);
    }
}

#[test]
fn more_slm_than_a_target_has_is_an_error() {
    let Some(_) = ocloc() else { return };
    let dir = folder();
    let build = |status, targets| {
        let mut command = tch_xpu("build");
        command.args(["tests/kernels/roomy.cpp", "-t", targets, "-o"]);
        exits(status, command.arg(dir.path().join("output"))).err
    };
    build(0, "bmg");
    let parts = ["Roomy has 98304 bytes of SLM", "at most 65536"];
    assert_has(&build(1, "bmg,dg2"), &parts);
}
