//! `--publish` and `--network`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use bollard::models::{EndpointSettings, NetworkingConfig, PortBinding};

use super::{Parsed, fields};

/// Reads `[[ADDRESS:]HOST:]CONTAINER[/PROTOCOL]`, where ports may be ranges.
pub fn ports(text: &str) -> Parsed<Vec<(String, PortBinding)>> {
    let (text, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let protocol = protocol.to_lowercase();
    if !matches!(&*protocol, "tcp" | "udp" | "sctp") {
        return Err(format!("`{protocol}` is not tcp, udp or sctp"));
    }
    let mut parts = text.rsplitn(3, ':');
    let [inside, outside, address] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let address = address.strip_prefix('[').and_then(|address| address.strip_suffix(']')).unwrap_or(address);
    if !address.is_empty() && address.parse::<IpAddr>().is_err() {
        return Err(format!("`{address}` is not an IP address"));
    }
    let inside = range(inside)?;
    let on_host: Vec<String> = match outside {
        "" => vec![String::new(); inside.len()],
        _ if range(outside)?.len() == inside.len() => range(outside)?.map(|port| port.to_string()).collect(),
        // The engine takes any free one of the range.
        _ if inside.len() == 1 => vec![outside.into()],
        _ => return Err("its two ranges differ in length".into()),
    };
    let bind = |(port, on_host)| {
        (format!("{port}/{protocol}"), PortBinding { host_ip: Some(address.into()), host_port: Some(on_host) })
    };
    Ok(inside.zip(on_host).map(bind).collect())
}

fn range(text: &str) -> Parsed<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(format!("`{text}` is not a port or a range of ports")),
    }
}

/// Reads a network's name, or `name=NETWORK,alias=…`.
pub fn network(text: &str) -> Parsed<(String, Option<NetworkingConfig>)> {
    if !text.contains('=') {
        return Ok((text.into(), None));
    }
    let (mut name, mut settings) = (None, EndpointSettings::default());
    for (key, value) in fields(text)? {
        match &*key {
            _ if value.is_none() => return Err(format!("`{key}` needs a value")),
            "name" => name = value,
            "alias" => settings.aliases.get_or_insert_default().extend(value),
            "ip" => settings.ipam_config.get_or_insert_default().ipv4_address = value,
            "ip6" => settings.ipam_config.get_or_insert_default().ipv6_address = value,
            "mac-address" => settings.mac_address = value,
            _ => return Err(format!("`{key}` is not one of name, alias, ip, ip6 and mac-address")),
        }
    }
    let name = name.ok_or("it has no `name`")?;
    Ok((name.clone(), Some(NetworkingConfig { endpoints_config: Some([(name, settings)].into()) })))
}
