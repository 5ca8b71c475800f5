//! What `new` writes. `tests/new-crate.sh` also builds and runs it.

use std::fs;

use tch_xpu_build::toolchain::Libtorch;

use super::*;

fn manifest(dir: &Path) -> toml::Table {
    fs::read_to_string(dir.join("Cargo.toml"))
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn the_crate_is_named_after_its_folder_and_depends_on_this_checkout() {
    let dir = folder();
    let new = dir.path().join("a/Démo kernels");
    exits(0, tch_xpu("new").arg(&new));
    let manifest = manifest(&new);
    assert_eq!(manifest["package"]["name"].as_str(), Some("demo-kernels"));

    let tch = manifest["dependencies"]["tch"].as_str().unwrap();
    assert_eq!(Libtorch::find().unwrap().tch_version(), Some(tch));
    let checkout = Path::new(
        manifest["dependencies"]["tch-xpu"]["path"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(
        checkout.join("crates/cli"),
        Path::new(env!("CARGO_MANIFEST_DIR"))
    );
    assert_has(
        &fs::read_to_string(new.join("tests/scale.rs")).unwrap(),
        &["use demo_kernels::"],
    );
    let python = fs::read_to_string(new.join("pyproject.toml")).unwrap();
    assert_has(&python, &["name = \"demo-kernels\"", "tch-xpu @ file:///"]);
}

#[test]
fn a_source_stays_text() {
    let dir = folder();
    let url = "file:///a \"b\"\\@name@ é\n[evil]";
    exits(
        0,
        tch_xpu("new")
            .current_dir(&dir)
            .args([".", "--name", "My_crate", "--git", url]),
    );
    let manifest = manifest(dir.path());
    assert_eq!(manifest["package"]["name"].as_str(), Some("My_crate"));
    assert_eq!(
        manifest["build-dependencies"]["tch-xpu-build"]["git"].as_str(),
        Some(url)
    );
    let readme = fs::read_to_string(dir.path().join("README.md")).unwrap();
    assert_has(&readme, &["with my_crate.scale("]);
    let python = fs::read_to_string(dir.path().join("pyproject.toml")).unwrap();
    assert_eq!(
        python.parse::<toml::Table>().unwrap()["build-system"]["requires"][0].as_str(),
        Some("tch-xpu @ git+file:///a%20\"b\"\\@name@%20%C3%A9%0A[evil]")
    );
}

#[test]
fn refusals_touch_nothing() {
    let dir = folder();
    fs::write(dir.path().join("mine"), "kept").unwrap();
    for (arguments, reason) in [
        (&["."][..], "not an empty folder"),
        (&["mine"], "not an empty folder"),
        (&["3d"], "--name"),
        (&["test"], "--name"),
        (&["fine", "--name", "a\"b"], "--name"),
        (&["fine", "--path", "."], "not a checkout"),
    ] {
        assert_has(
            &exits(1, tch_xpu("new").current_dir(&dir).args(arguments)).err,
            &[reason],
        );
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(dir.path().join("mine")).unwrap(), "kept");
}

#[test]
fn an_installed_command_depends_on_the_commit_that_it_came_from() {
    const URL: &str = "ssh://git@example.invalid/tch-xpu.git";
    let version = env!("CARGO_PKG_VERSION");
    let of_pip =
        serde_json::json!({ "url": URL, "vcs_info": { "vcs": "git", "commit_id": "abc123" } });
    let key = format!("tch-xpu-cli {version} (git+{URL}?branch=main#abc123)");
    for (bin, record, contents) in [
        (
            "tch_xpu/bin",
            format!("tch_xpu-{version}.dist-info/direct_url.json"),
            of_pip,
        ),
        (
            "bin",
            ".crates2.json".into(),
            serde_json::json!({ "installs": { key: {} } }),
        ),
    ] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let [program, record] = [&format!("{bin}/tch-xpu"), &record].map(|it| dir.path().join(it));
        [&program, &record]
            .iter()
            .for_each(|it| fs::create_dir_all(it.parent().unwrap()).unwrap());
        fs::hard_link(env!("CARGO_BIN_EXE_tch-xpu"), &program).unwrap();
        fs::write(record, contents.to_string()).unwrap();
        let new = dir.path().join("mine");
        exits(0, Command::new(program).arg("new").arg(&new));
        let ours = &manifest(&new)["build-dependencies"]["tch-xpu-build"];
        assert_eq!(
            [&ours["git"], &ours["rev"]].map(|it| it.as_str().unwrap()),
            [URL, "abc123"]
        );
        let python = fs::read_to_string(new.join("pyproject.toml")).unwrap();
        assert_has(&python, &[&format!("tch-xpu @ git+{URL}@abc123")]);
    }
}

#[test]
fn a_command_from_a_registry_depends_on_its_own_version() {
    let version = env!("CARGO_PKG_VERSION");
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [program, new] = ["bin/tch-xpu", "mine"].map(|name| dir.path().join(name));
    fs::create_dir(dir.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_tch-xpu"), &program).unwrap();
    let key = format!("tch-xpu-cli {version} (registry+https://example.invalid/index)");
    let record = serde_json::json!({ "installs": { key: {} } });
    fs::write(dir.path().join(".crates2.json"), record.to_string()).unwrap();
    exits(0, Command::new(program).arg("new").arg(&new));
    let ours = &manifest(&new)["dependencies"]["tch-xpu"];
    assert_eq!(ours["version"].as_str(), Some(version));
}
