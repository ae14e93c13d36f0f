# The least that gdbside needs in one namespace. Apply it there, and bind the roles that a person should have:
#   kubectl -n NAMESPACE apply -f role.yaml
#   kubectl -n NAMESPACE create rolebinding gdbside-NAME --role gdbside-attach --user NAME
#
# Either role gives its holder the secrets of every pod in the namespace, as `kubectl exec` does.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gdbside-attach # every command but `run`
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # a WebSocket opens with GET, for which newer servers ask both
  - apiGroups: [""]
    resources: [pods/log] # optional: shows the program's output in an editor
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gdbside-run # `run`, together with gdbside-attach
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps] # carries the holder into the copy
    verbs: [create]
  - apiGroups: [""]
    resources: [services] # with the next, decides which labels the copy keeps
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
