//! Turns the options of `docker run` into the engine's request, as Docker's own client does.

mod devices;
mod environment;
mod limits;
mod mounts;
mod network;

use bollard::models::ContainerCreateBody;
use debug_core::{Problem, Result};

pub use self::environment::variables;
use crate::ContainerOptions;

/// A parser fails with the reason alone.
type Parsed<T> = Result<T, String>;

/// Adds to what `body` has already.
pub fn apply(options: &ContainerOptions, body: &mut ContainerCreateBody) -> Result<()> {
    body.env = Some(environment::last_of_each([body.env.take().unwrap_or_default(), variables(options)?].concat()));
    body.working_dir = options.workdir.clone().or(body.working_dir.take());
    body.user = options.user.clone().or(body.user.take());
    let host = body.host_config.get_or_insert_default();
    for volume in each("--volume", "./data:/data:ro", &options.volumes, mounts::volume)? {
        match volume {
            mounts::Volume::Anonymous(folder) => body.volumes.get_or_insert_default().push(folder),
            mounts::Volume::Bound(bind) => host.binds.get_or_insert_default().push(bind),
        }
    }
    host.mounts.get_or_insert_default().extend(each(
        "--mount",
        "type=bind,source=./data,target=/data",
        &options.mounts,
        mounts::mount,
    )?);
    for (port, binding) in each("--publish", "127.0.0.1:8080:80/tcp", &options.ports, network::ports)?.concat() {
        body.exposed_ports.get_or_insert_default().push(port.clone());
        host.port_bindings.get_or_insert_default().entry(port).or_default().get_or_insert_default().push(binding);
    }
    if let Some((name, settings)) = each("--network", "name=shop,alias=api", &options.network, network::network)?.pop()
    {
        body.networking_config = settings;
        host.network_mode = Some(name);
    }
    let mut requests = each("--gpus", "all", &options.gpus, devices::gpus)?;
    for device in each("--device", "/dev/dri:/dev/dri:rw", &options.devices, devices::device)? {
        match device {
            devices::Device::Node(mapping) => host.devices.get_or_insert_default().push(mapping),
            devices::Device::Named(request) => requests.push(request),
        }
    }
    host.device_requests.get_or_insert_default().extend(requests);
    host.shm_size = each("--shm-size", "2g", &options.shm_size, limits::size)?.pop().or(host.shm_size);
    for limit in each("--ulimit", "nofile=1024:4096", &options.ulimits, limits::ulimit)? {
        let limits = host.ulimits.get_or_insert_default();
        limits.retain(|earlier| earlier.name != limit.name);
        limits.push(limit);
    }
    host.group_add.get_or_insert_default().extend(options.groups.clone());
    host.ipc_mode = options.ipc.clone().or(host.ipc_mode.take());
    let tmpfs = options.tmpfs.iter().map(|tmpfs| tmpfs.split_once(':').unwrap_or((tmpfs, "")));
    host.tmpfs.get_or_insert_default().extend(tmpfs.map(|(folder, settings)| (folder.into(), settings.into())));
    host.readonly_rootfs = Some(options.read_only || host.readonly_rootfs == Some(true));
    host.cap_add.get_or_insert_default().extend(options.capabilities.clone());
    host.cap_drop.get_or_insert_default().extend(options.dropped_capabilities.clone());
    Ok(())
}

fn each<'a, T>(
    option: &str,
    example: &str,
    values: impl IntoIterator<Item = &'a String>,
    parse: fn(&str) -> Parsed<T>,
) -> Result<Vec<T>> {
    let refuse = |value, reason| {
        Problem::new(format!("cannot use `{option} {value}`: {reason}"))
            .hint(format!("write it as for `docker run`, such as `{option} {example}`"))
    };
    values.into_iter().map(|value| parse(value).map_err(|reason| refuse(value, reason))).collect()
}

/// The fields of `key=value,flag,"key=a,b"`, with the keys in lower case.
fn fields(text: &str) -> Parsed<Vec<(String, Option<String>)>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let record = reader.records().next().ok_or("it is empty")?.map_err(|error| error.to_string())?;
    let split = |field: &str| match field.split_once('=') {
        Some((key, value)) => (key.to_lowercase(), Some(value.to_owned())),
        None => (field.to_lowercase(), None),
    };
    Ok(record.iter().map(split).collect())
}

#[cfg(test)]
mod tests;
