//! Keeps the target's side from commanding the user's terminal.
//!
//! gdb's TUI and a program's colours need to move the cursor and draw. Nothing needs control strings, which set the
//! title, write the clipboard or redefine keys: those are dropped.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 7;
/// The first byte of the eight-bit controls, in UTF-8.
const C1_LEAD: u8 = 0xc2;

#[derive(Clone, Copy)]
enum State {
    Text,
    /// This byte is held back until the next says what it begins.
    Held(u8),
    ControlString,
}

pub struct Filter {
    may_draw: bool,
    state: State,
}

impl Filter {
    /// Unless it `may_draw`, every control but those that lay out text is spelled out.
    pub fn new(may_draw: bool) -> Self {
        Self { may_draw, state: State::Text }
    }

    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut shown = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            self.state = match (self.state, byte) {
                (State::ControlString, BELL) | (State::Held(C1_LEAD), 0x80..=0x9f) => State::Text,
                (State::ControlString, ESCAPE) => State::Held(ESCAPE),
                // A string that never ends must not swallow all that follows.
                (State::ControlString, b'\n') => self.text(byte, &mut shown),
                (State::ControlString, _) | (State::Held(ESCAPE), b']' | b'P' | b'X' | b'^' | b'_' | b'k') => {
                    State::ControlString
                }
                (State::Held(ESCAPE), b'\\') => State::Text,
                (State::Held(ESCAPE), b' '..=b'~') | (State::Held(C1_LEAD), 0xa0..=0xbf) => {
                    shown.extend([if byte.is_ascii() { ESCAPE } else { C1_LEAD }, byte]);
                    State::Text
                }
                _ => self.text(byte, &mut shown),
            };
        }
        shown
    }

    fn text(&self, byte: u8, shown: &mut Vec<u8>) -> State {
        match byte {
            ..b' ' if !self.may_draw && !b"\t\n\r".contains(&byte) => shown.extend([b'^', byte + b'@']),
            ESCAPE | C1_LEAD => return State::Held(byte),
            _ => shown.push(byte),
        }
        State::Text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn drawing_passes_and_control_strings_do_not() {
        let sent = "\x1b[31m£ red\x1b]52;c;eA==\x07, \x1bP+q\x1b\\\u{9d}0;\x1b(B\x1b]open\nnext";
        assert_eq!(Filter::new(true).pass(sent.as_bytes()), "\x1b[31m£ red, 0;\x1b(B\nnext".as_bytes());
        assert_eq!(Filter::new(false).pass(b"\x1b[2J\x07\x08\t\n"), b"^[[2J^G^H\t\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_control_string_begins_however_the_bytes_are_cut(
            bytes in prop::collection::vec(prop::sample::select(&b"\x1b\x1b]P[\\\x07\0\n\xc2\x9dab"[..]), 0..40),
            size in 1..8usize,
        ) {
            let mut filter = Filter::new(true);
            let shown: Vec<u8> = bytes.chunks(size).flat_map(|chunk| filter.pass(chunk)).collect();
            prop_assert_eq!(&shown, &Filter::new(true).pass(&bytes));
            for pair in shown.windows(2) {
                prop_assert!(pair[0] != ESCAPE || b"[ab".contains(&pair[1]), "{shown:?}");
                prop_assert_ne!(pair, b"\xc2\x9d");
            }
        }
    }
}
