//! Copies the agent into a carrier, with whatever tools its image has.

use std::fmt::Write;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use debug_core::protocol::Channel;
use debug_core::protocol::link::{CHUNK_BYTES, Writer};
use debug_core::toolkit::lodging::{FOLDER, READY, SEND_TOOLKIT, USED};
use debug_core::{Context, Problem, Result};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use super::carrier::{self, Carrier, Tools};
use super::container::Container;
use super::pace;
use super::pod::State;
use super::stream::Remote;
use crate::Supplies;

/// What the shell that receives the agent says in place of [`READY`], if it has `gzip`.
const SEND_GZIP: u8 = 3;
/// How long an upload may stand still.
const STALL: Duration = Duration::from_secs(40);
/// A failing carrier is noticed within this many tries to reach it.
const TRIES_PER_LOOK: u32 = 5;

/// Starts a command that says one byte and then waits for us. The inner error says why it did not.
pub async fn begin(target: &Container, carrier: &Carrier, command: &[&str]) -> Result<Result<(u8, Remote), String>> {
    let mut remote = match target.cluster.exec(&target.pod, &carrier.name, command).await? {
        Ok(remote) => remote,
        Err(complaint) => return Ok(Err(complaint)),
    };
    let first = remote.output.next().await;
    // An agent that needs nothing greets at once. A runtime that cannot execute the command says so on stdout.
    let answer = first.as_ref().filter(|(channel, _)| *channel == Channel::Stdout).map(|(_, bytes)| bytes[0]);
    let answer = answer.filter(|byte| [READY, SEND_TOOLKIT, SEND_GZIP].contains(byte));
    let unread = first.map(|(channel, bytes)| (channel, bytes.slice(usize::from(answer.is_some())..)));
    remote.output = futures_util::stream::iter(unread).chain(remote.output).boxed();
    Ok(match answer {
        Some(answer) => Ok((answer, remote)),
        None => Err(remote.finish().await.complaint),
    })
}

pub async fn send_agent(target: &Container, carrier: &Carrier, supplies: &Supplies, stage: &str) -> Result<()> {
    let (packs, unreadable) = (&target.cluster.packs, "cannot read the agent's files");
    let plain_tar = async |folder: &str| packs.get(supplies.agent.clone()).await.map(|pack| pack.tar(folder));
    let unpack = match carrier.tools {
        Tools::Shell => {
            let pieces = plain_tar("").await?.try_collect::<Vec<_>>().await;
            pieces.and_then(|pieces| cut_script(&pieces.concat())).context(unreadable)?
        }
        Tools::ShellAndTar | Tools::Tar => "tar -xf -".into(),
    };
    // It greets only once it can take the files: a runtime reports no exit while input is waiting.
    let script = format!(
        "set -e; mkdir -p {FOLDER}/{stage}; echo >{USED}; cd {FOLDER}/{stage}; unpack() {{ {unpack}; }}; \
         if command -v gzip >/dev/null; then printf '\\{SEND_GZIP:o}'; gzip -d | unpack; \
         else printf '\\{READY:o}'; unpack; fi"
    );

    // The container can be entered well before the kubelet reports that it runs.
    let (since, mut tries, mut has_started) = (Instant::now(), 0, carrier.has_started);
    let (answer, mut remote) = loop {
        let reached = match carrier.tools {
            Tools::Tar => enter_with_tar(target, carrier).await?.map(|remote| (READY, remote)),
            _ => begin(target, carrier, &["sh", "-c", &script]).await?,
        };
        let complaint = match reached {
            Ok(entered) => break entered,
            Err(complaint) if has_started => {
                return Err(Problem::new(format!(
                    "cannot enter the debug container of pod `{}`: {complaint}",
                    target.pod
                ))
                .hint("check that `kubectl exec` works for this pod, and that all may write the image's /tmp"));
            }
            Err(complaint) => complaint,
        };
        tries += 1;
        tracing::debug!(complaint, "the carrier is not there yet");
        if tries % TRIES_PER_LOOK == 0 {
            let pod = target.cluster.pod(&target.pod).await?;
            super::find::check_running(&pod, &target.container)?;
            carrier::check_starting(&pod, &carrier.name).and(carrier::check_patience(since, &carrier.name))?;
            has_started = pod.state(&carrier.name) == State::Running;
        }
        pace::pause(since).await;
    };
    tracing::debug!(tries, "the carrier runs");
    let tar = match carrier.tools {
        _ if answer == SEND_GZIP => {
            futures_util::stream::iter([Ok(packs.gzipped_agent(&target.cluster, supplies).await?)]).boxed()
        }
        Tools::Tar => plain_tar(&format!("{}/{stage}", FOLDER.trim_start_matches("/tmp/"))).await?.boxed(),
        Tools::Shell | Tools::ShellAndTar => plain_tar("").await?.boxed(),
    };
    let mut input = std::mem::replace(&mut remote.input, Box::pin(tokio::io::sink()));
    let stalled = async move {
        let sent = send(tar, &mut input, |_| ()).await.and(input.shutdown().await);
        if !sent.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
            sleep(STALL).await;
        }
    };
    let complaint = tokio::select! {
        biased;
        outcome = remote.finish() => if outcome.succeeded { return Ok(()) } else { outcome.complaint },
        () = stalled => "it takes no more input".into(),
    };
    Err(Problem::new(format!("cannot copy the agent into pod `{}`: {complaint}", target.pod))
        .hint("check the connection, or name an image with `sh`, `tar` and a roomy /tmp with `--carrier IMAGE`"))
}

/// Tells `progress` how much has gone, and fails once nothing does.
pub async fn send(
    mut pieces: BoxStream<'_, io::Result<Bytes>>,
    input: &mut Writer,
    progress: impl Fn(u64),
) -> io::Result<()> {
    let mut sent = 0;
    while let Some(piece) = pieces.try_next().await? {
        for chunk in piece.chunks(CHUNK_BYTES) {
            timeout(STALL, input.write_all(chunk)).await??;
            sent += chunk.len() as u64;
            progress(sent);
        }
    }
    Ok(())
}

/// `tar` says nothing before it has read, so a first one shows that the container is there.
async fn enter_with_tar(target: &Container, carrier: &Carrier) -> Result<Result<Remote, String>> {
    let exec = |command| target.cluster.exec(&target.pod, &carrier.name, command);
    let outcome = match exec(&["tar", "--help"]).await? {
        Ok(remote) => remote.finish().await,
        Err(complaint) => return Ok(Err(complaint)),
    };
    if outcome.ran { exec(&["tar", "-xf", "-", "-C", "/tmp"]).await } else { Ok(Err(outcome.complaint)) }
}

/// Commands that unpack this tar without `tar`. Its files are executables, which the padding of a block does not harm.
fn cut_script(tar: &[u8]) -> io::Result<String> {
    let mut script = String::from("cat >tar; ");
    for entry in tar::Archive::new(tar).entries()? {
        let entry = entry?;
        let (path, skip, count) = (entry.path()?, entry.raw_file_position() / 512, entry.size().div_ceil(512));
        let path = shlex::try_quote(path.to_str().unwrap_or_default()).map_err(io::Error::other)?;
        let _ = match entry.header().entry_type().is_dir() {
            true => write!(script, "mkdir {path}; "),
            false => write!(script, "dd if=tar of={path} skip={skip} count={count} 2>/dev/null; chmod 755 {path}; "),
        };
    }
    Ok(script + "rm tar")
}
