//! Grants what the agent wishes for the GPU: another debugger and, for `run`, devices, groups and variables.
//!
//! A wish comes from the sidecar, so only the few changes that `run` promises are ever made.

use debug_core::Problem;
use debug_core::gpu::SET_UP_VARIABLES;
use debug_core::protocol::{Fix, GpuRequest, Offload, Wish};
use orchestrator::{ContainerOptions, Engine, Launch, Subject, Supplies, Toolkit};

use crate::options::SessionOptions;
use crate::{debuggers, report};

/// More than the nodes and groups of any machine, and an end for an agent that never has enough.
const MAX_FIXES: usize = 256;
const TEMPORARY_FOLDER: &str = "/tmp:exec,mode=1777";

pub struct Grants {
    pub request: GpuRequest,
    /// The process that the agent had chosen, so that no one is asked twice.
    pub process: Option<i32>,
    engine: Option<Engine>,
    /// Those of a program that is started by us, with all that was granted.
    options: Option<ContainerOptions>,
    fixes: Vec<Fix>,
    announced: usize,
    debugger: Option<Toolkit>,
}

impl Grants {
    pub fn new(options: &SessionOptions) -> Self {
        let request = GpuRequest {
            toolkit_is_chosen: options.toolkit.is_some(),
            may_freeze_display: options.freeze_display,
            ..GpuRequest::default()
        };
        Self { request, process: None, engine: None, options: None, fixes: Vec::new(), announced: 0, debugger: None }
    }

    pub fn for_attach(&mut self, engine: Option<&Engine>) {
        self.engine = engine.cloned();
    }

    pub fn for_run(&mut self, engine: Option<&Engine>, launch: &Launch, offload: Option<Offload>) {
        (self.engine, self.options) = (engine.cloned(), Some(launch.options.clone()));
        // A service or a pod says for itself which devices it gets.
        self.request.may_add_devices = matches!(launch.subject, Subject::Image(_));
        self.request.offload = offload;
    }

    /// True if anything has changed, so that the session has to start over.
    pub async fn grant(&mut self, wish: Wish) -> bool {
        let granted = self.fixes.len();
        for fix in wish.fixes {
            if self.fixes.len() < MAX_FIXES && !self.fixes.contains(&fix) && self.make(&fix).is_some() {
                self.fixes.push(fix);
            }
        }
        let mut has_changed = self.fixes.len() > granted;
        if let Some(vendor) = wish.debugger.filter(|_| !self.request.toolkit_is_chosen && self.debugger.is_none()) {
            self.debugger = debuggers::find(vendor, self.engine.as_ref()).await.map(|found| found.toolkit);
            has_changed |= self.debugger.is_some();
        }
        self.process = self.options.is_none().then_some(wish.pid);
        has_changed
    }

    fn make(&mut self, fix: &Fix) -> Option<()> {
        let is_container = self.engine.is_some();
        let options = self.options.as_mut()?;
        let mut mounts = options.volumes.iter().chain(&options.mounts).chain(&options.tmpfs);
        let has_own_tmp = mounts.any(|mount| mount.split([':', ',', '=']).any(|part| part == "/tmp"));
        let is_render_node =
            |node: &str| node.strip_prefix("/dev/dri/renderD").is_some_and(|n| n.parse::<u16>().is_ok());
        match fix {
            Fix::SetVariable { name, value } if SET_UP_VARIABLES.contains(&name.as_str()) => {
                options.env.push(format!("{name}={value}"));
            }
            Fix::AddDevice(node) if self.request.may_add_devices && is_render_node(node) => {
                options.devices.push(node.clone());
            }
            Fix::AddGroup(group) if is_container => options.groups.push(group.to_string()),
            Fix::MakeWritable(folder) if is_container && folder == "/tmp" && !has_own_tmp => {
                options.tmpfs.push(TEMPORARY_FOLDER.into());
            }
            _ => return None,
        }
        Some(())
    }

    /// Puts what was granted into the next start.
    pub fn apply(&self, supplies: &mut Supplies, launch: Option<&mut Launch>) {
        if let Some(toolkit) = &self.debugger {
            supplies.toolkit = Some(toolkit.clone());
        }
        if let Some((launch, options)) = launch.zip(self.options.as_ref()) {
            launch.options = options.clone();
        }
    }

    /// `/sys` may show a card whose node the engine lacks. True if the failed start can be tried again without it.
    pub fn withdraw_devices(&mut self, problem: &Problem, launch: &mut Launch, original: &ContainerOptions) -> bool {
        let is_blamed = |fix: &Fix| matches!(fix, Fix::AddDevice(node) if problem.message.contains(node));
        if !self.fixes.iter().any(is_blamed) {
            return false;
        }
        report::note(&format!("going on without the machine's GPU: {problem}"));
        self.request.may_add_devices = false;
        (self.fixes, self.announced) = (Vec::new(), 0);
        (self.options, launch.options) = (Some(original.clone()), original.clone());
        true
    }

    /// Tells the user, once, how the program's container differs from what they asked for.
    pub fn announce(&mut self) {
        let word = |fix: &Fix| match fix {
            Fix::SetVariable { name, value } => format!("{name}={value}"),
            Fix::AddDevice(node) => node.clone(),
            Fix::AddGroup(group) => format!("group {group}"),
            _ => "a writable /tmp".into(),
        };
        let words: Vec<String> = self.fixes[self.announced..].iter().map(word).collect();
        self.announced = self.fixes.len();
        if !words.is_empty() {
            report::note(&format!("the program gets {}", words.join(", ")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_what_run_promises_is_granted_and_only_once() {
        let request = GpuRequest { may_add_devices: true, ..GpuRequest::default() };
        let options = Some(ContainerOptions::default());
        let mut grants =
            Grants { request, process: None, engine: None, options, fixes: Vec::new(), announced: 0, debugger: None };
        let wish = |fixes: &[Fix]| Wish { pid: 1, fixes: fixes.into(), debugger: None };
        let refused = [
            Fix::AddDevice("/dev/sda".into()),
            Fix::AddDevice("/dev/dri/renderD128/../../sda".into()),
            Fix::set("LD_PRELOAD", "x"),
            Fix::MountFromHost("/".into()),
            Fix::AddPtraceCapability,
        ];
        assert!(!grants.grant(wish(&refused)).await);

        let node = [Fix::AddDevice("/dev/dri/renderD129".into())];
        assert!(grants.grant(wish(&node)).await);
        assert!(!grants.grant(wish(&node)).await);
        assert_eq!(grants.options.unwrap().devices, ["/dev/dri/renderD129"]);
    }
}
