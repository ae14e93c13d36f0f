//! `--volume` and `--mount`. The engine checks the rest.

use bollard::models::{Mount, MountType};

use super::{Parsed, fields, limits};

#[derive(Debug, PartialEq)]
pub enum Volume {
    Anonymous(String),
    Bound(String),
}

pub fn volume(text: &str) -> Parsed<Volume> {
    let parts: Vec<_> = text.split(':').collect();
    match parts[..] {
        _ if parts.contains(&"") => Err("a part of it is empty".into()),
        [folder] => Ok(Volume::Anonymous(folder.into())),
        [source, _] | [source, _, _] => Ok(Volume::Bound(format!("{}{}", anchored(source)?, &text[source.len()..]))),
        _ => Err("it has too many colons".into()),
    }
}

/// A source that starts with a dot is a path from here. Any other without a slash in front names a volume.
fn anchored(source: &str) -> Parsed<String> {
    if !source.starts_with('.') {
        return Ok(source.into());
    }
    Ok(std::path::absolute(source).map_err(|error| error.to_string())?.components().as_path().display().to_string())
}

pub fn mount(text: &str) -> Parsed<Mount> {
    let mut mount = Mount { typ: Some(MountType::VOLUME), ..Default::default() };
    for (key, value) in fields(text)? {
        let flag = || match value.as_deref() {
            None | Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(Some(true)),
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(Some(false)),
            Some(_) => Err(format!("`{key}` is true or false")),
        };
        let text = || value.clone().ok_or(format!("`{key}` needs a value"));
        let pair = || {
            text().map(|text| {
                text.split_once('=').map_or((text.clone(), String::new()), |(key, value)| (key.into(), value.into()))
            })
        };
        let unknown = || format!("`{key}` cannot be `{}`", value.as_deref().unwrap_or_default());
        let Mount { bind_options: bind, volume_options: volume, tmpfs_options: tmpfs, .. } = &mut mount;
        match &*key {
            "type" => mount.typ = Some(text()?.to_lowercase().parse().map_err(|_| unknown())?),
            "source" | "src" => mount.source = Some(anchored(&text()?)?),
            "target" | "destination" | "dst" => mount.target = Some(text()?),
            "readonly" | "ro" => mount.read_only = flag()?,
            "consistency" => mount.consistency = Some(text()?.to_lowercase()),
            "bind-propagation" => {
                bind.get_or_insert_default().propagation = Some(text()?.to_lowercase().parse().map_err(|_| unknown())?);
            }
            "bind-nonrecursive" => bind.get_or_insert_default().non_recursive = flag()?,
            "bind-recursive" => match &*text()? {
                "enabled" => {}
                "disabled" => bind.get_or_insert_default().non_recursive = Some(true),
                "writable" => bind.get_or_insert_default().read_only_non_recursive = Some(true),
                "readonly" => bind.get_or_insert_default().read_only_force_recursive = Some(true),
                _ => return Err(unknown()),
            },
            "volume-nocopy" => volume.get_or_insert_default().no_copy = flag()?,
            "volume-subpath" => volume.get_or_insert_default().subpath = Some(text()?),
            "volume-label" => volume.get_or_insert_default().labels.get_or_insert_default().extend([pair()?]),
            "volume-driver" => {
                volume.get_or_insert_default().driver_config.get_or_insert_default().name = Some(text()?)
            }
            "volume-opt" => {
                let driver = volume.get_or_insert_default().driver_config.get_or_insert_default();
                driver.options.get_or_insert_default().extend([pair()?]);
            }
            "image-subpath" => mount.image_options.get_or_insert_default().subpath = Some(text()?),
            "tmpfs-size" => tmpfs.get_or_insert_default().size_bytes = Some(limits::size(&text()?)?),
            "tmpfs-mode" => {
                tmpfs.get_or_insert_default().mode =
                    Some(u32::from_str_radix(&text()?, 8).map_err(|_| unknown())?.into());
            }
            _ => return Err(format!("`{key}` is not a setting of a mount")),
        }
    }
    if mount.target.is_none() {
        return Err("it has no `target`".into());
    }
    Ok(mount)
}
