//! Where a new crate gets tch-xpu from.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::wheel::without_secret;

/// What would end the URL of a requirement, and what a URL's path must also escape.
const NOT_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b';');
const NOT_IN_PATH: &AsciiSet = &NOT_IN_URL.add(b'%').add(b'#').add(b'?');

pub enum Origin {
    Checkout(PathBuf),
    Git { url: String, commit: Option<String> },
    Registry(String),
}

impl Origin {
    /// Where this command came from. Installers build it in a folder that they then delete.
    pub fn own() -> Self {
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
        let installed = Self::of_pip().or_else(Self::of_cargo);
        installed.unwrap_or_else(|| Self::Checkout(built_in.unwrap_or(Path::new(".")).to_owned()))
    }

    /// By the record of PEP 610, which lies beside the package that holds this program.
    fn of_pip() -> Option<Self> {
        let record = concat!(
            "tch_xpu-",
            env!("CARGO_PKG_VERSION"),
            ".dist-info/direct_url.json"
        );
        let record = read(&env::current_exe().ok()?.ancestors().nth(3)?.join(record))?;
        let url = record["url"].as_str()?;
        if record["vcs_info"]["vcs"] == "git" {
            let commit = record["vcs_info"]["commit_id"].as_str().map(str::to_owned);
            return Some(Self::Git {
                url: url.to_owned(),
                commit,
            });
        }
        record.get("dir_info")?;
        Some(Self::Checkout(Url::parse(url).ok()?.to_file_path().ok()?))
    }

    /// By the list of `cargo install`, whose keys are like `NAME VERSION (git+URL?branch=B#COMMIT)`.
    fn of_cargo() -> Option<Self> {
        let list = read(
            &env::current_exe()
                .ok()?
                .ancestors()
                .nth(2)?
                .join(".crates2.json"),
        )?;
        let version = env!("CARGO_PKG_VERSION");
        let head = format!("{} {version} (", env!("CARGO_PKG_NAME"));
        let mut keys = list["installs"].as_object()?.keys();
        let source = keys.find_map(|key| key.strip_prefix(&head)?.strip_suffix(')'))?;
        if source.starts_with("registry+") {
            return Some(Self::Registry(version.to_owned()));
        }
        let (url, commit) = source.strip_prefix("git+")?.rsplit_once('#')?;
        Some(Self::Git {
            url: without_secret(url.split('?').next()?),
            commit: Some(commit.to_owned()),
        })
    }

    /// For tch-xpu and tch-xpu-build, the TOML of a dependency; and then pip's requirement for
    /// tch_xpu as a TOML string.
    pub fn dependencies(&self) -> anyhow::Result<[String; 3]> {
        // A JSON string is a TOML string too.
        let string = |value: &str| serde_json::json!(value).to_string();
        let entry = |key: &str, value: &str| format!("{key} = {}", string(value));
        let (entry, requirement) = match self {
            Self::Git { url, commit } => {
                let mut requirement =
                    format!("tch-xpu @ git+{}", utf8_percent_encode(url, NOT_IN_URL));
                let mut keys = entry("git", url);
                if let Some(commit) = commit {
                    keys += &format!(", {}", entry("rev", commit));
                    requirement += &format!("@{commit}");
                }
                (keys, requirement)
            }
            // Cargo's other forms of a range are not pip's.
            Self::Registry(version) => {
                match version.split('.').all(|part| part.parse::<u32>().is_ok()) {
                    true => (entry("version", version), format!("tch-xpu=={version}.*")),
                    false => (entry("version", version), "tch-xpu".to_owned()),
                }
            }
            Self::Checkout(path) => {
                let checkout = std::path::absolute(path)?;
                let build = checkout.join("crates").join("builder");
                ensure!(
                    checkout.join("Cargo.toml").is_file() && build.join("Cargo.toml").is_file(),
                    "{} is not a checkout of tch-xpu; say where tch-xpu is with --path, --git or --version",
                    checkout.display(),
                );
                let path = |dir: &Path| {
                    let text = dir
                        .to_str()
                        .context("cargo needs the checkout's path to be UTF-8");
                    text.map(|dir| entry("path", dir))
                };
                let slashed = checkout.to_string_lossy().replace(MAIN_SEPARATOR, "/");
                let url = utf8_percent_encode(slashed.trim_start_matches('/'), NOT_IN_PATH);
                return Ok([
                    path(&checkout)?,
                    path(&build)?,
                    string(&format!("tch-xpu @ file:///{url}")),
                ]);
            }
        };
        Ok([entry.clone(), entry, string(&requirement)])
    }
}

fn read(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
