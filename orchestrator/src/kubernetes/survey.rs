//! Looks into the target's container once, to learn whether its image can carry the agent and who its user is.

use debug_core::Result;
use serde_json::Value;

use super::carrier::Tools;
use super::container::Container;
use super::pod::Pod;

/// Prints the user and group of the process whose folder is `$process`, with the shell's own commands.
const PRINT_USER: &str =
    "while read -r key id rest; do case $key in [UG]id:) echo $key$id; esac; done <$process/status";

#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    pub tools: Option<Tools>,
    pub user: Option<User>,
    /// Whether the node is known to let a user trace their own processes.
    pub lacks_yama: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct User {
    pub uid: u64,
    pub gid: u64,
}

pub async fn survey(target: &Container) -> Result<Survey> {
    let run = async |command: &[&str]| {
        let Ok(remote) = target.cluster.exec(&target.pod, &target.container, command).await? else { return Ok(None) };
        Ok(Some(remote.finish().await).filter(|outcome| outcome.succeeded))
    };
    let script = format!(
        "for tool in sleep mkdir tar cat dd chmod rm; do command -v $tool >/dev/null && echo $tool; done; \
         yama=/proc/sys/kernel/yama/ptrace_scope scope=0; [ ! -e $yama ] || read -r scope <$yama; echo yama:$scope; \
         process=/proc/$$; {PRINT_USER}"
    );
    Ok(match run(&["sh", "-c", &script]).await? {
        Some(outcome) => read(&outcome.stdout),
        None => Survey { tools: run(&["tar", "--help"]).await?.map(|_| Tools::Tar), ..Survey::default() },
    })
}

/// A script that leaves the user of a container's first process as its termination message.
pub fn scout_script(container_id: &str) -> String {
    let id: String = container_id.chars().filter(char::is_ascii_alphanumeric).collect();
    format!(
        "for process in /proc/1 /proc/[0-9]*; do while read -r line; do case $line in *{id}*) \
         {PRINT_USER} >/dev/termination-log; exit; esac; done <$process/cgroup; done"
    )
}

pub fn read(answer: &str) -> Survey {
    let has = |words: &[&str]| words.iter().all(|&word| answer.lines().any(|line| line == word));
    let number = |key: &str| answer.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    let choices = [
        (Tools::ShellAndTar, &["sleep", "mkdir", "tar"][..]),
        (Tools::Shell, &["sleep", "mkdir", "cat", "dd", "chmod", "rm"]),
        (Tools::Tar, &["tar"]),
    ];
    Survey {
        tools: choices.into_iter().find(|(_, needed)| has(needed)).map(|(tools, _)| tools),
        user: number("Uid:").zip(number("Gid:")).map(|(uid, gid)| User { uid, gid }),
        lacks_yama: has(&["yama:0"]),
    }
}

/// The user, where the pod itself says. With `runAsUser` alone, the group comes from the image.
pub fn declared_user(pod: &Pod, container: &str) -> Option<User> {
    let user = |uid: &Value, gid: &Value| Some(User { uid: uid.as_u64()?, gid: gid.as_u64()? });
    let reported = &pod.status(container)["user"]["linux"];
    user(&reported["uid"], &reported["gid"])
        .or_else(|| user(pod.security(container, "runAsUser"), pod.security(container, "runAsGroup")))
}
