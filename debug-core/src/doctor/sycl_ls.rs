//! Runs the target's own `sycl-ls`, as the target, to learn which devices its SYCL runtime offers.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::gpu::Viewpoint;
use crate::protocol::{Check, Fix, Vendor};
use crate::target::{Capabilities, Process};

pub const ID: &str = "sycl-ls";
const USUAL_PLACE: &str = "/opt/intel/oneapi/compiler/latest/bin/sycl-ls";
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
struct Device {
    /// Such as `level_zero:gpu`.
    kind: String,
    name: String,
}

pub fn check(process: &Process, view: &Viewpoint, vendor: Option<Vendor>) -> Check {
    let Some(program) = view.find_program(ID).or_else(|| view.find_program(USUAL_PLACE)) else {
        return Check::skip(ID, "the target has no sycl-ls");
    };
    let devices: Vec<Device> = match output(program, process, view) {
        Ok(text) => text.lines().filter_map(device).collect(),
        Err(error) => {
            return Check::warn(ID, format!("sycl-ls failed: {error}"), Fix::advice("run it by hand to see why"));
        }
    };
    let list: Vec<String> = devices.iter().map(|Device { kind, name }| format!("{kind} ({name})")).collect();
    if devices.is_empty() {
        let fix = Fix::advice("install a runtime in the image: libze-intel-gpu1, or intel-oneapi-runtime-opencl");
        Check::warn(ID, "sycl-ls lists no device", fix)
    } else if vendor == Some(Vendor::Intel) && devices.iter().all(|device| device.kind != "level_zero:gpu") {
        let fix = Fix::advice("mend the GPU's checks above; if they pass, update libze-intel-gpu1 in the image");
        Check::warn(ID, format!("sycl-ls lists no level_zero:gpu, only {}", list.join(", ")), fix)
    } else {
        Check::ok(ID, list.join(", "))
    }
}

/// The program is the target's code, so it runs with no capability.
fn output(program: PathBuf, process: &Process, view: &Viewpoint) -> io::Result<String> {
    let root = File::open(format!("/proc/{}/root", process.pid))?;
    let [theirs, ours] = [root.metadata()?, std::fs::metadata("/")?].map(|root| (root.dev(), root.ino()));
    let mut command = Command::new(program);
    command.env_clear().envs(&view.environment).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            if theirs != ours {
                nix::unistd::fchdir(&root)?;
                nix::unistd::chroot(c".")?;
            }
            Ok(Capabilities::NONE.keep_only()?)
        });
    }
    let mut child = command.spawn()?;
    let stdout = child.stdout.take().expect("it is piped");
    let (send, read) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        send.send(stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).map(|_| bytes))
    });
    let bytes = read.recv_timeout(PATIENCE).unwrap_or(Err(io::ErrorKind::TimedOut.into()));
    let _ = child.kill();
    match (bytes?, child.wait()?) {
        (bytes, status) if bytes.is_empty() && status.code().is_some_and(|code| code != 0) => {
            Err(io::Error::other(status.to_string()))
        }
        (bytes, _) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// Reads `[BACKEND:TYPE[:N]][[BACKEND:N]] PLATFORM, DEVICE VERSION [DRIVER]`.
fn device(line: &str) -> Option<Device> {
    let (selector, rest) = line.strip_prefix('[')?.split_once(']')?;
    let mut parts = selector.trim_start_matches("ext_oneapi_").split(':');
    let kind = format!("{}:{}", parts.next()?, parts.next()?);
    let (_platform, described) = rest.split_once(", ")?;
    let name = described.rsplit_once(" [").map_or(described, |(name, _driver)| name);
    Some(Device { kind, name: name.trim().chars().take(100).collect() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn old_new_and_filtered_lines_are_read() {
        let lines = [
            (
                "[ext_oneapi_level_zero:gpu:0] Intel(R) Level-Zero, Arc A770 1.3 [1.3.26918]",
                "level_zero:gpu",
                "Arc A770 1.3",
            ),
            (
                "[level_zero:gpu][level_zero:0] Unified Runtime V2, Arc A770 12.55 [1.3+27]",
                "level_zero:gpu",
                "Arc A770 12.55",
            ),
            (
                "[opencl:cpu] Intel(R) OpenCL, EPYC OpenCL 3.0 (Build 0) [2026.20]",
                "opencl:cpu",
                "EPYC OpenCL 3.0 (Build 0)",
            ),
        ];
        for (line, kind, name) in lines {
            assert_eq!(device(line), Some(Device { kind: kind.into(), name: name.into() }));
        }
        assert_eq!(device("INFO: Output filtered by ONEAPI_DEVICE_SELECTOR, which is set"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_line_gives_a_short_name_or_nothing(line in "\\[[a-z:é\\]\\[, ]{0,300}") {
            prop_assert!(device(&line).is_none_or(|device| device.name.chars().count() <= 100));
        }
    }
}
