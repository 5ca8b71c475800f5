//! Runs criterion, and writes each ratio to its baseline into `target/bench/ratios.json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use criterion::Criterion;

/// Gives ATen as many threads as the CPU executor takes, and returns that number.
pub fn match_threads() -> i32 {
    let asked = std::env::var("TCH_XPU_THREADS").ok();
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as i32);
    tch_xpu::tch::set_num_threads(asked.and_then(|text| text.parse().ok()).unwrap_or(cores));
    tch_xpu::tch::get_num_threads()
}

/// Whether the filter of this run, which cargo puts first, leaves any of these ratios in.
pub fn is_wanted(ratios: &[&str]) -> bool {
    let filter = std::env::args().nth(1).filter(|arg| !arg.starts_with('-'));
    let leaves = |filter: String| {
        let mut parts = filter
            .split('|')
            .map(|part| part.trim_matches(['^', '$', '/']));
        parts.any(|part| ratios.iter().any(|ratio| ratio.contains(part)))
    };
    filter.is_none_or(leaves)
}

/// One run of a benchmark program.
pub struct Run {
    /// Give each case an id without `/`, directly or in a group.
    pub criterion: Criterion,
    folder: PathBuf,
    started: SystemTime,
}

impl Run {
    /// `tmpdir` is the program's `CARGO_TARGET_TMPDIR`.
    pub fn start(tmpdir: &str) -> Self {
        let folder = Path::new(tmpdir).with_file_name("bench");
        let criterion = Criterion::default()
            .output_directory(&folder.join("criterion"))
            .configure_from_args();
        Self {
            criterion,
            folder,
            started: SystemTime::now(),
        }
    }

    /// Records the ratio that `formula` makes of the median times of `cases`, each `id` or
    /// `group/id`. Nothing is recorded unless this run measured them all.
    pub fn ratio<const N: usize>(
        &self,
        name: &str,
        cases: [&str; N],
        formula: impl FnOnce([f64; N]) -> f64,
    ) {
        let medians: Option<Vec<f64>> = cases.iter().map(|case| self.median_ns(case)).collect();
        let Some(medians) = medians else {
            return eprintln!("{name}: no ratio, since this run did not measure all of {cases:?}");
        };
        self.record(name, formula(medians.try_into().unwrap()));
    }

    /// Records a ratio whose two sides this run measured.
    pub fn record(&self, name: &str, ratio: f64) {
        println!("{name}: {ratio:.4}");
        let path = self.folder.join("ratios.json");
        let earlier = fs::read(&path)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let mut ratios: BTreeMap<String, f64> = earlier.unwrap_or_default();
        ratios.insert(name.to_owned(), ratio);
        fs::create_dir_all(&self.folder).unwrap();
        fs::write(path, serde_json::to_string_pretty(&ratios).unwrap() + "\n").unwrap();
    }

    /// The median time of a case, if this run measured it.
    pub fn median_ns(&self, case: &str) -> Option<f64> {
        let path = self
            .folder
            .join("criterion")
            .join(case)
            .join("new/estimates.json");
        if fs::metadata(&path).ok()?.modified().ok()? < self.started {
            return None;
        }
        let estimates: serde_json::Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        estimates["median"]["point_estimate"].as_f64()
    }
}
