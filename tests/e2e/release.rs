//! What `.ci/release` and `cargo package` make.

use std::path::{Component, Path, PathBuf};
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

/// Building the packages would take minutes, so their lists are compared with what the sources name.
#[test]
fn each_packaged_crate_holds_its_licence_and_every_file_that_its_build_reads() {
    for name in ["cli", "debug-core", "orchestrator"] {
        let folder = repository().join(name);
        let lines = |program: &str, arguments: &[&str]| -> Vec<PathBuf> {
            run(Command::new(program).args(arguments).current_dir(&folder))
                .succeeds()
                .stdout
                .lines()
                .map(Into::into)
                .collect()
        };
        let packaged = lines(env!("CARGO"), &["package", "--list", "--allow-dirty", "--offline"]);
        let mut needed = lines("git", &["ls-files"]);
        needed.retain(|file| folder.join(file).exists());
        for source in packaged.iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
            let text = std::fs::read_to_string(folder.join(source)).unwrap();
            needed.extend(embedded(&text).map(|path| beside(source, path)));
        }
        for path in needed.into_iter().chain(["LICENSE".into(), "README.md".into()]) {
            assert!(packaged.iter().any(|file| file.starts_with(&path)), "the package of {name} lacks {path:?}");
        }
    }
}

/// The first string in each `include_str!` and its kin: a file, or the folder that a `concat!` starts with.
fn embedded(source: &str) -> impl Iterator<Item = &str> {
    let calls =
        ["include_str!(", "include_bytes!(", "#[path ="].into_iter().flat_map(|call| source.split(call).skip(1));
    calls.filter_map(|call| call.split('"').nth(1)).filter(|&path| path != "OUT_DIR")
}

/// Without following links, which a package does not have.
fn beside(source: &Path, path: &str) -> PathBuf {
    let mut found = source.parent().unwrap().to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => assert!(found.pop(), "{source:?} reads {path}, which is outside its crate"),
            _ => found.push(part),
        }
    }
    found
}
