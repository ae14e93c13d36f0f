//! What the editor sends. A message that cannot be read is reported, and reading goes on at the next header.

use std::io::{BufRead, Read};
use std::time::Duration;

use debug_core::{Problem, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::editor::Editor;
use crate::signals::Signals;

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// How long the requests before an editor's last may take. gdb may be stuck in one of them.
const LAST_REQUESTS: Duration = Duration::from_millis(500);

#[derive(Debug, Deserialize, PartialEq)]
pub struct Request {
    pub seq: i64,
    #[serde(default)]
    pub command: String,
    #[serde(default)]
    pub arguments: Value,
}

impl Request {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Option::deserialize(&self.arguments[key]).map_err(|error| Problem::new(format!("`{key}` is wrong: {error}")))
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Problem::new(format!("`{}` needs `{key}`", self.command)))
    }
}

pub struct Requests {
    incoming: mpsc::UnboundedReceiver<Result<Request>>,
    put_back: Option<Request>,
    leaving: CancellationToken,
}

impl Requests {
    pub fn from_stdin() -> Result<Self> {
        let ((sender, incoming), leaving) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (mut signals, signalled, when_read) = (Signals::new()?, leaving.clone(), leaving.clone().drop_guard());
        tokio::spawn(async move {
            signals.ending().await;
            signalled.cancel();
        });
        std::thread::spawn(move || {
            while let Some(message) = read(&mut std::io::stdin().lock()) {
                let is_last = message.as_ref().is_ok_and(|request| request.command == "disconnect");
                if sender.send(message).is_err() || is_last {
                    break;
                }
            }
            drop(sender);
            std::thread::sleep(LAST_REQUESTS);
            drop(when_read);
        });
        Ok(Self { incoming, put_back: None, leaving })
    }

    /// Cancelled when the editor has disconnected or died, even if the adapter is too busy to see that.
    pub fn leaving(&self) -> &CancellationToken {
        &self.leaving
    }

    /// `None` once the editor is gone. Safe to cancel.
    pub async fn next(&mut self, editor: &Editor) -> Option<Request> {
        while self.put_back.is_none() {
            let message = tokio::select! {
                biased;
                message = self.incoming.recv() => message?,
                () = self.leaving.cancelled() => return None,
            };
            self.put_back = message.map_err(|problem| editor.alert(&problem)).ok();
        }
        self.put_back.take()
    }

    pub fn put_back(&mut self, request: Request) {
        self.put_back = Some(request);
    }
}

/// `None` at the end of the input.
fn read(input: &mut impl BufRead) -> Option<Result<Request>> {
    let malformed = |why: String| Problem::new(format!("the editor sent a malformed message: {why}"));
    let (mut length, mut has_header) = (None, false);
    loop {
        let mut line = Vec::new();
        input.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        let line = String::from_utf8_lossy(&line).trim().to_lowercase();
        if line.is_empty() && has_header {
            break;
        }
        has_header |= !line.is_empty();
        // What is left of a message that could not be read stands before the next header, on its line.
        if let Some((_, digits)) = line.rsplit_once("content-length:") {
            length = digits.trim().parse::<u64>().ok();
        }
    }
    let Some(length) = length.filter(|&length| length <= MAX_MESSAGE_BYTES) else {
        return Some(Err(malformed(format!("it needs a Content-Length of at most {MAX_MESSAGE_BYTES}"))));
    };
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).map_err(|error| malformed(error.to_string())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn framed(body: &str) -> String {
        format!("Content-Length: {}\r\n\r\n{body}", body.len())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_request_is_read_after_any_junk(junk in "(?s).{0,40}", has_header: bool, text in "(?s).{0,20}") {
            let request = json!({"seq": 7, "type": "request", "command": "evaluate", "arguments": text});
            let input = if has_header { framed(&junk) } else { junk } + &framed(&request.to_string());
            let mut input = input.as_bytes();
            let last = std::iter::from_fn(|| read(&mut input)).last();
            prop_assert_eq!(last, Some(Ok(Request { seq: 7, command: "evaluate".into(), arguments: text.into() })));
        }
    }
}
