//! GPU threads and their lanes. To the editor, one of Intel's hardware threads and one of NVIDIA's warps are alike.

mod cuda;
pub mod intel;

use std::collections::{HashMap, HashSet};

use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::execution::MAIN_THREAD;
use super::frames::Place;
use super::gdb::{Aim, evaluation, number, text};

#[derive(Debug, PartialEq)]
pub struct GpuThread {
    pub id: u64,
    /// As the debugger's commands name it.
    pub label: String,
    pub name: String,
    pub width: u32,
    pub active: u32,
    /// The lanes that met the breakpoint's condition.
    pub hit: u32,
    pub group: String,
    pub location: String,
}

impl GpuThread {
    /// Such as `lanes *0 1-7`, as gdb-oneapi puts it.
    pub fn lanes_in_words(&self, selected: Option<u32>) -> String {
        let lanes: Vec<u32> = lanes(self.active).collect();
        let is_run = |&one: &u32, &next: &u32| one + 1 == next && ![Some(one), Some(next)].contains(&selected);
        let runs = lanes.chunk_by(is_run).map(|run| match *run {
            [only] if Some(only) == selected => format!("*{only}"),
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        if lanes.is_empty() { "no active lane".into() } else { format!("lanes {}", runs.collect::<Vec<_>>().join(" ")) }
    }
}

fn lanes(mask: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).filter(move |lane| mask >> lane & 1 == 1)
}

fn mask(field: &Value) -> u32 {
    number(field).unwrap_or_default() as u32
}

#[derive(Default)]
pub struct Gpu {
    /// The debugger is gdb-oneapi, and has attached a device.
    pub has_simd_lanes: bool,
    pub has_inferior: bool,
    /// The debugger is cuda-gdb, and this warp has its focus at this stop.
    pub has_cuda_focus: bool,
    warp: Option<cuda::Warp>,
    /// `None` until they have been read at this stop.
    pub threads: Option<Vec<GpuThread>>,
    /// The lane that the user picked in each thread. It holds from stop to stop, whenever it is active.
    picked: HashMap<u64, u32>,
    /// The threads in which that was at this stop.
    chosen_now: HashSet<u64>,
}

impl Gpu {
    pub fn is_in_use(&self) -> bool {
        self.has_inferior || self.has_cuda_focus
    }

    pub fn thread(&self, id: u64) -> Option<&GpuThread> {
        self.threads.as_ref()?.iter().find(|thread| thread.id == id)
    }

    /// The lane whose variables are shown. That which met a condition goes before one that was picked earlier.
    pub fn lane(&self, thread: &GpuThread) -> Option<u32> {
        let picked = self.picked.get(&thread.id).copied();
        let is_among = |mask: u32| picked.filter(|&lane| lanes(mask).any(|other| other == lane));
        let hit = if self.chosen_now.contains(&thread.id) { 0 } else { thread.hit };
        is_among(hit).or(lanes(hit).next()).or(is_among(thread.active)).or(lanes(thread.active).next())
    }
}

impl Adapter {
    /// Returns the thread that has stopped, if gdb's own word for it is not ours.
    pub async fn notice_gpu_stop(&mut self, stop: &Value) -> Option<u64> {
        (self.gpu.threads, self.gpu.warp) = (None, None);
        self.gpu.chosen_now.clear();
        // Not every stop in a kernel names the focus.
        let (warp, lane) = match cuda::read_focus(&stop["CudaFocus"]) {
            Some(focus) => focus,
            None => self.cuda_focus().await?,
        };
        self.gpu.warp = Some(warp);
        self.gpu.picked.insert(warp.id(), lane);
        Some(warp.id())
    }

    pub fn aim(&self, place: Place) -> Aim {
        let lane = self.gpu.thread(place.thread).and_then(|thread| self.gpu.lane(thread));
        if self.gpu.has_cuda_focus {
            return cuda::aim(place, lane.or(self.gpu.picked.get(&place.thread).copied()));
        }
        let lane = lane.map_or(String::new(), |lane| format!(" --lane {lane}"));
        Aim { setup: Vec::new(), options: format!(" --thread {} --frame {}{lane}", place.thread, place.level) }
    }

    /// For `continue`, which gdb-oneapi refuses in a thread that has finished its kernel.
    pub fn aim_at_host(&self) -> Aim {
        let options = if self.gpu.has_inferior { format!(" --thread {MAIN_THREAD}") } else { String::new() };
        Aim { setup: Vec::new(), options }
    }

    /// Where a command of the console has left gdb's selection, if it has moved it.
    pub async fn selection(&mut self) -> Option<(u64, Option<u32>)> {
        if let Some((warp, lane)) = self.cuda_focus().await {
            if self.gpu.warp.replace(warp) != Some(warp) {
                self.gpu.threads = None;
            }
            return Some((warp.id(), Some(lane)));
        }
        let thread = self.gdb.value_of(&Aim::default(), "$_gthread").await.ok()?.parse().ok()?;
        if self.gpu.thread(thread).is_none() {
            return Some((thread, None));
        }
        Some((thread, self.gdb.value_of(&Aim::default(), "$_simd_lane").await.ok()?.parse().ok()))
    }

    pub async fn select_lane(&mut self, id: u64, lane: u32) -> Result<Value> {
        self.execution.require_stopped()?;
        self.refresh_threads().await?;
        let thread = self.gpu.thread(id);
        let thread = thread.ok_or_else(|| Problem::new(format!("thread {id} is not a stopped GPU thread")))?;
        if !lanes(thread.active).any(|active| active == lane) {
            return Err(Problem::new(format!("lane {lane} is not active in thread {}", thread.label))
                .hint(format!("pick one of its {}", thread.lanes_in_words(None))));
        }
        self.gpu.picked.insert(id, lane);
        self.gpu.chosen_now.insert(id);
        self.show_thread(id);
        Ok(json!({}))
    }

    /// The rows of the lane view.
    pub async fn lane_table(&mut self) -> Result<Value> {
        self.refresh_threads().await?;
        let threads = self.gpu.threads.iter().flatten().filter(|_| !self.execution.is_running());
        let row = |thread: &GpuThread| {
            json!({
                "threadId": thread.id,
                "label": thread.label,
                "name": self.threads.given_names.get(&thread.id).unwrap_or(&thread.name),
                "width": thread.width,
                "active": lanes(thread.active).collect::<Vec<_>>(),
                "hit": lanes(thread.hit).collect::<Vec<_>>(),
                "selected": self.gpu.lane(thread),
                "isCurrent": thread.id == self.execution.stopped_thread(),
                "group": thread.group,
                "location": thread.location,
            })
        };
        Ok(json!({"threads": threads.map(row).collect::<Vec<_>>()}))
    }

    /// The scope through which an editor with no lane view picks a lane: `lane` can be set.
    pub async fn lane_variables(&mut self, place: Place) -> Result<Vec<Value>> {
        let Some(thread) = self.gpu.thread(place.thread) else { return Ok(Vec::new()) };
        let shown = |name: &str, value: &str| {
            let attributes = if name == "lane" { json!([]) } else { json!(["readOnly"]) };
            json!({"name": name, "value": value, "variablesReference": 0, "presentationHint": {"attributes": attributes}})
        };
        let lane = self.gpu.lane(thread).map_or("none".into(), |lane| lane.to_string());
        let mut variables = vec![shown("lane", &lane), shown("active", &thread.lanes_in_words(None))];
        let names = if self.gpu.has_cuda_focus { cuda::COORDINATES } else { intel::COORDINATES };
        let commands: Vec<_> = names.iter().map(|name| evaluation(name)).collect();
        for (name, answer) in names.iter().zip(self.gdb.call_all(&self.aim(place), &commands).await?) {
            variables.extend(answer.ok().map(|answer| shown(name, text(&answer["value"]))));
        }
        Ok(variables)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_are_put_as_runs_around_the_selected_one() {
        let thread = intel::read_thread(&json!({"id": "2", "execution-mask": "0x80000f3b"})).unwrap();
        assert_eq!(thread.lanes_in_words(Some(9)), "lanes 0-1 3-5 8 *9 10-11 31");
    }
}
