//! The framing of gdb's remote protocol: `$PAYLOAD#CHECKSUM`, with single bytes in between.

/// Far more than any gdbserver accepts.
const MAX_PACKET_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// An acknowledgement, an interrupt, or a part of a notification.
    Byte(u8),
    Packet(Vec<u8>),
}

impl Item {
    pub fn packet(payload: impl Into<Vec<u8>>) -> Self {
        Self::Packet(payload.into())
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Byte(byte) => vec![*byte],
            Self::Packet(payload) => {
                let sum = payload.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte));
                [b"$", &payload[..], format!("#{sum:02x}").as_bytes()].concat()
            }
        }
    }
}

/// Hands out whole packets only, so a peer that dies in the middle of one leaves the other side in step.
#[derive(Default)]
pub struct Splitter {
    payload: Option<Vec<u8>>,
    digits_to_come: u8,
}

impl Splitter {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Item> {
        bytes.iter().filter_map(|&byte| self.take(byte)).collect()
    }

    fn take(&mut self, byte: u8) -> Option<Item> {
        match (&mut self.payload, self.digits_to_come, byte) {
            (None, _, b'$') => self.payload = Some(Vec::new()),
            (None, _, _) => return Some(Item::Byte(byte)),
            (Some(_), 0, b'#') => self.digits_to_come = 2,
            (Some(payload), 0, _) => payload.extend((payload.len() < MAX_PACKET_BYTES).then_some(byte)),
            (Some(_), left, _) => {
                self.digits_to_come -= 1;
                return self.payload.take_if(|_| left == 1).map(Item::Packet);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_packet_gets_its_checksum() {
        assert_eq!(Item::packet("vCont;c").encode(), b"$vCont;c#a8");
    }

    fn item() -> impl Strategy<Value = Item> {
        prop_oneof!["[-+\x03]".prop_map(|byte| Item::Byte(byte.as_bytes()[0])), "[^#$]{0,20}".prop_map(Item::packet)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn items_come_back_however_the_stream_is_cut(items in prop::collection::vec(item(), 0..8), size in 1..9_usize) {
            let stream: Vec<u8> = items.iter().flat_map(Item::encode).collect();
            let mut splitter = Splitter::default();
            prop_assert_eq!(stream.chunks(size).flat_map(|piece| splitter.feed(piece)).collect::<Vec<_>>(), items);
        }

        #[test]
        fn a_packet_is_read_after_any_junk(junk in "[$#a\x03é]{0,12}", payload in "[^#$]{0,8}") {
            // What ends a packet that was begun, wherever it was cut.
            let stream = [junk.as_bytes(), b"++#00", &Item::packet(&*payload).encode()].concat();
            prop_assert_eq!(Splitter::default().feed(&stream).pop(), Some(Item::packet(payload)));
        }
    }
}
