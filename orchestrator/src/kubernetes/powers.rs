//! The security contexts that a carrier can have, of which the cluster's policy picks one.

use serde_json::{Value, json};

use super::pod::{Pod, items};
use super::survey::User;
use crate::agent::CAPABILITIES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Powers {
    Privileged,
    /// Root with `SYS_PTRACE`, as beside a Docker container. It works on any node.
    Tracer,
    /// Root without it, which `baseline` allows. The agent becomes the target's user, and may still chroot.
    Root,
    /// The target's own user and nothing more, which `restricted` allows. No capability would reach a non-root process.
    SameUser,
}

impl Powers {
    /// What to try, in order.
    pub fn choices(pod: &Pod, container: &str, privileged: bool, lacks_yama: bool) -> &'static [Self] {
        const ALL: &[Powers] = &[Powers::Privileged, Powers::Tracer, Powers::Root, Powers::SameUser];
        match () {
            () if privileged => &ALL[..1],
            () if *pod.security(container, "privileged") == true => ALL,
            () if *pod.security(container, "runAsNonRoot") == true && lacks_yama => &ALL[3..],
            () => &ALL[1..],
        }
    }

    pub fn of(carrier: &Value) -> Self {
        let context = &carrier["securityContext"];
        let adds = |name: &str| items(&context["capabilities"]["add"]).any(|added| added == name);
        match () {
            () if context["privileged"] == true => Self::Privileged,
            () if adds("SYS_PTRACE") => Self::Tracer,
            () if adds("SYS_CHROOT") => Self::Root,
            () => Self::SameUser,
        }
    }

    /// With no `user`, a carrier of the target's image gets the target's by the same rules.
    pub fn context(self, pod: &Pod, container: &str, user: Option<User>) -> Value {
        let theirs = |key| pod.security(container, key).clone();
        let mut context = json!({
            "runAsUser": 0,
            "runAsGroup": 0,
            "runAsNonRoot": false,
            "allowPrivilegeEscalation": false,
            // A profile that was made for the target would forbid ptrace.
            "seccompProfile": {"type": "RuntimeDefault"},
            "seLinuxOptions": theirs("seLinuxOptions"),
            "appArmorProfile": theirs("appArmorProfile"),
            "capabilities": {"drop": ["ALL"]},
        });
        match self {
            Self::Privileged => {
                context = json!({"runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": false, "privileged": true})
            }
            Self::Tracer => context["capabilities"]["add"] = json!(CAPABILITIES),
            Self::Root => {
                // Without SYS_PTRACE, a tracer must hold every capability that the target does.
                let theirs = theirs("capabilities");
                let ours = CAPABILITIES.into_iter().filter(|&name| name != "SYS_PTRACE").map(Value::from);
                let added: Vec<_> = items(&theirs["add"]).cloned().chain(ours).collect();
                let dropped: Vec<_> = items(&theirs["drop"]).filter(|name| !added.contains(name)).collect();
                context["capabilities"] = json!({"add": added, "drop": dropped});
            }
            Self::SameUser => {
                context["runAsUser"] = user.map_or(theirs("runAsUser"), |user| user.uid.into());
                context["runAsGroup"] = user.map_or(theirs("runAsGroup"), |user| user.gid.into());
                context["runAsNonRoot"] = user.map_or(theirs("runAsNonRoot"), |user| (user.uid != 0).into());
            }
        }
        context.as_object_mut().expect("it is an object").retain(|_, value| !value.is_null());
        context
    }

    pub fn refusal_hint(self, target: &str) -> String {
        match self {
            Self::Privileged => {
                "the debugger is privileged already, so the node itself refuses: see its audit log".into()
            }
            Self::Tracer => "try again with `--privileged`".into(),
            Self::Root | Self::SameUser => format!(
                "the debugger lacks SYS_PTRACE here: debug a copy with `gdbside run {target}`, \
                 or use `--privileged` where the namespace's policy allows it"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_wants_no_root_gets_none_unless_yama_may_need_it() {
        let pod = Pod(json!({"spec": {"securityContext": {"runAsNonRoot": true, "runAsUser": 1000}}}));
        assert_eq!(Powers::choices(&pod, "app", false, true), [Powers::SameUser]);
        assert_eq!(Powers::choices(&pod, "app", false, false), [Powers::Tracer, Powers::Root, Powers::SameUser]);
        for powers in [Powers::Privileged, Powers::Tracer, Powers::Root, Powers::SameUser] {
            let context = powers.context(&pod, "app", None);
            assert_eq!(Powers::of(&json!({"securityContext": context})), powers);
            assert!(context["runAsUser"] == 0 || context["capabilities"]["add"].is_null(), "{context}");
        }
    }

    #[test]
    fn a_refusal_without_ptrace_offers_a_copy() {
        assert!(Powers::SameUser.refusal_hint("pod/api").contains("gdbside run pod/api"));
    }
}
