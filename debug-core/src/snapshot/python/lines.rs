//! A code object's table from instructions to lines, in each of its three formats.

/// The line of the instruction that starts `offset` bytes into the code.
pub fn line(minor: u8, table: &[u8], first_line: i32, offset: i64) -> Option<u32> {
    let mut line = i64::from(first_line);
    let mut end = 0;
    let pairs = table.as_chunks().0.iter().map(|&[length, change]| (i64::from(length), i64::from(change as i8)));
    match minor {
        _ if offset < 0 => {}
        ..=9 => {
            for (length, change) in pairs {
                end += length;
                if end > offset {
                    break;
                }
                line += change;
            }
        }
        10 => {
            const NO_LINE: i64 = -128;
            for (length, change) in pairs {
                end += length;
                line += if change == NO_LINE { 0 } else { change };
                if end > offset {
                    break;
                }
            }
        }
        _ => {
            // Only the first byte of an entry has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                end += (i64::from(entry[0] & 7) + 1) * 2;
                line += match entry[0] >> 3 & 15 {
                    kind @ 10..=12 => i64::from(kind) - 10,
                    13 | 14 => signed_number(&entry[1..]),
                    _ => 0,
                };
                if end > offset {
                    break;
                }
            }
        }
    }
    u32::try_from(line).ok().filter(|&line| line > 0)
}

/// Six bits a byte, lowest first, while the seventh is set. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let length = bytes.iter().position(|byte| byte & 64 == 0).map_or(0, |last| last + 1).min(6);
    let number = bytes[..length].iter().rev().fold(0, |number, byte| number << 6 | i64::from(byte & 63));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::line;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn any_table_gives_a_real_line_or_none(minor in 8u8..16, table: Vec<u8>, first: i32, offset: i64) {
            prop_assert_ne!(line(minor, &table, first, offset), Some(0));
        }

        #[test]
        fn a_jump_of_any_size_is_read_back(change in -4000i32..4000) {
            let number = (change.abs() << 1 | i32::from(change < 0)) as u32;
            let table = [0x80 | 13 << 3, 64 | (number & 63) as u8, 64 | (number >> 6 & 63) as u8, (number >> 12) as u8];
            prop_assert_eq!(line(12, &table, 5000, 0), Some((5000 + change) as u32));
        }
    }
}
