//! `setup` and `env` with a stand-in for micromamba, and what finds the real installation.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use tch_xpu_build::toolchain::{Installation, Part};

use super::*;

/// A home folder, on a machine whose `apt-get` knows no mirror.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let prefix = "it's a \"home\" $é";
        let home = Self(tempfile::Builder::new().prefix(prefix).tempdir().unwrap());
        let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake/micromamba");
        fs::create_dir(home.path("bin")).unwrap();
        symlink(fake, home.path("bin/micromamba")).unwrap();
        for absent in ["apt-get", "ocloc"] {
            symlink("/bin/false", home.path("bin").join(absent)).unwrap();
        }
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn at_home(&self, mut command: Command) -> Command {
        let path = format!("{}:/usr/bin:/bin", self.path("bin").display());
        command.env_clear().env("HOME", self.0.path());
        command.env("PATH", path);
        command
    }

    fn tch_xpu(&self, subcommand: &str) -> Command {
        self.at_home(tch_xpu(subcommand))
    }

    /// The installer's arguments since the last look.
    fn take_calls(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.path("bin/calls")).unwrap_or_default();
        fs::write(self.path("bin/calls"), "").unwrap();
        calls.lines().map(str::to_owned).collect()
    }

    /// Has the scripts of ./x provide the environment, and returns its folder.
    fn provide_as_x(&self) -> PathBuf {
        let script = "for name in common environment stack; do source ../../scripts/$name.sh; done
                      read_stack && enter_conda_environment && printf %s \"$prefix\"";
        let mut bash = self.at_home(Command::new("bash"));
        bash.current_dir(env!("CARGO_MANIFEST_DIR"));
        exits(0, bash.args(["-c", script])).out.into()
    }
}

#[test]
fn it_installs_what_x_does_and_each_takes_the_others_work() {
    let home = Home::new();
    let prefix = home.provide_as_x();
    let of_x = home.take_calls();
    assert!(of_x.iter().any(|word| word.starts_with("dpcpp_impl")));
    assert_has(&exits(0, &mut home.tch_xpu("setup")).err, &["already in"]);
    assert_eq!(home.take_calls(), [""; 0]);

    fs::remove_dir_all(&prefix).unwrap();
    let run = exits(0, &mut home.tch_xpu("setup"));
    assert_eq!(home.take_calls(), of_x);
    assert_has(&run.err, &["[1/2]", "linking packages", "[2/2]"]);
    assert_has(&run.err, &["no Debian mirror", "warning:", "SPIR-V"]);
    assert_has(&run.out, &[prefix.to_str().unwrap()]);
    home.provide_as_x();
    assert_eq!(home.take_calls(), [""; 0]);
}

#[test]
fn a_failed_installation_does_not_count_and_is_redone() {
    let home = Home::new();
    let run = exits(1, home.tch_xpu("setup").env("FAKE_FAILS", "1"));
    assert_has(&run.err, &["exit status: 7", "again"]);
    let run = exits(1, &mut home.tch_xpu("env"));
    assert_has(&run.err, &["run `tch-xpu setup`"]);
    assert_eq!(run.out, "");
    exits(0, &mut home.tch_xpu("setup"));
    exits(0, &mut home.tch_xpu("env"));
}

#[test]
fn what_it_cannot_do_without_is_named() {
    let home = Home::new();
    let run = exits(1, home.tch_xpu("setup").env("PATH", home.0.path()));
    assert_has(&run.err, &["none of micromamba, mamba and conda"]);
    let run = exits(1, home.tch_xpu("setup").env_remove("HOME"));
    assert_has(&run.err, &["TCH_XPU_CACHE"]);
    let run = exits(1, home.tch_xpu("setup").env("HOME", home.path("a:b")));
    assert_has(&run.err, &["no colon", "a:b"]);
    assert_eq!(home.take_calls(), [""; 0]);
}

#[test]
fn it_waits_for_another_installation() {
    let home = Home::new();
    let prefix = home.provide_as_x();
    home.take_calls();
    fs::remove_file(prefix.join(".complete")).unwrap();
    let lock = File::open(prefix.with_extension("lock")).unwrap();
    lock.lock().unwrap();

    let mut setup = home.tch_xpu("setup");
    let setup = setup.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut setup = setup.spawn().unwrap();
    let mut lines = BufReader::new(setup.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("waiting")));
    fs::write(prefix.join(".complete"), "").unwrap();
    lock.unlock().unwrap();
    lines.for_each(drop);
    assert!(setup.wait().unwrap().success());
    assert_eq!(home.take_calls(), [""; 0]);
}

#[test]
fn a_shell_and_cargo_read_what_env_prints() {
    let home = Home::new();
    let prefix = home.provide_as_x();
    let prefix = prefix.to_str().unwrap();
    let in_shell = |env: &mut Command| {
        let script = r#"eval "$1"; command -v icpx; printenv LIBTORCH LD_LIBRARY_PATH"#;
        let mut shell = home.at_home(Command::new("sh"));
        exits(0, shell.args(["-c", script, "sh", &exits(0, env).out])).out
    };
    assert_eq!(
        in_shell(&mut home.tch_xpu("env")),
        format!("{prefix}/bin/icpx\n{prefix}\n{prefix}/lib\n")
    );

    let own = home.path("torch");
    fake_libtorch(&own);
    fs::write(own.join("lib/libtorch_xpu.so"), "").unwrap();
    assert_eq!(
        in_shell(home.tch_xpu("env").env("LIBTORCH", &own)),
        format!(
            "{prefix}/bin/icpx\n{0}\n{0}/lib:{prefix}/lib\n",
            own.display()
        )
    );

    let config = exits(0, home.tch_xpu("env").arg("--cargo")).out;
    let config: toml::Table = config.parse().unwrap();
    assert_eq!(config["env"]["LIBTORCH"].as_str(), Some(prefix));
}

#[test]
fn doctor_and_new_find_the_real_installation_with_nothing_sourced() {
    let installation = Installation::of(Part::Environment).unwrap();
    if !installation.is_complete() {
        return process::not_tested("neither ./x nor setup has installed a toolchain");
    }
    let prefix = installation.dir.to_str().unwrap();
    let bare = |subcommand| {
        let mut command = tch_xpu(subcommand);
        let cache = installation.dir.parent().unwrap();
        command.env_clear().env("TCH_XPU_CACHE", cache);
        command
    };
    let out = exits(0, &mut bare("doctor")).out;
    assert_has(&out, &[&format!("{prefix}/lib\n"), "env --cargo"]);

    let dir = folder();
    let run = exits(0, bare("new").arg(dir.path()).args(["--name", "a"]));
    assert_eq!(run.err, "");
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let config: toml::Table = read(".cargo/config.toml").parse().unwrap();
    assert_eq!(config["env"]["LIBTORCH"].as_str(), Some(prefix));
    assert_has(&read(".gitignore"), &["/target\n/.cargo/config.toml\n"]);
}
