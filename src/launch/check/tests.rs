//! The checks of a call, on described tensors that need no torch.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tch_xpu_abi::signature::{DType, Signature};

use super::{Placement, Plan, TensorFlags, TensorInfo, Value, Words, Work, encode_unchecked};

const A: usize = 1 << 40;
const B: usize = 2 << 40;

fn info(address: usize, sizes: &[i64]) -> TensorInfo<'_> {
    let (dtype, flags) = (Ok(DType::U8), TensorFlags::empty());
    TensorInfo {
        address,
        sizes,
        strides: &[],
        dtype,
        placement: Placement::Cpu,
        flags,
    }
}

fn tensor(address: usize, sizes: &[i64]) -> Value<'_> {
    Value::Tensor(info(address, sizes))
}

fn check(signature: &str, values: &[Value]) -> Result<(Vec<u64>, Work), String> {
    let (signature, mut words) = (signature.parse::<Signature>().unwrap(), Words::new());
    let plan = Plan::new(signature.params());
    let work = super::check(&signature, &plan, Placement::Cpu, values, &mut words)
        .map_err(|e| e.to_string())?;
    Ok((words.to_vec(), work))
}

fn words(signature: &str, values: &[Value]) -> Vec<u64> {
    check(signature, values).unwrap().0
}

#[track_caller]
fn refused(signature: &str, values: &[Value], expected: &str) {
    let error = check(signature, values).unwrap_err();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn names_are_solved_through_arithmetic_in_any_order() {
    let f = "f(x: In<u8, [h * d + 1, 9 - k]>, queue, y: In<u8, [d - 2]>, h: i32, d: u8, k: i64)";
    assert_eq!(
        words(f, &[tensor(A, &[31, 4]), tensor(B, &[8])]),
        [A as u64, 0, B as u64, 3, 10, 5]
    );
    refused(
        f,
        &[tensor(A, &[32, 4]), tensor(B, &[8])],
        "`x`: wanted shape [h * d + 1, 9 - k]",
    );
    refused(
        f,
        &[tensor(A, &[31, 10]), tensor(B, &[8])],
        "found [31, 10]",
    );
}

#[test]
fn a_shape_error_gives_the_values_of_the_names() {
    let f = "norm(x: In<u8, [rows, cols]>, w: In<u8, [cols]>, queue)";
    assert_eq!(
        check(f, &[tensor(A, &[3, 64]), tensor(B, &[32])]).unwrap_err(),
        "kernel `norm`, argument `w`: wanted shape [cols] with cols = 64, found [32]"
    );
    refused(
        f,
        &[tensor(A, &[64]), tensor(B, &[64])],
        "wanted shape [rows, cols], found [64]",
    );
}

#[test]
fn a_flattened_extent_takes_any_number_of_dimensions() {
    let f = "f(x: In<u8, [..rows, cols]>, rows: i32, cols: i32, queue)";
    assert_eq!(words(f, &[tensor(A, &[2, 3, 5])])[1..3], [6, 5]);
    assert_eq!(words(f, &[tensor(A, &[5])])[1..3], [1, 5]);
    refused(
        f,
        &[tensor(A, &[])],
        "wanted shape [..rows, cols], found []",
    );
    assert_eq!(
        words("f(x: In<u8, [..n]>, n: i32, queue)", &[tensor(A, &[])])[1],
        1
    );
    assert_eq!(
        words("f(x: In<u8, []>, queue)", &[tensor(A, &[])])[0],
        A as u64
    );
}

#[test]
fn an_absent_tensor_is_null_and_its_own_names_are_zero() {
    let f = "f(x: In<u8, [n]>, b: Option<In<u8, [n, m]>>, n: i32, m: i32, queue) where m < 9";
    assert_eq!(
        words(f, &[tensor(A, &[4]), Value::Absent]),
        [A as u64, 0, 4, 0, 0]
    );
    assert_eq!(words(f, &[tensor(A, &[4]), tensor(B, &[4, 7])])[3], 7);
    refused(
        f,
        &[Value::Absent, Value::Absent],
        "`x`: wanted a tensor, found none",
    );
}

#[test]
fn a_name_is_solved_beside_that_of_an_absent_tensor() {
    let f = "f(pad: Option<In<u8, [p]>>, x: In<u8, [m + p]>, m: i32, p: i32, queue)";
    assert_eq!(words(f, &[Value::Absent, tensor(A, &[9])])[2..4], [9, 0]);
    assert_eq!(words(f, &[tensor(B, &[2]), tensor(A, &[9])])[2..4], [7, 2]);
}

#[test]
fn scalars_are_range_checked_and_encoded() {
    let one = |ty: &str, value| check(&format!("f(v: {ty}, queue)"), &[value]).map(|r| r.0[0]);
    assert_eq!(one("i8", Value::Int(-128)), Ok(0xffff_ffff_ffff_ff80));
    assert_eq!(one("u64", Value::Int(u64::MAX.into())), Ok(u64::MAX));
    assert_eq!(one("f32", Value::Float(1.5)), Ok(0x3fc0_0000));
    assert_eq!(one("f32", Value::Float(f64::NEG_INFINITY)), Ok(0xff80_0000));
    assert_eq!(one("f64", Value::Int(2)), Ok(0x4000_0000_0000_0000));
    assert_eq!(one("f16", Value::Float(-2.0)), Ok(0xc000));
    assert_eq!(one("bf16", Value::Float(1.0)), Ok(0x3f80));
    assert_eq!(one("bool", Value::Bool(true)), Ok(1));
    for (ty, value) in [
        ("i8", Value::Int(128)),
        ("u32", Value::Int(-1)),
        ("i32", Value::Float(1.0)),
        ("f16", Value::Float(70000.0)),
        ("f32", Value::Float(1e39)),
        ("bool", Value::Int(1)),
        ("f32", Value::Bool(true)),
        ("i32", tensor(A, &[])),
    ] {
        assert!(
            one(ty, value).unwrap_err().contains(ty),
            "{ty} took {value:?}"
        );
    }
    let f = "f(x: In<u8, [n]>, n: i32, queue)";
    assert_eq!(words(f, &[tensor(A, &[(1 << 31) - 1])])[1], (1 << 31) - 1);
    refused(
        f,
        &[tensor(A, &[1 << 31])],
        "`n`: wanted an integer that fits i32",
    );
}

#[test]
fn conditions_see_extents_and_passed_integers() {
    let f = "f(x: In<u8, [n]>, k: u64, queue) where n % 32 == 0, k == 0 || n / k > 1";
    assert!(check(f, &[tensor(A, &[64]), Value::Int(0)]).is_ok());
    refused(
        f,
        &[tensor(A, &[48]), Value::Int(2)],
        "wanted n % 32 == 0, found n = 48",
    );
    refused(
        f,
        &[tensor(A, &[64]), Value::Int(64)],
        "found n = 64, k = 64",
    );
    refused(
        f,
        &[tensor(A, &[64]), Value::Int(u64::MAX.into())],
        "overflows",
    );
    refused(
        "f(k: i32, queue) where 8 % k == 0",
        &[Value::Int(0)],
        "divides by zero",
    );
}

#[test]
fn each_flag_refuses_a_tensor() {
    for flags in TensorFlags::all().iter() {
        let value = [Value::Tensor(TensorInfo {
            flags,
            ..info(A, &[4])
        })];
        refused("f(y: InOut<u8, [4]>, queue)", &value, "argument `y`");
        refused("f(x: In<u8, [4]>, queue)", &value, "argument `x`");
    }
}

#[test]
fn alignment_defaults_to_16_bytes() {
    refused(
        "f(x: In<u8, [n]>, queue)",
        &[tensor(A + 8, &[4])],
        "aligned to 16 bytes",
    );
    refused(
        "f(x: In<u8, [n], align = 64>, queue)",
        &[tensor(A + 32, &[4])],
        "aligned to 64",
    );
    assert!(
        check(
            "f(x: In<u8, [n], align = 1>, queue)",
            &[tensor(A + 1, &[4])]
        )
        .is_ok()
    );
    assert!(check("f(x: In<u8, [n]>, queue)", &[tensor(A + 1, &[0])]).is_ok());
}

#[test]
fn there_is_no_work_only_when_every_output_is_empty() {
    let f = "sum(x: In<u8, [rows, cols]>, y: Out<u8, [rows]>, queue)";
    assert_eq!(
        check(f, &[tensor(0, &[0, 4]), tensor(0, &[0])]).unwrap().1,
        Work::None
    );
    assert_eq!(
        check(f, &[tensor(0, &[4, 0]), tensor(B, &[4])]).unwrap().1,
        Work::Some
    );
    assert_eq!(check("f(queue)", &[]).unwrap().1, Work::Some);
}

#[test]
fn unchecked_takes_the_derived_scalars_too() {
    let signature: Signature = "f(x: In<f32, [n]>, queue, n: i32)".parse().unwrap();
    let mut words = Words::new();
    encode_unchecked(
        &signature,
        &[tensor(A + 1, &[2, 2]), Value::Int(9)],
        &mut words,
    )
    .unwrap();
    assert_eq!(words[..], [A as u64 + 1, 0, 9]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn overlap_is_sharing_a_byte(x in 0..12_usize, n in 0..8_usize, y in 0..12_usize, m in 0..8_usize) {
        let shared = (x..x + n).any(|byte| (y..y + m).contains(&byte));
        let (n, m) = ([n as i64], [m as i64]);
        let values = [tensor(A + x, &n), tensor(A + y, &m)];
        for (first, second) in [("In", "In"), ("In", "Out"), ("InOut", "In"), ("Out", "Out")] {
            let f = format!("f(x: {first}<u8, [n], align = 1>, y: {second}<u8, [m], align = 1>, queue)");
            prop_assert_eq!(check(&f, &values).is_err(), shared && (first, second) != ("In", "In"));
        }
    }

    #[test]
    fn solving_agrees_with_a_search(a in 0..6_i64, p in 0..40_i64, q in 0..4_i64) {
        let f = "f(x: In<u8, [a * b + 2, a, b % 4]>, b: i32, queue)";
        let solutions: Vec<_> = (0..40).filter(|b| a * b + 2 == p && b % 4 == q).collect();
        match check(f, &[tensor(A, &[p, a, q])]) {
            Ok((words, _)) => prop_assert!(solutions.contains(&(words[1] as i64))),
            // With a = 0, no extent determines b.
            Err(_) => prop_assert!(solutions.is_empty() || a == 0),
        }
    }
}
