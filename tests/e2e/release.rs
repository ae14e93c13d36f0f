//! What `.ci/release` makes, unpacked as a user would.

use std::path::Path;
use std::process::Command;

use gdbside_tests::{Gdbside, needs, repository, run};

#[test]
fn the_archive_and_the_package_each_hold_a_working_program_with_its_manual() {
    needs!(docker(), program("dpkg-shlibdeps"), program("man"));
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| run(Command::new("sh").args(["-ec", script]).current_dir(&folder));
    run(Command::new(repository().join(".ci/release")).arg(folder.path()).arg(Gdbside::executable())).succeeds();

    shell("sha256sum --check SHA256SUMS").succeeds();
    shell("dpkg-deb --field *.deb Depends").succeeds().stdout_has("libc6 (>= ");
    shell("dpkg-deb --extract *.deb deb; mkdir tar; tar -xf *.tar.gz -C tar --strip-components 1").succeeds();
    for prefix in ["deb/usr", "tar"] {
        shell(&format!("man -M {prefix}/share/man gdbside-attach")).succeeds().stdout_has("--max-pause");
        let prefix: &Path = &folder.path().join(prefix);
        assert!(prefix.join("share/bash-completion/completions/gdbside").is_file());
        let mut demo = Gdbside::new(&prefix.join("bin/gdbside"), &["demo"]).current_dir("/").batch(&["print wi"]);
        demo.run().succeeds().stdout_has("Breakpoint 1, GetDim").stdout_has("$1 = {id = {0}}");
    }
}
