//! Every draw against its definition, from a Philox that is written here and that the published
//! vectors vouch for.

use std::f64::consts::TAU;

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Result, Xpu};
use tch_xpu_ops::Generator;

use crate::support::Values::Tame;
use crate::support::*;

/// Counter, key and result, from the file `kat_vectors` of D. E. Shaw Research's Random123.
pub const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    (
        [0; 4],
        [0; 2],
        [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
    ),
    (
        [!0; 4],
        [!0; 2],
        [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
    ),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

fn halves(wide: u64) -> [u32; 2] {
    [wide as u32, (wide >> 32) as u32]
}

fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    (0..10_u32).fold(counter, |[a, b, c, d], round| {
        let bump = |key: u32, by: u32| key.wrapping_add(round.wrapping_mul(by));
        let [low_a, high_a] = halves(u64::from(a) * 0xd2511f53);
        let [low_c, high_c] = halves(u64::from(c) * 0xcd9e8d57);
        let (first, second) = (bump(key[0], 0x9e3779b9), bump(key[1], 0xbb67ae85));
        [high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a]
    })
}

/// The words that the next draw of `generator` has to use.
pub fn words(generator: &Generator, count: usize) -> Vec<u32> {
    let [c, d] = halves(generator.offset);
    let block = |[a, b]: [u32; 2]| philox([a, b, c, d], halves(generator.seed));
    (0..).map(halves).flat_map(block).take(count).collect()
}

fn any_generator() -> impl Strategy<Value = Generator> {
    any::<(u64, u64)>().prop_map(|(seed, offset)| Generator { seed, offset })
}

#[test]
fn the_reference_gives_the_known_answers() {
    for (counter, key, answer) in KNOWN_ANSWERS {
        assert_eq!(philox(counter, key), answer);
    }
}

#[test]
fn uniform_is_the_top_of_each_word() {
    for_all(
        20,
        (any_generator(), 0..600_usize),
        |(mut generator, count)| {
            let unit = |word: u32| f64::from(word >> 8) / f64::from(1 << 24);
            let wanted: Vec<_> = words(&generator, count).into_iter().map(unit).collect();
            let ours = generator
                .rand([count as i64], (Kind::Float, &xpu()))
                .unwrap();
            assert_eq!(reals(&ours), wanted);
        },
    );
}

#[test]
fn normal_is_box_and_mullers() {
    const COUNT: usize = 1 << 18;
    let mut generator = Generator::new(1);
    let words = words(&generator, COUNT);
    let ours = reals(
        &generator
            .randn([COUNT as i64], (Kind::Float, &xpu()))
            .unwrap(),
    );
    for (pair, found) in words.chunks(2).zip(ours.chunks(2)) {
        let u = (pair[0] as f32).mul_add(2_f32.powi(-32), 2_f32.powi(-33));
        let radius = (-2.0 * f64::from(u).ln()).sqrt();
        let (sine, cosine) = (TAU * f64::from(pair[1]) / 2_f64.powi(32)).sin_cos();
        for (found, wanted) in found.iter().zip([radius * cosine, radius * sine]) {
            assert!(
                (found - wanted).abs() <= 5e-7 * wanted.abs(),
                "{pair:?}: {found}, {wanted}"
            );
        }
    }
}

#[test]
fn bernoulli_compares_each_word() {
    for_all(
        20,
        (any_generator(), 0.0..1.0_f32, any_kind()),
        |(generator, p, kind)| {
            let is_hit =
                |word: u32| i64::from(f64::from(word) < (f64::from(p) * 2_f64.powi(32)).floor());
            let wanted: Vec<_> = words(&generator, 301).into_iter().map(is_hit).collect();
            let mut x = xpu().empty([301], kind).unwrap();
            assert_eq!(
                integers(&generator.clone().bernoulli_p(&x, p.into()).unwrap()),
                wanted
            );
            generator
                .clone()
                .bernoulli_(&mut x, &upload(&Tensor::from(p)))
                .unwrap();
            assert_eq!(integers(&x), wanted);
        },
    );
}

#[test]
fn randint_scales_64_or_128_bits() {
    let bounds = (any::<i64>(), any::<u64>(), 0..64_u32).prop_map(|(low, count, shift)| {
        (low, low.saturating_add_unsigned((count >> shift).max(1)))
    });
    let bounds = prop_oneof![9 => bounds, 1 => Just((i64::MIN, i64::MAX)), 1 => Just((0, 1 << 32))];
    for_all(
        60,
        (any_generator(), bounds),
        |(mut generator, (low, high))| {
            let count = u128::from(high.abs_diff(low));
            let each = if count <= 1 << 32 { 2 } else { 4 };
            // Long multiplication, keeping only the carry.
            let scale = |digits: &[u32]| {
                let carry = |carry, &digit: &u32| (carry + u128::from(digit) * count) >> 32;
                low.wrapping_add(digits.iter().fold(0, carry) as i64)
            };
            let wanted: Vec<_> = words(&generator, 99 * each)
                .chunks(each)
                .map(scale)
                .collect();
            let ours = generator
                .randint_low(low, high, [99], (Kind::Int64, &xpu()))
                .unwrap();
            assert_eq!(integers(&ours), wanted);
        },
    );
}

const DRAWS: [fn(&mut Generator, &mut Tensor) -> Result<()>; 4] = [
    |generator, x| generator.uniform_(x, -2.0, 3.0),
    |generator, x| generator.normal_(x, 1.0, 2.0),
    |generator, x| generator.bernoulli_float_(x, 0.3),
    |generator, x| generator.random_from_(x, -100, 100),
];

/// The draws fill `spec` as they fill the start of a longer flat tensor on the CPU executor.
fn check_layout(spec: &Spec) {
    let count: i64 = spec.sizes.iter().product();
    for draw in DRAWS {
        let mut flat = Xpu::cpu()
            .unwrap()
            .empty([count + 1000], spec.kind)
            .unwrap();
        draw(&mut Generator::new(2), &mut flat).unwrap();
        let mut x = spec.make(Tame);
        draw(&mut Generator::new(2), &mut x.ours).unwrap();
        x.theirs
            .copy_(&flat.narrow(0, 0, count).view(&spec.sizes[..]));
        assert_close(&x.storages[0], &x.storages[1], 0.0, spec);
    }
}

#[test]
fn values_depend_on_no_device_shape_or_strides() {
    let kinds = || proptest::sample::select(&FLOATS[..]);
    let specs = any_shape().prop_flat_map(move |shape| any_layout(shape, kinds()));
    for_all(
        60,
        specs.prop_filter("it is written", |spec| !spec.repeats()),
        |spec| {
            check_layout(&spec);
        },
    );
    // This takes several launches, which begin within blocks.
    let mut reversed = Spec::contiguous(Kind::Float, &[3; 9], 3);
    reversed.strides.reverse();
    check_layout(&reversed);
}

#[test]
fn each_draw_takes_one_offset() {
    let xpu = xpu();
    let mut generator = Generator {
        seed: 4,
        offset: u64::MAX,
    };
    let mut draw = |count| reals(&generator.rand([count], (Kind::Float, &xpu)).unwrap());
    assert_ne!(draw(8), draw(8));
    assert!(draw(0).is_empty());
    assert_refused(generator.rand([8], (Kind::Int, &xpu)), "found Int");
    assert_eq!(generator, Generator { seed: 4, offset: 2 });
}
