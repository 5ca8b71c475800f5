//! The calls that a bundle makes of Level Zero, against `level_zero_loader.c`. No GPU code is built.

#[path = "../../src/sys/driver.rs"]
mod driver;
#[path = "../../src/sys/level_zero.rs"]
mod subject;

use std::process::Command;

use driver::Driver;

use super::*;

#[test]
fn modules_options_logs_and_names_reach_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libloader.so");
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o"]).arg(&path);
    support::succeed(gcc.arg(test_file("level_zero_loader.c")));
    let modules = [b"first".to_vec(), b"second".to_vec()];
    // SAFETY: the stand-in takes any handles and any short text for code.
    unsafe {
        let loader = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
        let driver = subject::LevelZero::new(loader, 7, 8);
        let made_of = |program| String::from_utf8(driver.binary(program).unwrap()).unwrap();

        let one = driver.build(&modules[..1], c"-a").unwrap();
        assert_eq!(made_of(one), "7 8 spirv first(-a)");
        let linked = driver.build(&modules, c"-a").unwrap();
        assert_eq!(made_of(linked), "7 8 spirv first(-a) second(-a)");
        assert_eq!(
            made_of(driver.load(b"zebin").unwrap()),
            "7 8 native zebin()"
        );
        assert_eq!(
            driver.build(&modules[..1], c"fail").unwrap_err(),
            "Level Zero's zeModuleCreate failed with 0x70000004\n7 8 spirv first(fail)"
        );

        assert_eq!(driver.kernel(linked, c"first"), Ok(linked + 10));
        assert_eq!(driver.kernel(linked, c"second"), Ok(linked + 20));
        let unknown = driver.kernel(one, c"second").unwrap_err();
        assert!(unknown.contains("0x78000011"), "{unknown}");
    }
}
