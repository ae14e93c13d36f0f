//! Any engine, reached in any way that `docker` knows.

use std::path::Path;
use std::process::Command;

use gdbside_tests::fixtures::{assorted, start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::{Container, Daemon, Engine, Gdbside, Image, docker, gdbside, needs, run, unique_name};
use nix::sys::signal::Signal;

/// `docker`, with the settings in the home of `user`.
fn docker_as(user: &Gdbside, arguments: &[&str]) {
    run(Command::new("docker")
        .args(arguments)
        .env("DOCKER_CONFIG", user.home().join(".docker"))
        .env_remove("DOCKER_HOST"))
    .succeeds();
}

/// A session on `target` works, and one that is killed leaves it running.
#[track_caller]
fn assert_attaches(attach: Gdbside, target: &Container) {
    let mut session = attach.args([target.name(), "-b", "tick"]).spawn();
    session.expect("Breakpoint 1, tick (").send("p per_thread\n").expect("$1 = 100").signal(Signal::SIGKILL);
    target.assert_runs_on();
}

#[track_caller]
fn assert_runs(engine: &Engine) {
    let (image, container) = (assorted().build_on(engine), Container::reserve(engine));
    let mut command = gdbside(&["run", "--name", container.name(), "--network", "none", "-b", "greet"]).engine(engine);
    command = command.batch(&["continue"]).args([image.name(), "/app/greeter"]);
    let outcome = command.spawn().send("Ada\n").finish();
    outcome.succeeds().stdout_has_in_order(&["Breakpoint 1, greet (", "hello, Ada"]).stderr_has("goodbye");
    gdbside(&["run", "--name", container.name(), "--network", "none"])
        .engine(engine)
        .batch(&["continue"])
        .args([image.name(), "/app/ticker", "2", "7"])
        .run()
        .exits_with(7)
        .stdout_has("tick 2");
    container.assert_removed();
}

#[test]
fn the_current_context_is_used_with_its_tls_files_and_named_in_errors() {
    needs!(docker(), program("socat"), program("openssl"));
    let (front, target) = (Daemon::tls_front(), start_ticker(&ticker_image(), &[]));
    let (host, files) = (format!("tcp://127.0.0.1:{}", front.port), front.file("client").display().to_string());
    let in_context = || {
        let mut user = gdbside(&["attach"]);
        user.command().env_remove("DOCKER_HOST");
        let endpoint = format!("host={host},ca={files}/ca.pem,cert={files}/cert.pem,key={files}/key.pem");
        docker_as(&user, &["context", "create", "lab", "--docker", &endpoint]);
        docker_as(&user, &["context", "use", "lab"]);
        user
    };

    assert_attaches(in_context(), &target);
    in_context().args(["absent"]).run().refuses(&format!("{host} (chosen by the context `lab`)"), "docker ps");
    in_context().args(["absent", "--context", "other"]).run().refuses("context `other`", "docker context ls");
    let by_variables = || gdbside(&["attach", target.name(), "--batch"]).env("DOCKER_HOST", &host);
    by_variables().env("DOCKER_TLS_VERIFY", "1").env("DOCKER_CERT_PATH", &files).run().succeeds();
    by_variables()
        .run()
        .refuses(&format!("cannot reach the engine at {host} (chosen by DOCKER_HOST)"), "docker version");
}

#[test]
fn an_engine_is_reached_over_ssh_but_not_on_a_host_with_an_unknown_key() {
    needs!(docker(), root(), file("/usr/sbin/sshd"));
    let (server, target) = (Daemon::ssh(), start_ticker(&ticker_image(), &[]));
    let path = format!("{}:{}", server.file("bin").display(), std::env::var("PATH").unwrap());
    let attach = || gdbside(&["attach"]).env("DOCKER_HOST", "ssh://root@engine").env("PATH", &path);

    assert_attaches(attach(), &target);

    std::fs::write(server.file("known"), "").unwrap();
    attach().args([target.name()]).run().refuses("ssh://root@engine", "ssh ssh://root@engine docker version");
}

#[test]
fn a_missing_image_is_pulled_with_the_users_credentials() {
    needs!(docker(), program("docker-registry"), program("htpasswd"));
    let registry = Daemon::registry();
    let (host, unique) = (format!("127.0.0.1:{}", registry.port), unique_name());
    let name = format!("{host}/{unique}");
    let command = |options: &[&str]| gdbside(&["run", "--batch"]).args(options).args([&name]);
    let mut logged_in = command(&[]);
    docker_as(&logged_in, &["login", "--username", "ada", "--password", "secret", &host]);
    docker(&["tag", ticker_image().name(), &name]);
    docker_as(&logged_in, &["push", &name]);
    docker(&["rmi", &name]);

    command(&["--pull", "never"]).run().refuses("has no image", "--pull never");
    command(&[]).run().refuses("cannot pull the image", &format!("docker login {host}"));
    let outcome = logged_in.run();
    docker(&["rmi", &name]);
    outcome.succeeds().stderr_has("Pulling").stdout_has("main (");
}

#[test]
fn rootless_podman_debugs_like_docker() {
    needs!(root(), program("podman"), program("newuidmap"));
    let podman = Daemon::podman(true);
    let engine = podman.engine();
    let image = with_ticker(Image::with_shell(), &ticker()).build_on(&engine);
    let target = start_ticker(&image, &["--network", "none", "--user", "1000"]);
    assert_attaches(gdbside(&["attach"]).engine(&engine), &target);

    // Only Podman's own client can give a container a user namespace of its own.
    let nested = Container::reserve(&engine);
    let url = format!("unix://{}", podman.file("engine.sock").display());
    let arguments = [
        "--url",
        &url,
        "run",
        "--detach",
        "--network",
        "none",
        "--uidmap",
        "0:1:5000",
        "--name",
        nested.name(),
        image.name(),
    ];
    run(Command::new("podman").args(arguments)).succeeds();
    assert_attaches(gdbside(&["attach"]).engine(&engine), &nested.ready("tick 1\n"));

    assert_runs(&engine);
}

#[test]
fn on_podman_no_byte_is_lost_of_what_a_sidecar_sends_just_before_it_exits() {
    needs!(root(), program("podman"));
    let (podman, folder) = (Daemon::podman(false), tempfile::tempdir().unwrap());
    let engine = podman.engine();
    let target = start_ticker(&with_ticker(Image::with_shell(), &ticker()).build_on(&engine), &["--network", "none"]);
    let expected: Vec<u8> = (0..=255).cycle().take(50 << 20).collect();
    let rounds = std::env::var("GDBSIDE_PODMAN_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let write = "python open('sent', 'wb').write(bytes(range(256)) * (50 << 12))";
        gdbside(&["attach", target.name()]).engine(&engine).current_dir(&folder).batch(&[write]).run().succeeds();
        let received = std::fs::read_dir(&folder).unwrap().next().expect("a new folder").unwrap().path();
        assert!(std::fs::read(Path::new(&received).join("sent")).unwrap() == expected, "round {round} differs");
        std::fs::remove_dir_all(received).unwrap();
    }
    target.assert_runs_on();
}

#[test]
fn an_engine_that_remaps_users_is_debugged_and_then_cleaned_of_nothing_in_use() {
    needs!(root(), program("dockerd"));
    let daemon = Daemon::remapping_docker();
    let (engine, cache) = (daemon.engine(), tempfile::tempdir().unwrap());
    let command = |arguments: &[&str]| gdbside(arguments).engine(&engine).env("XDG_CACHE_HOME", cache.path());
    let image = with_ticker(Image::with_shell(), &ticker()).build_on(&engine);
    let target = start_ticker(&image, &["--network", "none", "--user", "1000"]);
    let volumes = || engine.docker(&["volume", "ls", "--quiet"]).lines().count();

    // The first use is cut off, and the next two race.
    let mut interrupted = command(&["attach", target.name()]).spawn();
    gdbside_tests::wait_until("packing to begin", || volumes() > 0);
    interrupted.signal(Signal::SIGKILL);
    interrupted.wait();
    let mut sessions = [(); 2].map(|()| command(&["stacks", target.name(), "--process", "none"]).spawn());
    sessions.iter_mut().for_each(|session| _ = session.finish().stderr_has("none").never_says("agent beside"));
    let mut live = command(&["attach", target.name(), "-b", "tick"]).spawn();
    live.expect("Breakpoint 1, ");
    gdbside_tests::wait_until("a seal and its files for each payload, and no more", || volumes() == 4);

    command(&["clean"]).run().succeeds().stderr_has("nothing to remove");
    live.send("p per_thread\n").expect("$1 = 100").finish().succeeds();
    target.assert_runs_on();

    let kept = Container::reserve(&engine);
    command(&["run", "--keep", "--name", kept.name(), "--network", "none", "--batch", image.name()]).run().succeeds();
    kept.assert_runs_on();
    command(&["clean", "--dry-run"])
        .run()
        .succeeds()
        .stdout_has("would remove volume gdbside-gdb-")
        .never_says("agent");
    assert_eq!(volumes(), 4);
    command(&["clean"]).run().succeeds().stdout_has("removed image localhost/gdbside-sidecar");
    kept.assert_runs_on();
    drop(kept);
    command(&["clean"]).run().succeeds().stdout_has("removed volume gdbside-agent-");
    assert_eq!(
        (volumes(), engine.docker(&["images", "--format", "{{.Repository}}:{{.Tag}}"])),
        (0, image.name().into())
    );
    command(&["attach", target.name(), "--batch"]).run().succeeds().stderr_has("Packing gdb");
}
