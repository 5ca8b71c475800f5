//! Turning checked mode on, and what it lets pass.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use tch_xpu_abi::fault::{Options, Rule};

use super::Xpu;
use crate::error::{Error, FaultKind, Result};

/// The options of checked mode, for [`Xpu::checked`]. By default every kind of
/// fault fails a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(Options);

impl Checks {
    /// Lets this kind of fault pass. An access outside the tensors or SLM still does not take
    /// place: such a read gives zeros.
    #[must_use]
    pub fn allow(self, kind: FaultKind) -> Self {
        self.allowing(kind, Rule::default())
    }

    /// Lets it pass in the tensor with this name.
    #[must_use]
    pub fn allow_in(self, kind: FaultKind, argument: &str) -> Self {
        let argument = Some(argument.to_owned());
        self.allowing(
            kind,
            Rule {
                argument,
                ..Rule::default()
            },
        )
    }

    /// Lets it pass on this line, and in what is called from there. `file` is how the path ends.
    #[must_use]
    pub fn allow_at(self, kind: FaultKind, file: &str, line: u32) -> Self {
        let line = Some((file.to_owned(), line));
        self.allowing(
            kind,
            Rule {
                line,
                ..Rule::default()
            },
        )
    }

    fn allowing(self, kind: FaultKind, rule: Rule) -> Self {
        let kind = Some(kind);
        Self(self.0.allowing([Rule { kind, ..rule }]))
    }

    /// Makes 2-D loads give all ones, a NaN, past the edge of their surface, where the hardware
    /// gives zeros. It shows whether results depend on what lies there.
    #[must_use]
    pub fn poison(mut self, enabled: bool) -> Self {
        self.0.poison = enabled;
        self
    }

    /// Shuffles the order of the work-groups and of their work-items. With 0 they run in order.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = seed;
        self
    }

    /// Runs only about so many groups of each kernel, with the first and the last of each
    /// dimension. If that leaves any out, a launch with no fault is an [`Error::Sampled`].
    #[must_use]
    pub fn sample(mut self, groups: u64) -> Self {
        self.0.sample = groups;
        self
    }

    /// Adds options as `TCH_XPU_CHECK_OPTIONS` lists them: `"seed=3, file=allowed.txt"`.
    pub fn with_list(self, list: &str) -> Result<Self> {
        self.0.with_list(list).map(Self).map_err(Error::Device)
    }

    /// The options that `TCH_XPU_CHECK_OPTIONS` lists, whatever `TCH_XPU_CHECK` says.
    pub fn of_variable() -> Result<Self> {
        let list = std::env::var_os("TCH_XPU_CHECK_OPTIONS").unwrap_or_default();
        Self::default().with_list(&list.to_string_lossy())
    }

    /// What `TCH_XPU_CHECK` and `TCH_XPU_CHECK_OPTIONS` ask for.
    pub(crate) fn from_env() -> Result<Option<Self>> {
        let chosen = std::env::var_os("TCH_XPU_CHECK").unwrap_or_default();
        match &*chosen.to_string_lossy() {
            "" | "0" => Ok(None),
            "1" => Self::of_variable().map(Some),
            other => Err(Error::Device(format!(
                "wanted 0 or 1 in TCH_XPU_CHECK, found `{other}`"
            ))),
        }
    }

    pub(crate) fn options(self) -> Options {
        self.0
    }
}

thread_local! {
    /// What this thread last gave [`Xpu::checked`].
    static LATEST: Cell<Option<Checks>> = const { Cell::new(None) };
}

impl Xpu {
    /// The same device, on which libraries load in [checked mode](crate::checked). A GPU has no
    /// such mode, and loading a library for one is then an error.
    ///
    /// A tensor cannot tell which `Xpu` made it. So from now on, whatever finds its device through
    /// a tensor, as operators do, finds this device checked: with this thread's latest options, or
    /// else with the default ones.
    #[must_use]
    pub fn checked(&self, checks: Checks) -> Self {
        self.opened.was_checked.store(true, Ordering::Relaxed);
        LATEST.set(Some(checks));
        Self {
            checks: Some(checks),
            ..self.clone()
        }
    }

    /// The options of checked mode, if it is on: through [`Self::checked`] or `TCH_XPU_CHECK=1`.
    pub fn checks(&self) -> Option<Checks> {
        self.checks
    }

    /// The device as a tensor on it finds it.
    #[cfg(feature = "tch")]
    pub(crate) fn of_tensors(mut self) -> Self {
        if self.opened.was_checked.load(Ordering::Relaxed) {
            self.checks = Some(LATEST.get().or(self.checks).unwrap_or_default());
        }
        self
    }
}
