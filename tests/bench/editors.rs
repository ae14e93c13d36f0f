//! The debug adapter, beside the command line and beside a gdb on the same machine.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use gdbside_tests::dap::{Editor, named};
use gdbside_tests::fixtures::{line_of, shapes_image, start_sycl, start_ticker, ticker_image};
use gdbside_tests::{Container, Engine, Image, Program, Running, distant_engine, gdbside, needs};
use serde_json::{Value, json};

use crate::Case;
use crate::measure::{RUNS, medians};
use crate::runtimes::ROUND_TRIP;
use crate::table::{Goal, Table};

pub const CASES: &[Case] = &[
    ("editors/first-stop", first_stop),
    ("editors/step", step),
    ("editors/distant-step", distant_step),
    ("editors/pages", pages),
];

const SHAPES: &str = "tests/fixtures/shapes.cpp";
/// What takes milliseconds is measured more often.
const SHORT_RUNS: usize = 51;

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn first_stop(table: &mut Table) {
    needs!(docker(), conda("oneapi"));
    let mut row = |program: &str, target: Container, line: (String, usize)| {
        let mut over_dap = || {
            let (mut editor, time) = timed(|| {
                let mut editor = Editor::attached(target.name());
                editor.break_at(&line, json!({}));
                assert_eq!(editor.first_stop("breakpoint")["line"], line.1);
                editor
            });
            editor.disconnect();
            time
        };
        let location = format!("{}:{}", line.0, line.1);
        let mut over_mi = || {
            let mut command = gdbside(&["attach", "--mi", target.name()]);
            let (mut session, time) = timed(|| {
                let mut session = command.spawn();
                session.send(format!("-break-insert {location}\n-exec-continue\n")).expect("breakpoint-hit");
                session
            });
            session.finish().succeeds().stdout_has(&format!("line=\"{}\"", line.1));
            time
        };
        let mut command_line = || {
            let mut command = gdbside(&["attach", target.name(), "-b", &location]);
            let (mut session, time) = timed(|| {
                let mut session = command.spawn();
                session.expect("hit Breakpoint 1");
                session
            });
            session.finish().succeeds();
            time
        };
        let [over_dap, over_mi, theirs] = medians(RUNS, [&mut over_dap, &mut over_mi, &mut command_line]);
        for (interface, time) in [("dap", over_dap), ("--mi", over_mi)] {
            let case = format!("`{interface}`, to the first stop, {program}");
            table.compare(&case, time, ("`attach -b`", theirs), Goal::AtMostTimes(1.3));
        }
    };
    let in_tick = line_of("tests/fixtures/ticker.c", "printf(\"tick");
    row("C", start_ticker(&ticker_image(), &[]), in_tick);
    row("SYCL", start_sycl(), line_of("cli/demo/array-transform.cpp", "out[index] ="));
}

/// gdb on this machine, over MI, with its own copy of the program.
struct LocalGdb(Child, BufReader<ChildStdout>);

impl LocalGdb {
    fn start(program: &Program) -> Self {
        let mut command = Command::new("gdb");
        command.args(["-q", "-nx", "--interpreter=mi3", "--tty=/dev/null"]).arg(program.build());
        let mut gdb = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start gdb");
        let output = BufReader::new(gdb.stdout.take().expect("piped"));
        Self(gdb, output)
    }

    /// Returns the line that begins with `answer`.
    fn ask(&mut self, command: &str, answer: &str) -> String {
        self.0.stdin.as_ref().expect("piped").write_all(format!("{command}\n").as_bytes()).expect("write to gdb");
        let mut lines = (&mut self.1).lines().map(|line| line.expect("read from gdb"));
        let line = lines.find(|line| line.starts_with(answer) || line.starts_with("^error")).expect("an answer");
        assert!(line.starts_with(answer), "{command}: {line}");
        line
    }
}

impl Drop for LocalGdb {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

/// Times a line to `cat` in a container and back, which no step through that engine can beat.
fn bare_round_trip(engine: &Engine) -> impl FnMut() -> Duration + use<> {
    let image = Image::with_shell().build();
    let mut cat = Running::spawn(&mut engine.command(&["run", "--rm", "-i", "--log-driver=none", image.name(), "cat"]));
    move || timed(|| _ = cat.send("line\n").expect("line\n")).1
}

/// Each side steps, and then reads 20 frames and the locals with their values. The adapter is also asked for the threads.
fn step(table: &mut Table) {
    step_through(table, &Engine::default(), "`dap`", Goal::AtMostTimes(1.5));
}

fn distant_step(table: &mut Table) {
    step_through(table, &distant_engine(ROUND_TRIP), "50 ms away: `dap`", Goal::None);
}

fn step_through(table: &mut Table, engine: &Engine, name: &str, goal: Goal) {
    needs!(docker());
    let target = Container::start(&shapes_image(), &[], &[]).ready("round 1:");
    let mut round_trip = bare_round_trip(engine);
    let mut row = |case: &str, line: (String, usize), local: &str| {
        let (case, mut editor) = (&format!("{name}, {case}"), Editor::start_with(gdbside(&["dap"]).engine(engine)));
        editor.begin("attach", json!({"target": target.name()}));
        editor.break_at(&line, json!({}));
        let thread = editor.first_stop("breakpoint")["threadId"].take();
        let mut ours = || {
            let (locals, time) = timed(|| {
                let frame = editor.run_to("next", &thread, "step");
                editor.ask("threads", json!({}));
                editor.locals(&frame)
            });
            named(&locals, local);
            editor.run_to("continue", &thread, "breakpoint");
            editor.ask("threads", json!({}));
            time
        };

        let mut gdb = LocalGdb::start(&Program::fixture("shapes.cpp"));
        gdb.ask("-enable-pretty-printing", "^done");
        gdb.ask(&format!("-break-insert shapes.cpp:{}", line.1), "^done");
        gdb.ask("-exec-run", "*stopped");
        let mut theirs = || {
            let (locals, time) = timed(|| {
                gdb.ask("-exec-next", "*stopped");
                gdb.ask("-stack-list-frames 0 19", "^done");
                gdb.ask("-stack-list-variables --all-values", "^done")
            });
            assert!(locals.contains(&format!("name=\"{local}\"")), "{locals}");
            gdb.ask("-exec-continue", "*stopped");
            time
        };
        let [ours, theirs, trip] = medians(SHORT_RUNS, [&mut ours, &mut theirs, &mut round_trip]);
        table.compare(case, ours, ("local gdb, MI", theirs), goal);
        table.compare(case, ours, ("local gdb, and the engine's bare round trip", theirs + trip), Goal::None);
        editor.disconnect();
    };
    row("a step with locals: one `int`", line_of(SHAPES, "return 2 * number"), "number");
    row("a step with locals: eight, with containers", line_of(SHAPES, "int doubled"), "stock");
}

fn pages(table: &mut Table) {
    needs!(docker());
    let target = Container::start(&shapes_image(), &[], &[]).ready("round 1:");
    let mut editor = Editor::attached(target.name());
    editor.break_at(&line_of(SHAPES, "total +="), json!({}));
    let thread = editor.first_stop("breakpoint")["threadId"].take();
    let editor = std::cell::RefCell::new(editor);

    // Each turn has a stop of its own, so that gdb has nothing at hand.
    let stop_at = |depth: &str| -> (Value, Duration) {
        let mut editor = editor.borrow_mut();
        loop {
            editor.ask("continue", json!({"threadId": thread}));
            editor.event("stopped");
            let (mut stack, time) = timed(|| editor.ask("stackTrace", json!({"threadId": thread, "levels": 20})));
            if editor.evaluate(&stack["stackFrames"][0], "watch", "depth")["result"] == depth {
                return (stack["stackFrames"][0].take(), time);
            }
        }
    };
    let [deep, shallow] = medians(SHORT_RUNS, [&mut || stop_at("10000").1, &mut || stop_at("20").1]);
    table.compare("`dap`, the first page of 10,000 frames", deep, ("of 20", shallow), Goal::AtMostTimes(1.5));

    let last_page = |array: &str, length: usize| {
        let (frame, mut editor) = (stop_at("20").0, editor.borrow_mut());
        let (page, time) = timed(|| {
            let array = editor.evaluate(&frame, "watch", array);
            editor.page(&array, length - 100, 100)
        });
        assert_eq!(page[99]["value"], (length - 1).to_string());
        time
    };
    let (mut array, mut vector) = (|| last_page("million", 1_000_000), || last_page("many", 1_000_000));
    let [array, vector, small] = medians(SHORT_RUNS, [&mut array, &mut vector, &mut || last_page("small", 100)]);
    for (kind, time) in [("an array", array), ("a `std::vector`", vector)] {
        let case = format!("`dap`, the last page of {kind} of a million");
        table.compare(&case, time, ("an array of 100", small), Goal::AtMostTimes(1.5));
    }
}
