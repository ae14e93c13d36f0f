//! Words a fix as something to paste: a flag, a Compose key, a pod's field or a shell command.

use debug_core::protocol::Fix;
use orchestrator::Target;

/// How the target is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Docker,
    Compose,
    Kubernetes,
    Shell,
}

impl Dialect {
    pub fn of(target: &Target) -> Self {
        match target {
            Target::Container(_) => Self::Docker,
            Target::Compose(_) => Self::Compose,
            Target::Pods(_) => Self::Kubernetes,
            Target::Process(_) => Self::Shell,
        }
    }

    pub fn word(self, fix: &Fix) -> String {
        // The paths in a fix come from the target, and the user will paste them into a shell.
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let text = |word: &str| serde_json::Value::from(word).to_string();
        let [docker, compose, kubernetes, shell] = match fix {
            Fix::Advice(advice) => return advice.clone(),
            Fix::TurnOnSwitch(path) => {
                let when = "on the GPU's machine, while no one uses the GPU, since this resets it";
                return format!("echo 1 | sudo tee {}    # {when}", quoted(path));
            }
            Fix::AddDevice(node) => [
                format!("--device {}", quoted(node)),
                format!("devices: [{}]", text(node)),
                "resources: {limits: {gpu.intel.com/i915: 1}}    # or gpu.intel.com/xe".into(),
                format!("{} within its reach", quoted(node)),
            ],
            Fix::AddNvidiaGpus => [
                "--gpus all".into(),
                "deploy: {resources: {reservations: {devices: [{driver: nvidia, capabilities: [gpu]}]}}}".into(),
                "resources: {limits: {nvidia.com/gpu: 1}}".into(),
                "a GPU (`apptainer --nv`, `srun --gpus 1`)".into(),
            ],
            Fix::AddGroup(group) => [
                format!("--group-add {group}"),
                format!("group_add: [\"{group}\"]"),
                format!("securityContext: {{supplementalGroups: [{group}]}}"),
                format!("that group: `sudo usermod -aG {group} $USER`, and a new login"),
            ],
            Fix::KeepHostGroups => [
                "--group-add keep-groups    # in rootless Podman; in Docker, --userns host".into(),
                "group_add: [keep-groups]    # in rootless Podman; in Docker, userns_mode: host".into(),
                "hostUsers: true".into(),
                "its user's groups kept in its user namespace".into(),
            ],
            Fix::AddPtraceCapability => [
                "--cap-add SYS_PTRACE".into(),
                "cap_add: [SYS_PTRACE]".into(),
                "securityContext: {capabilities: {add: [SYS_PTRACE]}}".into(),
                "CCL_ZE_IPC_EXCHANGE=sockets".into(),
            ],
            Fix::SetVariable { name, value } => [
                format!("-e {}={}", quoted(name), quoted(value)),
                format!("environment: {{{name}: {}}}", text(value)),
                format!("env: [{{name: {name}, value: {}}}]", text(value)),
                format!("{}={}", quoted(name), quoted(value)),
            ],
            Fix::MountFromHost(folder) => [
                format!("-v {}", quoted(&format!("{folder}:{folder}:ro"))),
                format!("volumes: [{}]", text(&format!("{folder}:{folder}:ro"))),
                format!("a hostPath volume of {0}, mounted at {0}", text(folder)),
                format!("{} within its reach", quoted(folder)),
            ],
            Fix::MakeWritable(folder) => [
                format!("--tmpfs {}", quoted(&format!("{folder}:exec,mode=1777"))),
                format!("tmpfs: [{}]", text(&format!("{folder}:exec,mode=1777"))),
                format!("an emptyDir volume, mounted at {}", text(folder)),
                format!("a writable {}", quoted(folder)),
            ],
        };
        match self {
            Self::Docker => format!("start the container with {docker}"),
            Self::Compose => format!("give the service {compose}"),
            Self::Kubernetes => format!("give the pod {kubernetes}"),
            Self::Shell => format!("start the program with {shell}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_worded_for_whatever_starts_the_target() {
        let word = |dialect: Dialect| dialect.word(&Fix::AddGroup(105));
        assert_eq!(word(Dialect::Docker), "start the container with --group-add 105");
        assert_eq!(word(Dialect::Compose), "give the service group_add: [\"105\"]");
        assert_eq!(word(Dialect::Kubernetes), "give the pod securityContext: {supplementalGroups: [105]}");
    }

    #[test]
    fn a_folder_that_the_target_named_stays_one_word() {
        let fix = Dialect::Docker.word(&Fix::MakeWritable("/tmp/a b;c".into()));
        assert_eq!(shlex::split(&fix).unwrap().last().unwrap(), "/tmp/a b;c:exec,mode=1777");
    }
}
