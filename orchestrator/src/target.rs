//! The names by which users point at what to debug.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Docker or Podman container, by name or id.
    Container(String),
    /// A process of this host.
    Process(i32),
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some(("pid", number)) => match number.parse() {
                Ok(pid) if pid > 0 => Ok(Self::Process(pid)),
                _ => Err("a process is named by its number, as in `pid/1234`".into()),
            },
            None if !text.is_empty() => Ok(Self::Container(text.into())),
            _ => Err("a target is a container's name or id, or `pid/N`".into()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(name) => formatter.write_str(name),
            Self::Process(pid) => write!(formatter, "pid/{pid}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_as_they_were_typed() {
        for name in ["api", "3f2a", "pid/7"] {
            assert_eq!(name.parse::<Target>().unwrap().to_string(), name);
        }
        for name in ["", "pid/", "pid/0", "pid/-1", "pid/self", "other/name"] {
            assert!(name.parse::<Target>().is_err(), "{name}");
        }
    }
}
