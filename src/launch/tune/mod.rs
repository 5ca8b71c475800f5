//! Chooses among the variants of a tuned kernel, and remembers the choice.

pub(super) mod trial;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::{MAX_VARIANTS, Signature};

use super::check::{self, Words, Work};
use super::{Described, Host, Kernel, TensorFlags, Value};
use crate::error::Error;
use crate::store::{Key, TUNING};

const FORCED: &str = "TCH_XPU_VARIANT";

thread_local! {
    /// Inside [`each_variant`]: its round, and the most variants that a launch has had.
    static ROUND: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// For tests: calls `work` again and again, until each of this thread's launches in it has run with
/// every variant that fits its arguments. Nothing is timed. It stops at the first error.
pub fn each_variant<E>(mut work: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    let _restore = scopeguard::guard(ROUND.get(), |outer| ROUND.set(outer));
    let (mut round, mut rounds) = (0, 1);
    while round < rounds {
        ROUND.set(Some((round, rounds)));
        work()?;
        (round, rounds) = (round + 1, ROUND.get().map_or(0, |it| it.1));
    }
    Ok(())
}

/// Calls that share a choice: the variants that fit, and then a byte for each size or integer.
type Class = ArrayVec<u8, 512>;

/// The choices for one kernel, of one dtype, on one device.
pub(super) struct Tuner {
    variants: Vec<Vec<i64>>,
    build: [u8; 32],
    chosen: RwLock<HashMap<Box<[u8]>, usize>>,
}

impl Tuner {
    /// `None` if no parameter is tuned.
    pub fn new(signature: &Signature, build: [u8; 32]) -> Option<Self> {
        signature.tuned().next().map(|_| Self {
            variants: signature.variants(),
            build,
            chosen: RwLock::default(),
        })
    }

    /// The values of the tuned parameters for this call, which it may try first.
    pub fn choose<'a, H: Host<'a>>(
        &self,
        host: &H,
        kernel: &Kernel,
        described: &Described<'a, H::Tensor>,
    ) -> Result<&[i64], H::Error> {
        let (signature, device, values) =
            (&kernel.signature, kernel.xpu.placement(), &described.values);
        let fit = check::fitting(signature, device, values, &self.variants);
        let fitting = (0..self.variants.len()).filter(|index| fit >> index & 1 == 1);
        let fitting = ArrayVec::<_, MAX_VARIANTS>::from_iter(fitting);
        let first = &self.variants[fitting.first().copied().unwrap_or(0)];
        if fitting.len() < 2 {
            return Ok(first);
        }
        if let Some(number) = forced(fitting.len())? {
            return Ok(&self.variants[fitting[number % fitting.len()]]);
        }
        let class = class(fit, values);
        let known = self.chosen.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(&index) = known.get(&class[..]) {
            return Ok(&self.variants[index]);
        }
        drop(known);

        let work = check::check_fully(signature, device, values, first, &mut Words::new());
        if work.map_err(Error::from)? == Work::None {
            return Ok(first);
        }
        let variants = Vec::from_iter(fitting.iter().map(|&index| &self.variants[index][..]));
        if kernel.checker.is_some() {
            // A GPU may choose any of them.
            return trial::check(host, kernel, &variants, described).map(|()| &first[..]);
        }
        // The device's description has its kind, so the executor's choice is never a GPU's.
        let context = format!("{:?}\n{signature}", kernel.xpu.info());
        let key = Key::new(&TUNING, "choice", [context.as_bytes(), &self.build, &class]);
        let stored = key
            .read()
            .and_then(|bytes| bytes.first().copied().map(usize::from));
        let index = match stored.filter(|index| fitting.contains(index)) {
            Some(index) => index,
            None => {
                let index = fitting[trial::fastest(host, kernel, &variants, described)?];
                key.write(&[index as u8]);
                index
            }
        };
        let mut known = self.chosen.write().unwrap_or_else(PoisonError::into_inner);
        Ok(&self.variants[*known.entry(class[..].into()).or_insert(index)])
    }
}

/// The number of the variant that a test asks for, of a launch that has `count`.
fn forced(count: usize) -> Result<Option<usize>, Error> {
    if let Some((round, rounds)) = ROUND.get() {
        ROUND.set(Some((round, rounds.max(count))));
        return Ok(Some(round));
    }
    let Some(text) = std::env::var_os(FORCED).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let text = text.to_string_lossy();
    let refusal = |_| {
        Error::Device(format!(
            "wanted a number from 0 in {FORCED}, found `{text}`"
        ))
    };
    text.trim().parse().map(Some).map_err(refusal)
}

/// Sizes count by the power of two that they round up to, or a sequence that grows by one token
/// would be tuned at each step.
fn class(fit: u64, values: &[Value<'_>]) -> Class {
    let bits = |size: u128| {
        size.checked_sub(1)
            .map_or(0, |below| 129 - below.leading_zeros()) as u8
    };
    let mut class = Class::from_iter(fit.to_le_bytes());
    // What lies beyond it only shares a choice.
    let mut note = |byte| _ = class.try_push(byte);
    for value in values {
        match *value {
            Value::Tensor(info) => {
                note(info.flags.contains(TensorFlags::NOT_CONTIGUOUS).into());
                info.sizes.iter().for_each(|&size| note(bits(size as u128)));
            }
            Value::Int(value) => note(bits(value.unsigned_abs())),
            Value::Bool(value) => note(value.into()),
            Value::Absent | Value::Float(_) | Value::Struct { .. } => {}
        }
        note(u8::MAX);
    }
    class
}
