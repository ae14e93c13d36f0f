//! Reads gdb's backtraces, to compare them.

/// The functions of each backtrace in `output`, innermost first.
pub fn backtraces(output: &str) -> Vec<Vec<String>> {
    let mut traces: Vec<Vec<String>> = Vec::new();
    for (number, frame) in output.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' ')) {
        if number == "0" {
            traces.push(Vec::new());
        }
        let frame = frame.trim_start();
        let call = frame.split_once(" in ").filter(|_| frame.starts_with("0x")).map_or(frame, |(_, call)| call);
        let function = call.split_once(" (").map_or(call, |(function, _)| function);
        traces.last_mut().expect("a backtrace begins at #0").push(function.to_owned());
    }
    traces
}
