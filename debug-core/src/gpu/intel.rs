//! Whether the kernels of a process can be debugged on its Intel GPUs.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Viewpoint;
use super::card::Card;
use super::family::{Family, Support};
use crate::protocol::{Check, Fix, Status};

pub const DEBUGGING: &str = "ZET_ENABLE_PROGRAM_DEBUGGING";
pub const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
pub const LEVEL_ZERO_GPU: &str = "level_zero:gpu";
/// Not `*:cpu`, under which Intel's OpenMP runtime finds no device.
pub const CPU_DEVICE: &str = "opencl:cpu";

/// `cards` are those that the process uses, or may come to use.
pub fn checks(view: &Viewpoint, cards: &[Card]) -> Vec<Check> {
    let usable: Vec<&Card> = cards.iter().filter(|card| card.is_debuggable()).collect();
    let mut checks = card_checks(cards);
    let judged = if usable.is_empty() { cards.iter().collect() } else { usable };
    let nodes: Vec<PathBuf> = judged.iter().map(|card| card.node.clone()).collect();
    checks.extend([view.check_access(&nodes), variable(view, cards), level_zero(view)]);
    // A card that is open was evidently not dropped.
    if judged.iter().any(|card| card.needs_temporary_folder() && !view.open_devices.contains(&card.node)) {
        checks.push(temporary_folder(view));
    }
    checks.extend(judged.into_iter().filter_map(display));
    checks.extend(collectives(view));
    checks
}

/// Those that do not depend on the program.
pub fn card_checks(cards: &[Card]) -> Vec<Check> {
    let mut checks: Vec<Check> = cards.iter().flat_map(|card| [family(card), switch(card)]).collect();
    // One good card is enough: the driver leaves the others out of the program's device list.
    if cards.iter().any(Card::is_debuggable) {
        checks.iter_mut().filter(|check| check.failed()).for_each(|check| check.status = Status::Warn);
    }
    checks
}

/// What gdbserver-ze takes of the program's environment, so that it loads the same driver and sees the same devices.
pub fn server_environment(program: &HashMap<String, String>) -> HashMap<String, String> {
    let shared = ["LD_LIBRARY_PATH", "ZE_ENABLE_ALT_DRIVERS", "ZE_FLAT_DEVICE_HIERARCHY", DEBUGGING];
    let mut variables = HashMap::from([(DEBUGGING.into(), "1".into())]);
    variables.extend(shared.iter().filter_map(|&name| Some((name.into(), program.get(name)?.clone()))));
    variables
}

fn use_cpu_device() -> Fix {
    Fix::set(SELECTOR, CPU_DEVICE)
}

fn family(card: &Card) -> Check {
    let driver = card.driver.as_deref().map(|driver| format!(", driven by {driver}")).unwrap_or_default();
    let id = card.device.map(|device| format!(" [8086:{device:04x}]")).unwrap_or_default();
    let Some(Family { name, support }) = card.family() else {
        return Check::ok("gpu-family", format!("{card} is an Intel GPU{id} that gdbside does not know{driver}"));
    };
    let is = format!("{card} is an Intel {name}{id}{driver}");
    match support {
        Support::Yes => Check::ok("gpu-family", is),
        Support::NewerDebugger => Check::warn(
            "gpu-family",
            format!("{is}; gdb-oneapi 2025.0 does not know this chip"),
            Fix::advice("use the newest debugger: gdbside image build oneapi"),
        ),
        Support::No => Check::fail("gpu-family", format!("{is}, on which no kernel can be debugged"), use_cpu_device()),
    }
}

fn switch(card: &Card) -> Check {
    match &card.switch {
        Some(switch) if switch.on => Check::ok("gpu-switch", format!("{} is on", switch.path)),
        Some(switch) => Check::fail(
            "gpu-switch",
            format!("the debug switch {} is off", switch.path),
            Fix::TurnOnSwitch(switch.path.clone()),
        ),
        None if card.is_virtual_function => Check::fail(
            "gpu-switch",
            format!("{card} is an SR-IOV virtual function, on which no kernel can be debugged"),
            use_cpu_device(),
        ),
        None => Check::fail(
            "gpu-switch",
            format!("the kernel driver of {card} has no debug switch (prelim_enable_eu_debug or enable_eudebug)"),
            Fix::advice(
                "install Intel's out-of-tree driver on the GPU's machine (intel-i915-dkms, or the xe backport), \
                 or debug on the CPU device with `gdbside run --offload cpu`",
            ),
        ),
    }
}

fn variable(view: &Viewpoint, cards: &[Card]) -> Check {
    // Set before a card is ready, the variable would take the GPU from the program.
    let first = if cards.iter().any(Card::is_debuggable) { "" } else { " (set it only once the GPU can be debugged)" };
    let fix = Fix::set(DEBUGGING, "1");
    match view.variable(DEBUGGING) {
        Some(value @ ("1" | "2")) if first.is_empty() => Check::ok("gpu-variable", format!("{DEBUGGING}={value}")),
        Some(value @ ("1" | "2")) => Check::warn(
            "gpu-variable",
            format!("{DEBUGGING}={value} hides a GPU that cannot be debugged from the program"),
            Fix::advice("mend the GPU's checks above, or start the program without the variable"),
        ),
        Some(value) => Check::fail("gpu-variable", format!("{DEBUGGING} is `{value}`, not 1{first}"), fix),
        None => Check::fail("gpu-variable", format!("{DEBUGGING} is not set{first}"), fix),
    }
}

/// The debugger reaches a GPU only through Level Zero.
fn level_zero(view: &Viewpoint) -> Check {
    let select = Fix::set(SELECTOR, LEVEL_ZERO_GPU);
    let selector = view.variable(SELECTOR).unwrap_or("*:*");
    if !selects_gpu(selector, "level_zero") {
        return Check::fail("level-zero", format!("{SELECTOR}={selector} leaves out Level Zero's GPUs"), select);
    }
    let alternative = view.variable("ZE_ENABLE_ALT_DRIVERS").filter(|path| view.root.exists(path)).map(PathBuf::from);
    let Some(driver) = alternative.or_else(|| view.find_library("libze_intel_gpu.so.1")) else {
        let install = Fix::advice("in the image: apt-get install libze1 libze-intel-gpu1");
        // Not a failure: a launcher may yet point the program at one.
        return Check::warn("level-zero", "Level Zero's GPU driver, libze_intel_gpu.so.1, was not found", install);
    };
    if view.loaded("libigdrcl.so").is_some() && view.loaded("libze_").is_none() {
        let detail = "the program uses the GPU through OpenCL, and only Level Zero's kernels can be debugged";
        let is_portable = view.loaded("libsycl.so").is_some() || view.loaded("libomptarget.so").is_some();
        let on_cpu = Fix::advice("debug the kernel on an OpenCL CPU device");
        return Check::fail("level-zero", detail, if is_portable { select } else { on_cpu });
    }
    Check::ok("level-zero", format!("the driver is {}", driver.display()))
}

/// Whether a value of `ONEAPI_DEVICE_SELECTOR`, such as `opencl:cpu;!level_zero:1`, leaves a GPU of this backend.
pub fn selects_gpu(selector: &str, backend: &str) -> bool {
    let selector = selector.to_ascii_lowercase();
    let terms: Vec<(&str, &str)> = selector.split(';').filter_map(|term| term.trim().split_once(':')).collect();
    let named = |name: &str| name == "*" || name == backend;
    let kinds = |devices: &'_ str, test: fn(&str) -> bool| devices.split(',').any(test);
    let accepted =
        terms.iter().any(|&(name, devices)| named(name) && kinds(devices, |kind| !["cpu", "fpga"].contains(&kind)));
    let discarded = terms.iter().any(|&(name, devices)| {
        name.strip_prefix('!').is_some_and(named) && kinds(devices, |kind| ["*", "gpu"].contains(&kind))
    });
    // Discarding terms alone imply `*:*`.
    (accepted || terms.iter().all(|(name, _)| name.starts_with('!'))) && !discarded
}

fn temporary_folder(view: &Viewpoint) -> Check {
    if view.can_write_in("/tmp") {
        return Check::ok("gpu-tmp", "/tmp is writable");
    }
    let detail = "/tmp is not writable, and the xe driver drops a GPU whose kernels it cannot save there";
    Check::fail("gpu-tmp", detail, Fix::MakeWritable("/tmp".into()))
}

fn display(card: &Card) -> Option<Check> {
    let detail =
        format!("{card} also drives a display ({}), which a stopped kernel can freeze", card.displays.join(", "));
    let fix = Fix::advice("debug from another machine, or move the display to another GPU");
    (!card.displays.is_empty()).then(|| Check::warn("gpu-display", detail, fix))
}

/// oneCCL shares GPU memory between ranks by descriptors, which it finds and passes in ways that containers break.
fn collectives(view: &Viewpoint) -> Vec<Check> {
    if view.loaded("libccl.so").is_none() {
        return Vec::new();
    }
    let folder = "/dev/dri/by-path";
    let by_path = match view.root.exists(folder) {
        true => Check::ok("oneccl-by-path", format!("{folder} is there")),
        false => Check::warn(
            "oneccl-by-path",
            format!("oneCCL is loaded, and looks for GPUs in {folder}, which is missing"),
            Fix::MountFromHost(folder.into()),
        ),
    };
    let ptrace = match view.identity.may_ptrace_others() {
        true => Check::ok("oneccl-ptrace", "the program has SYS_PTRACE"),
        false => Check::warn(
            "oneccl-ptrace",
            "oneCCL is loaded, and without SYS_PTRACE its ranks may fail to share GPU memory (pidfd_getfd)",
            Fix::AddPtraceCapability,
        ),
    };
    vec![by_path, ptrace]
}
