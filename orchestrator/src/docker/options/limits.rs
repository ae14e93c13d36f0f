//! `--shm-size` and `--ulimit`.

use bollard::models::ResourcesUlimits;

use super::Parsed;

const RESOURCES: [&str; 15] = [
    "core",
    "cpu",
    "data",
    "fsize",
    "locks",
    "memlock",
    "msgqueue",
    "nice",
    "nofile",
    "nproc",
    "rss",
    "rtprio",
    "rttime",
    "sigpending",
    "stack",
];

/// Reads `64m`, `1.5G` or `2 GiB`. Every unit is a power of 1024.
pub fn size(text: &str) -> Parsed<i64> {
    let refusal = || format!("`{text}` is not a size");
    let (number, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
    let unit = unit.strip_prefix(' ').unwrap_or(unit).to_lowercase();
    let power = match unit.as_bytes() {
        [] | [b'b'] => 0,
        [prefix] | [prefix, b'b'] | [prefix, b'i', b'b'] => {
            1 + b"kmgtp".iter().position(|known| known == prefix).ok_or_else(refusal)?
        }
        _ => return Err(refusal()),
    };
    let bytes = number.parse::<f64>().map_err(|_| refusal())? * (1_u64 << (10 * power)) as f64;
    if bytes < i64::MAX as f64 { Ok(bytes as i64) } else { Err(refusal()) }
}

/// Reads `NAME=SOFT[:HARD]`, where -1 is no limit.
pub fn ulimit(text: &str) -> Parsed<ResourcesUlimits> {
    let (name, limits) = text.split_once('=').ok_or("it has no `=`")?;
    if !RESOURCES.contains(&name) {
        return Err(format!("`{name}` is not one of {}", RESOURCES.join(", ")));
    }
    let number = |text: &str| text.parse::<i64>().map_err(|_| format!("`{text}` is not a number"));
    let (soft, hard) = limits.split_once(':').unwrap_or((limits, limits));
    let (soft, hard) = (number(soft)?, number(hard)?);
    if soft.cast_unsigned() > hard.cast_unsigned() {
        return Err("its soft limit is above its hard one".into());
    }
    Ok(ResourcesUlimits { name: Some(name.into()), soft: Some(soft), hard: Some(hard) })
}
