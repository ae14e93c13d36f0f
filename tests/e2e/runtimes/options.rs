//! The options of `docker run` mean what they do for Docker's own client.

use gdbside_tests::fixtures::ticker_image;
use gdbside_tests::{Container, Engine, gdbside, needs, run};
use serde_json::Value;

/// Without what is absent, empty or false, which the two clients spell differently.
fn essence(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, essence(value)));
            Value::Object(
                fields.filter(|(_, value)| !matches!(&*value.to_string(), "null" | "[]" | "false" | "\"\"")).collect(),
            )
        }
        Value::Array(items) => {
            let mut items: Vec<_> =
                items.into_iter().map(essence).filter(|item| item["Target"] != "/.gdbside").collect();
            items.sort_by_key(Value::to_string);
            Value::Array(items)
        }
        other => other,
    }
}

#[test]
fn the_container_is_the_one_that_docker_would_create() {
    needs!(docker());
    let (engine, image, folder) = (Engine::default(), ticker_image(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("vars"), "\u{feff}# note\r\nQUOTED=\"a b\" \r\n  INHERITED\r\nUNSET\r\n")
        .unwrap();
    let line = format!(
        "-e A=1=2 -e INHERITED2 --env-file vars -v ./:/here:ro -v /anonymous -p 127.0.0.1::80-81/udp -w /tmp -u 5:6 \
         --mount type=tmpfs,dst=/scratch,tmpfs-size=1.5m,tmpfs-mode=1770 --mount type=bind,src={},target=/there,readonly \
         --network bridge --device /dev/null:/dev/nothing:r --device /dev/zero --group-add 7 --shm-size 3M --ipc private \
         --ulimit core=0 --ulimit nofile=100:200 --read-only --cap-add NET_ADMIN --entrypoint /app/ticker",
        folder.path().display()
    );
    let words: Vec<_> = line.split(' ').chain([image.name(), "0"]).collect();
    let variables = [("INHERITED", "one"), ("INHERITED2", "two")];
    let (theirs, ours) = (Container::reserve(&engine), Container::reserve(&engine));
    run(engine.command(&["create", "--name", theirs.name()]).args(&words).current_dir(&folder).envs(variables))
        .succeeds();
    let mut command = gdbside(&["run", "--name", ours.name()]).args(&words).current_dir(&folder);
    command.command().envs(variables);
    let mut session = command.spawn();
    session.expect("main (");

    let host = [
        "Binds",
        "Mounts",
        "PortBindings",
        "NetworkMode",
        "Devices",
        "GroupAdd",
        "ShmSize",
        "IpcMode",
        "Ulimits",
        "ReadonlyRootfs",
        "CapAdd",
        "Privileged",
    ];
    let own = ["Env", "User", "WorkingDir", "Volumes", "ExposedPorts", "Cmd"];
    for field in
        host.map(|name| format!("HostConfig.{name}")).into_iter().chain(own.map(|name| format!("Config.{name}")))
    {
        let read = |container: &Container| {
            essence(
                serde_json::from_str(&container.inspect(&format!("{{{{json .{field}}}}}")).replace("CAP_", ""))
                    .unwrap(),
            )
        };
        assert_eq!(read(&ours), read(&theirs), "{field}");
    }
}
