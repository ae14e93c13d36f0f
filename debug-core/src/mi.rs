//! Reads GDB/MI, version 3, into JSON values.
//!
//! A tuple becomes an object. A list becomes an array, without the keys that gdb repeats in one, and so does a tuple
//! that has no keys, such as `script={"bt"}`.

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// `^done`, `^error` and their kin answer the command with this token.
    Result { token: Option<u64>, class: String, fields: Value },
    /// `*stopped`, `=breakpoint-created`, `+download`.
    Event { class: String, fields: Value },
    /// Text from the console (`~`), the program (`@`) or gdb's log (`&`).
    Stream { kind: char, text: String },
}

impl Record {
    /// `None` for the prompt, and for any other line that is not a record.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut parser = Parser(line.trim_ascii_end());
        let token = parser.word(|byte| byte.is_ascii_digit()).parse().ok();
        let record = match parser.next()? {
            kind @ (b'~' | b'@' | b'&') => Self::Stream { kind: kind.into(), text: parser.string()? },
            kind @ (b'^' | b'*' | b'=' | b'+') => {
                let class = parser.word(|byte| byte != b',');
                let fields = if parser.skip(b',') { parser.items(false, 0)? } else { Value::Object(Map::new()) };
                if kind == b'^' { Self::Result { token, class, fields } } else { Self::Event { class, fields } }
            }
            _ => return None,
        };
        parser.0.is_empty().then_some(record)
    }
}

/// `text` as one argument of an MI command.
pub fn quote(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '\0'..='\x1f' | '\x7f' => format!("\\{:03o}", u32::from(character)),
        _ => character.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn word(&mut self, belongs: impl Fn(u8) -> bool) -> String {
        let (word, rest) = self.0.split_at(self.0.iter().take_while(|&&byte| belongs(byte)).count());
        self.0 = rest;
        String::from_utf8_lossy(word).into_owned()
    }

    /// gdb escapes bytes, not characters, so the text is decoded only once it is whole.
    fn string(&mut self) -> Option<String> {
        self.skip(b'"').then_some(())?;
        let mut bytes = Vec::new();
        loop {
            match self.next()? {
                b'"' => return Some(String::from_utf8_lossy(&bytes).into_owned()),
                b'\\' => bytes.push(self.escaped()?),
                byte => bytes.push(byte),
            }
        }
    }

    fn escaped(&mut self) -> Option<u8> {
        Some(match self.next()? {
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' => 0x1b,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            first @ b'0'..=b'3' => {
                u8::from_str_radix(str::from_utf8(&[first, self.next()?, self.next()?]).ok()?, 8).ok()?
            }
            byte => byte,
        })
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let (close, empty) = match self.0.first()? {
            b'{' if depth < MAX_DEPTH => (b'}', Value::Object(Map::new())),
            b'[' if depth < MAX_DEPTH => (b']', Value::Array(Vec::new())),
            _ => return self.string().map(Value::String),
        };
        self.next();
        let value = if self.0.first() == Some(&close) { empty } else { self.items(close == b']', depth + 1)? };
        self.skip(close).then_some(value)
    }

    fn items(&mut self, is_list: bool, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        loop {
            let key = self.word(|byte| !b"=\"{[".contains(&byte));
            (key.is_empty() || self.skip(b'=')).then_some(())?;
            items.push((key, self.value(depth)?));
            if !self.skip(b',') {
                break;
            }
        }
        Some(if is_list || items[0].0.is_empty() {
            items.into_iter().map(|(_, value)| value).collect()
        } else {
            Value::Object(items.into_iter().collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn gdbs_oddities_are_read() {
        let line = br#"7^done,bkpt={script={"bt","continue"},f="gr\303\274n\n"},stack=[frame={l="0"},frame={}]"#;
        let fields = json!({"bkpt": {"script": ["bt", "continue"], "f": "grün\n"}, "stack": [{"l": "0"}, {}]});
        assert_eq!(Record::parse(line), Some(Record::Result { token: Some(7), class: "done".into(), fields }));
        assert_eq!(Record::parse(b"(gdb) \r\n"), None);
        assert_eq!(Record::parse(&[b"^done,a=", &[b'['; 100_000][..]].concat()), None);
    }

    fn written(value: &Value) -> String {
        match value {
            Value::Array(items) => format!("[{}]", items.iter().map(written).collect::<Vec<_>>().join(",")),
            Value::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{key}={}", written(value))).collect();
                format!("{{{}}}", fields.join(","))
            }
            text => quote(text.as_str().unwrap()),
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        "(?s).{0,8}".prop_map(Value::String).prop_recursive(4, 24, 4, |inner| {
            let fields = prop::collection::vec(("[a-z][a-z-]{0,5}", inner.clone()), 0..4);
            let tuple = fields.prop_map(|fields| Value::Object(fields.into_iter().collect()));
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::Array), tuple]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_is_read_back(value in values()) {
            let line = format!("*stopped,value={}\r\n", written(&value));
            let expected = Record::Event { class: "stopped".into(), fields: json!({"value": value}) };
            prop_assert_eq!(Record::parse(line.as_bytes()), Some(expected));
        }

        #[test]
        fn a_line_cut_short_is_no_record(value in values(), cut in any::<prop::sample::Index>()) {
            let whole = written(&value).into_bytes();
            prop_assert_eq!(Record::parse(&[b"^done,value=", &whole[..cut.index(whole.len())]].concat()), None);
        }
    }
}
