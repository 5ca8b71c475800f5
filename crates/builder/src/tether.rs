//! Keeps a command from outliving the process that started it.

use std::io;
use std::process::{Child, Command};

/// Kills a command, and all that it has started, when it is dropped or this process ends in any way.
///
/// A compiler is a tree of processes, and a library cannot handle the signals of its program. So the
/// command joins the process group of a shell, which waits for a pipe from us to close. On Windows
/// it does nothing: there Ctrl-C reaches every process of the console.
#[must_use]
pub struct Tether(Option<Child>);

impl Tether {
    /// For a `command` that is about to be started, and does not read the terminal.
    pub fn new(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        {
            use std::os::unix::process::CommandExt;
            use std::process::Stdio;

            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", "read _; kill -s KILL 0"]).env_clear();
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let shell = shell.process_group(0).spawn()?;
            command.process_group(shell.id().cast_signed());
            Ok(Self(Some(shell)))
        }
        #[cfg(not(unix))]
        {
            let _ = command;
            Ok(Self(None))
        }
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // A line, since a fork of this process may hold the pipe open. A dead shell needs none.
            let _ = (shell.stdin.as_mut()).map(|pipe| io::Write::write_all(pipe, b"\n"));
            let _ = shell.wait();
        }
    }
}
