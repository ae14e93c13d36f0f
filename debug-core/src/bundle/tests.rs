//! Bundles that are written and read back, and those that must be refused.

use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::{EntryType, Header};

use super::*;
use crate::Result;
use crate::root::Root;

fn manifest() -> Manifest {
    Manifest::new(String::new(), "api".into(), Reason::Now, Vec::new())
}

/// Unpacks into `inside` of a new folder, which is returned.
fn open(bundle: &[u8]) -> (Result<Summary>, tempfile::TempDir) {
    let (folder, mut file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    file.write_all(bundle).unwrap();
    std::fs::create_dir(folder.path().join("inside")).unwrap();
    let root = Root::new(&folder.path().join("inside")).unwrap();
    (unpack(file.path(), Some(&root), &|| false), folder)
}

fn refusal(bundle: &[u8]) -> String {
    let (outcome, folder) = open(bundle);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "something was written outside");
    let problem = outcome.err().expect("a refusal");
    assert!(problem.hint.is_some(), "{problem}");
    problem.message
}

fn sample() -> Vec<u8> {
    let mut spool = Spool::new_in(Path::new("/tmp")).unwrap();
    let long = format!("sysroot/{}/libx.so.1.2", "long".repeat(50));
    let entries = [
        spool.add_file(REPORT_TEXT, &b"it crashed"[..]).unwrap(),
        spool.add_file(&long, &b"library"[..]).unwrap(),
        Entry { path: "sysroot/lib/libx.so".into(), kind: Kind::Link(long) },
    ];
    let mut bundle = Vec::new();
    spool.write(manifest(), &entries, &mut bundle).unwrap();
    bundle
}

/// A tar that the library itself would refuse to write. Each entry is a kind, a name and a link's destination.
fn forged(mut manifest: serde_json::Value, entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    manifest["entries"] = entries.len().into();
    let manifest = manifest.to_string();
    let mut builder = tar::Builder::new(Vec::new());
    for (index, &(kind, name, link)) in [(EntryType::Regular, MANIFEST, "")].iter().chain(entries).enumerate() {
        let (mut header, data) = (Header::new_gnu(), if index == 0 { manifest.as_bytes() } else { b"" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    }
    Compressor::default().frame(&builder.into_inner().unwrap())
}

fn manifest_with(key: &str, value: u64) -> serde_json::Value {
    let mut manifest = serde_json::to_value(manifest()).unwrap();
    manifest[key] = value.into();
    manifest
}

#[test]
fn long_names_and_links_come_back() {
    let (summary, folder) = open(&sample());
    assert_eq!(summary.unwrap().report_text, b"it crashed");
    assert_eq!(std::fs::read(folder.path().join("inside/sysroot/lib/libx.so")).unwrap(), b"library");
}

#[test]
fn nothing_leads_out_of_the_folder() {
    use EntryType::{Char, Directory, Link, Regular, Symlink};
    let cases: [(&[_], _); 8] = [
        (&[(Regular, "../outside", "")], "leads out"),
        (&[(Regular, "/tmp/outside", "")], "leads out"),
        (&[(Symlink, "up", ".."), (Regular, "up/outside", "")], "leads out"),
        (&[(Symlink, "sysroot/passwd", "/etc/passwd")], "leads out"),
        (&[(Directory, "a", ""), (Symlink, "b/c", "../a"), (Symlink, "b/c/d", "../../a")], "leads to no file"),
        (&[(Link, "passwd", "/etc/passwd")], "neither a file"),
        (&[(Char, "null", "")], "neither a file"),
        (&[(Regular, "core", ""), (Regular, "core", "")], "exists"),
    ];
    for (entries, why) in cases {
        let message = refusal(&forged(manifest_with("bytes", 0), entries));
        assert!(message.contains(why), "{entries:?}: {message}");
    }
}

#[test]
fn newer_huge_and_foreign_files_are_each_named() {
    assert!(refusal(&forged(serde_json::json!({"format": "gdbside-bundle", "version": 2}), &[])).contains("version 2"));
    assert!(refusal(&forged(manifest_with("bytes", u64::MAX), &[])).contains("too large"));
    assert!(refusal(&forged(manifest_with("bytes", 1), &[])).contains("cut short"));
    for foreign in [&b""[..], b"\x7fELF", &forged(serde_json::json!({"name": "other"}), &[])] {
        assert!(refusal(foreign).contains("not a gdbside bundle"));
    }
}

#[test]
fn an_endless_name_is_not_read_into_memory() {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNULongName);
    header.set_size(1 << 32);
    header.set_cksum();
    let start = [header.as_bytes(), &vec![b'a'; 1 << 20][..]].concat();
    assert!(refusal(&Compressor::default().frame(&start)).contains("endless header"));
}

#[test]
fn an_agent_cannot_name_a_path_outside_or_promise_what_it_never_sent() {
    let unsent = Kind::File(vec![Part { source: 1, range: 0..u64::MAX }]);
    for (path, kind) in [("../x", Kind::Folder), ("x", Kind::Link("../../etc/passwd".into())), ("core", unsent)] {
        let spool = Spool::new_in(Path::new("/tmp")).unwrap();
        assert!(spool.write(manifest(), &[Entry { path: path.into(), kind }], &mut Vec::new()).is_err(), "{path}");
    }
}

#[test]
fn room_is_given_back_only_once_nothing_needs_it() {
    let noise = (0..BLOCK_BYTES / 8).flat_map(|index| xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes()).to_le_bytes());
    let content = Vec::from_iter(noise).repeat(160);
    let mut spool = Spool::new_in(Path::new("/tmp")).unwrap();
    let first = spool.add_file("written last", &b"stored first"[..]).unwrap();
    let entries = [spool.add_file("large", &content[..]).unwrap(), first];
    let mut bundle = Vec::new();
    spool.write(manifest(), &entries, &mut bundle).unwrap();

    let (_, folder) = open(&bundle);
    assert!(std::fs::read(folder.path().join("inside/large")).unwrap() == content);
    assert_eq!(std::fs::read(folder.path().join("inside/written last")).unwrap(), b"stored first");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn later_pieces_replace_what_they_overlap(patches in prop::collection::vec((0..600_000u64, 1..300_000u64), 0..6)) {
        const LENGTH: u64 = 600_000;
        let (mut spool, mut expected) = (Spool::new_in(Path::new("/tmp")).unwrap(), vec![0; LENGTH as usize]);
        for (value, (start, length)) in (0..).zip([(0, LENGTH)].into_iter().chain(patches)) {
            for range in blocks(start..(start + length).min(LENGTH)) {
                let bytes = &mut expected[range.start as usize..range.end as usize];
                bytes.fill(value);
                spool.add(Compressor::default().piece(7, range.start, bytes)).unwrap();
            }
        }
        let parts = [0..1000, 1000..LENGTH].map(|range| Part { source: 7, range });
        let mut bundle = Vec::new();
        spool.write(manifest(), &[Entry { path: "core".into(), kind: Kind::File(parts.into()) }], &mut bundle).unwrap();
        let (_, folder) = open(&bundle);
        prop_assert!(std::fs::read(folder.path().join("inside/core")).unwrap() == expected);
    }

    #[test]
    fn no_names_lead_out_of_the_folder(
        entries in prop::collection::vec((0..4usize, r"(\.\./)?((sysroot|a)/){0,2}[ab]", r"(\.\./)?(a/)?[ab.]"), 1..5),
    ) {
        let kinds = [EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link];
        let entries = entries.iter().map(|(kind, name, link)| (kinds[*kind], name.as_str(), link.as_str()));
        let (_, folder) = open(&forged(serde_json::to_value(manifest()).unwrap(), &entries.collect::<Vec<_>>()));
        prop_assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn damage_is_refused_or_changes_nothing(at: prop::sample::Index, bit in 0..8u8, is_cut: bool) {
        let mut bundle = sample();
        // The last frame holds only the tar's end mark.
        let at = at.index(bundle.len() - 32);
        if is_cut {
            bundle.truncate(at);
        } else {
            bundle[at] ^= 1u8 << bit;
        }
        if let (Ok(summary), folder) = open(&bundle) {
            prop_assert!(!is_cut && summary.report_text == b"it crashed");
            prop_assert_eq!(std::fs::read(folder.path().join("inside/sysroot/lib/libx.so")).unwrap(), b"library");
        }
    }
}
