//! Conversions, rounding, saturation, math and bit operations.

use tch_xpu::{bf16, f16};

use crate::cases::{by_lanes, expect, expect_near, random, run_on, same};

/// 1024 floats of all magnitudes, led by those at which something changes.
fn awkward_floats() -> Vec<f32> {
    let edges = [
        0.0, 0.5, 1.5, 2.5, 1.0, 127.5, 128.5, 65504.0, 65519.9, 65520.0, 65536.0,
    ];
    let ties = [
        0x3f80_8000,
        0x3f81_8000,
        0x3f80_1000,
        0x3f80_3000,
        0x3300_0000,
        0x7f7f_ffff,
    ];
    let large = [
        2_147_483_520.0,
        2_147_483_648.0,
        4_294_967_296.0,
        f32::INFINITY,
    ];
    let nans = [0x7fc0_0000, 0x7fff_ffff].map(f32::from_bits);
    let positive = [&edges[..], &ties.map(f32::from_bits), &large, &nans].concat();
    let mut all: Vec<_> = positive.iter().flat_map(|&x| [x, -x]).collect();
    let spread = random::<(f32, u8)>(1024 - all.len(), 2).into_iter();
    all.extend(spread.map(|(x, scale)| (x - 0.5) * 2f32.powi(i32::from(scale % 64) - 28)));
    all
}

fn moderate_floats(seed: u64) -> Vec<f32> {
    let unit = random::<f32>(1024, seed).into_iter();
    unit.map(|x| 16.0 * x - 8.0).collect()
}

fn awkward_words(count: usize) -> Vec<u32> {
    let mut words = vec![
        0,
        1,
        u32::MAX,
        1 << 31 | 1,
        i32::MAX as u32,
        127,
        128,
        65535,
        65536,
    ];
    let spread = random::<(i32, u8)>(count - words.len(), 3).into_iter();
    words.extend(spread.map(|(x, shift)| (x >> (shift % 40).saturating_sub(9)) as u32));
    words
}

#[test]
fn narrow_floats_round_to_nearest_even() {
    let input = awkward_floats();
    let tf32 = |x: f32| {
        let step = 2f64.powi((x.to_bits() >> 23 & 0xff) as i32 - 127 - 10);
        ((f64::from(x) / step).round_ties_even() * step) as f32
    };
    let expected = by_lanes(&input, |[x]| {
        let brain = bf16::from_f32(x).to_f32();
        [f16::from_f32(x).to_f32(), brain, tf32(x), brain]
    });
    let got = run_on("registers", "narrow_floats", &input, &[0u32; 4096]);
    for (i, (bits, wanted)) in got.into_iter().zip(expected).enumerate() {
        let got = match i / 16 % 4 {
            0 => f16::from_bits(bits as u16).to_f32(),
            1 => bf16::from_bits(bits as u16).to_f32(),
            _ => f32::from_bits(bits),
        };
        assert!(same(got, wanted), "[{i}] is {got}, wanted {wanted}");
    }
}

#[test]
fn rounding_and_clamping() {
    let input = awkward_floats();
    let expected = by_lanes(&input, |[x]| {
        let clamped = if x.is_nan() { 0.0 } else { x.clamp(0.0, 1.0) };
        [
            x.floor(),
            x.ceil(),
            x.round_ties_even(),
            x.trunc(),
            x - x.floor(),
            clamped,
        ]
    });
    expect_near("registers", "rounding", &input, &expected, same);
}

#[test]
fn saturation_stops_at_the_ends_of_the_type() {
    // Rust's casts from floats saturate, and take NaN to 0.
    let floats = awkward_floats();
    let expected = by_lanes(&floats, |[x]| -> [i64; 4] {
        [
            (x as i8).into(),
            (x as u16).into(),
            (x as i32).into(),
            (x as u32).into(),
        ]
    });
    expect("registers", "saturated_floats", &floats, &expected);
    let words = awkward_words(1024);
    let expected = by_lanes(&words, |[x]| {
        let (signed, unsigned) = (i64::from(x as i32), i64::from(x));
        [
            signed.clamp(-128, 127),
            signed.clamp(0, 65535),
            unsigned.min(32767),
            unsigned.min(255),
        ]
    });
    expect("registers", "saturated_integers", &words, &expected);
}

#[test]
fn stochastic_rounding_goes_up_when_the_noise_carries() {
    // A quarter of the way from one half to the next, which is 0x800 in the 13 dropped bits.
    let noise = [0, 0x17ff, 0x1800, 0x1fff, 0x2000, 0xf800, 1, 0x1000].repeat(2);
    let sign = |lane: usize| if lane < 8 { 1.0 } else { -1.0 };
    let values = (0..16).map(|lane| (sign(lane) * (1.0 + 0.25 / 1024.0f32)).to_bits());
    let input: Vec<u32> = values.chain(noise.iter().copied()).collect();
    let rounded = |lane: usize| {
        let carries = noise[lane] % 0x2000 + 0x800 >= 0x2000;
        f16::from_f32(sign(lane) * (1.0 + f32::from(carries) / 1024.0)).to_bits()
    };
    expect(
        "registers",
        "stochastic_rounding",
        &input,
        &(0..16).map(rounded).collect::<Vec<_>>(),
    );
}

#[test]
fn functions_agree_with_double_precision() {
    let input = moderate_floats(4);
    let expected = by_lanes(&input, |[x]| {
        let (x, p) = (f64::from(x), f64::from(x.abs() + 0.125));
        let root = p.sqrt();
        let exact = [
            x.exp2(),
            x.exp(),
            p.log2(),
            p.ln(),
            root,
            root,
            1.0 / root,
            1.0 / p,
        ];
        let rest = [x.sin(), x.cos(), p.powf(1.5), x / p];
        std::array::from_fn::<_, 12, _>(|i| [&exact[..], &rest].concat()[i])
    });
    let near =
        |got: f32, wanted: f64| (f64::from(got) - wanted).abs() <= 1e-6 * wanted.abs().max(0.1);
    expect_near("registers", "functions", &input, &expected, near);
}

#[test]
fn exp2_is_within_two_ulp_over_its_whole_range() {
    let mut input: Vec<_> = moderate_floats(5).iter().map(|x| x * 20.0).collect();
    let edges = [
        0.0,
        1.0,
        127.99,
        128.0,
        -126.0,
        -149.0,
        -150.1,
        1e30,
        -1e30,
        f32::NAN,
    ];
    input[..10].copy_from_slice(&edges);
    input[10..12].copy_from_slice(&[f32::INFINITY, f32::NEG_INFINITY]);
    let expected: Vec<_> = input.iter().map(|&x| f64::from(x).exp2() as f32).collect();
    let near =
        |got: f32, wanted: f32| same(got, wanted) || got.to_bits().abs_diff(wanted.to_bits()) <= 2;
    expect_near("registers", "powers_of_two", &input, &expected, near);
}

#[test]
fn extremes_pass_over_nan_and_narrow_arithmetic_rounds() {
    let mut input = moderate_floats(6);
    (input[0], input[17], input[2], input[18]) = (f32::NAN, f32::NAN, f32::NAN, f32::NAN);
    let expected = by_lanes(&input, |[a, b]| {
        let product = f16::from_f32(a) * f16::from_f32(b);
        let sum = bf16::from_f32(a) + bf16::from_f32(b);
        [
            a.max(b),
            a.min(b),
            a.mul_add(b, a),
            product.into(),
            sum.into(),
        ]
    });
    expect_near("registers", "float_pairs", &input, &expected, same);
}

#[test]
fn reductions_and_dot_products() {
    let input: Vec<_> = random::<i8>(64, 7).into_iter().map(f32::from).collect();
    let fold = |f: fn(f32, f32) -> f32| input.iter().copied().reduce(f).unwrap();
    let mut expected = vec![
        fold(|a, b| a + b),
        fold(f32::max),
        fold(f32::min),
        fold(|a, b| a + b),
    ];
    let squares = |four: &[f32]| [four.iter().map(|x| x * x).sum::<f32>(); 4];
    expected.extend(input.chunks(4).flat_map(squares));
    expect("registers", "reductions", &input, &expected);
}

#[test]
fn dividing_by_zero_in_a_masked_lane_is_harmless() {
    let input: Vec<i32> = (0..32)
        .map(|i| if i < 16 { 100 - 17 * i } else { i % 5 - 2 })
        .collect();
    let expected = by_lanes(&input, |[a, b]| {
        [
            a.checked_div(b).unwrap_or(-1),
            a.checked_rem(b).unwrap_or(-1),
        ]
    });
    expect("registers", "masked_division", &input, &expected);
}

#[test]
fn integer_arithmetic() {
    let input = awkward_words(48 * 32);
    let expected = by_lanes(&input, |[a, b, c]| {
        let bytes = |x: u32, signed| {
            x.to_le_bytes()
                .map(|v| if signed { i64::from(v as i8) } else { v.into() })
        };
        let dot = |x: [i64; 4], y: [i64; 4]| (0..4).map(|i| x[i] * y[i]).sum::<i64>();
        let clamp = |x: i64| x.clamp(i32::MIN.into(), i32::MAX.into()) as u32;
        let (sa, sb, sc) = (a as i32, b as i32, i64::from(c as i32));
        let ((sum, carry), (difference, borrow)) = (a.overflowing_add(b), a.overflowing_sub(b));
        [
            sa.max(sb) as u32,
            a.min(b),
            sa.unsigned_abs(),
            (sc + dot(bytes(a, true), bytes(b, true))) as u32,
            (sc + dot(bytes(a, false), bytes(b, false))) as u32,
            clamp(sc + dot(bytes(a, true), bytes(b, false))),
            sum,
            carry.into(),
            difference,
            borrow.into(),
            a << (b % 32),
            clamp(i64::from(sa >> 12) << 14),
            (sa >> 7) as u32,
        ]
    });
    expect("registers", "integers", &input, &expected);
}

#[test]
fn bit_operations() {
    let input = awkward_words(48 * 32);
    let expected = by_lanes(&input, |[a, b, c]| {
        let found = |count: u32| if count == 32 { u32::MAX } else { count };
        let field = a >> 9 & 127;
        [
            a.rotate_left(b % 32),
            a.rotate_right(b % 32),
            a.count_ones(),
            found(a.trailing_zeros()),
            found(a.leading_zeros()),
            found(a.leading_zeros().max(a.leading_ones())),
            a.leading_zeros(),
            a.count_ones(),
            a.leading_zeros(),
            a.trailing_zeros(),
            a.reverse_bits(),
            a - (field << 9) + ((b % 128) << 9),
            field,
            if field < 64 {
                field
            } else {
                field.wrapping_sub(128)
            },
            (a & !b) ^ c,
        ]
    });
    expect("registers", "bit_operations", &input, &expected);
}
