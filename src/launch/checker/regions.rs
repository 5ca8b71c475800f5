//! The memory that a checked launch may use.

use tch_xpu_abi::fault::Tensor;
use tch_xpu_abi::layout::Layout;
use tch_xpu_abi::signature::{Access, ParamKind};

use crate::error::FaultKind;
use crate::launch::submit::Watched;
use crate::launch::{TensorInfo, Value};
use crate::sys::checked::{Direction, RawStrides, RawTensor};

/// A table of addresses is no larger than this.
const MOST_TABLE_BYTES: usize = 1 << 20;

/// A tensor, or a piece of scratch.
pub(super) struct Region<'a> {
    pub tensor: Tensor<'a>,
    pub raw: RawTensor,
    pub strides: RawStrides,
    /// The parameters that point to it: two for an output that is its input.
    pub params: Vec<usize>,
    /// Whether its elements can be addresses, or the bytes of some.
    may_hold_addresses: bool,
}

impl Watched<'_> {
    pub(super) fn regions(&self) -> Vec<Region<'_>> {
        let signature = &self.kernel.signature;
        let index = |name| signature.params().iter().position(|it| &*it.name == name);
        let tensors = || {
            let passed = signature.passed().zip(self.values);
            passed.filter_map(|(param, value)| match value {
                Value::Tensor(info) => Some((&*param.name, param.tensor()?, info)),
                _ => None,
            })
        };
        let in_place = Vec::from_iter(tensors().filter_map(|(output, ty, info)| {
            let input =
                tensors().find(|it| Some(it.0) == ty.may_be.as_deref() && info.is_same(it.2))?;
            Some((input.0, output))
        }));
        let mut all = Vec::new();
        for (name, ty, info) in tensors().filter(|it| in_place.iter().all(|pair| pair.0 != it.0)) {
            let (bytes, mut strides) = (info.span(ty).unwrap_or_default(), RawStrides::default());
            if let Some(footprint) = info
                .footprint(ty)
                .filter(|_| ty.strides.is_some() && bytes != 0)
            {
                let dim = |at| footprint.dims.get(at).copied().unwrap_or((1, 0));
                strides.dims = std::array::from_fn(|at| [dim(at).0, dim(at).1]);
            }
            let input = in_place
                .iter()
                .find(|pair| pair.1 == name)
                .map(|pair| pair.0);
            let may_stay =
                self.checker
                    .options
                    .allows(signature.name(), FaultKind::Unwritten, name);
            let size = ty.dtype.size();
            all.push(Region {
                tensor: Tensor {
                    name,
                    element_bytes: size as i64,
                    dims: dims(info),
                },
                raw: RawTensor {
                    address: info.address,
                    bytes,
                    element_bytes: size as u32,
                    direction: match ty.access {
                        Access::In => Direction::In,
                        Access::Out if input.is_none() && !may_stay => Direction::Out,
                        _ => Direction::InOut,
                    },
                },
                strides,
                params: input.into_iter().chain([name]).filter_map(index).collect(),
                may_hold_addresses: ty.access != Access::Out
                    && matches!(ty.dtype.name(), "i64" | "u64" | "u8"),
            });
        }
        let params = signature.params().iter().enumerate();
        let scratch = params.filter_map(|(at, param)| match &param.kind {
            ParamKind::Scratch(ty) => Some((at, &*param.name, ty.dtype.size())),
            _ => None,
        });
        all.extend(
            scratch
                .zip(self.scratch)
                .map(|((at, name, size), place)| Region {
                    tensor: Tensor {
                        name,
                        element_bytes: size as i64,
                        dims: vec![((place.len() / size) as i64, 1)],
                    },
                    raw: RawTensor {
                        address: place.start,
                        bytes: place.len(),
                        element_bytes: size as u32,
                        direction: Direction::Scratch,
                    },
                    strides: RawStrides::default(),
                    params: vec![at],
                    may_hold_addresses: false,
                }),
        );
        all
    }

    /// A bit for each region that the dispatcher can be given a copy of: nothing else leads to it.
    ///
    /// # Safety
    /// The regions and the structs among the values must be readable.
    pub(super) unsafe fn movable(&self, regions: &[Region]) -> u64 {
        let structs = self.values.iter().filter_map(|value| match value {
            Value::Struct { address, .. } => Some(*address),
            _ => None,
        });
        let size = |(_, text): &(u64, String)| Layout::parse(text).map_or(0, |it| it.size);
        let tables = regions
            .iter()
            .filter(|it| it.may_hold_addresses && it.raw.bytes <= MOST_TABLE_BYTES);
        let tables = tables.map(|it| (it.raw.address, it.raw.bytes));
        let blocks = structs
            .zip(self.kernel.references.iter().map(size))
            .chain(tables);
        // SAFETY: the caller's condition.
        let word = |address: usize| unsafe { (address as *const usize).read_unaligned() };
        let held =
            blocks.flat_map(|(start, bytes)| (0..bytes / 8).map(move |at| word(start + 8 * at)));
        let given = self.values.iter().filter_map(|value| match value {
            Value::Int(number) => Some(*number as usize),
            _ => None,
        });
        let spans = Vec::from_iter(
            regions
                .iter()
                .map(|it| it.raw.address..=it.raw.address + it.raw.bytes),
        );
        let mut fixed = 0;
        for number in held.chain(given) {
            for (at, _) in spans.iter().enumerate().filter(|it| it.1.contains(&number)) {
                fixed |= 1 << at;
            }
        }
        // A kernel may go by the distance between views of one tensor.
        for (at, span) in spans.iter().enumerate() {
            let meets = |it: &&std::ops::RangeInclusive<usize>| {
                it.start() < span.end() && span.start() < it.end()
            };
            fixed |= u64::from(spans.iter().filter(meets).count() > 1) << at;
        }
        !fixed
    }
}

/// Each size with its stride.
fn dims(info: &TensorInfo) -> Vec<(i64, i64)> {
    let dense = |at: usize| {
        info.sizes[at + 1..]
            .iter()
            .fold(1, |all, size| size.saturating_mul(all))
    };
    let stride = |at| info.strides.get(at).copied().unwrap_or_else(|| dense(at));
    (info.sizes.iter().enumerate())
        .map(|(at, size)| (*size, stride(at)))
        .collect()
}
