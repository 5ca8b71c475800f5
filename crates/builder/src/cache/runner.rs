//! Runs the steps of one build, from any number of threads.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use itertools::Itertools;

use super::entry::{self, Entry};
use super::{Artifact, Cache, Step};
use crate::env::Env;
use crate::error::{Error, OnFile, Result};
use crate::files;
use crate::jobs::Jobs;
use crate::tether::Tether;

/// Variables that change what the compilers produce, and so belong to every key.
const VARIABLES: &[&str] = &[
    "CCC_OVERRIDE_OPTIONS",
    "COMPILER_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "ICPXCFG",
    "INCLUDE",
    "LIB",
    "LIBRARY_PATH",
    "SOURCE_DATE_EPOCH",
    "VCTOOLSINSTALLDIR",
];

/// What ocloc prints when all is well, and its notes of spills, which name no GPU and so are
/// replaced by our own.
const CHATTER: &[&str] = &[
    "Compilation from IR - skipping loading of FCL",
    "Build succeeded",
    "warning: Linking two modules of different target triples: '' is 'spir64'",
    "warning: Spill memory used",
    "Spill memory used",
    " Compiling kernel with spill code",
];

/// What the steps of a build have reported so far.
#[derive(Default)]
pub(crate) struct Log {
    pub ran: Vec<String>,
    pub warnings: Vec<String>,
    pub read: BTreeSet<PathBuf>,
    pub searched: BTreeSet<PathBuf>,
}

/// The error that stopped some steps, which the errors it caused must not hide.
type Failure = Arc<Mutex<Option<Error>>>;

#[derive(Clone)]
pub(crate) struct Runner {
    pub env: Env,
    pub cache: Cache,
    /// Identifies the compiler and the variables above.
    setting: String,
    jobs: Arc<Jobs>,
    progress: Option<fn(&str)>,
    failure: Failure,
    /// That of the runner that this one is [`Self::aside`] from.
    outer_failure: Failure,
    log: Arc<Mutex<Log>>,
}

impl Runner {
    pub fn new(
        env: Env,
        cache: Cache,
        compiler: &str,
        jobs: Jobs,
        progress: Option<fn(&str)>,
    ) -> Self {
        let relevant = env.vars().filter(|(name, _)| {
            name.to_str()
                .is_some_and(|name| VARIABLES.contains(&name) || name.starts_with("IGC_"))
        });
        let setting = format!("{:?}", (compiler, relevant.collect::<Vec<_>>()));
        let (failure, outer_failure, log) = Default::default();
        Self {
            env,
            cache,
            setting,
            jobs: Arc::new(jobs),
            progress,
            failure,
            outer_failure,
            log,
        }
    }

    /// A runner for steps that the build can do without: their failure stops no others.
    pub fn aside(&self) -> Self {
        Self {
            failure: Failure::default(),
            outer_failure: Arc::clone(&self.failure),
            ..self.clone()
        }
    }

    /// The failure that led to `error`.
    pub fn cause(&self, error: Error) -> Error {
        lock(&self.failure).take().unwrap_or(error)
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// Each image compiles the same source, so the same warning comes several times.
    pub fn warn(&self, warning: String) {
        let mut log = self.log();
        if !warning.is_empty() && !log.warnings.contains(&warning) {
            log.warnings.push(warning);
        }
    }

    /// The step's outputs, in the order they were declared. Its failure stops the build.
    pub fn run(&self, step: &Step) -> Result<Vec<Artifact>> {
        self.attempt(step).map_err(|error| self.fail(error))
    }

    /// Stops the build with `error`, unless an earlier one has. Returns what stands in for it.
    pub fn fail(&self, error: Error) -> Error {
        let stand_in = Error::Invalid(error.to_string());
        lock(&self.failure).get_or_insert(error);
        stand_in
    }

    /// [`Self::run`], but the build goes on after a failure.
    pub fn attempt(&self, step: &Step) -> Result<Vec<Artifact>> {
        let dir = self.dir_of(step)?;
        let stored = || entry::find(step, &dir, &self.env.cwd);
        let entry = match stored() {
            Some(entry) => entry,
            None => {
                let faster = self.with_precompiled_headers(step);
                // In this order, whoever holds the lock is running and so will release it.
                let _slot = self.jobs.acquire();
                let _lock = files::lock(&dir.join("lock"))?;
                stored().map_or_else(|| self.execute(faster.as_ref().unwrap_or(step), &dir), Ok)?
            }
        };
        self.warn(entry.messages);
        let (mut log, whole) = (self.log(), |path| self.env.cwd.join(path));
        log.read.extend(entry.read.iter().map(whole));
        log.searched.extend(step.header_dirs.iter().map(whole));
        Ok(entry.outputs)
    }

    pub fn has_result(&self, step: &Step) -> Result<bool> {
        Ok(entry::find(step, &self.dir_of(step)?, &self.env.cwd).is_some())
    }

    fn dir_of(&self, step: &Step) -> Result<PathBuf> {
        let key = format!("{} {}", self.setting, step.identity());
        self.cache.claim("steps", &key)
    }

    /// If the headers do not compile, the step itself says why.
    fn with_precompiled_headers(&self, step: &Step) -> Option<Step> {
        let (headers, name) = step.precompiled.as_deref()?;
        let dir = self.dir_of(headers).ok()?;
        let outputs = match fs::File::create_new(dir.join(files::digest_bytes(name.as_bytes()))) {
            Ok(_) => entry::find(headers, &dir, &self.env.cwd)?.outputs,
            Err(_) => self.attempt(headers).ok()?,
        };
        // The cache has compared the headers' contents, where the compiler would go by their dates.
        let flags = ["-fno-validate-pch", "-include-pch"].map(|flag| ["-Xclang", flag]);
        let step = step.clone().args(flags.concat()).arg("-Xclang");
        Some(step.input("", outputs.first()?))
    }

    fn execute(&self, step: &Step, dir: &Path) -> Result<Entry> {
        if lock(&self.failure).is_some() || lock(&self.outer_failure).is_some() {
            let stopped = format!("{} was stopped by a failure", step.label);
            return Err(Error::Invalid(stopped));
        }
        self.progress.inspect(|report| report(&step.label));
        self.log().ran.push(step.label.clone());
        let work = self.cache.work_dir()?;
        let out = work.path().join("out");
        fs::create_dir(&out).on("create", &out)?;
        let arguments = step.arguments(&out);
        let mut command = self.env.command(&step.program);
        command.args(&arguments);
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, work.path())));

        let started = SystemTime::now();
        let (status, output) = transcribe(command).on("run", &step.program)?;
        let output = String::from_utf8_lossy(&output);
        let is_news = |line: &&str| !CHATTER.iter().any(|ok| line.starts_with(ok));
        let output = output.lines().filter(is_news).join("\n");
        let output = output.trim_matches('\n').to_owned();
        if status.success() {
            return entry::store(step, dir, &self.env.cwd, &out, &output, started);
        }
        if is_full(work.path(), &output) {
            return Err(Error::toolchain(
                format!(
                    "{} failed, since the disk of {} is full",
                    step.label,
                    self.cache.root.display()
                ),
                "make room there, or set TCH_XPU_CACHE to a folder on another disk",
            ));
        }
        let words = std::iter::once(step.program.as_os_str()).chain(arguments.iter().map(|a| &**a));
        Err(Error::Command {
            step: step.label.clone(),
            command: words.map(|word| quoted(&word.to_string_lossy())).join(" "),
            status: status.to_string(),
            output,
        })
    }
}

/// Runs a command to its end. One pipe for both streams keeps their order, and needs no disk.
fn transcribe(mut command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    let _tether = Tether::new(&mut command)?;
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stderr(writer.try_clone()?).stdout(writer).spawn()?;
    drop(command);
    let mut output = Vec::new();
    reader.read_to_end(&mut output)?;
    Ok((child.wait()?, output))
}

/// Whether a command that worked in `dir` and said `output` ran out of room. Some crash without a word.
fn is_full(dir: &Path, output: &str) -> bool {
    let probe = fs::write(dir.join("probe"), vec![1; 1 << 20]).map_err(|error| error.kind());
    matches!(
        probe,
        Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    ) || ["No space left on device", "Disk quota exceeded"]
        .iter()
        .any(|it| output.contains(it))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A word as a shell would need it. It is only ever shown.
fn quoted(word: &str) -> String {
    if word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_=+/.,:@".contains(c))
    {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
