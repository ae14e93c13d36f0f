//! The checks on made-up `/sys` and `/dev` trees, laid out as each kernel driver does.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;
use tempfile::TempDir;

use super::identity::Identity;
use super::*;
use crate::protocol::{Check, Fix, Offload, Status, Vendor};
use crate::root::Root;
use crate::target::Capabilities;

const I915: &str = "prelim_enable_eu_debug";
const XE_BACKPORT: &str = "device/prelim_enable_eudebug";
const XE: &str = "device/enable_eudebug";
const ARC: u16 = 0x56a0;
const TIGER_LAKE: u16 = 0x9a49;

struct Machine {
    view: Viewpoint,
    folder: TempDir,
}

impl Machine {
    fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let identity = Identity { user: 4242, groups: vec![4242], capabilities: Capabilities::NONE };
        let view = Viewpoint { identity, ..Viewpoint::blank(Root::new(folder.path()).unwrap()) };
        Self { view, folder }.file("tmp/.keep", "").mode("tmp", 0o1777)
    }

    /// A program that is set up for Intel's debugger, but has no card yet.
    fn level_zero() -> Self {
        Self::bare().file("usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1", "").set(intel::DEBUGGING, "1")
    }

    fn ready() -> Self {
        Self::level_zero().card(128, 1, ARC, Some((I915, "1")))
    }

    fn card(self, node: u32, card: u32, device: u16, switch: Option<(&str, &str)>) -> Self {
        let pci = format!("sys/devices/pci0000:00/0000:0{card}:00.0");
        let link = |path: String, to: &str| self.view.root.link(path, Path::new(to)).unwrap();
        for name in [format!("card{card}"), format!("renderD{node}")] {
            link(format!("{pci}/drm/{name}/device"), "../..");
            link(format!("sys/class/drm/{name}"), &format!("/{pci}/drm/{name}"));
        }
        link(format!("{pci}/driver"), "../../bus/pci/drivers/i915");
        let machine = self
            .file(&format!("{pci}/vendor"), "0x8086\n")
            .file(&format!("{pci}/device"), &format!("{device:#06x}\n"))
            .file(&format!("dev/dri/renderD{node}"), "");
        match switch {
            Some((file, value)) => machine.file(&format!("{pci}/drm/card{card}/{file}"), &format!("{value}\n")),
            None => machine,
        }
    }

    fn nvidia(self) -> Self {
        self.file("dev/nvidiactl", "").file("dev/nvidia0", "").file("usr/lib64/libcuda.so.1", "")
    }

    fn file(self, path: &str, text: &str) -> Self {
        let mut file = self.view.root.create(path, 0o666).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.set_permissions(PermissionsExt::from_mode(0o666)).unwrap();
        self
    }

    fn mode(self, path: &str, mode: u32) -> Self {
        std::fs::set_permissions(self.folder.path().join(path), PermissionsExt::from_mode(mode)).unwrap();
        self
    }

    fn set(mut self, name: &str, value: &str) -> Self {
        self.view.environment.insert(name.into(), value.into());
        self
    }

    fn open(mut self, node: &str) -> Self {
        self.view.open_devices.insert(node.into());
        self
    }

    fn load(mut self, library: &str) -> Self {
        self.view.libraries.insert(library.into());
        self
    }

    fn verdict(&self) -> Result<Vendor, String> {
        Survey::new(&self.view).verdict()
    }

    fn with_status(&self, status: Status) -> Vec<Check> {
        Survey::new(&self.view).checks.into_iter().filter(|check| check.status == status).collect()
    }

    #[track_caller]
    fn only_failure(&self) -> (String, Fix) {
        let [failure] = self.with_status(Status::Fail).try_into().unwrap();
        (failure.id, failure.fix.unwrap())
    }

    fn warnings(&self) -> Vec<String> {
        self.with_status(Status::Warn).into_iter().map(|check| check.id).collect()
    }
}

#[test]
fn each_driver_has_its_switch_found_on_the_card_behind_the_node() {
    for switch in [I915, XE_BACKPORT, XE] {
        let machine = |value| Machine::level_zero().card(128, 3, ARC, Some((switch, value)));
        assert_eq!(machine("1").verdict(), Ok(Vendor::Intel), "{switch}");
        let fix = Fix::TurnOnSwitch(format!("/sys/class/drm/card3/{switch}"));
        assert_eq!(machine("0").only_failure(), ("gpu-switch".into(), fix));
    }
}

#[test]
fn only_the_card_in_use_counts() {
    let two = || Machine::ready().card(129, 0, ARC, Some((I915, "0")));
    assert_eq!(two().open("/dev/dri/renderD128").warnings(), [""; 0]);
    assert!(two().open("/dev/dri/renderD129").verdict().unwrap_err().contains("card0/prelim_enable_eu_debug is off"));
    assert_eq!((two().verdict(), two().warnings()), (Ok(Vendor::Intel), vec!["gpu-switch".to_owned()]));
}

#[test]
fn a_gpu_that_can_never_be_debugged_says_why() {
    let mainline = || Machine::level_zero().card(128, 0, ARC, None);
    assert!(mainline().verdict().unwrap_err().contains("has no debug switch"));
    assert!(mainline().file("sys/class/drm/card0/device/physfn", "").verdict().unwrap_err().contains("SR-IOV"));
    let on_cpu = Fix::set(intel::SELECTOR, "opencl:cpu");
    let old = Machine::level_zero().card(128, 0, TIGER_LAKE, Some((I915, "1")));
    assert_eq!(old.only_failure(), ("gpu-family".into(), on_cpu.clone()));
    assert_eq!(Machine::bare().file("dev/dxg", "").only_failure(), ("gpu-device".into(), on_cpu));
}

#[test]
fn an_unknown_chip_may_work() {
    assert_eq!(Machine::level_zero().card(128, 0, 0x1234, Some((XE, "1"))).verdict(), Ok(Vendor::Intel));
}

#[test]
fn the_variable_must_be_1_or_2() {
    let fix = ("gpu-variable".to_owned(), Fix::set(intel::DEBUGGING, "1"));
    assert_eq!(Machine::ready().set(intel::DEBUGGING, "0").only_failure(), fix);
    assert_eq!(Machine::ready().set(intel::DEBUGGING, "2").verdict(), Ok(Vendor::Intel));
    let mut unset = Machine::ready();
    unset.view.environment.clear();
    assert_eq!(unset.only_failure(), fix);
}

#[test]
fn a_node_is_judged_by_the_programs_own_groups() {
    let group = nix::unistd::getegid().as_raw();
    let mut machine = Machine::ready().mode("dev/dri/renderD128", 0o660);
    assert_eq!(machine.only_failure(), ("gpu-access".into(), Fix::AddGroup(group)));
    machine.view.identity.groups.push(group);
    assert_eq!(machine.verdict(), Ok(Vendor::Intel));
}

#[test]
fn only_upstream_xe_needs_a_writable_tmp() {
    let machine = |switch| Machine::level_zero().card(128, 0, ARC, Some((switch, "1"))).mode("tmp", 0o755);
    assert_eq!(machine(XE).only_failure(), ("gpu-tmp".into(), Fix::MakeWritable("/tmp".into())));
    assert_eq!(machine(XE_BACKPORT).verdict(), Ok(Vendor::Intel));
}

#[test]
fn opencl_on_the_gpu_is_not_debuggable_but_beside_level_zero_it_proves_nothing() {
    assert_eq!(Machine::ready().load("/lib/libigdrcl.so").only_failure().0, "level-zero");
    assert_eq!(Machine::ready().set(intel::SELECTOR, "opencl:gpu").only_failure().0, "level-zero");
    let both = Machine::ready().load("/lib/libigdrcl.so").load("/lib/libze_intel_gpu.so.1.6");
    assert_eq!(both.verdict(), Ok(Vendor::Intel));
}

#[test]
fn the_cpu_device_needs_no_switch() {
    let machine = Machine::bare().card(128, 0, ARC, Some((I915, "0"))).set(intel::SELECTOR, "*:cpu");
    assert_eq!(machine.verdict(), Err("ONEAPI_DEVICE_SELECTOR=*:cpu selects no Intel GPU".into()));
}

#[test]
fn selectors_are_read_as_the_runtime_reads_them() {
    for selector in ["level_zero:gpu", "*:*", "LEVEL_ZERO:0,1", "opencl:cpu;level_zero:*", "!opencl:*", "!level_zero:1"]
    {
        assert!(intel::selects_gpu(selector, "level_zero"), "{selector}");
    }
    for selector in ["*:cpu", "opencl:*", "cuda:gpu", "!level_zero:*", "*:*;!*:gpu"] {
        assert!(!intel::selects_gpu(selector, "level_zero"), "{selector}");
    }
}

#[test]
fn a_display_and_the_needs_of_oneccl_are_warnings() {
    let connector = |name, state| (format!("sys/class/drm/card1/card1-{name}/status"), state);
    let [(off, no), (on, yes)] = [connector("DP-1", "disconnected\n"), connector("DP-2", "connected\n")];
    assert_eq!(Machine::ready().file(&off, no).warnings(), [""; 0]);
    let machine = Machine::ready().file(&on, yes).load("/opt/ccl/libccl.so.1.0");
    assert_eq!(machine.warnings(), ["gpu-display", "oneccl-by-path", "oneccl-ptrace"]);
    assert_eq!(machine.verdict(), Ok(Vendor::Intel));
}

#[test]
fn nvidias_debugging_library_is_named_when_missing_and_found_through_the_cache() {
    assert!(Machine::bare().nvidia().verdict().unwrap_err().contains("libcudadebugger.so.1 is missing"));
    let library = "/opt/driver/libcudadebugger.so.1";
    let cached = Machine::bare().nvidia().file(library, "").file("etc/ld.so.cache", &format!("glibc\0{library}\0"));
    assert_eq!(cached.verdict(), Ok(Vendor::Nvidia));
}

#[test]
fn with_both_vendors_the_one_in_use_or_linked_wins() {
    let vendor = |machine: Machine| Survey::new(&machine.view).vendor;
    let both = || Machine::ready().nvidia();
    assert_eq!(vendor(both().open("/dev/nvidia0").load("libsycl.so.8")), Some(Vendor::Nvidia));
    assert_eq!(vendor(both().open("/dev/dri/renderD128").load("libcudart.so.12")), Some(Vendor::Intel));
    assert_eq!(vendor(both().load("libcudart.so.12")), Some(Vendor::Nvidia));
    assert_eq!(vendor(both()), Some(Vendor::Intel));
    assert_eq!(vendor(Machine::bare().card(128, 0, ARC, None).nvidia()), Some(Vendor::Nvidia));
}

#[test]
fn a_card_that_was_not_given_is_offered() {
    let machine = Machine::ready();
    std::fs::remove_dir_all(machine.folder.path().join("dev")).unwrap();
    let [warning] = machine.with_status(Status::Warn).try_into().unwrap();
    assert_eq!(warning.fix, Some(Fix::AddDevice("/dev/dri/renderD128".into())));
    assert_eq!(Machine::bare().verdict(), Err("there is no GPU in /dev/dri or /dev/nvidia*".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_discarding_term_wins_over_any_selector(selector in "[a-z_*!:;,0-9]{0,30}") {
        let discarding = format!("{selector};!level_zero:gpu");
        prop_assert!(!intel::selects_gpu(&discarding, "level_zero"));
    }
}

#[test]
fn run_gives_only_the_nodes_whose_kernels_can_be_debugged_unless_the_user_insists() {
    let set_up = |machine: Machine, offload| {
        std::fs::remove_dir_all(machine.folder.path().join("dev")).unwrap();
        let is_offloads = |fix: &Fix| matches!(fix, Fix::SetVariable { name, .. } if name != intel::DEBUGGING);
        let SetUp { fixes, vendor } = SetUp::new(&machine.view, offload, true);
        (fixes.into_iter().filter(|fix| !is_offloads(fix)).collect::<Vec<_>>(), vendor)
    };
    let laptop = || Machine::bare().card(128, 0, TIGER_LAKE, Some((I915, "1")));
    let node = |number| Fix::AddDevice(format!("/dev/dri/renderD{number}"));
    assert_eq!(set_up(laptop(), None), (vec![], None));
    assert_eq!(set_up(laptop(), Some(Offload::Gpu)), (vec![node(128)], None));

    let with_arc = || laptop().card(129, 1, ARC, Some((I915, "1")));
    assert_eq!(set_up(with_arc(), None), (vec![node(129), Fix::set(intel::DEBUGGING, "1")], Some(Vendor::Intel)));
    assert_eq!(set_up(with_arc(), Some(Offload::Cpu)), (vec![], None));
}
