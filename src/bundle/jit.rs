//! Compiles a source with the runtime's compiler, unless the cache has it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};
use tch_xpu_abi::gpu::Math;
use tch_xpu_abi::headers::{self, Lookups};
use tch_xpu_abi::syclbin::{LOG, OWN, Syclbin, Value};

use super::source::DEPENDENCIES;
use super::{BundleError, Source};
use crate::library::runtime;
use crate::sys::jit::{Failure, Jit};
use crate::sys::sycl::runtime_path;

/// The property set of a cache entry with the paths of the headers that were read, and their state.
const HEADERS: &str = "tch-xpu/headers";

impl Source {
    /// The code, and whether it came from the cache.
    pub(super) fn compile_with_jit(&self, linkable: bool) -> Result<(Syclbin, bool), BundleError> {
        let mut options = vec!["-std=c++20", Math::Exact.model_flag()];
        options.extend(self.math().sycl_flags());
        options.extend(linkable.then_some(DEPENDENCIES));
        let key = self.key(&format!("source {options:?}"));
        let stored = key.read().and_then(|bytes| Syclbin::parse(&bytes).ok());
        if let Some(file) = stored.filter(|file| self.is_current(file)) {
            return Ok((file, true));
        }
        let release = runtime().ok().and_then(|runtime| runtime.version.release);
        let jit = match Jit::find(&runtime_path().unwrap_or_default(), release) {
            Ok(jit) => jit,
            Err(why) => return self.compile_offline(linkable, &why),
        };

        // Without a list of the headers that it read, the result is not stored.
        let list = tempfile::NamedTempFile::new().ok();
        let list_path = list.as_ref().and_then(|list| list.path().to_str());
        if let Some(path) = list_path {
            options.extend(["-Xclang", "-header-include-file", "-Xclang", path]);
            if !self.include_dirs().is_empty() {
                // Some may count as the system's, whose headers it lists only if it is asked.
                options.extend(["-Xclang", "-sys-header-deps"]);
            }
        }
        let mut is_passed_on = false;
        for option in &self.options {
            // The compiler would read a level of optimisation as one of MSVC's options.
            options.extend((option.starts_with("-O") && !is_passed_on).then_some("-Xclang"));
            options.push(option);
            is_passed_on = ["-Xclang", "-Xs"].contains(&&**option);
        }

        // The compiler takes the source and its headers for files of the working folder.
        let folder = env::current_dir().unwrap_or_default();
        let mut file = match jit.compile(&Vec::from_iter(self.files()), &options) {
            Ok(file) => file,
            Err(Failure::NotStarted(why)) => return self.compile_offline(linkable, &why),
            Err(Failure::Refused(log)) => {
                let details = log.split_once("Detailed information:\n");
                let log = self.tidy(details.map_or(&*log, |(_, rest)| rest).trim(), &folder);
                return Err(BundleError::Compile { log });
            }
        };
        let log = file.properties.get(OWN, LOG).map(Value::bytes);
        let log = self.tidy(&String::from_utf8_lossy(log.unwrap_or_default()), &folder);
        (file.properties).set(OWN, LOG, Value::of_bytes(log.as_bytes()));
        let list = list_path.and_then(|path| fs::read_to_string(path).ok());
        // A backslash marks a path that is not written as it is.
        if let Some(list) = list.filter(|list| !list.contains('\\')) {
            self.note_headers(&mut file, &list, &folder);
            key.write(&file.to_bytes());
        }
        Ok((file, false))
    }

    /// A log that calls the files in memory by their own names.
    fn tidy(&self, log: &str, folder: &Path) -> String {
        self.files().fold(log.to_owned(), |log, (name, _)| {
            let path = folder.join(name).display().to_string();
            log.replace(&format!("{path}:"), &format!("{name}:"))
        })
    }

    fn include_dirs(&self) -> Vec<PathBuf> {
        let lists = headers::VARIABLES.iter().filter_map(env::var_os);
        let listed = lists.flat_map(|list| Vec::from_iter(env::split_paths(&list)));
        headers::flagged_dirs(&self.options).chain(listed).collect()
    }

    /// A digest of the files in `list`, and of which others the compiler could have found.
    fn headers_state(&self, list: &str) -> Vec<u8> {
        let read: Vec<_> = list.lines().map(PathBuf::from).collect();
        let (here, mut search) = (Path::new("."), self.include_dirs());
        search.push(here.to_owned());
        let mut lookups = Lookups::new(here, &read, &search);
        self.files().for_each(|(_, text)| lookups.add_source(text));
        let found = lookups.found(here);
        let mut hash = Sha256::new_with_prefix(format!("{found:?}"));
        for path in &read {
            hash.update(Sha256::digest(fs::read(path).unwrap_or_default()));
        }
        hash.finalize().to_vec()
    }

    fn note_headers(&self, file: &mut Syclbin, list: &str, folder: &Path) {
        // One in the working folder may have been found there, where a later process finds another.
        let from_folder = |path| Path::new(path).strip_prefix(folder).ok()?.to_str();
        let paths = list.lines().chain(list.lines().filter_map(from_folder));
        let list = Vec::from_iter(BTreeSet::from_iter(paths)).join("\n");
        let state = self.headers_state(&list);
        (file.properties).set(HEADERS, "read", Value::of_bytes(list.as_bytes()));
        (file.properties).set(HEADERS, "state", Value::of_bytes(&state));
    }

    fn is_current(&self, file: &Syclbin) -> bool {
        let noted = |name| file.properties.get(HEADERS, name).map(Value::bytes);
        let list = String::from_utf8_lossy(noted("read").unwrap_or_default());
        noted("state") == Some(&self.headers_state(&list))
    }
}
