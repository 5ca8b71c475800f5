//! Which signatures fit which C functions.

use tch_xpu_abi::prototype::Prototype;

fn check(c_function: &str, signature: &str) -> Result<(), String> {
    let prototype = Prototype::parse(c_function).unwrap();
    assert_eq!(prototype.to_string(), c_function);
    let checked = prototype.check(&signature.parse().unwrap(), false);
    checked.map_err(|both| both.join(", "))
}

#[test]
fn a_parameter_fits_if_both_sides_read_the_same_bits() {
    for (ty, fitting, others) in [
        ("f32", "f32", "f64 i32 void*"),
        ("f64", "f64", "f32 i64"),
        ("f16", "f16 u16", "bf16 f32"),
        ("i32", "i32 u32 i64", "i16 f32 void*"),
        ("i64", "i64 u64 void*", "i32 f64"),
        (
            "In<i64, [4]>",
            "const_i64* u64* u8* void* u64",
            "u32* i32* f64* i32 queue*",
        ),
        ("In<bf16, [4]>", "bf16* u16* u32* other*", "f16* f32* i32*"),
        ("In<f32, [4]>", "f32* u32*", "i32* u16* u64* f64*"),
        ("In<u8, [4]>", "f32* i8* u32*", "f32"),
        ("In<i8, [4]>", "i8* i32*", "f32*"),
        ("Out<f32, [4]>", "f32*", "const_f32* const_void*"),
    ] {
        let check = |c_type| {
            check(
                &format!("f({c_type},void*)void"),
                &format!("f(x: {ty}, queue)"),
            )
        };
        for c_type in fitting.split(' ') {
            assert_eq!(check(c_type), Ok(()));
        }
        for c_type in others.split(' ') {
            assert!(
                check(c_type).is_err_and(|why| why.contains("`x: ")),
                "{ty} {c_type}"
            );
        }
    }
}

#[test]
fn the_count_the_queue_and_the_result_must_fit() {
    for (c_function, signature, error) in [
        ("f(queue*)i32", "f(queue) -> status", None),
        ("f(i32)void", "f(n: i32, queue)", None),
        ("f(void*)i32", "f(queue)", Some("would be ignored")),
        ("f(void*)void", "f(queue) -> status", Some("`void`")),
        ("f(void*,i32)void", "f(queue)", Some("1 parameters")),
        ("f(void*)void", "f(queue, n: i32)", Some("2 parameters")),
        ("f(f32*)void", "f(queue)", Some("`f32*` there")),
    ] {
        match (check(c_function, signature), error) {
            (Err(found), Some(wanted)) => assert!(found.contains(wanted), "{found}"),
            (found, wanted) => assert_eq!(found.err().as_deref(), wanted, "{c_function}"),
        }
    }
}

#[test]
fn a_struct_fits_if_each_field_lies_where_cpp_has_it() {
    let signature =
        "f(s: { rows: i32, cols: i32, in: { x: In<f32, [rows, cols]>, on: bool } }, queue)";
    let against = |layout: &str| check(&format!("f({layout},queue)void"), signature);
    against("{+a@0:i32+b@4:u32+c@8:{+p@0:const_f32*+q@8:bool}=16}=24").unwrap();
    against("{+sizes:[2]i32+p:f32*+q:bool}=24").unwrap();
    for (layout, part) in [
        (
            "{+cols:i32+rows:i32+p:f32*+q:bool}=24",
            "`rows: i32` at byte 0, `cols: i32` at byte 0",
        ),
        ("{+a:i64+b:i32+p:f32*+q:bool}=32", "`a: i64` at byte 0"),
        ("{+a:i32+b:f32+p:f32*+q:bool}=24", "`b: f32` at byte 4"),
        ("{+a:i32+b:i32+p:f16*+q:bool}=24", "`p: f16*` at byte 8"),
        ("{+a:i32+b:i32+p@16:f32*+q:bool}=32", "`p: f32*` at byte 16"),
        ("{+a:i32+b:i32+p:f32*+q:bool}=17", "4 fields in 17 bytes"),
        (
            "{+a:i32+b:i32+p:f32*+q:bool+more:u8}=24",
            "5 fields in 24 bytes",
        ),
        ("{+a:[9999999][9999999]i32}=8", "a struct, `{"),
        ("other*", "`other*` there"),
    ] {
        let error = against(layout).unwrap_err();
        assert!(error.contains(part), "{layout}: {error}");
    }
}
