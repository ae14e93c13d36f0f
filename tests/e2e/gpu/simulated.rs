//! Intel's real gdb-oneapi and gdbserver-ze, over the real Level Zero loader and a simulated driver, on an image with
//! no shell. The kernel never executes: this shows the plumbing, and nothing about a real GPU.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gdbside_tests::cache::{self, Key};
use gdbside_tests::gpu::{DEBUGGING_ON, MadeUpMachine, NODE, XE_BACKPORT};
use gdbside_tests::{Container, Gdbside, Image, Outcome, Program, docker, keys, repository, run, unique_name};
use nix::sys::signal::Signal;

use super::{ON_THE_GPU, gdbside};

/// Names the folder that holds `gdb-oneapi` and `gdbserver-ze`.
const INTEL_GDB: &str = "GDBSIDE_TEST_INTEL_GDB";
const LOADER: &str = "/usr/lib/x86_64-linux-gnu/libze_loader.so.1";
const STOP: &str = "Thread 2.1 hit Breakpoint 1, with SIMD lanes [0-7], kernel ()";
const LANES: &[&str] = &["p $_workitem_global_id", "thread 2.1:3", "p $_workitem_global_id"];

macro_rules! needs_intels_debugger {
    () => {
        gdbside_tests::needs!(variable(INTEL_GDB).optional(), file("/usr/include/level_zero"), docker(), root())
    };
}

fn intel(arguments: &[&str]) -> Gdbside {
    let path = [INTEL_GDB, "PATH"].map(|name| std::env::var(name).unwrap()).join(":");
    gdbside(arguments).env("PATH", path)
}

fn image() -> Image {
    // x86 code at the address where the driver loads it, marked as an Intel GPU's (0xcd) in the ELF header.
    let flags = ["-fno-asynchronous-unwind-tables", "-fcf-protection=none", "-nostdlib", "-static"];
    let link = "-Wl,-N,-Ttext=0x8000,--entry=kernel,--build-id=none,--no-warn-rwx-segments";
    let kernel = Program::fixture("gpu/simulated/kernel.c").flags(&flags).flags(&[link]).build();
    let kernel = cache::entry("kernel.elf", Key::default().with_file(&kernel), |marked| {
        let mut bytes = fs::read(&kernel).unwrap();
        bytes[18] = 0xcd;
        fs::write(marked, bytes).unwrap();
    });
    let driver = Program::fixture("gpu/simulated/driver.c").shared_library("libze_intel_gpu.so.1");
    let driver = driver.flags(&[&format!("-Wa,-I{}", kernel.parent().unwrap().display())]).build();
    let image = Image::distroless().app(Program::fixture("gpu/simulated/program.c").build());
    image.file(LOADER, LOADER).file("/usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1", driver).build()
}

/// The render node is a plain file, which the program and the server both map.
struct Gpu(MadeUpMachine);

impl Gpu {
    fn new() -> Self {
        let machine = MadeUpMachine::empty().card(0, 1, Some((XE_BACKPORT, "1")));
        let node = File::create(machine.path("node")).unwrap();
        node.set_len(4096).and_then(|()| node.set_permissions(Permissions::from_mode(0o666))).unwrap();
        Self(machine)
    }

    fn options(&self) -> Vec<String> {
        let node = format!("--volume={}:{NODE}", self.0.path("node").display());
        [self.0.options(), vec![node, "--read-only".into(), "--user=1000:1000".into()]].concat()
    }

    fn start(&self, arguments: &[&str]) -> Container {
        let options = self.options();
        let options: Vec<&str> = options.iter().map(String::as_str).chain(DEBUGGING_ON).collect();
        Container::start(&image(), &options, &[&["/app/program"], arguments].concat())
    }
}

#[track_caller]
fn shows_lanes(outcome: &Outcome) {
    println!("{outcome}");
    outcome.succeeds().stderr_has(ON_THE_GPU);
    outcome.stdout_has_in_order(&[STOP, r#"__asm__(".skip 32");"#, "{<x>: 48, <y>: 0, <z>: 0}", "{<x>: 51, <y>: 0"]);
}

#[test]
fn attach_stops_in_a_kernel_whose_driver_already_runs() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    shows_lanes(&intel(&["attach", target.name(), "-b", "kernel.c:5"]).batch(LANES).run());
    target.assert_runs_on();
}

#[test]
fn attach_stops_in_a_kernel_whose_driver_starts_later() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&["wait"]).ready("waiting");
    let mut session = intel(&["attach", target.name(), "-b", "kernel.c:5"]).batch(LANES).spawn();
    session.expect("pending");
    docker(&["kill", "--signal", "ALRM", target.name()]);
    shows_lanes(session.finish().stderr_has("not opened yet"));
    target.assert_runs_on();
}

#[test]
fn run_stops_in_the_first_kernel() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let session = intel(&["run", "-b", "kernel.c:5"]).batch(LANES).args(gpu.options());
    shows_lanes(session.args([image().name(), "/app/program"]).run().never_says("round 1"));
}

#[test]
fn the_gpu_is_let_go_when_the_client_dies_stopped_or_running() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    for (input, output) in [("p 1\n", "$1 = 1"), ("ignore 1 1000000\ncontinue\n", "Continuing")] {
        let mut session = intel(&["attach", target.name(), "-b", "kernel.c:5"]).spawn();
        session.expect(STOP).send(input).expect(output).signal(Signal::SIGKILL);
        target.assert_runs_on();
    }
}

#[test]
fn at_a_terminal_a_kernel_is_stepped_and_the_program_interrupted() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    let mut terminal = intel(&["attach", target.name(), "-b", "kernel.c:4"]).terminal(50, 200);
    terminal.expect("with SIMD lanes [0-7]").expect("(gdb) ").type_line("next").expect(".skip 32").expect("(gdb) ");
    terminal.type_line("info devices").expect("Simulated GPU").expect("(gdb) ");
    terminal.type_line("delete 1").expect("(gdb) ").type_line("continue").expect("Continuing");
    let rounds = target.logs().lines().count();
    terminal.until("another round", || target.logs().lines().count() > rounds);
    terminal.press(keys::CTRL_C).expect("(gdb) ").type_line("detach inferiors 1").expect("(gdb) ");
    terminal.type_line("info connections").expect("No connections");
    terminal.type_line("quit").exits_with(0);
    target.assert_runs_on();
}

#[test]
fn lanes_are_reported_over_mi() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    let mut session = intel(&["attach", "--mi", target.name()]).spawn();
    session.send("1-break-insert -f kernel.c:5\n").expect("1^done").send("2-exec-continue\n");
    session.expect(r#"hit-lanes-mask="0xff""#).send("3-device-info\n").expect(r#"device-name="Simulated GPU""#);
    session.send("4-gdb-exit\n").wait().succeeds();
    target.assert_runs_on();
}

#[test]
fn an_image_from_this_machines_debugger_is_found_by_a_machine_without_one() {
    needs_intels_debugger!();
    let prefix = format!("localhost/{}", unique_name());
    let _image = super::images::Removed(format!("{prefix}-oneapi"));
    intel(&["image", "build", "oneapi", "--from-host"]).env("GDBSIDE_IMAGE_PREFIX", &prefix).run().succeeds();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    let session = gdbside(&["attach", target.name(), "-b", "kernel.c:5"]).env("GDBSIDE_IMAGE_PREFIX", &prefix);
    shows_lanes(&session.batch(LANES).run());
    target.assert_runs_on();
}

#[test]
fn serve_offers_the_gpu_to_the_users_own_gdb() {
    needs_intels_debugger!();
    let gpu = Gpu::new();
    let target = gpu.start(&[]).ready("round 1");
    let mut server = intel(&["serve", "--gpu", "--once", target.name()]).spawn();
    let command = format!("{} -nx -batch -ex 'b kernel.c:5' -ex continue", server.expect("\n").stdout().trim());
    let path = format!("{}:/usr/bin", std::env::var(INTEL_GDB).unwrap());
    let session = run(Command::new("/bin/sh").args(["-c", &command]).env("PATH", path).current_dir(repository()));
    session.stdout_has("with SIMD lanes [0-7], kernel ()");
    server.wait().succeeds();
    target.assert_runs_on();
}
