//! gdb-oneapi: a GPU is an inferior, whose threads gdb lists with a mask of their lanes.

use std::path::Path;

use serde_json::Value;

use super::{GpuThread, mask};
use crate::editor::dap::gdb::{number, text};

pub const COORDINATES: &[&str] = &["$_workitem_global_id", "$_workitem_local_id", "$_thread_workgroup"];

/// Reads one entry of `-thread-info`. `None` for a thread of the host.
pub fn read_thread(thread: &Value) -> Option<GpuThread> {
    let active = mask(thread.get("execution-mask")?);
    // The name is `2.1 (ZE 0.0.0.0)`, unless the user has given another.
    let name = text(&thread["name"]);
    let name = name.split_once(" (").and_then(|(_, place)| place.strip_suffix(')')).unwrap_or(name);
    let (frame, file) = (&thread["frame"], Path::new(text(&thread["frame"]["file"])));
    let location = file.file_name().map(|file| format!("{}:{}", file.display(), text(&frame["line"])));
    Some(GpuThread {
        id: number(&thread["id"])?,
        label: thread["qualified-id"].as_str().unwrap_or(text(&thread["id"])).into(),
        name: name.into(),
        // The width comes from the kernel's debug information, which may lack it.
        width: mask(&thread["simd-width"]).clamp(u32::BITS - active.leading_zeros(), u32::BITS),
        active,
        hit: mask(&thread["hit-lanes-mask"]) & active,
        group: text(&thread["thread-workgroup"]).into(),
        location: location.unwrap_or_else(|| text(&frame["func"]).into()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gpu_thread_is_told_from_the_hosts_by_its_mask() {
        assert_eq!(read_thread(&json!({"id": "1", "target-id": "Thread 1", "name": "app"})), None);
        let listed = json!({"id": "2", "qualified-id": "2.1", "name": "2.1 (ZE 0.0.0.0)", "execution-mask": "0xff",
            "simd-width": "16", "hit-lanes-mask": "0x8", "frame": {"file": "src/kernel.c", "line": "4"}});
        let thread = read_thread(&listed).unwrap();
        assert_eq!([&thread.label, &thread.name, &thread.location], ["2.1", "ZE 0.0.0.0", "kernel.c:4"]);
        assert_eq!((thread.width, super::super::Gpu::default().lane(&thread)), (16, Some(3)));
    }
}
