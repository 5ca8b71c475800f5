//! Seeded inputs, and comparison with a float64 reference.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};

pub const HALVES: [Kind; 2] = [Kind::Half, Kind::BFloat16];
pub const FLOATS: [Kind; 3] = [Kind::Float, Kind::Half, Kind::BFloat16];

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    }
}

pub fn half() -> impl Strategy<Value = Kind> {
    proptest::sample::select(&HALVES[..])
}

pub fn float() -> impl Strategy<Value = Kind> {
    proptest::sample::select(&FLOATS[..])
}

/// Sizes up to `most`, half of them at or beside a multiple of `tile`.
pub fn size(tile: i64, most: i64) -> impl Strategy<Value = i64> {
    let edge = (1..=most / tile, -1..=1_i64).prop_map(move |(tiles, off)| tiles * tile + off);
    prop_oneof![1..=most, edge]
}

/// The same values on the device and, as float64, on the CPU.
pub struct Input {
    pub device: Tensor,
    pub exact: Tensor,
}

impl Input {
    pub fn of(values: Tensor, kind: Kind) -> Self {
        Self::at(values, kind, 0)
    }

    /// On the device, it starts `offset` elements into its allocation.
    pub fn at(values: Tensor, kind: Kind, offset: i64) -> Self {
        let values = values.to_kind(kind);
        let before = Tensor::zeros([offset], (kind, Device::Cpu));
        let whole = Tensor::cat(&[before, values.flatten(0, -1)], 0);
        let whole = whole.to_xpu(&Xpu::auto().unwrap()).unwrap();
        let device = whole.slice(0, offset, None, 1).view(&values.size()[..]);
        let exact = values.to_kind(Kind::Double);
        Self { device, exact }
    }
}

/// A source of inputs that, unlike torch's generator, no other test draws from.
pub struct Random(pub u64);

impl Random {
    /// Even over `-bound` to `bound`.
    pub fn values(&mut self, shape: &[i64], bound: f64) -> Tensor {
        let mut next = || {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
            ((self.0 >> 11) as f64 / (1_u64 << 52) as f64 - 1.0) * bound
        };
        let values: Vec<f64> = (0..shape.iter().product()).map(|_| next()).collect();
        Tensor::from_slice(&values).view(shape)
    }

    /// Whole numbers from 0 to below `end`, as i64.
    pub fn whole(&mut self, shape: &[i64], end: i64) -> Tensor {
        let half = end as f64 / 2.0;
        (self.values(shape, half) + half)
            .floor()
            .to_kind(Kind::Int64)
    }

    /// Values up to `bound`, in half of the cases at an awkward address.
    pub fn input(&mut self, shape: &[i64], bound: f64, kind: Kind) -> Input {
        let values = self.values(shape, bound);
        Input::at(values, kind, [0, 0, 1, 2][(self.0 >> 62) as usize])
    }
}

pub fn filled(shape: &[i64], value: f64, kind: Kind) -> Tensor {
    Input::of(
        Tensor::full(shape, value, (Kind::Double, Device::Cpu)),
        kind,
    )
    .device
}

pub fn exact(tensor: &Tensor) -> Tensor {
    tensor.to(Device::Cpu).to_kind(Kind::Double)
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    exact(tensor).flatten(0, -1).try_into().unwrap()
}

/// One rounding to `kind`, and a little for the f32 arithmetic before it.
pub fn rounding(kind: Kind) -> f64 {
    match kind {
        Kind::Half => 5e-4,
        Kind::BFloat16 => 4e-3,
        _ => 1e-5,
    }
}

/// Asserts that each element is `expected` rounded to `kind`, give or take `slack`.
#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor, kind: Kind, slack: f64) {
    assert_eq!((found.size(), found.kind()), (expected.size(), kind));
    for (i, (found, expected)) in values(found).into_iter().zip(values(expected)).enumerate() {
        let close = (found - expected).abs() <= expected.abs() * rounding(kind) + slack;
        let same = found == expected || (found.is_nan() && expected.is_nan());
        assert!(
            close || same,
            "element {i} of {kind:?} is {found}, not {expected}"
        );
    }
}

#[track_caller]
pub fn assert_all(found: &Tensor, shape: &[i64], expected: f64) {
    assert_eq!(found.size(), shape);
    let wrong = values(found)
        .into_iter()
        .enumerate()
        .find(|(_, value)| *value != expected);
    assert_eq!(wrong, None, "wanted {expected} everywhere");
}

/// On the device, in the kind that it has.
pub fn moved(tensor: &Tensor) -> Tensor {
    tensor.to_xpu(&Xpu::auto().unwrap()).unwrap()
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: tch_xpu::Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "wanted {part:?} in: {message}");
}
