//! What `/proc` says of a thread at one moment. Looking disturbs nothing.

use std::fs::File;
use std::io::Read;

use crate::stacks::State;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Look {
    pub tid: i32,
    /// The id that the process itself knows, which is what its locks record.
    pub own_tid: i32,
    pub name: String,
    pub state: State,
    pub tracer: i32,
    /// How often it has gone to sleep.
    pub sleeps: u64,
    pub preemptions: u64,
}

impl Look {
    /// `None` once the thread is gone.
    pub fn at(pid: i32, tid: i32) -> Option<Self> {
        let status = read(pid, tid, "status")?;
        let mut look =
            Self { tid, own_tid: tid, name: String::new(), state: State::Dead, tracer: 0, sleeps: 0, preemptions: 0 };
        for (key, value) in status.lines().filter_map(|line| line.split_once(":\t")) {
            match key {
                "Name" => look.name = value.into(),
                "State" => look.state = State::from_letter(value.chars().next()?),
                "TracerPid" => look.tracer = value.parse().ok()?,
                "NSpid" => look.own_tid = value.rsplit('\t').next()?.parse().ok()?,
                "voluntary_ctxt_switches" => look.sleeps = value.parse().ok()?,
                "nonvoluntary_ctxt_switches" => look.preemptions = value.parse().ok()?,
                _ => {}
            }
        }
        Some(look)
    }

    /// Whether the thread has run no instruction since this look.
    pub fn still_holds(&self, pid: i32) -> bool {
        self.state != State::Running && Self::at(pid, self.tid).as_ref() == Some(self)
    }
}

/// Where a thread entered the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// `None` for a page fault or a stop.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub program_counter: u64,
}

impl Call {
    /// `None` while the thread runs.
    pub fn of_sleeping(pid: i32, tid: i32) -> Option<Self> {
        Some(Self::parse(&read(pid, tid, "syscall")?)?.resumed(pid, tid))
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let number: i64 = words.next()?.parse().ok()?;
        let values: Option<Vec<u64>> =
            words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        let values = values?;
        let (arguments, &[stack_pointer, program_counter]) = values.split_last_chunk()?;
        let arguments = arguments.try_into().unwrap_or_default();
        Some(Self { number: (number >= 0).then_some(number), arguments, stack_pointer, program_counter })
    }

    /// A timed call that was once interrupted goes on as `restart_syscall`, with its arguments still in place.
    fn resumed(mut self, pid: i32, tid: i32) -> Self {
        if self.number == Some(libc::SYS_restart_syscall) {
            let function = kernel_function(pid, tid).unwrap_or_default();
            let calls = [("futex", libc::SYS_futex), ("poll", libc::SYS_poll), ("nanosleep", libc::SYS_nanosleep)];
            self.number =
                calls.into_iter().find(|(part, _)| function.contains(part)).map(|call| call.1).or(self.number);
        }
        self
    }
}

/// Where in the kernel a thread sleeps.
pub fn kernel_function(pid: i32, tid: i32) -> Option<String> {
    read(pid, tid, "wchan").filter(|name| name.len() > 1)
}

fn read(pid: i32, tid: i32, file: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    // `take` spares the calls that ask a file for its size, of which a snapshot would make thousands.
    File::open(format!("/proc/{pid}/task/{tid}/{file}")).ok()?.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Call;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        let call = Call::parse("202 0x10 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f0f\n").unwrap();
        assert_eq!((call.number, call.arguments[1], call.stack_pointer), (Some(202), 0x80, 0x7ffc));
        let fault = Call::parse("-1 0x7ffc 0x7f0f\n").unwrap();
        assert_eq!((fault.number, fault.program_counter), (None, 0x7f0f));
        assert_eq!(Call::parse("running\n"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_call_is_read_back_and_other_text_is_survived(number in 0..500i64, values: [u64; 8], junk in "(0x|[-0-9f é]){0,40}") {
            let call = Call::parse(&format!("{number} {}\n", values.map(|value| format!("{value:#x}")).join(" "))).unwrap();
            prop_assert_eq!((call.number, &call.arguments[..]), (Some(number), &values[..6]));
            prop_assert_eq!([call.stack_pointer, call.program_counter], [values[6], values[7]]);
            Call::parse(&junk);
        }
    }
}
