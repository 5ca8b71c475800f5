//! Registering and unregistering.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tch_xpu::{Error, Result, Xpu};

use crate::call::{Call, Stop};
use crate::operator::{Counts, Kernel, Operator};
use crate::results::{self, Results};
use crate::sys::{self, Schema};

static OPERATORS: Mutex<BTreeMap<String, &'static Operator>> = Mutex::new(BTreeMap::new());

/// Makes `kernel` the XPU kernel of `operator`, for the whole process.
///
/// `operator` is a name with its overload, such as `aten::add.Tensor` or `aten::relu`; `aten::` may
/// be left out. An unknown name, an operator that returns a view, and a kernel whose [`Results`] do
/// not fit the schema are errors. With a libtorch that has no XPU device, the kernel is never
/// called.
///
/// A call that `kernel` declines goes to the one before it: an earlier registration, or else what
/// PyTorch had. So does a call of the same operator from inside `kernel`.
///
/// torch changes its dispatch table without a lock. So make an operator's first registration before
/// other threads run that operator. Later ones, and [`Registration::unregister`], leave the table
/// alone.
pub fn register<R, F>(operator: &str, kernel: F) -> Result<Registration>
where
    R: Results,
    F: Fn(&Call<'_>) -> Result<R, Stop> + Send + Sync + 'static,
{
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    // Reports an XPU library that did not load, whose kernels would be missing below ours.
    Xpu::count()?;
    let operator = take_over(operator, results::check::<R>)
        .map_err(|message| Error::invalid(format!("register {operator}"), message))?;
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let function = Arc::new(move |call: &Call<'_>| {
        let mut outputs = Vec::new();
        kernel(call)?.append(&mut outputs);
        Ok(outputs)
    });
    operator.edit_kernels(|kernels| kernels.push(Kernel { id, function }));
    Ok(Registration { operator, id })
}

/// The counts of every operator that has had a registered kernel, by full name.
pub fn counts() -> BTreeMap<String, Counts> {
    let operators = OPERATORS.lock().unwrap_or_else(PoisonError::into_inner);
    (operators.iter())
        .map(|(name, operator)| (name.clone(), operator.counts()))
        .collect()
}

/// A registered kernel. Dropping this leaves the kernel registered.
pub struct Registration {
    operator: &'static Operator,
    id: u64,
}

impl Registration {
    /// The operator's full name, such as `aten::add.Tensor`.
    pub fn operator(&self) -> &'static str {
        &self.operator.name
    }

    /// The operator's counts, which all its registrations share.
    pub fn counts(&self) -> Counts {
        self.operator.counts()
    }

    /// Takes the kernel out, whatever was registered since. Calls that are under way finish.
    pub fn unregister(self) {
        (self.operator).edit_kernels(|kernels| kernels.retain(|kernel| kernel.id != self.id));
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registration({})", self.operator())
    }
}

/// Has the dispatcher send the operator's calls to Rust, if its schema passes `check`.
fn take_over(
    text: &str,
    check: fn(&Schema) -> Result<(), String>,
) -> Result<&'static Operator, String> {
    let namespace = if text.contains("::") { "" } else { "aten::" };
    // Python calls the overload without a name `default`.
    let bare = text.trim_end_matches('.');
    let full = namespace.to_owned() + bare.strip_suffix(".default").unwrap_or(bare);
    let mut operators = OPERATORS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&operator) = operators.get(&full) {
        return check(&operator.schema).map(|()| operator);
    }

    let (name, overload) = full.split_once('.').unwrap_or((&full, ""));
    let thrown = |error: cxx::Exception| error.to_string();
    let schema = sys::find(name, overload).map_err(thrown)?;
    if schema.text.is_empty() {
        let mut overloads = sys::overloads(name).map_err(thrown)?;
        overloads.sort();
        return Err(match overloads.is_empty() {
            true => format!("libtorch has no operator called {name}"),
            false => format!("wanted one of {}, found {full}", overloads.join(", ")),
        });
    }
    if schema.is_view {
        let text = schema.text;
        return Err(format!(
            "wanted an operator that computes, found one that may return a view: {text}"
        ));
    }
    check(&schema)?;
    let operator: &Operator = Box::leak(Box::new(Operator::new(full.clone(), schema)));
    sys::install(name, overload, operator).map_err(thrown)?;
    operators.insert(full, operator);
    Ok(operator)
}
