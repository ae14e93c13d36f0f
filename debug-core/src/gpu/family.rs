//! Which Intel GPUs can be debugged, by PCI device id.
//!
//! The ids are those of Intel's compute runtime, which marks each family with `l0DebuggerSupported`.

use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Yes,
    /// The driver can, but gdb-oneapi 2025.0 does not know the chip.
    NewerDebugger,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    pub name: &'static str,
    pub support: Support,
}

type Ids = &'static [RangeInclusive<u16>];

/// The first row that holds an id counts.
#[rustfmt::skip]
const FAMILIES: &[(&str, Support, Ids)] = &[
    ("DG2 (Arc A, Flex)", Support::Yes, &[0x4f80..=0x4f88, 0x5690..=0x5697, 0x56a0..=0x56a6, 0x56af..=0x56b3,
                                          0x56ba..=0x56c2]),
    ("Ponte Vecchio (Max)", Support::Yes, &[0x0bd0..=0x0bd0, 0x0bd4..=0x0bdb, 0x0b69..=0x0b69, 0x0b6e..=0x0b6e]),
    ("Meteor Lake", Support::Yes, &[0x7d40..=0x7d40, 0x7d45..=0x7d45, 0x7d55..=0x7d55, 0x7dd5..=0x7dd5]),
    ("Arrow Lake", Support::Yes, &[0x7d41..=0x7d41, 0x7d51..=0x7d51, 0x7d67..=0x7d67, 0x7dd1..=0x7dd1]),
    ("Lunar Lake", Support::Yes, &[0x6420..=0x6420, 0x64a0..=0x64a0, 0x64b0..=0x64b0]),
    ("Battlemage (Arc B)", Support::Yes, &[0xe202..=0xe202, 0xe20b..=0xe20d, 0xe212..=0xe212]),
    ("Battlemage (Arc B)", Support::NewerDebugger, &[0xe209..=0xe209, 0xe210..=0xe211, 0xe215..=0xe216,
                                                     0xe220..=0xe223]),
    ("Panther Lake", Support::NewerDebugger, &[0xb080..=0xb087, 0xb08f..=0xb090, 0xb0a0..=0xb0a0, 0xb0b0..=0xb0b0,
                                               0xfd80..=0xfd81]),
    ("Nova Lake", Support::NewerDebugger, &[0xd740..=0xd745, 0xd74a..=0xd74b, 0xd750..=0xd757, 0xd75f..=0xd75f]),
    ("Crescent Island", Support::NewerDebugger, &[0x674c..=0x6750]),
    ("DG1", Support::NewerDebugger, &[0x4905..=0x4909]),
    ("Tiger Lake", Support::No, &[0x9a00..=0x9aff]),
    ("Rocket Lake", Support::No, &[0x4c80..=0x4c9f]),
    ("Alder Lake or Raptor Lake", Support::No, &[0x4600..=0x46ff, 0xa700..=0xa7ff]),
];

impl Family {
    /// `None` for a chip that is not listed, which may well work.
    pub fn of(device: u16) -> Option<Self> {
        let &(name, support, _) = FAMILIES.iter().find(|(_, _, ids)| ids.iter().any(|ids| ids.contains(&device)))?;
        Some(Self { name, support })
    }
}
