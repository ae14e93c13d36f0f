//! Builds the programs in `freestanding/`, which run where no libc can be counted on, for the crate to embed.

use std::env;
use std::path::Path;
use std::process::Command;

const STATIC_PROGRAM: &[&str] = &["-Crelocation-model=static", "-Clink-arg=-nostartfiles", "-Clink-arg=-static"];
const LIBRARY: &[&str] = &["--crate-type=cdylib", "-Clink-arg=-nostartfiles"];

fn main() {
    println!("cargo::rerun-if-changed=freestanding");
    for (name, flags) in [("hold", STATIC_PROGRAM), ("launch", STATIC_PROGRAM), ("thread_db", LIBRARY)] {
        let variable = |name| env::var_os(name).expect("cargo sets this for build scripts");
        // The wrapper is how clippy gets to see these files.
        let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
        let mut words = wrapper.into_iter().chain([variable("RUSTC")]);
        let status = Command::new(words.next().expect("rustc is among them"))
            .args(words)
            .args(["--edition=2024", "-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"])
            .args(flags)
            .arg("--target")
            .arg(variable("TARGET"))
            .arg("-o")
            .arg(Path::new(&variable("OUT_DIR")).join(name))
            .arg(format!("freestanding/{name}.rs"))
            .status();
        assert!(status.is_ok_and(|status| status.success()), "cannot build freestanding/{name}.rs");
    }
}
