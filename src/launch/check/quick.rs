//! The common call, accepted from tables that are worked out once for each signature.
//!
//! This never refuses. Whatever it does not accept goes through the full checks, which solve for
//! names and explain. A property test holds the two to the same answers.

use tch_xpu_abi::signature::{
    Bindings, DType, Expr, MAX_PARAMS, Param, ParamKind, ScalarType, Signature,
};

use super::{Placement, Value, Words, Work, extents, scalar};

/// A signature's parameters by kind. `value` indexes the caller's arguments, `word` the C ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// How many arguments a call has; `usize::MAX` if every call needs the full checks.
    arity: usize,
    /// Outputs first.
    tensors: Vec<TensorStep>,
    outputs: usize,
    scalars: Vec<ScalarStep>,
    derived: Vec<DerivedStep>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct TensorStep {
    value: usize,
    word: usize,
    optional: bool,
    flattens: bool,
    dtype: DType,
    element_size: usize,
    misalignment: usize,
    extents: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct ScalarStep {
    value: usize,
    word: usize,
    ty: ScalarType,
    slot: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct DerivedStep {
    word: usize,
    slot: usize,
    max: i64,
}

impl Plan {
    pub fn new(params: &[Param]) -> Self {
        let mut plan = Self::default();
        for (word, param) in params.iter().enumerate() {
            let value = plan.tensors.len() + plan.scalars.len();
            match param.kind {
                ParamKind::Tensor(ref ty) => {
                    let step = TensorStep {
                        value,
                        word,
                        optional: ty.optional,
                        flattens: ty.flattens,
                        dtype: ty.dtype,
                        element_size: ty.dtype.size(),
                        misalignment: ty.alignment - 1,
                        extents: ty.extents.clone(),
                    };
                    plan.tensors.insert(plan.outputs, step);
                    plan.outputs += usize::from(ty.access.writes());
                }
                ParamKind::Scalar { ty, slot } => {
                    plan.scalars.push(ScalarStep {
                        value,
                        word,
                        ty,
                        slot,
                    });
                }
                ParamKind::Derived { ty, slot } => {
                    let max = ty.range().map_or(0, |range| *range.end());
                    let max = max.try_into().unwrap_or(i64::MAX);
                    plan.derived.push(DerivedStep { word, slot, max });
                }
                _ => {}
            }
        }
        let is_common = |param: &Param| match &param.kind {
            ParamKind::Tensor(ty) => ty.strides.is_none(),
            kind => matches!(
                kind,
                ParamKind::Scalar { .. } | ParamKind::Derived { .. } | ParamKind::Queue
            ),
        };
        plan.arity = match params.iter().all(is_common) {
            true => plan.tensors.len() + plan.scalars.len(),
            false => usize::MAX,
        };
        plan
    }

    /// `Some`, with `words` set, if the call is surely right and has work to do.
    #[inline]
    pub(super) fn accept(
        &self,
        signature: &Signature,
        device: Placement,
        values: &[Value<'_>],
        words: &mut Words,
    ) -> Option<Work> {
        require(values.len() == self.arity)?;
        words.clear();
        words
            .try_extend_from_slice(&[0; MAX_PARAMS][..signature.params().len()])
            .ok()?;
        let mut bindings = Bindings::default();
        let mut outputs = arrayvec::ArrayVec::<(usize, usize), MAX_PARAMS>::new();

        for step in &self.scalars {
            let value = &values[step.value];
            words[step.word] = scalar::bits(step.ty, value)?;
            if let (Some(slot), Value::Int(value)) = (step.slot, value) {
                bindings.bind(slot, (*value).try_into().ok()?);
            }
        }
        for (index, step) in self.tensors.iter().enumerate() {
            let info = match &values[step.value] {
                Value::Tensor(info) => info,
                Value::Absent if step.optional && index >= self.outputs => continue,
                _ => return None,
            };
            require(
                info.placement == device
                    && matches!(info.dtype, Ok(dtype) if dtype == step.dtype)
                    && info.flags.is_empty()
                    && info.address & step.misalignment == 0,
            )?;
            let bytes = step.match_shape(info.sizes, &mut bindings)?;
            let (start, end) = (info.address, info.address.checked_add(bytes)?);
            require(
                outputs
                    .iter()
                    .all(|output| end <= output.0 || output.1 <= start),
            )?;
            if index < self.outputs {
                outputs.push((start, end));
            }
            words[step.word] = start as u64;
        }
        for step in &self.derived {
            words[step.word] = bindings.get(step.slot).filter(|size| *size <= step.max)? as u64;
        }
        require(extents::unmet_condition(signature, &bindings).is_none())?;
        Some(Work::Some)
    }
}

impl TensorStep {
    /// The size in bytes of a tensor that is not empty, and whose extents need no solving.
    #[inline]
    fn match_shape(&self, sizes: &[i64], bindings: &mut Bindings) -> Option<usize> {
        let times = |product: i64, size: &i64| product.checked_mul(*size).filter(|_| *size > 0);
        let mut matches = |extent: &Expr, size: i64| match extent {
            Expr::Name(_, slot) => bindings.bind(*slot, size) == size,
            _ => extent.eval(bindings) == Some(size),
        };
        let (mut extents, mut sizes, mut elements) = (&self.extents[..], sizes, 1);
        if self.flattens {
            let leading;
            (leading, sizes) = sizes.split_at((sizes.len() + 1).checked_sub(extents.len())?);
            elements = leading.iter().try_fold(1, times)?;
            require(matches(&extents[0], elements))?;
            extents = &extents[1..];
        }
        require(extents.len() == sizes.len())?;
        for (extent, size) in extents.iter().zip(sizes) {
            require(matches(extent, *size))?;
            elements = times(elements, size)?;
        }
        elements
            .checked_mul(self.element_size as i64)?
            .try_into()
            .ok()
    }
}

#[inline]
fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::super::{TensorInfo, check_fully};
    use super::*;

    const SIGNATURES: [&str; 5] = [
        "f(a: In<u8, [..k + 1]>, b: In<u8, [..n * k]>, k: i64 = 2, c: Out<u8, [..n], may_be = b>, queue)",
        "f(a: In<u8, [n]>, b: In<u8, [..m]>, c: Out<u8, [..n]>, n: i8, k: u8, queue) where m > k",
        "f(k: i8, a: Out<u8, [..n, 2], align = 1>, queue, b: Option<InOut<u8, [n * 2]>>, c: In<u8, [..m]>, m: u8)",
        "f(a: Option<In<u8, [m]>>, b: In<u8, [..n + 1]>, m: i64, c: In<u8, [..n]>, k: f32, queue) where m != 2",
        "f(a: In<u8, [..n, m], align = 32>, k: u64, b: InOut<u8, [m]>, c: Out<u8, [..n]>, queue) where n / k < 3",
    ];

    fn tensor() -> impl Strategy<Value = Value<'static>> {
        let shapes: &[&[i64]] = &[
            &[],
            &[0],
            &[1],
            &[2],
            &[2],
            &[4],
            &[2, 2],
            &[200],
            &[-2, -2],
        ];
        let rarely = |odd: u32| prop_oneof![30 => Just(0), 1 => 1..odd];
        let parts = (
            select(shapes),
            0..5_usize,
            rarely(4),
            rarely(128),
            rarely(4),
        );
        parts.prop_map(|(sizes, block, offset, flags, oddity)| {
            let info = TensorInfo {
                address: 4096 + block * 16 + offset as usize,
                sizes,
                strides: &[],
                dtype: Ok(if oddity == 1 { DType::I8 } else { DType::U8 }),
                placement: if oddity == 2 {
                    Placement::Xpu(0)
                } else {
                    Placement::Cpu
                },
                flags: super::super::TensorFlags::from_bits_retain(flags),
            };
            if oddity == 3 {
                Value::Absent
            } else {
                Value::Tensor(info)
            }
        })
    }

    #[test]
    fn whatever_it_accepts_the_full_checks_accept_with_the_same_words() {
        let mut runner = TestRunner::deterministic();
        let arguments = (
            [tensor(), tensor(), tensor()],
            select(&[-1, 0, 1, 1, 2, 300, 1 << 63][..]),
        );
        for text in SIGNATURES {
            let signature: Signature = text.parse().unwrap();
            let (plan, mut accepted) = (Plan::new(signature.params()), 0);
            for _ in 0..10_000 {
                let (tensors, integer) = arguments.new_tree(&mut runner).unwrap().current();
                let mut tensors = tensors.into_iter();
                let values: Vec<_> = (signature.passed())
                    .map(|param| match param.kind {
                        ParamKind::Tensor(_) => tensors.next().unwrap(),
                        _ => Value::Int(integer),
                    })
                    .collect();
                let (mut quick, mut full) = (Words::new(), Words::new());
                if let Some(work) = plan.accept(&signature, Placement::Cpu, &values, &mut quick) {
                    let verdict = check_fully(&signature, Placement::Cpu, &values, &[], &mut full);
                    assert_eq!((verdict, full), (Ok(work), quick), "{text}: {values:?}");
                    accepted += 1;
                }
            }
            assert!(
                accepted >= 10,
                "{text}: only {accepted} calls were compared"
            );
        }
    }
}
