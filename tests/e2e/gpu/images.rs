//! `image`, `--all-in-one`, and the debugger's other sources: a built image, and the target's own.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use gdbside_tests::fixtures::{debian_with_gdb, start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::gpu::{DEBUGGING_ON, I915, MadeUpMachine, offloader};
use gdbside_tests::{Container, Engine, Gdbside, Program, Running, docker, needs, repository, unique_name, wait_until};

use super::stand_in::StandIn;
use super::{ON_THE_GPU, gdbside, level_zero_image, start};

macro_rules! needs_stand_in {
    () => {
        needs!(
            docker(),
            root(),
            program("mmdebstrap"),
            program("gpg"),
            program("dpkg-scanpackages"),
            program("gdbserver")
        )
    };
}

/// An image's name, which goes with the test.
pub struct Removed(pub String);

impl Drop for Removed {
    fn drop(&mut self) {
        let _ = Engine::default().command(&["rmi", "--force", &self.0]).output();
    }
}

/// Someone whose built images no other test sees.
struct User {
    prefix: String,
    _image: Removed,
}

impl User {
    fn new(kind: &str) -> Self {
        let prefix = format!("localhost/{}", unique_name());
        Self { _image: Removed(format!("{prefix}-{kind}")), prefix }
    }

    fn who_built(kind: &str) -> Self {
        let user = Self::new(kind);
        let built = user.gdbside(&["image", "build", kind]).args(StandIn::start().options(kind)).run();
        built.succeeds().stderr_has("Building").stdout_has(&format!("{}-{kind}\n", user.prefix));
        user
    }

    fn gdbside(&self, arguments: &[&str]) -> Gdbside {
        gdbside(arguments).env("GDBSIDE_IMAGE_PREFIX", &self.prefix)
    }
}

#[test]
fn the_oneapi_image_is_built_listed_kept_and_chosen_for_an_intel_gpu() {
    needs_stand_in!();
    let user = User::who_built("oneapi");
    user.gdbside(&["image", "list"]).run().succeeds().stdout_has(&format!("{}-oneapi:latest", user.prefix));
    user.gdbside(&["clean", "--dry-run"]).run().succeeds().never_says(&user.prefix);

    let machine = MadeUpMachine::arc(I915, "1");
    let target = start(&level_zero_image(), &machine, &DEBUGGING_ON, &["-"]);
    user.gdbside(&["doctor", target.name()]).run().succeeds().stdout_has("gdb-oneapi, from the image");
    let session = user.gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[]).run();
    session.succeeds().stderr_has(ON_THE_GPU).stdout_has("Breakpoint 1, tick");
}

#[test]
fn the_cuda_image_is_built_and_chosen_for_an_nvidia_gpu() {
    needs_stand_in!();
    let user = User::who_built("cuda");
    let machine = MadeUpMachine::empty().device("/dev/nvidiactl").device("/dev/nvidia0");
    let target = start(&offloader(&["libcuda.so.1", "libcudadebugger.so.1"]).build(), &machine, &[], &["/dev/nvidia0"]);
    let session = user.gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[]).run();
    session.succeeds().stderr_has("with cuda-gdb").stdout_has("Breakpoint 1, tick");
}

#[test]
fn the_all_in_one_image_debugs_a_program_among_the_sources_with_no_sidecar() {
    needs_stand_in!();
    let user = User::who_built("all-in-one");
    let sources = tempfile::Builder::new().prefix("a \"folder\", ").tempdir().unwrap();
    std::fs::copy(ticker().build(), sources.path().join("ticker")).unwrap();
    std::fs::copy(repository().join("tests/fixtures/ticker.c"), sources.path().join("ticker.c")).unwrap();
    let container = Container::reserve(&Engine::default());

    let session = user.gdbside(&["run", "--all-in-one", "--name", container.name(), "-b", "tick", "--source", "."]);
    let image = format!("{}-all-in-one", user.prefix);
    let mut session = session.current_dir(&sources).args([&image, "./ticker"]).spawn();
    session.expect("Breakpoint 1, tick").expect("printf(").send("info proc exe\n").expect("/sources/ticker");
    assert_eq!(container.sidecars(), [""; 0]);
    session.send("quit\n").wait().succeeds();
    container.assert_removed();
}

#[test]
fn the_gdb_image_is_built_and_serves_a_machine_with_no_gdb() {
    needs_stand_in!();
    let user = User::who_built("gdb");
    let target = start_ticker(&ticker_image(), &[]);
    let session = user.gdbside(&["attach", target.name(), "-b", "tick"]).env("PATH", "/nonexistent").batch(&[]).run();
    session.succeeds().stdout_has("Breakpoint 1, tick").never_says("Building");
}

#[test]
fn a_machine_with_no_gdb_builds_an_image_on_first_use() {
    needs!(docker(), program("mmdebstrap"));
    // A double for apt-get, since the build has no network and this base has gdb already.
    let base = debian_with_gdb().text("/usr/bin/apt-get", "#!/bin/sh\n").build();
    let (user, target) = (User::new("gdb"), start_ticker(&ticker_image(), &[]));
    let session = user.gdbside(&["attach", target.name(), "-b", "tick"]).env("GDBSIDE_BASE_IMAGE", base.name());
    let session = session.env("PATH", "/nonexistent").batch(&[]).run();
    session.succeeds().stderr_has("this machine has no gdb").stdout_has("Breakpoint 1, tick");
}

#[test]
fn the_targets_own_debugger_is_used_from_where_intel_installs_it() {
    needs!(docker(), root(), program("mmdebstrap"));
    let folder = "/opt/intel/oneapi/debugger/2025.0/opt/debugger/bin";
    let image = with_ticker(debian_with_gdb(), &ticker()).symlink(format!("{folder}/gdb-oneapi"), "/usr/bin/gdb");
    let image = image.file(format!("{folder}/gdbserver-ze"), Program::fixture("gpu/gdbserver-ze-double.c").build());
    let machine = MadeUpMachine::arc(I915, "1");
    let options = machine.options();
    let target = start_ticker(&image.build(), &[&DEBUGGING_ON[..], &[&options[0], &options[1]]].concat());

    let which = "python print(open('/proc/self/cmdline').read().split('\\0')[0])";
    let session = gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[which, "shell echo $0"]).run();
    session.succeeds().stderr_has(ON_THE_GPU).stdout_has_in_order(&["Breakpoint 1, tick", folder, "sh"]);
    target.assert_runs_on();
}

#[test]
fn this_machines_gdb_is_packed_with_no_network_pushed_and_used_after_a_pull() {
    needs!(docker(), program("docker-registry"));
    let (folder, user) = (tempfile::tempdir().unwrap(), User::new("gdb"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = "version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nstorage: {inmemory: {}}";
    std::fs::write(folder.path().join("registry.yml"), format!("{settings}\nhttp: {{addr: '{address}'}}")).unwrap();
    let _registry =
        Running::spawn(Command::new("docker-registry").args(["serve", "registry.yml"]).current_dir(&folder));
    user.gdbside(&["image", "build", "gdb", "--from-host"]).run().succeeds();

    user.gdbside(&["image", "push", "gdb"]).run().refuses("names no registry", "destination");
    let pushed = Removed(format!("{address}/team/gdb:1"));
    wait_until("the registry", || TcpStream::connect(address).is_ok());
    user.gdbside(&["image", "push", "gdb", &pushed.0]).run().succeeds().stderr_has("Pushing");
    docker(&["rmi", &pushed.0]);

    let target = start_ticker(&ticker_image(), &["--read-only", "-u", "1000"]);
    let session =
        gdbside(&["attach", target.name(), "--toolkit", &pushed.0, "-b", "tick"]).batch(&["p per_thread"]).run();
    session.succeeds().stderr_has("Pulling").stdout_has("= 100");
}

#[test]
fn mistakes_get_the_next_step() {
    needs!(docker());
    let dockerfile = std::fs::read_to_string(repository().join("images/oneapi.Dockerfile")).unwrap();
    assert_eq!(gdbside(&["image", "dockerfile", "oneapi"]).run().succeeds().stdout, dockerfile);
    gdbside(&["image", "build", "rocm"]).run().exits_with(2).stderr_has("all-in-one");
    gdbside(&["image", "build", "gdb", "--build-arg", "REPO=x"]).run().refuses("`REPO`", "BASE");
    gdbside(&["image", "push", "cuda", "127.0.0.1:1/x"]).run().refuses("no image", "image build cuda");

    let base = format!("BASE={}", ticker_image().name());
    gdbside(&["image", "build", "gdb", "--build-arg", &base]).run().refuses("apt-get: not found", "--from-host");
}
