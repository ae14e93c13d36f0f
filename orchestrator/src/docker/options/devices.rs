//! `--device` and `--gpus`.

use bollard::models::{DeviceMapping, DeviceRequest};

use super::{Parsed, fields};

#[derive(Debug, PartialEq)]
pub enum Device {
    Node(DeviceMapping),
    /// A name of the Container Device Interface, such as `intel.com/gpu=card0`.
    Named(DeviceRequest),
}

pub fn device(text: &str) -> Parsed<Device> {
    if !text.starts_with('/') && text.split_once('=').is_some_and(|(kind, _)| kind.contains('/')) {
        let (driver, device_ids) = (Some("cdi".into()), Some(vec![text.into()]));
        return Ok(Device::Named(DeviceRequest { driver, device_ids, ..Default::default() }));
    }
    let is_mode = |text: &str| !text.is_empty() && text.chars().all(|letter| "rwm".contains(letter));
    let (outside, inside, mode) = match text.split(':').collect::<Vec<_>>()[..] {
        [path] => (path, path, "rwm"),
        [path, mode] if is_mode(mode) => (path, path, mode),
        [outside, inside] => (outside, inside, "rwm"),
        [outside, inside, mode] if is_mode(mode) => (outside, inside, mode),
        _ => return Err("it ends in something other than the letters r, w and m".into()),
    };
    if outside.is_empty() || !inside.starts_with('/') {
        return Err("a device is named by its absolute path".into());
    }
    let [path_on_host, path_in_container, cgroup_permissions] = [outside, inside, mode].map(|part| Some(part.into()));
    Ok(Device::Node(DeviceMapping { path_on_host, path_in_container, cgroup_permissions }))
}

pub fn gpus(text: &str) -> Parsed<DeviceRequest> {
    let count = |text: &str| match text {
        "all" => Ok(-1),
        _ => text.parse().map_err(|_| format!("`{text}` is neither a number nor `all`")),
    };
    let list = |text: &str| text.split(',').map(String::from).collect::<Vec<_>>();
    let (mut request, mut capabilities) = (DeviceRequest::default(), Vec::new());
    for (key, value) in fields(text)? {
        match (&*key, value) {
            // `device=0,1` needs quotes that reach us. Without them, its last number would be taken for a count.
            (_, None) if request.device_ids.is_some() => return Err("quote a list, as in '\"device=0,1\"'".into()),
            (_, None) => request.count = Some(count(&key)?),
            ("count", Some(value)) => request.count = Some(count(&value)?),
            ("driver", value) => request.driver = value,
            ("device", Some(value)) => request.device_ids = Some(list(&value)),
            ("capabilities", Some(value)) => capabilities = list(&value),
            ("options", Some(value)) => {
                let options = fields(&value)?.into_iter().map(|(key, value)| (key, value.unwrap_or_default()));
                request.options = Some(options.collect());
            }
            _ => return Err(format!("`{key}` is not one of count, device, driver, capabilities and options")),
        }
    }
    if request.device_ids.is_none() {
        request.count.get_or_insert(1);
    }
    capabilities.push("gpu".into());
    Ok(DeviceRequest { capabilities: Some(vec![capabilities]), ..request })
}
