//! Tells the program that a user wants to debug from the programs around it, by name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Shell,
    /// An init, a wrapper or a job launcher: it starts what its arguments name.
    Launcher,
    /// A utility that scripts call on their way.
    Helper,
    Program,
}

const SHELLS: &str = "ash bash csh dash fish ksh mksh sh tcsh zsh";

const LAUNCHERS: &str = "\
    apptainer catatonit chpst chroot chrt conda docker-init doas dumb-init env flock gosu hydra_bstrap_proxy \
    hydra_pmi_proxy init ionice mamba micromamba mpiexec mpiexec.hydra mpirun my_init nice nohup numactl orted orterun \
    podman-init prte prted prterun runit runsv runsvdir runuser s6-supervise s6-svscan setarch setpriv setsid \
    singularity slurmstepd srun sshd starter starter-suid stdbuf su su-exec sudo supervisord systemd taskset time \
    timeout tini tini-static torchrun unshare xargs xvfb-run";

const HELPERS: &str = "\
    [ arch awk base64 basename cat chgrp chmod chown cmp cp curl cut date dd df diff dirname du echo egrep envsubst \
    expr false fgrep find gawk getconf getent getopt grep groupadd groupmod gunzip gzip head hostname id inotifywait \
    install jq ldconfig less ln locale logger ls lscpu mawk mkdir mkfifo mktemp mount mv nc nproc nvidia-smi pause \
    pgrep printenv printf ps pwd readlink realpath rm rmdir run-parts sed seq sleep sort stat stty sync tac tail tar \
    tee test top touch tput tr true tty uname uniq useradd usermod watch wc wget which whoami";

impl Role {
    pub fn of(name: &str) -> Self {
        let roles = [(SHELLS, Self::Shell), (LAUNCHERS, Self::Launcher), (HELPERS, Self::Helper)];
        let known = roles.into_iter().find(|(names, _)| names.split(' ').any(|known| known == name));
        known.map_or(Self::Program, |(_, role)| role)
    }
}
