//! A process that meets drivers, and so may crash or hang at any point.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tch_xpu_build::Tether;

/// What begins an answer of `checks.py`.
const MARK: &str = "tch-xpu selftest: ";
/// How many lines of a dead child's standard error are shown.
const LAST_WORDS: usize = 15;

/// Each error is text for the report. A child that is dropped is killed.
pub struct Child {
    process: process::Child,
    lines: Receiver<String>,
    stderr: File,
    _tether: Tether,
}

impl Child {
    pub fn start(command: &mut Command) -> Result<Self, String> {
        let program = command.get_program().display().to_string();
        Self::spawn(command).map_err(|error| format!("cannot start {program}: {error}"))
    }

    fn spawn(command: &mut Command) -> io::Result<Self> {
        let stderr = tempfile::NamedTempFile::new()?;
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let _tether = Tether::new(command)?;
        let mut process = command.stderr(stderr.reopen()?).spawn()?;
        let stdout = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = stdout.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self {
            process,
            lines,
            stderr: stderr.into_file(),
            _tether,
        })
    }

    /// Its next answer.
    pub fn answer<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T, String> {
        let start = Instant::now();
        loop {
            match (self.lines).recv_timeout(limit.saturating_sub(start.elapsed())) {
                Ok(line) => {
                    if let Some(answer) = line.strip_prefix(MARK) {
                        return serde_json::from_str(answer).map_err(|error| error.to_string());
                    }
                }
                Err(RecvTimeoutError::Timeout) => return Err(self.fate(None, limit)),
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.wait(limit);
                    return Err(self.fate(status, limit));
                }
            }
        }
    }

    /// The rest of its output, once it has ended well.
    pub fn finish(mut self, limit: Duration) -> Result<String, String> {
        match self.wait(limit) {
            Some(status) if status.success() => {
                Ok(std::iter::from_fn(|| self.lines.recv_timeout(limit).ok()).collect())
            }
            status => Err(self.fate(status, limit)),
        }
    }

    /// Never blocks for good: a process that is stuck in a GPU's driver outlives even a kill.
    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.process.try_wait() {
                Ok(None) if start.elapsed() < limit => thread::sleep(Duration::from_millis(10)),
                ended => return ended.ok().flatten(),
            }
        }
    }

    fn fate(&mut self, status: Option<ExitStatus>, limit: Duration) -> String {
        let fate = match status {
            Some(status) => format!("the process ended with {status}"),
            None => format!("the process hung, and was stopped after {limit:?}"),
        };
        let mut said = Vec::new();
        // Without its last words, the report is still worth having.
        let _ = self.stderr.read_to_end(&mut said);
        let said = String::from_utf8_lossy(&said);
        // Python lists all of its extensions after a crash.
        let is_news = |line: &&str| !line.is_empty() && !line.starts_with("Extension modules:");
        let lines: Vec<_> = said.lines().filter(is_news).collect();
        let last = &lines[lines.len().saturating_sub(LAST_WORDS)..];
        [&[&*fate], last].concat().join("\n")
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            self.wait(Duration::from_secs(5));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn shell(script: &str) -> Child {
        Child::start(Command::new("sh").args(["-c", script])).unwrap()
    }

    #[test]
    fn answers_are_found_among_other_output_and_a_hang_ends() {
        let script =
            format!(r"printf '\377 noise\n'; echo stuck >&2; echo '{MARK}7'; exec sleep 600");
        let mut child = shell(&script);
        assert_eq!(child.answer(LONG), Ok(7));
        let fate = child.answer::<u8>(Duration::from_millis(1)).unwrap_err();
        assert_eq!(fate, "the process hung, and was stopped after 1ms\nstuck");
    }

    #[test]
    fn a_bad_end_is_an_error_with_the_last_words() {
        let fate = shell("seq 100 >&2; exit 3").finish(LONG).unwrap_err();
        assert!(
            fate.starts_with("the process ended with exit status: 3\n86\n"),
            "{fate}"
        );
    }
}
