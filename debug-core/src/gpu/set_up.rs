//! What a program that is about to start still lacks for its kernels to be debugged.
//!
//! It is judged in the program's own container, where the holder waits with the program's user and variables. So
//! whatever the user or the image has set is seen, and stays.

use super::card::Card;
use super::intel::{self, CPU_DEVICE, DEBUGGING, LEVEL_ZERO_GPU, SELECTOR};
use super::{Survey, Viewpoint, nvidia};
use crate::protocol::{Fix, Offload, Vendor};

const OPENMP_DEVICE: &str = "LIBOMPTARGET_DEVICETYPE";
const OPENMP_POLICY: &str = "OMP_TARGET_OFFLOAD";

/// Every variable that a set-up may ask for.
pub const SET_UP_VARIABLES: [&str; 4] = [DEBUGGING, SELECTOR, OPENMP_DEVICE, OPENMP_POLICY];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct SetUp {
    /// Once these are made there may be more: a node's group shows only when the node is there.
    pub fixes: Vec<Fix>,
    /// Whose debugger the program will then need.
    pub vendor: Option<Vendor>,
}

impl SetUp {
    pub fn new(view: &Viewpoint, offload: Option<Offload>, may_add_devices: bool) -> Self {
        let survey = Survey::new(view);
        let is_nvidia = survey.vendor == Some(Vendor::Nvidia);
        let variables = offload.map(|offload| match offload {
            Offload::Cpu => [(SELECTOR, CPU_DEVICE), (OPENMP_DEVICE, "CPU"), (OPENMP_POLICY, "MANDATORY")],
            Offload::Gpu => {
                let selector = if is_nvidia { "cuda:gpu" } else { LEVEL_ZERO_GPU };
                [(SELECTOR, selector), (OPENMP_DEVICE, "GPU"), (OPENMP_POLICY, "MANDATORY")]
            }
        });
        let unset = variables.into_iter().flatten().filter(|(name, _)| view.variable(name).is_none());
        let mut set_up = Self { fixes: unset.map(|(name, value)| Fix::set(name, value)).collect(), vendor: None };

        let chosen = if offload == Some(Offload::Cpu) { CPU_DEVICE } else { "*:*" };
        if is_nvidia {
            let needed = survey.checks.iter().filter(|check| check.failed()).filter_map(|check| check.fix.clone());
            set_up.fixes.extend(needed.filter(|fix| matches!(fix, Fix::AddGroup(_) | Fix::MakeWritable(_))));
            set_up.vendor = survey.verdict().ok();
        } else if intel::selects_gpu(view.variable(SELECTOR).unwrap_or(chosen), "level_zero") {
            let may_add = may_add_devices && (offload.is_some() || nvidia::given(view).is_empty());
            set_up.for_intel(view, may_add, offload == Some(Offload::Gpu));
        }
        set_up
    }

    fn for_intel(&mut self, view: &Viewpoint, may_add_devices: bool, insists_on_gpu: bool) {
        let mut cards: Vec<Card> = Card::given(view).into_iter().filter(Card::is_intel).collect();
        if cards.is_empty() && may_add_devices {
            cards = Card::installed(view).into_iter().filter(Card::is_intel).collect();
            // A program takes any GPU that it is given, and its kernels would then be out of the debugger's reach.
            if !insists_on_gpu || cards.iter().any(Card::is_debuggable) {
                cards.retain(Card::is_debuggable);
            }
            self.fixes.extend(cards.iter().map(|card| Fix::AddDevice(card.node.to_string_lossy().into())));
        }
        let access = cards.iter().filter_map(|card| view.check_access(std::slice::from_ref(&card.node)).fix);
        self.fixes.extend(access.filter(|fix| matches!(fix, Fix::AddGroup(_))));
        if !cards.iter().any(Card::is_debuggable) {
            return;
        }
        let has_tmp = view.can_write_in("/tmp");
        self.fixes.extend((!has_tmp).then(|| Fix::MakeWritable("/tmp".into())));
        let hides_none = cards.iter().all(|card| card.is_debuggable() && (has_tmp || !card.needs_temporary_folder()));
        let sets = hides_none && view.variable(DEBUGGING).is_none();
        self.fixes.extend(sets.then(|| Fix::set(DEBUGGING, "1")));
        self.vendor = (sets || matches!(view.variable(DEBUGGING), Some("1" | "2"))).then_some(Vendor::Intel);
    }
}
