//! `hold COMMAND...` waits until it is traced and then becomes COMMAND, which so keeps its pid. With no command, it
//! succeeds at once.
//!
//! It leaves no signal mask, descriptor or variable behind for the program to notice.
#![no_std]
#![no_main]

mod system;

use system::{PATH_MAX, Start, bytes, call, execute, fail, join};

const POLL_NANOSECONDS: usize = 2_000_000;
/// Five minutes, which a first upload of the toolkit to a distant cluster may need.
const POLLS: usize = 150_000;

fn main(start: Start) -> ! {
    const NANOSLEEP: usize = 35;
    const PRCTL: usize = 157;
    const PR_SET_PTRACER: usize = 0x5961_6d61;
    if variable(&start, b"GDBSIDE_HOLDER_REPORTS=").is_some() {
        report_arguments(&start);
    }
    if start.count < 2 {
        fail(&[], 0);
    }
    // SAFETY: takes no pointer. Lets a debugger without SYS_PTRACE in under Yama, and fails harmlessly elsewhere.
    unsafe { call(PRCTL, [PR_SET_PTRACER, usize::MAX, 0]) };
    for _ in 0..POLLS {
        if is_traced() {
            become_command(&start);
        }
        // SAFETY: the array is a `timespec`.
        unsafe { call(NANOSLEEP, [[0, POLL_NANOSECONDS].as_ptr() as usize, 0, 0]) };
    }
    fail(&[b"gdbside: no debugger came, so the program was not started\n"], 125)
}

fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    // Comparing slices would call `memcmp`.
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(left, right)| left == right).then_some(rest)
}

/// `prefix` is the name and the equals sign.
fn variable(start: &Start, prefix: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: the list ends with a null.
    unsafe {
        let mut variables = (0..).map(|at| *start.environment().add(at)).take_while(|word| !word.is_null());
        variables.find_map(|word| after(bytes(word), prefix))
    }
}

/// Mounted over an image's entrypoint, the holder so tells a cluster what that entrypoint's command line is.
fn report_arguments(start: &Start) -> ! {
    const WRITE: usize = 1;
    const OPEN: usize = 2;
    const O_WRONLY: usize = 1;
    // SAFETY: the path and each argument end with a zero.
    unsafe {
        let file = call(OPEN, [c"/dev/termination-log".as_ptr() as usize, O_WRONLY, 0]) as usize;
        for word in (0..start.count).map(|at| *start.arguments.add(at)) {
            call(WRITE, [file, word as usize, bytes(word).len() + 1]);
        }
    }
    fail(&[], 0)
}

fn is_traced() -> bool {
    const READ: usize = 0;
    const OPEN: usize = 2;
    const CLOSE: usize = 3;
    let mut status = [0; 512];
    // SAFETY: the path ends with a zero, and the buffer is writable for its length.
    unsafe {
        let file = call(OPEN, [c"/proc/self/status".as_ptr() as usize, 0, 0]) as usize;
        call(READ, [file, status.as_mut_ptr() as usize, status.len()]);
        call(CLOSE, [file, 0, 0]);
    }
    let tracer = status.split(|&byte| byte == b'\n').find_map(|line| after(line, b"TracerPid:\t"));
    tracer.is_some_and(|pid| pid.first() != Some(&b'0'))
}

/// Looks the command up as a container runtime does, and exits with its statuses where that fails.
fn become_command(start: &Start) -> ! {
    const ENOENT: isize = 2;
    const ENOTDIR: isize = 20;
    // SAFETY: there are two arguments or more, and both lists end with a null.
    unsafe {
        let (command, environment) = (start.arguments.add(1), start.environment());
        let name = bytes(*command);
        let mut error = ENOENT;
        if name.contains(&b'/') {
            error = execute(*command, command, environment);
        } else {
            let search = variable(start, b"PATH=").unwrap_or(b"/usr/bin:/bin");
            for folder in search.split(|&byte| byte == b':') {
                let folder = if folder.is_empty() { b"." } else { folder };
                match execute(join(&mut [0; PATH_MAX], &[folder, b"/", name]), command, environment) {
                    ENOENT | ENOTDIR => {}
                    other => error = other,
                }
            }
        }
        match error {
            ENOENT | ENOTDIR => fail(&[b"gdbside: the image lacks `", name, b"`, or the loader that it names\n"], 127),
            _ => fail(&[b"gdbside: `", name, b"` is not a program that this user and this CPU can execute\n"], 126),
        }
    }
}
