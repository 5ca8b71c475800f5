//! Launches the passes of a reduction or a scan.
//!
//! No kernel has a barrier, or waits for another work-group. The passes have scratch tensors between
//! them, and are planned on the host from sizes and strides alone. So a result is the same every time.

pub(crate) mod cut;

use tch_xpu::tch::Kind;
use tch_xpu::{Arg, Error, Kernel, Result};

use crate::operand::kinds::is_float;
use crate::operand::strided::Strided;
use crate::plan::shared::{FoldPlan, FoldTraits, Stepping, Walk};
use crate::plan::{Code, Target};
use cut::{Axis, Cut};

/// What a pass reads or writes.
pub(crate) struct Buffer {
    memory: Strided,
    /// The kind of its elements, or none if it has the functor's states.
    kind: Option<Kind>,
    /// The kind that its elements are rounded to when they are read, if that changes them.
    precision: Option<Kind>,
}

impl Buffer {
    /// `x`, as torch takes it when it first converts it to `kind`. Integers need no such step,
    /// since sums and products wrap to the same value at the end.
    pub fn of(x: &Strided, kind: Kind) -> Self {
        let rounds = is_float(kind) && ![Kind::Float, x.kind].contains(&kind);
        Self {
            memory: x.clone(),
            kind: Some(x.kind),
            precision: rounds.then_some(kind),
        }
    }
}

/// One operation: a dispatcher, and what its body chooses a functor by.
pub(crate) struct Fold<'a> {
    pub op: &'a str,
    pub kernel: &'a Kernel,
    pub selector: u32,
    pub parameter: f32,
    pub input: Kind,
    pub result: Kind,
    /// How many elements each result of a reduction has.
    pub count: i64,
}

/// An operation whose functor is known.
pub(crate) struct Passes<'a> {
    op: &'a str,
    kernel: &'a Kernel,
    traits: FoldTraits,
    plan: FoldPlan,
}

impl<'a> Fold<'a> {
    /// Asks the dispatcher about its functor, which submits nothing.
    pub fn passes(&self) -> Result<Passes<'a>> {
        let mut traits = FoldTraits::default();
        let mut plan = FoldPlan {
            walk: Walk::single(),
            asks: true,
            count: self.count,
            selector: self.selector,
            parameter: self.parameter,
            input: Code::of(self.input),
            result: Code::of(self.result),
            ..FoldPlan::default()
        };
        let [a, b, c, d] = std::array::from_fn(|_| Arg::Absent);
        self.kernel
            .launch(&[a, b, c, d, Arg::from(&plan), Arg::from(&mut traits)])?;
        plan.asks = false;
        if traits.state_bytes == 0 {
            let message = "wanted a dispatcher that calls its backbone, found one that does not";
            return Err(Error::invalid(self.op, message));
        }
        Ok(Passes {
            op: self.op,
            kernel: self.kernel,
            traits,
            plan,
        })
    }
}

impl Passes<'_> {
    /// The size of the tiles in which `source` may be read, and `target` written. 0 if none.
    pub fn lanes(&self, source: &Buffer, target: Option<&Buffer>) -> i64 {
        let floats = self.traits.is_float;
        let reads =
            source.precision.is_none() && source.kind.is_some_and(|k| floats || !is_float(k));
        let is_like = |kind: Kind| is_float(kind) == floats && kind != Kind::Bool;
        let writes = target.is_none_or(|target| target.kind.is_some_and(is_like));
        if reads && writes && !(self.traits.picks && target.is_some()) {
            self.traits.lanes.into()
        } else {
            0
        }
    }

    /// The same for a reduction's pass along `line`.
    pub fn lanes_along(&self, source: &Buffer, line: &Axis) -> i64 {
        let lanes = self.lanes(source, None);
        let is_tiled = line.source == 1 && line.size >= 4 * lanes;
        if is_tiled || !self.traits.picks {
            lanes
        } else {
            0
        }
    }

    /// Scratch memory for the partials of `cut`.
    pub fn partials(&self, cut: &Cut) -> Result<Buffer> {
        let kind = if self.traits.is_float {
            Kind::Float
        } else {
            Kind::Int64
        };
        let kind = (cut.stepping != Stepping::Element && !self.traits.picks).then_some(kind);
        let each = kind.map_or(self.traits.state_bytes.into(), |k| {
            k.elt_size_in_bytes() as i64
        });
        let bytes = cut.partial_count().saturating_mul(each);
        Ok(Buffer {
            memory: Strided::empty(self.op, self.kernel.xpu(), &[bytes], Kind::Uint8)?.1,
            kind,
            precision: None,
        })
    }

    /// Folds each run of `source` into one partial.
    pub fn fold(&self, cut: &Cut, source: &Buffer) -> Result<Buffer> {
        let partials = self.partials(cut)?;
        self.launch(cut, source, None, &partials, false)?;
        Ok(partials)
    }

    /// Writes all of `target`, from the runs of `source` and, for a scan, their `carries`.
    pub fn finish(
        &self,
        cut: &Cut,
        source: &Buffer,
        carries: Option<&Buffer>,
        target: &Buffer,
    ) -> Result<()> {
        self.launch(cut, source, carries, target, true)
    }

    fn launch(
        &self,
        cut: &Cut,
        source: &Buffer,
        carries: Option<&Buffer>,
        target: &Buffer,
        is_last: bool,
    ) -> Result<()> {
        let code = |kind: Option<Kind>| Code::of(kind.unwrap_or(Kind::Float));
        let plan = FoldPlan {
            length: cut.line.size,
            columns: cut.columns,
            source_step: cut.line.source * cut.step,
            target_step: cut.line.target * cut.step,
            index_step: cut.line.index * cut.step,
            run_step: cut.runs().source,
            steps: cut.steps as u32,
            step_shift: cut.step.ilog2(),
            source: code(source.kind),
            target: code(target.kind),
            precision: code(source.precision),
            from_states: source.kind.is_none(),
            to_states: target.kind.is_none(),
            stepping: cut.stepping,
            is_last,
            ..self.plan
        };
        let walks = cut.walks();
        // A state may have padding, which nothing writes.
        let mut target = Target::new(&target.memory, walks.len() == 1 && !plan.to_states);
        for walk in walks {
            let plan = FoldPlan { walk, ..plan };
            let [fresh, kept] = target.args();
            let (source, carries) = (&source.memory.bytes, carries.map(|all| &all.memory.bytes));
            let unused = &mut FoldTraits::default();
            let args = [
                fresh,
                kept,
                source.into(),
                carries.into(),
                Arg::from(&plan),
                unused.into(),
            ];
            self.kernel.launch(&args)?;
        }
        Ok(())
    }
}
