//! Finds the GPU that a process uses, and runs that vendor's checks.

use std::path::PathBuf;

use super::card::Card;
use super::{Viewpoint, intel, nvidia};
use crate::protocol::{Check, Fix, Status, Vendor};

const NVIDIA_PCI_ID: u16 = 0x10de;
const NVIDIA_MODULE: &str = "/sys/module/nvidia";

#[derive(Debug)]
pub struct Survey {
    /// Whose GPU the process uses, or would use.
    pub vendor: Option<Vendor>,
    /// The first is about the devices themselves.
    pub checks: Vec<Check>,
}

/// How sure it is that a process uses a vendor's GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    None,
    Given,
    Linked,
    Open,
}

impl Evidence {
    fn of(view: &Viewpoint, nodes: &[PathBuf], libraries: &[&str]) -> Self {
        if nodes.is_empty() {
            Self::None
        } else if nodes.iter().any(|node| view.open_devices.contains(node)) {
            Self::Open
        } else if libraries.iter().any(|library| view.loaded(library).is_some()) {
            Self::Linked
        } else {
            Self::Given
        }
    }
}

impl Survey {
    pub fn new(view: &Viewpoint) -> Self {
        let (mut cards, others): (Vec<Card>, Vec<Card>) = Card::given(view).into_iter().partition(Card::is_intel);
        if cards.iter().any(|card| view.open_devices.contains(&card.node)) {
            cards.retain(|card| view.open_devices.contains(&card.node));
        }
        let intel_nodes: Vec<PathBuf> = cards.iter().map(|card| card.node.clone()).collect();
        let nvidia_nodes = nvidia::given(view);
        let selector = view.variable(intel::SELECTOR).unwrap_or("*:*");
        let on_cpu_device = !["level_zero", "opencl"].iter().any(|backend| intel::selects_gpu(selector, backend));
        let for_intel = match on_cpu_device {
            true => Evidence::None,
            false => Evidence::of(view, &intel_nodes, &["libze_", "libsycl.so", "libomptarget.so", "libigdrcl.so"]),
        };
        let for_nvidia = Evidence::of(view, &nvidia_nodes, &["libcuda.so", "libcudart"]);

        // Where the evidence is equal, only someone who means Intel's GPU sets Intel's variable.
        let asks_for_intel = view.variable(intel::DEBUGGING).is_some();
        if for_intel > Evidence::None && (for_intel, asks_for_intel) > (for_nvidia, false) {
            return Self::of_vendor(view, Vendor::Intel, &intel_nodes, intel::checks(view, &cards));
        }
        if for_nvidia > Evidence::None {
            return Self::of_vendor(view, Vendor::Nvidia, &nvidia_nodes, nvidia::checks(view, &nvidia_nodes));
        }
        let check = if on_cpu_device {
            Check::skip("gpu-device", format!("{}={selector} selects no Intel GPU", intel::SELECTOR))
        } else {
            without_gpu(view, &others)
        };
        Self { vendor: None, checks: vec![check] }
    }

    /// What any container sees of its machine's GPUs, with none given to it.
    pub fn of_machine(view: &Viewpoint) -> Self {
        let cards: Vec<Card> = Card::installed(view).into_iter().filter(Card::is_intel).collect();
        if view.root.exists(NVIDIA_MODULE) && !cards.iter().any(Card::is_debuggable) {
            let checks = vec![Check::ok("gpu-device", "the machine runs NVIDIA's driver")];
            return Self { vendor: Some(Vendor::Nvidia), checks };
        }
        if cards.is_empty() {
            return Self {
                vendor: None,
                checks: vec![Check::skip("gpu-device", "the machine has no Intel or NVIDIA GPU")],
            };
        }
        let nodes: Vec<_> = cards.iter().map(|card| card.node.to_string_lossy()).collect();
        let device = Check::ok("gpu-device", format!("the machine has Intel GPU {}", nodes.join(", ")));
        Self { vendor: Some(Vendor::Intel), checks: [vec![device], intel::card_checks(&cards)].concat() }
    }

    fn of_vendor(view: &Viewpoint, vendor: Vendor, nodes: &[PathBuf], mut checks: Vec<Check>) -> Self {
        let open: Vec<PathBuf> = nodes.iter().filter(|node| view.open_devices.contains(*node)).cloned().collect();
        let name = match vendor {
            Vendor::Intel => "Intel",
            Vendor::Nvidia => "NVIDIA",
        };
        let (nodes, state) = if open.is_empty() { (nodes, "not opened yet") } else { (&open[..], "in use") };
        let nodes: Vec<_> = nodes.iter().map(|node| node.to_string_lossy()).collect();
        checks.insert(0, Check::ok("gpu-device", format!("{name} GPU {}, {state}", nodes.join(", "))));
        Self { vendor: Some(vendor), checks }
    }

    /// Why the GPU can be debugged, in brief.
    pub fn grounds(&self) -> String {
        let ids: &[&str] = if self.vendor == Some(Vendor::Intel) { &["gpu-switch", "gpu-variable"] } else { &[] };
        let passed = |&id: &&str| self.checks.iter().find(|check| check.id == id && check.status == Status::Ok);
        let checks = self.checks.first().into_iter().chain(ids.iter().filter_map(passed));
        checks.map(|check| &*check.detail).collect::<Vec<_>>().join("; ")
    }

    /// What a session that debugs the GPU should mention.
    pub fn warnings(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| matches!(check.status, Status::Warn | Status::Fail))
    }

    /// Whether Intel's driver minds its folder shows only when it starts, and trying does no harm.
    fn rules_out(&self, check: &Check) -> bool {
        check.failed() && (self.vendor, &*check.id) != (Some(Vendor::Intel), "gpu-tmp")
    }

    /// The vendor whose debugger would reach the kernels, or what is in the way.
    pub fn verdict(&self) -> Result<Vendor, String> {
        let failures: Vec<&str> =
            self.checks.iter().filter(|check| self.rules_out(check)).map(|check| &*check.detail).collect();
        match self.vendor {
            _ if !failures.is_empty() => Err(format!("{}; `gdbside doctor` gives the fix", failures.join("; "))),
            Some(vendor) => Ok(vendor),
            None => Err(self.checks[0].detail.clone()),
        }
    }
}

/// `others` are the given cards that are not Intel's.
fn without_gpu(view: &Viewpoint, others: &[Card]) -> Check {
    let id = "gpu-device";
    if view.root.exists("/dev/dxg") {
        let detail = "the GPU is WSL's /dev/dxg, on which no kernel can be debugged; the CPU device can be";
        return Check::fail(id, detail, Fix::set(intel::SELECTOR, intel::CPU_DEVICE));
    }
    let installed = Card::installed(view);
    let intel = installed.iter().filter(|card| card.is_intel()).min_by_key(|card| !card.is_debuggable());
    let fix = match intel {
        Some(card) => Some(Fix::AddDevice(card.node.to_string_lossy().into())),
        None if installed.iter().any(|card| card.vendor == Some(NVIDIA_PCI_ID)) => Some(Fix::AddNvidiaGpus),
        None => view.root.exists(NVIDIA_MODULE).then_some(Fix::AddNvidiaGpus),
    };
    let detail = match (others.first(), &fix) {
        (Some(card), None) => format!("{} is not an Intel or NVIDIA GPU, as far as /sys shows", card.node.display()),
        (_, Some(_)) => "the machine has a GPU, but it is not in the program's /dev/dri or /dev/nvidia*".into(),
        (None, None) => "there is no GPU in /dev/dri or /dev/nvidia*".into(),
    };
    // Most programs want no GPU. One that asks for GPU debugging does.
    let status = if view.variable(intel::DEBUGGING).is_some() { Status::Warn } else { Status::Skip };
    Check { fix, ..Check::new(id, status, detail) }
}
