//! Reads gdb-oneapi's backtraces. Each GPU is an inferior after the first, with a thread for each hardware thread.

use debug_core::stacks::{Frame, Kernel};

/// `-s` passes over the hardware threads that run nothing.
pub const COMMANDS: &[&str] = &[
    "set print frame-arguments presence",
    "set filename-display absolute",
    "thread apply all -ascending -s backtrace 32",
];

pub fn parse(output: &str) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for thread in output.split("\nThread ").skip(1) {
        let id = thread.split([' ', ':']).next().unwrap_or_default();
        let Some((inferior, _)) = id.split_once('.').filter(|&(inferior, _)| inferior != "1") else { continue };
        let mut frames: Vec<Frame> = thread.lines().filter_map(frame).collect();
        // Nothing calls a kernel, but the debugger may guess at one more frame.
        frames.truncate(frames.iter().rposition(|frame| frame.function.is_some()).map_or(1, |last| last + 1));
        let Some(outermost) = frames.last() else { continue };
        let (name, launch) = (outermost.name().to_owned(), format!("the GPU of inferior {inferior}"));
        let known = kernels.iter().position(|kernel| kernel.name == name && kernel.launch == launch);
        let position = known.unwrap_or_else(|| {
            kernels.push(Kernel { name, launch, places: Vec::new() });
            kernels.len() - 1
        });
        kernels[position].add(1, format!("thread {id}"), frames);
    }
    kernels
}

/// `#1  0x0000 in name (...) at file:line`
fn frame(line: &str) -> Option<Frame> {
    let call = line.strip_prefix('#')?.split_once(' ')?.1.trim_start();
    let call = call.split_once(" in ").filter(|_| call.starts_with("0x")).map_or(call, |(_, call)| call);
    let (function, rest) = call.split_once(" (...)").or_else(|| call.rsplit_once(" ()"))?;
    let place = rest.strip_prefix(" at ").and_then(|place| place.rsplit_once(':'));
    let (file, line) = place.and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?))).unzip();
    Some(Frame { function: (function != "??").then(|| function.into()), file, line, ..Frame::default() })
}
