//! Reads cuda-gdb's tables of kernels and of their threads.

use std::collections::BTreeMap;

use debug_core::stacks::{Frame, Kernel};

pub const COMMANDS: &[&str] =
    &["set print frame-arguments none", "set filename-display absolute", "info cuda kernels", "info cuda threads"];

pub fn parse(output: &str) -> Vec<Kernel> {
    let mut kernels = BTreeMap::<u64, Kernel>::new();
    let mut current = None;
    for line in output.lines() {
        let words: Vec<&str> = line.trim_start_matches('*').split_whitespace().collect();
        let is_triple = |word: &str| word.starts_with('(') && word.matches(',').count() == 2;
        match words[..] {
            ["Kernel", number] => current = number.parse().ok(),
            [block, thread, _, _, count, _, ref place @ ..] if is_triple(block) && is_triple(thread) => {
                let Some(kernel) = current.and_then(|number| kernels.get_mut(&number)) else { continue };
                let (file, line) = match place {
                    [file @ .., line] => {
                        line.parse().ok().filter(|&line| line > 0).map(|line| (file.join(" "), line)).unzip()
                    }
                    [] => (None, None),
                };
                let frame = Frame { file, line, ..Frame::default() };
                kernel.add(count.parse().unwrap_or(0), format!("block {block} thread {thread}"), vec![frame]);
            }
            [number, _, device, _, "Active", _, grid, block, ref call @ ..] if is_triple(grid) && is_triple(block) => {
                let call = call.join(" ");
                let name = call.rsplit_once('(').map_or(call.as_str(), |(name, _)| name).into();
                let launch = format!("device {device}, grid {grid}, blocks of {block}");
                kernels.extend(number.parse().ok().map(|number| (number, Kernel { name, launch, places: Vec::new() })));
            }
            _ => {}
        }
    }
    kernels.into_values().collect()
}
