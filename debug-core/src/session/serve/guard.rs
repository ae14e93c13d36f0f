//! Stands between the user's gdb and gdbserver, for the two things that gdbserver gets wrong in a container.
//!
//! It interrupts with `kill(-PID, SIGINT)`, which for PID 1 means every process. And when its gdb vanishes, it detaches
//! with the breakpoints still in the program.

use std::collections::BTreeSet;

use super::packets::Item;

const INTERRUPT: u8 = 3;
/// gdb's own numbers.
const SIGINT: u8 = 0x02;
const SIGTRAP: u8 = 0x05;
const SIGSTOP: u8 = 0x11;
const SIGNALS: u8 = 0x97;

#[derive(Default)]
pub struct Guard {
    /// Breakpoints and watchpoints, as `TYPE,ADDRESS,KIND`.
    inserted: BTreeSet<Vec<u8>>,
    /// While the program runs, gdbserver owes a reply and reads no packet.
    pub owes_reply: bool,
    is_interrupting: bool,
}

impl Guard {
    /// False for an interrupt, which the caller makes with a SIGSTOP instead of passing it on.
    pub fn passes_to_server(&mut self, item: &Item) -> bool {
        match item {
            Item::Byte(INTERRUPT) => self.is_interrupting = true,
            Item::Byte(_) => return true,
            Item::Packet(payload) if payload == b"vCtrlC" => {}
            Item::Packet(payload) => {
                let point = |rest: &[u8]| rest.split(|&byte| byte == b';').next().unwrap_or_default().to_vec();
                match &payload[..] {
                    [b'Z', rest @ ..] => _ = self.inserted.insert(point(rest)),
                    [b'z', rest @ ..] => _ = self.inserted.remove(&point(rest)),
                    _ => {}
                }
                self.owes_reply = true;
                return true;
            }
        }
        false
    }

    /// Shows our SIGSTOP to gdb as the SIGINT that it expects, and would not pass on to the program.
    pub fn for_gdb(&mut self, mut item: Item) -> Item {
        if let Item::Packet(payload) = &mut item {
            // `O` with hexadecimal digits is console output, which comes before a reply.
            self.owes_reply &= payload.starts_with(b"O") && payload != b"OK";
            if payload.starts_with(format!("T{SIGSTOP:02x}").as_bytes()) && std::mem::take(&mut self.is_interrupting) {
                payload.splice(1..3, format!("{SIGINT:02x}").into_bytes());
            }
        }
        item
    }

    /// What a gdb that quits would have sent, up to the detach that gdbserver makes by itself.
    pub fn encoded_farewell(&self) -> Vec<u8> {
        self.farewell().iter().flat_map(Item::encode).collect()
    }

    fn farewell(&self) -> Vec<Item> {
        let removals = self.inserted.iter().map(|point| Item::packet([b"z", &point[..]].concat()));
        let passed = (1..SIGNALS).filter(|signal| ![SIGINT, SIGTRAP, SIGSTOP].contains(signal));
        let passed: String = passed.map(|signal| format!("{signal:x};")).collect();
        // Each reply may have to be acknowledged, and a spare `+` is ignored.
        let packets = removals.chain([Item::packet(format!("QProgramSignals:{passed}"))]);
        [Item::Byte(b'+')].into_iter().chain(packets.flat_map(|packet| [packet, Item::Byte(b'+')])).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_is_still_inserted_is_removed() {
        let mut guard = Guard::default();
        for packet in ["Z0,401000,1;X3,220127", "Z2,7ffc,4", "Z0,402000,1", "z0,402000,1", "vCont;c"] {
            assert!(guard.passes_to_server(&Item::packet(packet)));
        }
        let removals: Vec<Item> =
            guard.farewell().into_iter().filter(|item| matches!(item, Item::Packet(it) if it[0] == b'z')).collect();
        assert_eq!(removals, [Item::packet("z0,401000,1"), Item::packet("z2,7ffc,4")]);
    }

    #[test]
    fn only_our_own_stop_is_renamed() {
        let mut guard = Guard::default();
        assert_eq!(guard.for_gdb(Item::packet("T11thread:p1.1;")), Item::packet("T11thread:p1.1;"));
        assert!(!guard.passes_to_server(&Item::Byte(INTERRUPT)));
        assert_eq!(guard.for_gdb(Item::packet("T11thread:p1.1;")), Item::packet("T02thread:p1.1;"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn after_the_farewell_nothing_is_inserted(packets in prop::collection::vec("([Zz;,01é]|vCont|T11|OK){0,6}", 0..8)) {
            let mut guard = Guard::default();
            for packet in packets.into_iter().map(Item::packet) {
                prop_assert!(guard.passes_to_server(&packet));
                prop_assert_eq!(guard.for_gdb(packet.clone()), packet);
            }
            for item in guard.farewell() {
                guard.passes_to_server(&item);
            }
            prop_assert!(guard.inserted.is_empty());
        }
    }
}
