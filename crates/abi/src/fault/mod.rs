//! What checked mode found.

mod image;
mod indices;
mod options;
mod raw;
mod text;

use strum::{Display, EnumString, FromRepr, VariantNames};

pub use image::Image;
pub use options::{Options, Rule};
pub use raw::{Launch, RawChoice, RawFault, RawFinding, RawOptions, Tensor};

/// A kind of fault. It displays as the name that lists of allowed kinds use.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    FromRepr,
    VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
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
    /// `item-race`: two work-items of a group use an element, one writes it, and no barrier with a
    /// fence for global memory lies between.
    ItemRace,
    /// `read-unwritten`: a read of SLM, scratch or an `Out` tensor where nothing has written.
    ReadUnwritten,
    /// `private-outside`: an access beyond a private array, or an index beyond any array's type.
    PrivateOutside,
    /// `hardware`: a work-group too large for the GPU, or an instruction that it lacks.
    Hardware,
    /// `barrier`: work-items wait at a barrier that others never reach.
    Barrier,
    /// `waits`: a described dispatcher waits for a queue or an event.
    Waits,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// The file, as the build named it.
    pub file: String,
    /// From 1.
    pub line: u32,
}

/// The first fault of a launch, with its other ones in [`Self::more`].
///
/// One stands for all of its kind from one source line, and has the ids and offset of the first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// What kind of fault it is.
    pub kind: FaultKind,
    /// What happened.
    pub detail: String,
    /// How often.
    pub count: u64,
    /// The tensor that the pointer came from, or under `emulate` the allocation.
    pub argument: Option<String>,
    /// Whether that is only the nearest, since the pointer's own is unknown.
    pub is_guess: bool,
    /// In bytes from the start of that tensor, or of SLM or a local array. Else it is the address.
    pub offset: i64,
    /// The elements within which all of them lie, as in `y[64..76, :]`.
    pub indices: Option<String>,
    /// The global id of the work-item. It is empty if none is to blame.
    pub item: Vec<u64>,
    /// The id of its work-group.
    pub group: Vec<u64>,
    /// The line of the access, and then those of the calls that led to it. The compiler's and the
    /// executor's headers are left out.
    pub lines: Vec<SourceLine>,
    /// The same for the earlier access of a race.
    pub other_lines: Vec<SourceLine>,
    /// The seed that shuffled the launch, with which the fault repeats.
    pub seed: Option<u64>,
    /// The launch's further faults, in the order in which they were found.
    pub more: Vec<Self>,
    /// What the memory is called, if it is no argument.
    region: Option<String>,
    /// The shape of the tensor.
    shape: Vec<i64>,
    /// The texts of the first of `lines` and of `other_lines`.
    quotes: [Option<String>; 2],
    /// Whether the launch could not go on.
    is_last: bool,
}

impl Fault {
    /// This one and [`Self::more`].
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.more)
    }
}

impl std::error::Error for Fault {}
