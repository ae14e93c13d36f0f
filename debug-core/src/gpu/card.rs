//! A render node, and what `/sys` says of the card behind it.
//!
//! The numbers of `renderD128` and `card1` are unrelated: only their common PCI device ties them.

use std::fmt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};

use super::Viewpoint;
use super::family::{Family, Support};

const CLASS: &str = "/sys/class/drm";
const INTEL: u16 = 0x8086;
const UPSTREAM_XE_SWITCH: &str = "device/enable_eudebug";
/// Intel's out-of-tree i915, its xe backport, and xe with the patches that were sent upstream.
const SWITCHES: [&str; 3] = ["prelim_enable_eu_debug", "device/prelim_enable_eudebug", UPSTREAM_XE_SWITCH];

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub node: PathBuf,
    /// Such as `card1`.
    pub name: Option<String>,
    pub vendor: Option<u16>,
    pub device: Option<u16>,
    pub driver: Option<String>,
    pub switch: Option<Switch>,
    pub is_virtual_function: bool,
    /// The connectors that have a display on them, such as `DP-1`.
    pub displays: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Switch {
    pub path: String,
    pub on: bool,
}

impl Card {
    /// The cards whose render nodes the process has.
    pub fn given(view: &Viewpoint) -> Vec<Self> {
        Self::listed_in(view, "/dev/dri")
    }

    /// The cards of the machine, which `/sys` shows to every container.
    pub fn installed(view: &Viewpoint) -> Vec<Self> {
        Self::listed_in(view, CLASS)
    }

    fn listed_in(view: &Viewpoint, folder: &str) -> Vec<Self> {
        view.numbered(folder, "renderD").iter().map(|node| Self::read(view, node)).collect()
    }

    fn read(view: &Viewpoint, node_name: &str) -> Self {
        let node = Path::new("/dev/dri").join(node_name);
        let Some(name) = card_name(view, &node, node_name) else { return Self { node, ..Self::default() } };
        let folder = format!("{CLASS}/{name}");
        let id = |file| u16::from_str_radix(view.attribute(format!("{folder}/device/{file}"))?.get(2..)?, 16).ok();
        let driver = view.root.read_link(format!("{folder}/device/driver")).ok();
        let switch = SWITCHES.iter().find_map(|file| {
            let path = format!("{folder}/{file}");
            Some(Switch { on: view.attribute(&path)? == "1", path })
        });
        let connected = |entry: &str| {
            let connector = entry.strip_prefix(&name)?.strip_prefix('-')?;
            (view.attribute(format!("{folder}/{entry}/status"))? == "connected").then(|| connector.to_owned())
        };
        let entries = view.root.list(&folder).unwrap_or_default();
        Self {
            node,
            vendor: id("vendor"),
            device: id("device"),
            driver: driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned())),
            switch,
            is_virtual_function: view.root.exists(format!("{folder}/device/physfn")),
            displays: entries.iter().filter_map(|entry| connected(entry.to_str()?)).take(16).collect(),
            name: Some(name),
        }
    }

    /// Only Intel's drivers have the switch.
    pub fn is_intel(&self) -> bool {
        self.vendor == Some(INTEL) || self.switch.is_some()
    }

    pub fn family(&self) -> Option<Family> {
        Family::of(self.device?)
    }

    /// If not, a program that asks for debugging loses this GPU from its device list.
    pub fn is_debuggable(&self) -> bool {
        self.switch.as_ref().is_some_and(|switch| switch.on)
            && self.family().is_none_or(|family| family.support != Support::No)
    }

    /// On upstream xe a program that is being debugged writes its kernels under `/tmp`.
    pub fn needs_temporary_folder(&self) -> bool {
        self.switch.as_ref().is_some_and(|switch| switch.path.ends_with(UPSTREAM_XE_SWITCH))
    }
}

impl fmt::Display for Card {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => formatter.write_str(name),
            None => self.node.display().fmt(formatter),
        }
    }
}

fn card_name(view: &Viewpoint, node: &Path, node_name: &str) -> Option<String> {
    // A container may have the node under another name, so its number goes first.
    let entry = match view.root.metadata(node) {
        Ok(node) if node.file_type().is_char_device() => {
            format!("/sys/dev/char/{}:{}", major(node.rdev()), minor(node.rdev()))
        }
        _ => format!("{CLASS}/{node_name}"),
    };
    let siblings = format!("{entry}/device/drm");
    // Where `/sys` does not lead from the node to a card, a machine's only card is still the one.
    let folder = if view.root.exists(&siblings) { &siblings } else { CLASS };
    let [only] = view.numbered(folder, "card").try_into().ok()?;
    Some(only)
}
