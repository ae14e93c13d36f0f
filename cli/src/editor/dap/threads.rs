//! The list of threads: the host's, and those of a GPU that are stopped.

use std::collections::{BTreeMap, HashMap};

use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::execution::MAIN_THREAD;
use super::gdb::{Aim, list, number, text};

#[derive(Default)]
pub struct Threads {
    /// The host's. Reading them makes gdb unwind each, which a step should not wait for.
    host: BTreeMap<u64, String>,
    is_fresh: bool,
    /// Kept here, since gdb-oneapi holds a thread's place in the hardware in its name.
    pub given_names: HashMap<u64, String>,
}

impl Threads {
    pub fn forget_names_unless(&mut self, is_unchanged: bool) {
        self.is_fresh &= is_unchanged;
    }
}

impl Adapter {
    pub fn on_thread_change(&mut self, class: &str, fields: &Value) {
        self.threads.is_fresh = false;
        let Some(id) = number(&fields["id"]) else { return };
        // A GPU is another inferior, and announces thousands.
        self.gpu.has_inferior |= self.gpu.has_simd_lanes && fields["group-id"] != "i1";
        if fields["group-id"] != "i1" {
            return;
        }
        let reason = if class == "thread-created" {
            self.threads.host.insert(id, format!("Thread {id}"));
            "started"
        } else {
            self.threads.host.remove(&id);
            "exited"
        };
        if self.execution.is_running() {
            self.editor.event("thread", json!({"reason": reason, "threadId": id}));
        }
    }

    pub fn question_for_threads(&self) -> String {
        if self.gpu.has_simd_lanes { "-thread-info --stopped --qid" } else { "-thread-info" }.into()
    }

    pub async fn refresh_threads(&mut self) -> Result<()> {
        if self.execution.is_running() || (self.threads.is_fresh && self.gpu.threads.is_some()) {
            return Ok(());
        }
        let mut gpu_threads = Vec::new();
        if !self.threads.is_fresh || self.gpu.has_inferior {
            let command = [self.question_for_threads()];
            let answer = match self.gdb.previewed(self.execution.stopped_thread(), &command).await {
                Some(mut answers) => answers.remove(0)?,
                None => self.gdb.read_all(&Aim::default(), &command).await?.remove(0)?,
            };
            self.threads.host.clear();
            for thread in list(&answer["threads"]) {
                match (super::gpu::intel::read_thread(thread), number(&thread["id"])) {
                    (Some(thread), _) => gpu_threads.push(thread),
                    (None, Some(id)) => drop(self.threads.host.insert(id, host_name(thread))),
                    (None, None) => {}
                }
            }
            self.threads.is_fresh = true;
        }
        gpu_threads.extend(self.read_warps().await);
        self.gpu.threads = Some(gpu_threads);
        Ok(())
    }

    pub async fn list_threads(&mut self) -> Result<Value> {
        self.refresh_threads().await?;
        let name = |id: &u64, own: &String| self.threads.given_names.get(id).unwrap_or(own).clone();
        let host = self.threads.host.iter().map(|(id, own)| json!({"id": id, "name": name(id, own)}));
        let gpu = self.gpu.threads.iter().flatten().filter(|_| !self.execution.is_running()).map(|thread| {
            let lanes = thread.lanes_in_words(self.gpu.lane(thread));
            json!({"id": thread.id, "name": format!("{} {} [{lanes}]", thread.label, name(&thread.id, &thread.name))})
        });
        let mut threads: Vec<Value> = host.chain(gpu).collect();
        // An editor offers no pause without one.
        threads.extend(threads.is_empty().then(|| json!({"id": MAIN_THREAD, "name": "program"})));
        Ok(json!({"threads": threads}))
    }

    /// An empty name brings back the thread's own.
    pub async fn rename_thread(&mut self, id: u64, name: String) -> Result<Value> {
        self.refresh_threads().await?;
        if !self.threads.host.contains_key(&id) && self.gpu.thread(id).is_none() {
            return Err(Problem::new(format!("there is no thread {id}")));
        }
        match name.trim() {
            "" => self.threads.given_names.remove(&id),
            name => self.threads.given_names.insert(id, name.into()),
        };
        self.editor.invalidate("threads");
        Ok(json!({}))
    }
}

/// Such as `worker [7]`, with the kernel's id where gdb tells it.
fn host_name(thread: &Value) -> String {
    let id = text(&thread["target-id"]);
    let tid = id.rsplit_once("LWP ").or(id.split_once("process ")).map(|(_, tid)| tid.trim_end_matches(')'));
    match (thread["name"].as_str(), tid) {
        (Some(name), Some(tid)) => format!("{name} [{tid}]"),
        (Some(name), None) => format!("{name} ({id})"),
        (None, _) => id.into(),
    }
}
