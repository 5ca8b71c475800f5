//! Writing to the places that an index names.

use tch_xpu::tch::Tensor;
use tch_xpu::{Kernel, Result};

use super::along::Along;
use super::launch::{Launch, Operand, apart, check_range, copy_of};
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::verdict::Verdict;

/// What goes to the places that an index names.
#[derive(Clone, Copy)]
pub(super) enum Update<'a> {
    Number(Scalar),
    /// One element of this source for each index.
    Elements(Combine<'a>, &'a Tensor),
    /// One slice of this source for each index of a list.
    Slices(Combine<'a>, &'a Tensor),
}

/// How an element of a source meets the one that is there.
#[derive(Clone, Copy)]
pub(super) enum Combine<'a> {
    Replace,
    Add,
    /// By a `TCH_XPU_INDEXING`.
    Custom(&'a Kernel),
}

/// An [`Update`] that has been checked, and so have its indices.
struct Write<'a> {
    kernel: &'a Kernel,
    /// Those of the launch.
    sizes: Vec<i64>,
    source: Option<Strided>,
    /// What is stored if there is no source.
    constant: Scalar,
}

impl Along<'_> {
    /// A contiguous copy of the tensor, with the update.
    pub fn updated(mut self, update: Update<'_>) -> Verdict<Tensor> {
        let write = self.check(update)?;
        let (result, out) = copy_of(self.op, &self.x, &self.shape)?;
        self.write(write, &out.with_a_dim())?;
        Ok(result)
    }

    /// Updates the tensor itself. An index or a source that overlaps it counts as read first.
    pub fn update(mut self, update: Update<'_>) -> Verdict<()> {
        self.x.require_distinct(self.op)?;
        self.index = apart(self.op, self.index, &self.x)?;
        let mut write = self.check(update)?;
        if let Some(source) = write.source {
            write.source = Some(apart(self.op, source, &self.x)?);
        }
        Ok(self.write(write, &self.x)?)
    }

    fn check<'k>(&mut self, update: Update<'k>) -> Verdict<Write<'k>> {
        let write = match update {
            Update::Number(number) => {
                self.require_within()?;
                Write {
                    kernel: &self.kernels()?.move_indexed,
                    sizes: self.index.sizes.clone(),
                    source: None,
                    constant: number.checked(self.op, self.x.kind)?,
                }
            }
            Update::Elements(combine, source) => {
                let source = self.source(source)?.with_a_dim();
                self.require_within()?;
                self.require_in("the source", &source, None)?;
                self.combining(combine, source, self.index.sizes.clone())?
            }
            Update::Slices(combine, source) => {
                let (source, slices) = (self.source(source)?, self.take_as_list()?);
                let is_single = self.shape.is_empty() && slices == [1];
                let (wanted, found) = (if is_single { &[] } else { &slices[..] }, &source.sizes);
                if found != wanted {
                    self.refuse(format!(
                        "wanted a source of sizes {wanted:?}, found {found:?}"
                    ))?
                }
                self.combining(combine, source.with_a_dim(), slices)?
            }
        };
        check_range(self.op, &self.index, self.dim, self.size())?;
        Ok(write)
    }

    fn source(&self, source: &Tensor) -> Result<Strided> {
        let source = Strided::differentiable(self.op, source)?;
        source.require_on(self.op, self.x.placement)?;
        let (wanted, found) = (self.x.kind, source.kind);
        if wanted != found {
            return self.refuse(format!("wanted a source of {wanted:?}, found {found:?}"));
        }
        Ok(source)
    }

    fn combining<'k>(
        &self,
        combine: Combine<'k>,
        source: Strided,
        sizes: Vec<i64>,
    ) -> Result<Write<'k>> {
        let kernel = match combine {
            Combine::Replace => &self.kernels()?.replace_sorted,
            Combine::Add => &self.kernels()?.add_sorted,
            Combine::Custom(kernel) => kernel,
        };
        Ok(Write {
            kernel,
            sizes,
            source: Some(source),
            constant: Scalar::Int(0),
        })
    }

    /// `out` has the tensor's sizes and kind.
    fn write(&self, write: Write<'_>, out: &Strided) -> Result<()> {
        if write.sizes.contains(&0) {
            return Ok(());
        }
        let target = Operand::of(out).indexed(self.dim);
        let launch = Launch::new(&write.sizes, target, out.kind);
        let mut launch = launch.with_index(&self.index, self.size());
        launch.constant = write.constant;
        match &write.source {
            None => launch.run(write.kernel, false),
            Some(source) => launch
                .with_source(Operand::of(source).indexed(self.dim))
                .run_sorted(self.op, write.kernel, &self.index, self.dim),
        }
    }
}
