//! cuda-gdb: the GPU has no threads in gdb's sense, only a focus. Each warp is given a thread id of our own.

use serde_json::Value;

use super::{GpuThread, mask};
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::frames::Place;
use crate::editor::dap::gdb::{Aim, list, number, text};

pub const COORDINATES: &[&str] = &["threadIdx", "blockIdx", "blockDim", "gridDim"];

/// Above any of gdb's ids, and within the 31 bits that the protocol allows.
const FIRST_ID: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warp {
    device: u8,
    sm: u8,
    warp: u8,
}

impl Warp {
    pub fn id(self) -> u64 {
        FIRST_ID + u64::from(u32::from_be_bytes([0, self.device, self.sm, self.warp]))
    }

    fn from_id(id: u64) -> Option<Self> {
        let [.., device, sm, warp] = id.checked_sub(FIRST_ID)?.to_be_bytes();
        Some(Self { device, sm, warp })
    }
}

/// The warp and the lane.
pub fn read_focus(focus: &Value) -> Option<(Warp, u32)> {
    let small = |key: &str| u8::try_from(number(&focus[key])?).ok();
    Some((Warp { device: small("device")?, sm: small("sm")?, warp: small("warp")? }, small("lane")?.into()))
}

/// `--thread` would move the focus to the host, and `--frame` is refused without it.
pub fn aim(place: Place, lane: Option<u32>) -> Aim {
    let focus = match Warp::from_id(place.thread) {
        Some(Warp { device, sm, warp }) => {
            format!("-cuda-focus-switch device {device} sm {sm} warp {warp} lane {}", lane.unwrap_or_default())
        }
        None => format!("-thread-select {}", place.thread),
    };
    Aim { setup: vec![focus, format!("-stack-select-frame {}", place.level)], options: String::new() }
}

impl Adapter {
    /// `None` while the focus is on the host.
    pub(super) async fn cuda_focus(&mut self) -> Option<(Warp, u32)> {
        self.gpu.has_cuda_focus.then_some(())?;
        read_focus(&self.gdb.call("-cuda-focus-query device sm warp lane").await.ok()?["CudaFocus"])
    }

    /// Those of the multiprocessor that has the focus. A whole GPU holds thousands, and all of them stop.
    pub async fn read_warps(&mut self) -> Vec<GpuThread> {
        let Some(focus) = self.gpu.warp else { return Vec::new() };
        let answer = self.gdb.call(&format!("-cuda-info-warps device {} sm {}", focus.device, focus.sm)).await;
        read_warps(focus, &answer.unwrap_or_default())
    }
}

fn read_warps(focus: Warp, answer: &Value) -> Vec<GpuThread> {
    let read = |row: &Value| {
        let warp = Warp { warp: number(&row["warp"])?.try_into().ok()?, ..focus };
        Some(GpuThread {
            id: warp.id(),
            label: format!("sm {} warp {}", warp.sm, warp.warp),
            name: format!("block {} from thread {}", text(&row["blockIdx"]), text(&row["threadIdx"])),
            width: u32::BITS,
            active: mask(&row["active_lanes_mask"]),
            hit: 0,
            group: text(&row["blockIdx"]).trim_matches(['(', ')']).into(),
            location: text(&row["active_physical_pc"]).into(),
        })
    };
    list(&answer["InfoCudaWarpsTable"]["body"]).iter().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use debug_core::mi::Record;

    use super::*;

    /// From cuda-gdb 13.0 on an H100, without the table's header and the stop's frame.
    const STOP: &str = r#"*stopped,CudaFocus={device="0",sm="124",warp="2",lane="0",kernel="1",grid="83",blockIdx="(0,0,0)",threadIdx="(0,0,0)"},reason="breakpoint-hit",disp="keep",bkptno="1",thread-id="3""#;
    const WARPS: &str = r#"^done,InfoCudaWarpsTable={nr_rows="1",nr_cols="8",body=[InfoCudaWarpsRow={current="*",warp="2",active_lanes_mask="0xffffffff",divergent_lanes_mask="0x00000000",active_physical_pc="0x00007f86af7ac3b0",kernel="1",blockIdx="(0,0,0)",threadIdx="(0,0,0)"}]}"#;

    fn fields(line: &str) -> Value {
        match Record::parse(line.as_bytes()) {
            Some(Record::Event { fields, .. } | Record::Result { fields, .. }) => fields,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_recorded_stop_becomes_a_warp_whose_lanes_can_be_aimed_at() {
        let (focus, lane) = read_focus(&fields(STOP)["CudaFocus"]).unwrap();
        let [warp] = &read_warps(focus, &fields(WARPS))[..] else { panic!("expected one warp") };
        assert_eq!((warp.id, &*warp.label), (focus.id(), "sm 124 warp 2"));
        assert_eq!(warp.lanes_in_words(Some(lane)), "lanes *0 1-31");
        let commands = aim(Place { thread: warp.id, level: 1 }, Some(5)).setup;
        assert_eq!(commands, ["-cuda-focus-switch device 0 sm 124 warp 2 lane 5", "-stack-select-frame 1"]);
    }
}
