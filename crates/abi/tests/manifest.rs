//! Reading manifests, and comparing them with a caller's signatures.

use tch_xpu_abi::manifest::{Manifest, ManifestError};

/// Version 1 as released libraries hold it. Every later release must read these bytes.
const VERSION_1: &[u8] = b"tch-xpu 1;const f32*,f32*,i64,queue,;\
    copy(x: In<f32, [n]>, y: Out<f32, [n]>,\n n: i64, queue)\0\0\0\0\
    tch-xpu 1;void*,u16*,;clear(queue, y: Out<bf16, [8]>)\0";

fn record(types: &str, signature: &str) -> Result<Manifest, String> {
    Manifest::parse(format!("tch-xpu 1;{types};{signature}\0").as_bytes())
        .map_err(|error| error.to_string())
}

#[test]
fn version_1_is_read() {
    let manifest = Manifest::parse(VERSION_1).unwrap();
    let texts: Vec<_> = manifest.kernels().iter().map(ToString::to_string).collect();
    let copy = "copy(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, queue)";
    assert_eq!(texts, [copy, "clear(queue, y: Out<bf16, [8]>)"]);
    assert_eq!(Manifest::parse(b""), Ok(Manifest::default()));
}

#[test]
fn a_declaration_is_confirmed_unknown_or_contradicted() {
    let manifest = Manifest::parse(VERSION_1).unwrap();
    let confirms = |text: &str| {
        manifest
            .confirms(&text.parse().unwrap())
            .map_err(|e| e.to_string())
    };
    assert_eq!(confirms("clear( queue,y:Out<bf16,[8]> )"), Ok(true));
    assert_eq!(confirms("other(queue)"), Ok(false));
    for (declared, expected) in [
        (
            "clear(queue, y: Out<f16, [8]>)",
            "`y: Out<f16, [8]>`, found `y: Out<bf16, [8]>`",
        ),
        ("clear(queue)", "wanted 1 parameters, found 2"),
        ("clear(queue, y: Out<bf16, [8]>) where 1 < 2", "conditions"),
    ] {
        let error = confirms(declared).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_signature_must_describe_the_cpp_parameters() {
    for (types, signature, expected) in [
        (
            "i64,queue,",
            "f(n: i32, queue)",
            "`n: i32`, but its C++ function has `i64` there",
        ),
        ("f64,queue,", "f(e: f32, queue)", "`f64` there"),
        ("queue,i32,", "f(n: i32, queue)", "`queue` there"),
        ("queue,", "f(n: i32, queue)", "2 parameters"),
        (
            "const f32*,queue,",
            "f(y: Out<f32, [1]>, queue)",
            "`const f32*` there",
        ),
        ("f32*,queue,", "f(y: Out<f16, [1]>, queue)", "`f32*` there"),
        ("i64,queue,", "f(y: Out<i64, [1]>, queue)", "`i64` there"),
        ("queue,", "f(queue", "is invalid"),
    ] {
        let error = record(types, signature).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn damage_and_newer_versions_are_errors() {
    assert_eq!(
        Manifest::parse(b"tch-xpu 3;anything\0"),
        Err(ManifestError::Version(3))
    );
    for damaged in [
        &b"\xff\0"[..],
        b"tch-xpu x;;\0",
        b"tch-xpu 1;\0",
        &VERSION_1[..50],
    ] {
        assert_eq!(Manifest::parse(damaged), Err(ManifestError::Damaged));
    }
}
