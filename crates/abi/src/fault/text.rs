//! A fault as a report for people.

use std::fmt;

use super::{Fault, FaultKind, SourceLine};

/// A kernel that is wrong throughout has more than anyone would read.
const MOST_SHOWN: usize = 10;

impl FaultKind {
    /// The usual fix.
    fn advice(self) -> &'static str {
        match self {
            Self::ReadOutside | Self::WriteOutside => {
                "have spare work-items return, and mask or shorten the last block"
            }
            Self::WriteToInput => "write elsewhere, or declare the tensor `InOut`",
            Self::Unwritten => "round the grid up, or declare the tensor `InOut` or `Zeroed`",
            Self::GroupRace => "write to another tensor, use an atomic, or split the kernel in two",
            Self::SlmOutside => "ask for more SLM, or bound the index",
            Self::SlmRace => "put a barrier between the two, and a fence before a split barrier",
            Self::Misaligned => "align the address, or promise less, as with `alignment<4>`",
            Self::Surface => "pad the rows, or use plain blocks for such shapes",
            Self::Region => "bound the offset, and use `replicate_w` to repeat a lane",
            Self::Undefined => "clamp the operand, or have all lanes take part",
            Self::UseAfterFree => "keep the allocation until its kernels have ended",
            Self::ItemRace => {
                "put `group_barrier` between the two; in ESIMD, `fence()` and then `barrier()`"
            }
            Self::ReadUnwritten => "clear the memory first, or skip the read",
            Self::PrivateOutside => "size the array for the largest shape, or refuse that shape",
            Self::Hardware => "keep to the GPU's limits, or name the right targets or needs",
            Self::Barrier => "reach the barrier in every work-item, and return only after it",
            Self::Waits => "leave the wait out: the queue keeps its commands in order",
        }
    }

    fn has_address(self) -> bool {
        matches!(
            self,
            Self::ReadOutside | Self::WriteOutside | Self::Misaligned | Self::Surface
        )
    }
}

impl Fault {
    /// The report of this fault alone, without [`Self::more`].
    pub fn text(&self) -> String {
        let Self {
            kernel,
            kind,
            offset,
            ..
        } = self;
        let mut lines = vec![format!(
            "kernel `{kernel}` has a fault ({kind}): {}",
            self.detail
        )];
        let argument = self.argument.as_ref().map(|name| format!("`{name}`"));
        lines.extend(match argument.or_else(|| self.region.clone()) {
            Some(name) if self.is_guess => Some(format!(
                "at byte {offset} of {name}, which is only the nearest: the pointer's own tensor is unknown"
            )),
            Some(name) => Some(format!("at byte {offset} of {name}")),
            None => (kind.has_address())
                .then(|| format!("at address {offset:#x}, through a pointer of unknown origin")),
        });
        let times = match self.count {
            1 => "once".to_owned(),
            count => format!("{count} times"),
        };
        lines.extend(match &self.indices {
            Some(indices) => Some(format!("{times}, within {indices} of {:?}", self.shape)),
            None => (self.count > 1).then_some(times),
        });
        if !self.item.is_empty() {
            lines.push(format!(
                "by work-item {:?}, of group {:?}",
                self.item, self.group
            ));
        }
        let sides = [("in", &self.lines), ("against", &self.other_lines)];
        for ((word, places), quote) in sides.into_iter().zip(&self.quotes) {
            for (at, SourceLine { file, line }) in places.iter().enumerate() {
                lines.push(format!(
                    "{} {file}:{line}",
                    if at == 0 { word } else { "in" }
                ));
                let quote = quote.as_ref().filter(|_| at == 0);
                lines.extend(quote.map(|text| format!("  | {text}")));
            }
        }
        lines.extend(self.seed.map(|seed| format!("in the order of seed={seed}")));
        lines.extend(self.is_last.then(|| "the launch ended here".into()));
        lines.push(format!("usual fix: {}", kind.advice()));
        lines.join("\n  ")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = Vec::from_iter(self.all().take(MOST_SHOWN).map(Self::text));
        f.write_str(&texts.join("\n"))?;
        match self.all().count() - texts.len() {
            0 => Ok(()),
            rest => write!(f, "\nand {rest} more"),
        }
    }
}
