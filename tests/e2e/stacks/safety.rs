//! A snapshot leaves the target as it found it.

use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use gdbside_tests::{Running, needs, process, run, wait_until};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;

use super::findings::waits;
use super::support::{Job, Stacks, fixture, text};

/// `GDBSIDE_SNAPSHOTS=1000` makes it a soak test.
fn take_many(job: &Job) {
    for _ in 0..std::env::var("GDBSIDE_SNAPSHOTS").map_or(25, |count| count.parse().expect("a number")) {
        job.stacks().run().succeeds();
    }
}

fn fragile(command: impl FnOnce(&mut Command) -> &mut Command) -> Job {
    let mut job = Job::spawn(command(&mut Command::new(fixture("fragile.c").build())));
    job.running.expect("alive");
    job
}

#[track_caller]
fn assert_runs_on(job: &Job) {
    process::assert_released(job.pid());
    let before = job.running.stdout().len();
    wait_until("another line", || job.running.stdout().len() > before + 12 || !process::is_alive(job.pid()));
    assert!(process::is_alive(job.pid()), "{}", job.running.stderr());
}

#[test]
fn a_loop_that_exits_when_epoll_wait_fails_runs_on() {
    let job = fragile(|command| command);
    take_many(&job);
    assert_runs_on(&job);
}

#[test]
fn a_write_that_is_under_way_is_not_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    nix::unistd::mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    let mut job = fragile(|command| command.arg(&fifo));
    let mut reader = File::open(&fifo).unwrap();
    // Once a byte has come, the call has begun, and a stop would end it.
    reader.read_exact(&mut [0]).unwrap();
    wait_until("the pipe to fill", || {
        let mut tasks =
            procfs::process::Process::new(job.pid()).unwrap().tasks().unwrap().flat_map(|task| task?.stat());
        tasks.any(|task| task.comm == "writer" && task.state == 'S')
    });

    Stacks::finding(job.stacks(), "pipe", &["room in pipe"]).has_frames(&["write_block", "named_thread"]);

    std::thread::spawn(move || std::io::copy(&mut reader, &mut std::io::sink()));
    job.running.expect("wrote all");
}

#[test]
fn the_run_state_is_left_as_found_while_threads_and_signals_come_and_go() {
    let job = fragile(|command| command.env("TOLERATE_STOPS", "1"));
    let all_stopped = || {
        let tasks = procfs::process::Process::new(job.pid()).unwrap().tasks().unwrap();
        tasks.flat_map(|task| task?.stat()).all(|task| task.state == 'T')
    };
    std::thread::scope(|scope| {
        let looking = scope.spawn(|| take_many(&job));
        while !looking.is_finished() {
            job.running.signal(Signal::SIGSTOP);
            wait_until("every thread to stop", all_stopped);
            job.running.signal(Signal::SIGCONT);
            assert_runs_on(&job);
        }
    });

    job.running.signal(Signal::SIGSTOP);
    wait_until("every thread to stop", all_stopped);
    let log = job.running.stdout();
    Stacks::finding(job.stacks(), "stopped", &["stopped by a signal"]).has_frames(&["wait_for_ever", "named_thread"]);
    wait_until("every thread to be stopped still", all_stopped);
    assert!(job.running.stdout().len() <= log.len() + "alive\n".len());
    job.running.signal(Signal::SIGCONT);
    assert_runs_on(&job);
}

#[test]
fn a_thread_in_uninterruptible_sleep_holds_up_nothing() {
    let job = waits("vfork");
    let stacks = Stacks::when(job.stacks(), |it| it.kinds() == ["uninterruptible"] && it.reaches(&["wait_for_flag"]));
    assert_eq!(stacks.names("uninterruptible", "threads"), ["starter"]);
    stacks.has_frames(&["start_child", "named_thread"]).outcome.stdout_has("in the kernel's `");
    process::assert_released(job.pid());
}

#[test]
fn under_another_tracer_sleeping_threads_are_read_and_the_tracer_is_named() {
    needs!(program("strace"));
    let job = waits("spin");
    Stacks::when(job.stacks(), |stacks| stacks.reaches(&["wait_for_flag"]));
    let mut strace = Running::spawn(Command::new("strace").args(["-f", "-p", &job.pid().to_string()]));
    strace.expect_stderr("attached");

    let stacks =
        Stacks::when(job.stacks(), |it| it.thread("spinner")["state"] == "running" && it.reaches(&["rest", "main"]));
    let remark = text(&stacks.thread("spinner")["remark"]);
    assert_eq!(remark, format!("not stopped, since `strace` (pid {}) is tracing it", strace.pid()));
    assert_eq!(process::tracer(job.pid()), Some(strace.pid()));
}

fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr()).unwrap().port()
}

/// Checks that the idle server gets no finding, and then runs `load` again and again for as long as snapshots take.
fn assert_unharmed(server: &Job, port: u16, processes: usize, load: impl Fn()) {
    wait_until("the server to listen", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    let is_idle =
        |it: &Stacks| it.processes().len() == processes && it.threads().all(|thread| thread["wait"].is_object());
    let idle = Stacks::when(server.stacks().args(["--samples", "2"]), is_idle);
    idle.outcome.check(idle.kinds().is_empty(), "no finding");
    std::thread::scope(|scope| {
        let looking = scope.spawn(|| take_many(server));
        while !looking.is_finished() {
            load();
        }
    });
    process::assert_released(server.pid());
}

#[test]
fn redis_under_load_fails_no_request() {
    needs!(program("redis-server"), program("redis-benchmark"));
    let port = free_port();
    let address = port.to_string();
    let server =
        Job::spawn(Command::new("redis-server").args(["--bind", "127.0.0.1", "--port", &address, "--save", ""]));
    let sent = std::cell::Cell::new(0);
    assert_unharmed(&server, port, 1, || {
        run(Command::new("redis-benchmark").args(["-p", &address, "-q", "-n", "10000", "-c", "20", "incr", "count"]))
            .succeeds();
        sent.set(sent.get() + 10000);
    });
    let count = run(Command::new("redis-cli").args(["-p", &address, "get", "count"]));
    assert_eq!(count.stdout.trim(), sent.get().to_string());
}

#[test]
fn nginx_under_load_fails_no_request() {
    needs!(file("/usr/sbin/nginx"), program("ab"));
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let configuration = format!(
        "daemon off; worker_processes 3; pid nginx.pid; events {{}}
         http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; return 200 'fine'; }} }}",
        temporary.concat()
    );
    std::fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
    let server =
        Job::spawn(Command::new("/usr/sbin/nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()));
    assert_unharmed(&server, port, 4, || {
        let answers =
            run(Command::new("ab").args(["-q", "-k", "-n", "5000", "-c", "20", &format!("http://127.0.0.1:{port}/")]));
        answers
            .succeeds()
            .stdout_has("Complete requests:      5000")
            .stdout_has("Failed requests:        0")
            .never_says("Non-2xx");
    });
    assert_eq!(server.running.stderr(), "");
}
