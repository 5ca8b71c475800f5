//! Finds each file that a program loads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use tch_xpu_abi::library::RuntimeVersion;

use super::elf::Dynamic;
use super::{opened, system};

pub struct Found {
    pub path: PathBuf,
    /// `None` for data.
    pub dynamic: Option<Dynamic>,
}

#[derive(Default)]
pub struct Gathered {
    /// By the name that each is asked for.
    pub files: BTreeMap<String, Found>,
    /// The libraries other than glibc's that are left to the machine that runs the program.
    pub of_system: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// The program's run path, and then `LD_LIBRARY_PATH`.
    dirs: Vec<PathBuf>,
    /// The files whose own needs are still to be found. The loader, too, goes breadth first.
    queue: VecDeque<String>,
}

impl Gathered {
    pub fn of(
        path: &Path,
        bytes: &[u8],
        program: &Dynamic,
        extra: &[PathBuf],
    ) -> anyhow::Result<Self> {
        let mut dirs = program.dirs(&path.with_file_name(""));
        let variable = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        dirs.extend(env::split_paths(&variable).filter(|dir| !dir.as_os_str().is_empty()));
        let mut all = Self {
            dirs,
            ..Self::default()
        };
        for name in &program.needed {
            all.need(name, &[], &path.display().to_string())?;
        }
        all.add_runtime_and_kernels(bytes)?;
        for path in extra {
            all.add_extra(path)
                .with_context(|| format!("cannot take {} along", path.display()))?;
        }
        let mut openers = Vec::new();
        while let Some(name) = all.queue.pop_front() {
            all.add_needs_of(&name)?;
            openers.push(name);
        }

        // The program starts without these, here as well as there.
        openers.iter().for_each(|name| all.add_opened_by(name));
        while let Some(name) = all.queue.pop_front() {
            if let Err(error) = all.add_needs_of(&name) {
                all.warnings.push(format!("{name} will not load: {error}"));
            }
            all.add_opened_by(&name);
        }
        all.review(bytes);
        Ok(all)
    }

    /// A program need not name libsycl, since it can open it through its run path.
    fn add_runtime_and_kernels(&mut self, program: &[u8]) -> anyhow::Result<()> {
        let embedded = Vec::from_iter(Dynamic::embedded_in(program));
        if self.runtime().is_none()
            && let Some(newest) = matches(&self.dirs, opened::RUNTIME).pop()
        {
            self.add(newest);
        }
        for library in embedded {
            // A kernel library may also hold a build for another runtime, which is never loaded.
            let wanted = library.needed.iter().find_map(|name| sycl_major(name));
            if wanted.zip(self.runtime()).is_none_or(|(a, b)| a == b) {
                let dirs = library.dirs(Path::new("/proc/self/fd"));
                for name in &library.needed {
                    self.need(name, &dirs, "a kernel library in the program")?;
                }
            }
        }
        Ok(())
    }

    fn runtime(&self) -> Option<u32> {
        self.files.keys().find_map(|name| sycl_major(name))
    }

    fn add_extra(&mut self, path: &Path) -> anyhow::Result<()> {
        Dynamic::of_file(path)?;
        if let Some(other) = self.files.get(&file_name(path)) {
            ensure!(
                other.path.canonicalize()? == path.canonicalize()?,
                "{} has the same name",
                other.path.display()
            );
        }
        self.add(std::path::absolute(path)?);
        Ok(())
    }

    fn add(&mut self, path: PathBuf) {
        let name = file_name(&path);
        if !self.files.contains_key(&name) && !self.of_system.contains(&name) {
            let dynamic = Dynamic::of_file(&path).ok();
            self.files.insert(name.clone(), Found { path, dynamic });
            self.queue.push_back(name);
        }
    }

    /// The folders in which the file `name` looks first.
    fn dirs_of(&self, name: &str) -> Vec<PathBuf> {
        let Found { path, dynamic } = &self.files[name];
        let origin = path.with_file_name("");
        Vec::from_iter(dynamic.iter().flat_map(|dynamic| dynamic.dirs(&origin)))
    }

    fn add_needs_of(&mut self, name: &str) -> anyhow::Result<()> {
        let (dirs, file) = (self.dirs_of(name), &self.files[name]);
        let needed = Vec::from_iter(file.dynamic.iter().flat_map(|it| it.needed.clone()));
        let user = file.path.display().to_string();
        (needed.iter()).try_for_each(|name| self.need(name, &dirs, &user))
    }

    fn need(&mut self, name: &str, first: &[PathBuf], user: &str) -> anyhow::Result<()> {
        if system::is_glibc(name) || self.files.contains_key(name) {
            return Ok(());
        }
        ensure!(
            !name.contains('/'),
            "{user} asks for {name} by its path, which cannot move; link it by its name"
        );
        let loads = |path: &PathBuf| Dynamic::of_file(path).is_ok();
        let dirs = Vec::from_iter(first.iter().chain(&self.dirs));
        if let Some(path) = dirs.iter().map(|dir| dir.join(name)).find(loads) {
            self.add(path);
        } else if let Some(path) = system::candidates(name).find(loads) {
            match system::stays(name) {
                true => _ = self.of_system.insert(name.to_owned()),
                false => self.add(path),
            }
        } else {
            let dirs = dirs.iter().map(|dir| dir.display().to_string());
            bail!(
                "{user} needs {name}, which is not among the system's libraries, nor in {}\n  \
                 fix: build the program again, or add that library's folder to LD_LIBRARY_PATH",
                Vec::from_iter(BTreeSet::from_iter(dirs)).join(", "),
            );
        }
        Ok(())
    }

    fn add_opened_by(&mut self, name: &str) {
        let mut dirs = vec![self.files[name].path.with_file_name("")];
        // A libtorch_xpu in another folder is another libtorch's.
        if name != "libtorch_cpu.so" {
            dirs.extend(self.dirs_of(name).into_iter().chain(self.dirs.clone()));
        }
        for path in opened::by(name).flat_map(|pattern| matches(&dirs, pattern)) {
            self.add(path);
        }
    }

    fn review(&mut self, program: &[u8]) {
        if self.runtime().is_none() {
            let problem =
                "there is no libsycl on the program's run path, so it can launch no kernel";
            self.warnings.push(problem.to_owned());
        } else if !self.files.contains_key(opened::CPU_DRIVER) {
            self.warnings.push(format!(
                "there is no {} beside libsycl, so the CPU executor will run only where \
                 intel-opencl-rt is installed",
                opened::CPU_DRIVER
            ));
        }
        if memchr::memmem::find(program, b"libsycl-jit.so").is_some() {
            let problem = "the program can compile source while it runs, and no compiler is \
                           gathered; see docs/rust/shipping.md";
            self.warnings.push(problem.to_owned());
        }
    }
}

fn sycl_major(name: &str) -> Option<u32> {
    RuntimeVersion::of(name, &[]).map(|version| version.major)
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The files that fit `pattern` in the first of `dirs` that has any, sorted.
fn matches(dirs: &[PathBuf], pattern: &str) -> Vec<PathBuf> {
    let (below, pattern) = pattern.rsplit_once('/').unwrap_or(("", pattern));
    let pattern = glob::Pattern::new(pattern).expect("our patterns are valid");
    let in_dir = |dir: &PathBuf| {
        let entries = fs::read_dir(dir.join(below))
            .into_iter()
            .flatten()
            .flatten();
        let paths = entries.map(|entry| entry.path());
        let fitting = paths.filter(|path| pattern.matches(&file_name(path)) && path.is_file());
        Some(Vec::from_iter(BTreeSet::from_iter(fitting))).filter(|found| !found.is_empty())
    };
    dirs.iter().find_map(in_dir).unwrap_or_default()
}
