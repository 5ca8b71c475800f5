//! What serving asks of an Arc B580, by `tch-xpu profile`. `gpu_code.rs` has the machine code's figures.
#![cfg(target_os = "linux")]

use std::env;
use std::process::Command;

use serde_json::Value;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops::{self as ops, Gguf, Packed, PagedOptions, Sequences};

const MIB: u64 = 1 << 20;

fn zeros(shape: &[i64], kind: Kind) -> Tensor {
    Tensor::zeros(shape, (kind, Device::Cpu))
}

/// Runs `work` in a copy of this test under the profiler. The kernel that asks for the most bytes is
/// to read its large operands once, which have `bytes` in all, and to fill the GPU.
fn assert_streams(bytes: u64, work: impl FnOnce()) {
    if env::var_os("TCH_XPU_PROFILE").is_some() {
        return work();
    }
    let (file, test) = (
        tempfile::NamedTempFile::new().unwrap(),
        std::thread::current(),
    );
    let mut command = Command::new(env::var_os("TCH_XPU_TEST_COMMAND").expect("./x test sets it"));
    command
        .args(["profile", "--json"])
        .arg(file.path())
        .arg("--");
    command.arg(env::current_exe().unwrap());
    let output = command
        .args(["--ignored", "--exact", test.name().unwrap()])
        .output()
        .unwrap();
    let table = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{}{table}",
        String::from_utf8_lossy(&output.stdout)
    );
    println!("{table}");

    let profile: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
    let mut kernels = profile["kernels"].as_array().unwrap().iter();
    let kernel = kernels.find(|it| it["counted"]["dpas"] != 0).unwrap();
    let lines = kernel["counted"]["lines"].as_array().unwrap().iter();
    let reads =
        lines.map(|it| ["bytes", "distinct_bytes"].map(|key| it["read"][key].as_u64().unwrap()));
    let large = Vec::from_iter(reads.filter(|it| it[1] >= MIB));
    let [asked, distinct] = [0, 1].map(|which| large.iter().map(|it| it[which]).sum::<u64>());
    assert_eq!(distinct, bytes);
    assert!(10 * asked <= 11 * distinct, "{asked} of {distinct}");
    assert!(kernel["modelled"]["share_with_work"].as_f64().unwrap() >= 0.8);
}

fn linear(rows: i64) {
    assert_streams(32 * MIB, || {
        let [x, weight] = [rows, 4096].map(|rows| zeros(&[rows, 4096], Kind::Half));
        drop(ops::linear(&x, &weight, None).unwrap());
    });
}

#[test]
#[ignore = "needs a checked build, and the command"]
fn linear_of_2_rows() {
    linear(2);
}

#[test]
#[ignore = "needs a checked build, and the command"]
fn linear_of_32_rows() {
    linear(32);
}

#[test]
#[ignore = "needs a checked build, and the command"]
fn quantised_linear_of_32_rows() {
    assert_streams(9 * MIB, || {
        let weight = Packed::from_gguf(&zeros(&[4096, 128 * 18], Kind::Uint8), Gguf::Q4_0).unwrap();
        drop(ops::linear_packed(&zeros(&[32, 4096], Kind::Half), &weight, None).unwrap());
    });
}

#[test]
#[ignore = "needs a checked build, and the command"]
fn decoding_4096_keys() {
    assert_streams(16 * MIB, || {
        let [k, v] = [(); 2].map(|()| zeros(&[1, 8, 4096, 128], Kind::Half));
        drop(ops::attention(&zeros(&[1, 32, 1, 128], Kind::Half), &k, &v, false, None).unwrap());
    });
}

#[test]
#[ignore = "needs a checked build, and the command"]
fn decoding_4096_paged_keys_of_8_bits() {
    assert_streams(8 * MIB, || {
        let [k, v] = [(); 2].map(|()| zeros(&[256, 16, 8, 128], Kind::Float8e4m3fn));
        let sequences = Sequences {
            block_table: &Tensor::arange(256, (Kind::Int, Device::Cpu)).view([1, 256]),
            query_starts: &Tensor::from_slice(&[0, 1]),
            lengths: &Tensor::from_slice(&[4096]),
        };
        let query = zeros(&[1, 32, 128], Kind::Half);
        drop(ops::paged_attention(&query, &k, &v, sequences, PagedOptions::default()).unwrap());
    });
}
