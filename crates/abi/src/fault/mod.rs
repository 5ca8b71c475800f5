//! What checked mode found.

mod raw;

use std::fmt;

use strum::{Display, EnumString, FromRepr, VariantNames};

pub use raw::{RawFault, RawOptions};

/// A kind of fault. It displays as the name that lists of allowed kinds use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, FromRepr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum FaultKind {
    /// `read-outside`: a read of global memory outside the tensors.
    ReadOutside = 1,
    /// `write-outside`: a write there.
    WriteOutside,
    /// `write-to-input`: a write to an `In` tensor.
    WriteToInput,
    /// `unwritten`: elements of an `Out` tensor that nothing wrote.
    Unwritten,
    /// `group-race`: two work-groups of a kernel use an element, and one of them writes it.
    GroupRace,
    /// `slm-outside`: an access beyond the shared local memory that the kernel asked for.
    SlmOutside,
    /// `slm-race`: two work-items use a byte of it with no barrier between, and one writes it.
    SlmRace,
    /// `misaligned`: an address that the access needs, or was promised, to be better aligned.
    Misaligned,
    /// `surface`: a 2-D surface or block that breaks the hardware's rules.
    Surface,
    /// `region`: a view that reaches beyond its `simd` object, or whose stride is ignored.
    Region,
    /// `undefined`: a shift, a conversion or a shuffle whose result the language leaves open.
    Undefined,
    /// `use-after-free`: under `tch-xpu emulate`, an access to an allocation that was freed.
    UseAfterFree,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file, as the build named it.
    pub file: String,
    /// From 1.
    pub line: u32,
}

/// The first fault of a launch. The faulty access did not take place, and the launch ended there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// What kind of fault it is.
    pub kind: FaultKind,
    /// What happened.
    pub detail: String,
    /// The tensor in which it lies, or the nearest if it lies outside them.
    pub argument: Option<String>,
    /// In bytes from the start of that tensor, or of SLM. Far from both, it is the address.
    pub offset: i64,
    /// The global id of the work-item. It is empty for [`FaultKind::Unwritten`].
    pub item: Vec<u64>,
    /// The id of its work-group.
    pub group: Vec<u64>,
    /// The line of the access, and then those of the calls that led to it. The compiler's and the
    /// executor's headers are left out.
    pub lines: Vec<SourceLine>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kernel,
            kind,
            detail,
            offset,
            ..
        } = self;
        write!(f, "kernel `{kernel}` has a fault ({kind}): {detail}")?;
        match (&self.argument, kind) {
            (_, FaultKind::Region | FaultKind::Undefined) => {}
            (Some(name), _) => write!(f, "\n  at byte {offset} of `{name}`")?,
            (None, FaultKind::SlmOutside | FaultKind::SlmRace) => {
                write!(f, "\n  at byte {offset} of SLM")?;
            }
            (None, _) => write!(f, "\n  at address {offset:#x}")?,
        }
        if !self.item.is_empty() {
            write!(
                f,
                "\n  by work-item {:?}, of group {:?}",
                self.item, self.group
            )?;
        }
        let mut lines = self.lines.iter();
        lines.try_for_each(|SourceLine { file, line }| write!(f, "\n  in {file}:{line}"))
    }
}

impl std::error::Error for Fault {}
