//! The host's half of the sort backbone: from the lines of a tensor to their sorted pairs, and on to
//! values and indices.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Arg, Error, Kernel, Result};

use super::LIB;
use super::pairs::sorted;
use crate::operand::shapes::{contiguous_strides, div_ceil, wrap_dim};
use crate::operand::strided::Strided;
use crate::plan::Code;
use crate::plan::layout::Layout;
use crate::plan::shared::{KeyPlan, KeyTraits, ResultPlan, Walk};

/// Where the key of a pair begins.
const KEY: u32 = 32;

/// The lines of a tensor along one dim, and how to order their elements.
pub(super) struct Lines<'a> {
    op: &'a str,
    keys: &'a Kernel,
    x: Strided,
    is_scalar: bool,
    dim: usize,
    plan: KeyPlan,
    /// How many bits a key has.
    bits: u32,
}

impl<'a> Lines<'a> {
    /// `keys` is a `TCH_XPU_SORT`. For `index_bits`, see `KeyPlan`.
    pub fn new(
        op: &'a str,
        keys: &'a Kernel,
        x: Strided,
        dim: i64,
        descending: bool,
        index_bits: u32,
    ) -> Result<Self> {
        let (dim, is_scalar) = (wrap_dim(op, dim, x.sizes.len())?, x.sizes.is_empty());
        let x = x.with_a_dim();
        let (length, most) = (x.sizes[dim], i64::from(i32::MAX));
        if length > most {
            let message = format!("wanted at most {most} elements along the dim, found {length}");
            return Err(Error::invalid(op, message));
        }
        let mut traits = KeyTraits::default();
        let mut plan = KeyPlan {
            walk: Walk::single(),
            asks: true,
            stride: x.strides[dim],
            length: length as u32,
            group: 1,
            shift: 0,
            index_bits,
            kind: Code::of(x.kind),
            descending,
            of_groups: false,
        };
        keys.launch(&[
            Arg::Absent,
            Arg::Absent,
            Arg::Absent,
            Arg::from(&plan),
            Arg::from(&mut traits),
        ])?;
        plan.asks = false;
        if traits.bits == 0 {
            let message = "wanted a dispatcher that calls its backbone, found one that does not";
            return Err(Error::invalid(op, message));
        }
        Ok(Self {
            op,
            keys,
            x,
            is_scalar,
            dim,
            plan,
            bits: traits.bits,
        })
    }

    pub fn length(&self) -> i64 {
        self.plan.length.into()
    }

    /// The strides, for each dim of the tensor, of pairs in rows of `pitch`.
    pub fn pair_strides(&self, pitch: i64) -> Vec<i64> {
        let mut sizes = self.x.sizes.clone();
        sizes.remove(self.dim);
        sizes.push(pitch);
        let mut strides = contiguous_strides(&sizes);
        strides[self.dim..].rotate_right(1);
        strides
    }

    /// A row of pairs for each line, in order. The tensor has elements.
    pub fn sorted(&self) -> Result<Tensor> {
        let (xpu, length) = (self.keys.xpu(), self.length());
        let pairs = self.pairs(self.plan, length, None)?;
        let low = sorted(xpu, pairs, length, KEY..KEY + self.bits.min(32))?;
        if self.bits <= 32 {
            return Ok(low);
        }
        let plan = KeyPlan {
            shift: 32,
            ..self.plan
        };
        sorted(
            xpu,
            self.pairs(plan, length, Some(low))?,
            length,
            KEY..self.bits,
        )
    }

    /// Rows that begin with the first `k` pairs of [`Self::sorted`].
    ///
    /// If a line is cut into groups, its first `k` elements lie in the `k` groups whose own firsts
    /// come first. So it takes one look at each element, and two sorts of √(k · length) pairs.
    fn first(&self, k: i64) -> Result<Tensor> {
        let (xpu, length) = (self.keys.xpu(), self.length());
        let group = (length / k).isqrt();
        if self.bits > 32 || group < 4 || length <= 256 {
            return self.sorted();
        }
        let (groups, key) = (div_ceil(length, group), KEY..KEY + self.bits);
        let members = KeyPlan {
            group: group as u32,
            ..self.plan
        };
        let firsts = KeyPlan {
            of_groups: true,
            ..members
        };
        let ranked = sorted(xpu, self.pairs(firsts, groups, None)?, groups, key.clone())?;
        // Back in the line's order, so that equal elements stay in it.
        let chosen = sorted(xpu, ranked, k, 0..groups.ilog2() + 1)?;
        sorted(xpu, self.pairs(members, k, Some(chosen))?, k * group, key)
    }

    /// Runs the dispatcher for `slots` slots of each line.
    fn pairs(&self, plan: KeyPlan, slots: i64, chosen: Option<Tensor>) -> Result<Tensor> {
        let members = if plan.of_groups { 1 } else { plan.group.into() };
        let (mut sizes, mut lines) = (self.x.sizes.clone(), self.x.strides.clone());
        sizes.remove(self.dim);
        lines.remove(self.dim);
        let rows: i64 = sizes.iter().product();
        let mut pairs = self
            .keys
            .xpu()
            .empty([rows, slots * members], Kind::Int64)?;

        let only = |slot, member| [&vec![0; lines.len()][..], &[slot, member]].concat();
        let (slot, member) = (only(1, 0), only(0, 1));
        lines.extend([0, 0]);
        sizes.push(slots);
        let mut of_chosen = contiguous_strides(&sizes);
        of_chosen.push(0);
        sizes.push(members);
        let strides = [
            &contiguous_strides(&sizes)[..],
            &lines,
            &slot,
            &member,
            &of_chosen,
        ];
        for walk in Layout::new(&sizes, strides).pieces() {
            let plan = KeyPlan { walk, ..plan };
            let (x, chosen) = ((&self.x.bytes).into(), chosen.as_ref().into());
            self.keys.launch(&[
                x,
                chosen,
                (&mut pairs).into(),
                Arg::from(&plan),
                Arg::from(&mut KeyTraits::default()),
            ])?;
        }
        Ok(pairs)
    }

    /// The first `k` indices of each line, and their elements if `with_values`.
    pub fn take(&self, k: i64, with_values: bool) -> Result<(Option<Tensor>, Tensor)> {
        let (Self { op, x, dim, .. }, xpu) = (self, self.keys.xpu());
        let mut sizes = x.sizes.clone();
        // torch's `topk` gives a 0-d tensor's element whatever `k` is.
        sizes[*dim] = if self.is_scalar { 1 } else { k };
        // The results are allocated last, and can take the memory that sorting has freed.
        let pairs = (!sizes.contains(&0))
            .then(|| self.first(sizes[*dim]))
            .transpose()?;
        let shape = if self.is_scalar { &[] } else { &sizes[..] };
        let mut indices = xpu.empty(shape, Kind::Int64)?;
        let values = with_values.then(|| Strided::empty(op, xpu, shape, x.kind));
        let (values, mut out) = values.transpose()?.unzip();
        let Some(pairs) = pairs else {
            return Ok((values, indices));
        };

        let mut lines = x.strides.clone();
        let stride = std::mem::take(&mut lines[*dim]);
        let of_pairs = self.pair_strides(pairs.size2()?.1);
        let layout = Layout::new(&sizes, [&contiguous_strides(&sizes), &of_pairs, &lines]);
        let (kernels, kind) = (LIB.on(xpu)?, Code::of(x.kind));
        let has_own_keys = self.bits <= 32 && std::ptr::eq(self.keys, &kernels.keys);
        for walk in layout.pieces() {
            let descending = self.plan.descending;
            let plan = ResultPlan {
                walk,
                stride,
                kind,
                has_own_keys,
                descending,
            };
            let elements = out.as_mut().map(|out| &mut out.bytes);
            kernels.read_out(&pairs, &x.bytes, elements, &mut indices, &plan)?;
        }
        Ok((values, indices))
    }
}
