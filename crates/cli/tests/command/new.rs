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
