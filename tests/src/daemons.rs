//! Servers that a test starts for itself: engines, a registry, and other ways in to the default engine.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Engine, run, wait_until};

/// It is stopped on drop, and its folder removed.
pub struct Daemon {
    child: Child,
    folder: TempDir,
    pub port: u16,
}

impl Daemon {
    /// Runs a shell script that ends in `exec`, in a new folder and with a free port in `$PORT`.
    fn start(wrapper: &[&str], script: &str) -> Self {
        // Engines keep images here, which /tmp may be too small for.
        let folder = tempfile::tempdir_in("/var/tmp").expect("create a folder");
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("open the folder");
        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr()).expect("find a port").port();
        let log = File::create(folder.path().join("log")).expect("create a log");
        let mut command = Command::new("env");
        command.args(wrapper).args(["sh", "-ec", script]).current_dir(&folder).env("PORT", port.to_string());
        let child = command.stdin(Stdio::null()).stdout(log.try_clone().expect("share the log")).stderr(log).spawn();
        Self { child: child.expect("start a shell"), folder, port }
    }

    #[track_caller]
    fn ready(mut self, is_ready: impl Fn(&Self) -> bool) -> Self {
        wait_until("a server to start", || self.child.try_wait().expect("poll it").is_some() || is_ready(&self));
        assert!(is_ready(&self), "a server ended:\n{}", fs::read_to_string(self.file("log")).unwrap_or_default());
        self
    }

    fn listens(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok()
    }

    fn answers(&self) -> bool {
        run(&mut self.engine().command(&["ps"])).status.success()
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For a daemon that is an engine.
    pub fn engine(&self) -> Engine {
        Engine::at(format!("unix://{}", self.file("engine.sock").display()))
    }

    /// A second Docker, which remaps users. It has a network and a /run of its own, so the first never notices it.
    pub fn remapping_docker() -> Self {
        let script = r#"
            mount -t tmpfs tmpfs /run
            mkdir etc work && mount -t overlay -o "lowerdir=/etc,upperdir=$PWD/etc,workdir=$PWD/work" overlay /etc
            echo nobody:200000:65536 | tee /etc/subuid >/etc/subgid
            echo nobody:x:65533: >>/etc/group
            echo {} >settings.json
            exec dockerd --config-file settings.json --host "unix://$PWD/engine.sock" --data-root "$PWD/data" \
                --storage-driver vfs --bridge none --iptables=false --userns-remap nobody:nobody"#;
        Self::start(&["unshare", "--mount", "--net"], script).ready(Self::answers)
    }

    /// Podman's service, as root or, with `rootless`, as `nobody` with a range of further users.
    pub fn podman(rootless: bool) -> Self {
        let become_nobody = r#"
            echo nobody:200000:65536 >ranges; mount --bind ranges /etc/subuid; mount --bind ranges /etc/subgid
            chown -R nobody .; set -- setpriv --reuid nobody --regid nogroup --clear-groups"#;
        let script = format!(
            r#"
            mkdir run home
            printf '[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\nlock_type = "file"\ntmp_dir = "%s/run/libpod"\nexit_command_delay = 5\n' "$PWD" >containers.conf
            printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/data"\nrunroot = "%s/run/storage"\n' "$PWD" "$PWD" >storage.conf
            {}
            export HOME=$PWD/home XDG_RUNTIME_DIR=$PWD/run CONTAINERS_CONF=$PWD/containers.conf CONTAINERS_STORAGE_CONF=$PWD/storage.conf
            "$@" podman system service --time 0 "unix://$PWD/engine.sock" &
            trap 'kill $!; wait $! || true; [ ! -e run/libpod/pause.pid ] || kill $(cat run/libpod/pause.pid)' TERM
            wait $!"#,
            if rootless { become_nobody } else { "" }
        );
        Self::start(&["unshare", "--mount"], &script).ready(Self::answers)
    }

    /// The default engine behind TLS, for clients that have the files in `client/`.
    pub fn tls_front() -> Self {
        let script = r#"
            mkdir client
            make() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "$@"; }
            make -subj /CN=authority -keyout ca.key -out client/ca.pem
            for side in . client; do
                make -subj /CN=localhost -keyout $side/key.pem -out $side/cert.pem -CA client/ca.pem -CAkey ca.key \
                    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
            done
            # socat fails when a client resumes a session.
            printf 'openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nOptions=-SessionTicket\n' >openssl.cnf
            export OPENSSL_CONF=$PWD/openssl.cnf
            exec socat -t 30 "OPENSSL-LISTEN:$PORT,bind=127.0.0.1,fork,cert=cert.pem,key=key.pem,cafile=client/ca.pem" \
                UNIX-CONNECT:/var/run/docker.sock"#;
        Self::start(&[], script).ready(Self::listens)
    }

    /// An SSH server on this machine. The `ssh` in `bin/` knows it as `engine`.
    pub fn ssh() -> Self {
        let script = r#"
            for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            echo "engine $(cat host.pub)" >known
            printf 'Hostname 127.0.0.1\nPort %s\nHostKeyAlias %s\nIdentityFile %s/user\nUserKnownHostsFile %s/known\n' "$PORT" engine "$PWD" "$PWD" >settings
            mkdir bin; printf '#!/bin/sh\nexec %s -F %s/settings "$@"\n' "$(command -v ssh)" "$PWD" >bin/ssh; chmod +x bin/ssh
            mkdir -p /run/sshd
            exec /usr/sbin/sshd -De -f /dev/null -h "$PWD/host" -o "ListenAddress=127.0.0.1:$PORT" -o PidFile=none \
                -o StrictModes=no -o "AuthorizedKeysFile=$PWD/user.pub" -o PasswordAuthentication=no \
                -o KbdInteractiveAuthentication=no -o UsePAM=yes -o "SetEnv=PATH=$PATH""#;
        Self::start(&[], script).ready(Self::listens)
    }

    /// A registry that lets in `ada`, with the password `secret`.
    pub fn registry() -> Self {
        let script = r#"
            htpasswd -Bbc users ada secret
            printf 'version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}}\nhttp: {addr: "127.0.0.1:%s"}\n' "$PWD" "$PORT" >settings
            printf 'auth: {htpasswd: {realm: test, path: %s/users}}\n' "$PWD" >>settings
            exec docker-registry serve settings"#;
        Self::start(&[], script).ready(Self::listens)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}
