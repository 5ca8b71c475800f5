//! The signature language: what parses, what it means, and how a mistake is reported.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tch_xpu_abi::signature::{Bindings, ParamKind, Signature};

fn parse(text: &str) -> Signature {
    text.parse()
        .unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn spacing_and_trailing_commas_do_not_matter() {
    let canonical = "f(queue, x: Option<InOut<bf16, [..a, (b + 1) * 2], align = 64>>, \
                     y: Out<u8, []>, b: u16, k: i8) where a % 32 == 0 || k < -1, b != 1000";
    let typed = "\r\n f (queue,x:Option<InOut<bf16,[..a,((b+1))*2,],align=64>>,\r\n\t\
                 y : Out < u8 , [ ] , align = 16 > ,b:u16,k:i8,)where a%32==0||k< -1,b!=1_000,\n";
    assert_eq!(parse(typed), parse(canonical));
    assert_eq!(parse(typed).to_string(), canonical);
}

#[test]
fn only_scalars_in_extents_are_derived() {
    let signature =
        parse("f(x: In<f32, [heads * 128, free]>, heads: i32, k: i32, e: f32, queue) where k > 0");
    let passed: Vec<_> = signature
        .passed()
        .map(|param| param.name.as_str())
        .collect();
    assert_eq!(passed, ["x", "k", "e"]);
    assert!(matches!(
        signature.params()[1].kind,
        ParamKind::Derived { .. }
    ));
}

#[test]
fn every_form_has_a_canonical_text_and_says_what_is_passed() {
    let text = "rope<T: f16 | bf16>(q: In<T, [tokens, heads, 128], strides = [ld, 128, 1]>, \
                y: Out<T, [tokens, cols], align = 2, may_be = x>, x: In<T, [tokens, cols]>, \
                parts: Scratch<f32, [tokens, (limit + 63) / 64]>, \
                shape: { tokens: i32, heads: i32, ld: i64 }, cols: i32, limit: i32, \
                theta: f32 = -1e-6, on: bool = true, by: T = 10000.0, queue) backward = back";
    let signature = parse(text);
    assert_eq!(signature.to_string(), text);
    assert_eq!(
        parse(&text.replace(' ', "").replace("10000.0", "10_000")),
        signature
    );
    let passed = |signature: &Signature| {
        Vec::from_iter(signature.passed().map(|it| it.name.clone())).join(" ")
    };
    assert_eq!(passed(&signature), "q y x limit theta on by");
    let instances = signature.instances();
    assert_eq!(
        Vec::from_iter(instances.iter().map(Signature::name)),
        ["rope_f16", "rope_bf16"]
    );
    assert!(instances[1].to_string().contains("by: bf16 = 10000.0"));

    for (params, wanted) in [
        ("x: In<u8, [a * b]>, a: i32, b: i32", "x a b"),
        ("x: In<u8, [a * b]>, a: i32", "x a"),
        ("x: In<u8, [a * b]>, a: i32, b: i32 = 4", "x b"),
        ("x: In<u8, [a]>, s: Scratch<u8, [b]>, a: i32, b: i32", "x b"),
    ] {
        assert_eq!(passed(&parse(&format!("f({params}, queue)"))), wanted);
    }
}

#[test]
fn tuned_parameters_make_variants_and_are_not_passed() {
    let text = "f(x: In<u8, [n]>, s: Scratch<u8, [n / a]>, p: { a: u8 = tune(4, 2) }, \
                b: i64 = tune(-1, 0, 1), queue) where n % a == 0";
    let signature = parse(text);
    assert_eq!(signature.to_string(), text);
    assert_eq!(signature.passed().count(), 1);
    assert_eq!(
        signature.variants(),
        [[4, -1], [4, 0], [4, 1], [2, -1], [2, 0], [2, 1]]
    );
}

#[test]
fn an_allocating_call_is_given_what_no_input_tells() {
    for (params, sizes) in [
        ("x: In<u8, [2 * n]>, y: Out<u8, [n / 2]>", ""),
        (
            "x: In<u8, [n]>, y: Zeroed<u8, [m]>, z: Out<u8, [m + n]>",
            "m",
        ),
        ("x: In<u8, [a + b]>, y: Out<u8, [a, b]>", "a"),
        (
            "x: Option<In<u8, [n]>>, y: Out<u8, [n]>, z: Option<Out<u8, [m]>>",
            "n",
        ),
    ] {
        let signature = parse(&format!("f({params}, queue)"));
        let open = signature.outputs().sizes.into_iter();
        assert_eq!(
            String::from_iter(open.map(|slot| &*signature.names()[slot])),
            sizes
        );
    }
}

#[test]
fn a_backward_kernel_takes_its_arguments_by_name() {
    use tch_xpu_abi::signature::Role::*;
    let forward =
        parse("f(x: In<f32, [n]>, b: Option<In<f32, [n]>>, y: Out<f32, [n]>, k: i32, queue)");
    let roles = |params: &str| forward.roles_of(&parse(&format!("g({params}, queue)")));
    let all = "k: i64, grad_y: In<f32, [n]>, y: In<f32, [n]>, grad_x: Zeroed<f32, [n]>, e: f32 = 1";
    assert_eq!(
        roles(all),
        Ok(vec![Kept(3), Incoming(2), Kept(2), Gradient(0), Default])
    );
    for wrong in [
        "k: f32",
        "z: In<f32, [n]>",
        "x: Out<f32, [n]>",
        "grad_y: Out<f32, [n]>",
        "b: In<f32, [n]>",
    ] {
        let error = roles(&format!("grad_x: Out<f32, [n]>, {wrong}")).unwrap_err();
        assert!(error.contains(wrong), "{error}");
    }
    assert!(roles("x: In<f32, [n]>").unwrap_err().contains("no output"));
}

#[test]
fn a_mistake_is_named_where_it_stands() {
    // `^` marks the place that the error must point to.
    for (marked, expected) in [
        ("^", "the kernel's name"),
        ("^f(x: i32)", "no parameter is `queue`"),
        ("f(queue, ^queue)", "`queue` is declared twice"),
        ("f(queue^: i32)", "takes no type"),
        ("f(x: i32, ^x: f32, queue)", "`x` is declared twice"),
        ("f(x: ^f32 = tune(1, 2), queue)", "is an integer"),
        ("f(x: u8 = tune(1, ^256), queue)", "fits u8"),
        ("f(x: i32 = tune(^), queue)", "one value or more"),
        ("f(x: i32 = tune(^1, 1), queue)", "each once"),
        (
            "f(x: In<u8, [n]>, ^n: i32 = tune(1, 2), queue)",
            "only scratch and conditions",
        ),
        (
            "f(p: &mut Plan, ^n: i32 = tune(1, 2), queue)",
            "`&mut` struct",
        ),
        (
            "f(a: i8 = tune(1, 2, 3, 4, 5, 6, 7, 8), ^b: i8 = tune(1, 2, 3, 4, 5, 6, 7, 8, 9), queue)",
            "64 combinations",
        ),
        ("f(x: ^int, queue)", "wanted a type (In, Out"),
        ("f(x: In<^float, [n]>, queue)", "an element type (f16, bf16"),
        ("f(x: In<f32^>, queue)", "wanted extents"),
        (
            "f(x: Option<^i32>, queue)",
            "`In`, `Out`, `Zeroed` or `InOut`",
        ),
        ("f(x: In<f32, [..^]>, queue)", "flattened"),
        ("f(x: In<f32, [a, ^..b]>, queue)", "a name or an integer"),
        ("f(x: In<f32, [n], align = ^24>, queue)", "power of two"),
        ("f(x: In<f32, [n], align = ^2>, queue)", "at least 4"),
        (
            "f(x: In<f32, [^n]>, n: f32, queue)",
            "wanted an integer, found `n: f32`",
        ),
        ("f(x: In<f32, [^x]>, queue)", "wanted an integer"),
        ("f(x: In<f32, [^a * b]>, queue)", "`a` cannot be derived"),
        ("f(x: In<f32, [^k / 2]>, queue)", "`k` cannot be derived"),
        ("f(x: In<f32, [^n == 1]>, queue)", "wanted an integer"),
        (
            "f(x: In<f32, [^99999999999999999999]>, queue)",
            "below 2^63",
        ),
        ("f(n: i32, queue) where ^n", "wanted a comparison"),
        (
            "f(n: i32, queue) where ^0 < n < 9",
            "wanted an integer, found `0 < n`",
        ),
        (
            "f(n: i32, queue) where ^m > 0",
            "neither an extent nor a parameter",
        ),
        ("f(n: i32 ^queue)", "wanted `,` or `)`"),
        ("f(queue^", "found the end"),
        ("f(queue) ^extra", "`where` or the end"),
        ("f(^é: i32, queue)", "unexpected character 'é'"),
        ("f<^f32: f16>(queue)", "is a type already"),
        ("f<T: f16 | ^f16>(queue)", "listed twice"),
        (
            "^f<T: f16>(x: Scratch<T, [1]>, queue)",
            "no tensor that is passed has the dtype `T`",
        ),
        (
            "f<T: f16 | i32>(x: In<T, []>, a: ^T, queue)",
            "all floats or all integers",
        ),
        (
            "f<T: i32 | i64>(x: In<T, [^n]>, n: T, queue)",
            "wanted an integer",
        ),
        (
            "f(x: In<f32, [a, b], ^strides = [1]>, queue)",
            "each extent has one stride",
        ),
        (
            "f(x: In<f32, [a], strides = [^s / 2]>, queue)",
            "`s` cannot be derived",
        ),
        (
            "f(x: Zeroed<f32, [a], ^strides = [2]>, queue)",
            "wanted `align` or `>`",
        ),
        (
            "f(x: In<f32, [a], ^may_be = y>, queue)",
            "wanted `align` or `strides` or `>`",
        ),
        ("f(^y: Out<f32, [a], may_be = z>, queue)", "`z` is none"),
        ("f(s: Scratch<f32, [^n]>, queue)", "make it a parameter"),
        (
            "f(n: i8 = ^128, queue)",
            "a default that fits i8, found `128`",
        ),
        ("f(n: i32 = ^1.5, queue)", "a default that fits i32"),
        ("f(x: f16 = ^-1e5, queue)", "a default that fits f16"),
        ("f(x: f64 = ^inf, queue)", "a default that fits f64"),
        ("f(^s: {}, queue)", "a struct has a field"),
        ("f(s: { ^queue })", "a field is a tensor"),
        ("f(n: i32, s: { ^n: i32 }, queue)", "declared twice"),
        (
            "f(^x: InOut<f32, [n]>, queue) backward = g",
            "cannot have `x: InOut",
        ),
    ] {
        let error = marked
            .replacen('^', "", 1)
            .parse::<Signature>()
            .unwrap_err();
        assert!(error.message.contains(expected), "{marked}: {error}");
        assert_eq!(Some(error.offset), marked.find('^'), "{marked}: {error}");
    }
    let error = "f(queue,\n  x: i33)".parse::<Signature>().unwrap_err();
    assert_eq!((error.line, error.column), (2, 6));
}

#[test]
fn limits_are_errors() {
    let refusal = |text: String| text.parse::<Signature>().unwrap_err().message;
    let list = |n, item: fn(usize) -> String| (0..n).map(item).collect::<String>();
    assert_eq!(
        parse(&format!("f({}queue)", list(63, |i| format!("a{i}: i8,"))))
            .params()
            .len(),
        64
    );
    assert!(refusal(format!("f({}queue)", list(64, |i| format!("a{i}: i8,")))).contains("64"));
    let names = list(33, |i| format!("a{i},"));
    assert!(refusal(format!("f(x: In<u8, [{names}]>, queue)")).contains("32 names"));
    assert!(refusal(format!("f({}", "s: {".repeat(100_000))).contains("8 deep"));
    let types = list(4, |i| format!("T{i}: i8 | u8 | f16,"));
    assert!(refusal(format!("f<{types}>(queue)")).contains("64 combinations"));
    for long in ["(".repeat(100_000), "1 + ".repeat(100_000)] {
        assert!(refusal(format!("f(queue) where {long}")).contains("100 terms"));
    }
}

#[test]
fn operators_bind_as_in_rust() {
    let (a, b) = (17_i64, 5_i64);
    let mut bindings = Bindings::default();
    bindings.bind(0, a);
    bindings.bind(1, b);
    macro_rules! agree {
        ($($condition:expr),*) => {$(
            let text = format!("f(x: In<u8, [a, b]>, queue) where {}", stringify!($condition));
            let value = parse(&text).conditions()[0].eval(&bindings);
            assert_eq!(value, Some(i64::from($condition)), "{text}");
        )*};
    }
    agree!(
        a - b - 2 == 10,
        a - (b - 2) == 14,
        a / b * b == 15,
        a + b * 2 == 27,
        a % b != 2
    );
    agree!(
        a > 20 && b > 9 || b == 5,
        a > 20 && (b > 9 || b == 5),
        a <= 17,
        a >= 18,
        b < -1
    );
}

fn arithmetic() -> impl Strategy<Value = String> {
    let leaf = prop_oneof!["[ab]", "-?[0-9]{1,3}"];
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), "[-+*/%]", inner).prop_map(|(l, op, r)| format!("({l} {op} {r})"))
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn canonical_text_parses_back(extent in arithmetic(), bound in arithmetic()) {
        let signature = parse(&format!("f(x: In<u8, [a, b, {extent}]>, queue) where a < {bound}"));
        prop_assert_eq!(parse(&signature.to_string()), signature);
    }

    #[test]
    fn an_edited_signature_parses_back_or_points_into_its_text(at in 0..60_usize, cut in 0..6_usize, new in "[ -~é]{0,3}") {
        let mut text = "f(x: Option<In<f16, [..n, 2 * m]>>, n: i32, queue) where m % 2 == 0".to_owned();
        text.replace_range(at..at + cut, &new);
        match text.parse::<Signature>() {
            Ok(signature) => prop_assert_eq!(parse(&signature.to_string()), signature),
            Err(error) => prop_assert!(text.is_char_boundary(error.offset)),
        }
    }
}

#[test]
fn a_device_signature_gives_its_range() {
    use tch_xpu_abi::signature::{DeviceSignature, Range};

    let text = "f(x: In<f32, [rows, cols]>, tile: u8) over [rows, cols / 4] by [1, tile]";
    let signature: DeviceSignature = text.parse().unwrap();
    assert_eq!(signature.params().len(), 2);
    assert_eq!(
        signature.dispatcher().to_string(),
        "f(x: In<f32, [rows, cols]>, tile: u8, rows: i64, cols: i64, queue) where rows >= 0, \
         cols / 4 >= 0, rows % 1 == 0, tile > 0, cols / 4 % tile == 0, \
         rows * (cols / 4) <= 2147483647"
    );
    let wanted = Range {
        global: [1, 3, 16],
        local: [1, 1, 8],
    };
    assert_eq!(signature.range(&[0, 8, 3, 64, 0]), Some(wanted));
    assert_eq!(signature.range(&[0, 0, 3, 64, 0]), None);

    for (text, part) in [
        ("f(x: In<f32, [n]>)", "`over [1]` for a single task"),
        ("f(queue) over [1]", "takes no `queue`"),
        ("f(n: i32 = tune(1, 2)) over [n]", "has no tuned parameter"),
        ("f(s: { n: i32 }) over [n]", "has no struct"),
        (
            "f<T: f32>(x: In<T, [n]>) over [n]",
            "has no dtype parameters",
        ),
        ("f(x: In<f32, [n / 2]>) over [n]", "`n` cannot be derived"),
        ("f() over []", "1 to 3 dimensions"),
        ("f() over [4, 4] by [2]", "as many dimensions"),
        ("f() over [n]", "neither an extent nor a parameter"),
        ("f(n: f32) over [n]", "wanted an integer"),
    ] {
        let error = text.parse::<DeviceSignature>().unwrap_err().to_string();
        assert!(error.contains(part), "{text}: {error}");
    }
}
