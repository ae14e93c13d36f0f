//! Reads a stop from the debugger: the kernel's state if it is a fault on the GPU, and the host threads' registers.

use debug_core::protocol::{HeldProcess, HeldSignal, REGISTERS};
use debug_core::stacks::{Excerpt, Frame};
use debug_core::{Problem, Result};
use nix::sys::signal::Signal::{self, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};
use serde_json::Value;

use super::debugger::Debugger;

const CRASHES: [Signal; 6] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS];
const CONTEXT_LINES: u32 = 3;
/// A debugger that refuses one of these is none the worse for it.
const OVERVIEWS: [&str; 3] = ["backtrace full", "info cuda kernels", "info registers"];

pub struct KernelFault {
    /// Such as `CUDA_EXCEPTION_14`, and "Warp Illegal Address".
    pub signal: String,
    pub cause: String,
    /// Such as "block (1,0,0), thread (5,0,0)".
    pub thread: String,
    pub frames: Vec<Frame>,
    pub excerpt: Option<Excerpt>,
    /// Of the innermost frame, by name.
    pub variables: Vec<(String, String)>,
    /// All that the debugger said of it.
    pub transcript: String,
}

/// `None` for a stop that is no failure.
pub async fn read(debugger: &mut Debugger, stop: &Value) -> Result<Option<(HeldProcess, Option<KernelFault>)>> {
    let (name, said) = (text(&stop["signal-name"]), std::mem::take(&mut debugger.said));
    let signal = name.parse().ok().filter(|signal| CRASHES.contains(signal));
    if signal.is_none() && !name.starts_with("CUDA_EXCEPTION") {
        return Ok(None);
    }
    // This comes first, while the debugger's focus is still on what has stopped.
    let (code, field) = (
        integer(debugger, "$_siginfo.si_code").await,
        integer(debugger, "$_siginfo._sifields._sigfault.si_addr").await,
    );
    let kernel = match gpu_thread(debugger, stop).await.or_else(|| signal.is_none().then(|| "an unknown thread".into()))
    {
        Some(thread) => Some(kernel_fault(debugger, stop, thread, said).await),
        None => None,
    };

    let groups = debugger.call("-list-thread-groups").await?;
    let pid = text(&groups["groups"][0]["pid"]).parse().map_err(|_| Problem::new("the debugger names no process"))?;
    let mut held = HeldProcess { pid, threads: Vec::new(), signal: None };
    let mut numbers = None;
    for thread in list(&debugger.call("-thread-info").await?["threads"]) {
        let (Some(tid), id) = (host_tid(text(&thread["target-id"])), text(&thread["id"]).parse().unwrap_or(0)) else {
            continue;
        };
        held.threads.extend(registers(debugger, id, &mut numbers).await.map(|registers| (tid, registers)));
        if let Some(signal) = signal.filter(|_| kernel.is_none() && thread["id"] == stop["thread-id"]) {
            let (code, field) = (code.map_or(libc::SI_KERNEL, |code| code as i32), field.unwrap_or(0) as u64);
            held.signal = Some(HeldSignal { tid, signal: signal as i32, code, field });
        }
    }
    Ok(Some((held, kernel)))
}

/// Names the thread that has stopped, if it is a GPU's.
async fn gpu_thread(debugger: &mut Debugger, stop: &Value) -> Option<String> {
    if let Some((block, thread)) = stop["CudaFocus"]["blockIdx"].as_str().zip(stop["CudaFocus"]["threadIdx"].as_str()) {
        return Some(format!("block {block}, thread {thread}"));
    }
    if text(&stop["signal-name"]).starts_with("CUDA_") {
        return debugger.console("cuda block thread").await.ok().map(|focus| focus.trim().into());
    }
    let threads =
        debugger.call(&format!("-thread-info {}", text(&stop["thread-id"]).parse::<u32>().ok()?)).await.ok()?;
    let thread = threads["threads"].get(0).filter(|thread| thread.get("execution-mask").is_some())?;
    let item = debugger.value_of("$_workitem_global_id").await.filter(|item| item != "void");
    Some(item.map_or_else(|| text(&thread["target-id"]).into(), |item| format!("work item {item}")))
}

async fn kernel_fault(debugger: &mut Debugger, stop: &Value, thread: String, mut transcript: String) -> KernelFault {
    let stack = debugger.call("-stack-list-frames 0 63").await.unwrap_or_default();
    let frame = |frame: &Value| Frame {
        function: frame["func"].as_str().map(Into::into),
        file: frame["file"].as_str().map(Into::into),
        line: text(&frame["line"]).parse().ok(),
        ..Frame::default()
    };
    let mut frames: Vec<Frame> = list(&stack["stack"]).iter().map(frame).collect();
    let counter = if go_to_faulting_line(debugger, &mut frames).await.is_some() { "$errorpc" } else { "$pc" };
    let listing = debugger.console(&format!("list *{counter}")).await.unwrap_or_default();
    let excerpt = frames.first().and_then(|frame| excerpt(&listing, frame));
    let variables = debugger.call("-stack-list-variables --all-values").await.unwrap_or_default();
    let variables =
        list(&variables["variables"]).iter().map(|it| (text(&it["name"]).into(), text(&it["value"]).into())).collect();
    for command in OVERVIEWS {
        transcript.extend(debugger.console(command).await.map(|answer| format!("\n(gdb) {command}\n{answer}")));
    }
    let (signal, cause) = (text(&stop["signal-name"]).into(), text(&stop["signal-meaning"]).into());
    KernelFault { signal, cause, thread, frames, excerpt, variables, transcript }
}

/// NVIDIA's warps run on after a fault, even into other functions. Drops the frames that came later, and selects the next.
async fn go_to_faulting_line(debugger: &mut Debugger, frames: &mut Vec<Frame>) -> Option<()> {
    let place = debugger.console("info line *$errorpc").await.ok()?;
    let (line, file) = line_and_file(&place)?;
    let symbol = debugger.console("info symbol $errorpc").await.ok()?;
    let function = symbol.split(" in section ").next()?.split(" + ").next()?;
    let is_that = |frame: &Frame| function.contains(frame.name().split(['(', '<']).next().unwrap_or_default());
    match frames.iter().position(is_that) {
        Some(level) => {
            debugger.call(&format!("-stack-select-frame {level}")).await.ok()?;
            frames.drain(..level);
        }
        // It has returned meanwhile.
        None => frames.insert(0, Frame { function: Some(function.into()), ..Frame::default() }),
    }
    (frames[0].line, frames[0].file) = (Some(line), Some(file.into()));
    Some(())
}

fn excerpt(listing: &str, frame: &Frame) -> Option<Excerpt> {
    let (file, line) = frame.file.clone().zip(frame.line)?;
    let numbered =
        listing.lines().filter_map(|row| row.split_once('\t').and_then(|(it, text)| Some((it.parse().ok()?, text))));
    let near: Vec<(u32, &str)> = numbered.filter(|(number, _)| line.abs_diff(*number) <= CONTEXT_LINES).collect();
    let lines = near.iter().map(|(_, text)| (*text).into()).collect();
    // For a file that it lacks, gdb prints one line that says so.
    (near.len() > 1).then(|| Excerpt { file, line, first_line: near[0].0, lines })
}

/// `numbers` are the debugger's for [`REGISTERS`], once they are known.
async fn registers(
    debugger: &mut Debugger,
    thread: u32,
    numbers: &mut Option<Vec<usize>>,
) -> Option<[u64; REGISTERS.len()]> {
    debugger.call(&format!("-thread-select {thread}")).await.ok()?;
    if numbers.is_none() {
        let names = debugger.call("-data-list-register-names").await.ok()?;
        *numbers = REGISTERS
            .iter()
            .map(|wanted| list(&names["register-names"]).iter().position(|name| name == wanted))
            .collect();
    }
    let asked: Vec<String> = numbers.as_ref()?.iter().map(ToString::to_string).collect();
    let answer = debugger.call(&format!("-data-list-register-values x {}", asked.join(" "))).await.ok()?;
    let value = |it: &Value| u64::from_str_radix(text(&it["value"]).trim_start_matches("0x"), 16).unwrap_or(0);
    list(&answer["register-values"]).iter().map(value).collect::<Vec<_>>().try_into().ok()
}

async fn integer(debugger: &mut Debugger, expression: &str) -> Option<i64> {
    debugger.value_of(&format!("(long) {expression}")).await?.parse().ok()
}

/// From `Thread 0x7f… (LWP 7)`, `LWP 7` or `process 7`.
fn host_tid(target_id: &str) -> Option<i32> {
    let (_, rest) = target_id.split_once("LWP ").or_else(|| target_id.split_once("process "))?;
    rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// From `Line 12 of "a.cu" starts at address …`.
fn line_and_file(answer: &str) -> Option<(u32, &str)> {
    let (line, rest) = answer.strip_prefix("Line ")?.split_once(" of \"")?;
    Some((line.parse().ok()?, rest.split_once('"')?.0))
}

fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

fn list(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_thread_and_a_place_are_read_back(tid in 1..i32::MAX, line: u32, file in "[a-z/ é]{1,12}") {
            for name in [format!("Thread 0x7f00 (LWP {tid})"), format!("LWP {tid}"), format!("process {tid}")] {
                prop_assert_eq!(host_tid(&name), Some(tid));
            }
            let answer = format!("Line {line} of \"{file}\" starts at address 0x10");
            prop_assert_eq!(line_and_file(&answer), Some((line, &*file)));
        }

        #[test]
        fn an_excerpt_of_any_listing_starts_near_its_line(listing in "([0-9]{1,2}\t[aé\t]{0,3}\n|[1 \t\n-]){0,12}", line in 0..20u32) {
            let frame = Frame { file: Some("a.cu".into()), line: Some(line), ..Frame::default() };
            prop_assert!(excerpt(&listing, &frame).is_none_or(|it| it.first_line.abs_diff(line) <= CONTEXT_LINES));
        }
    }
}
