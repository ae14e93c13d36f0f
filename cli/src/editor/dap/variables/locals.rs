//! A frame's variables, in one round trip: gdb lists them twice, with their types and with their values cut short.

use debug_core::Result;
use serde_json::{Value, json};

use super::objects::{PARTS, Subject, address_in, summary};
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::frames::Place;
use crate::editor::dap::gdb::{list, text};

impl Adapter {
    pub fn questions_for_locals(&self) -> Vec<String> {
        self.gdb.shallow(["simple", "all"].map(|values| format!("-stack-list-variables --{values}-values")))
    }

    pub(super) async fn locals(&mut self, place: Place) -> Result<Vec<Subject>> {
        let commands = self.questions_for_locals();
        let previewed = if place.level == 0 { self.gdb.previewed(place.thread, &commands).await } else { None };
        let mut answers = match previewed {
            Some(answers) => answers,
            None => self.gdb.read_all(&self.aim(place), &commands).await?,
        };
        let (types, values) = (answers.remove(1)?, answers.remove(1)?);

        let mut locals: Vec<Subject> = Vec::new();
        for (local, printed) in list(&types["variables"]).iter().zip(list(&values["variables"])) {
            let name = text(&local["name"]);
            // The innermost of a name comes first, and is the only one that an expression can reach.
            let is_hidden = locals.iter().any(|other| other.name == name);
            let (name, expression) =
                if is_hidden { (format!("{name} (outer)"), None) } else { (name.into(), Some(name.into())) };
            let (kind, printed) = (text(&local["type"]), text(&printed["value"]));
            let described = describe(kind, printed).unwrap_or_else(|| json!({"type": kind, "text": printed}));
            locals.push(Subject { name, expression, place, described, opens: None });
        }
        let is_top = place.level == 0 && place.thread == self.execution.stopped_thread();
        let returned = self.variables.returned.clone().filter(|_| is_top);
        locals.splice(..0, returned.map(|history| Subject::of("(returned)".into(), history, place)));
        self.examine(place, &mut locals).await?;
        Ok(locals)
    }
}

/// Describes a value as gdb would its variable object, but for the name. `None` if only such an object can tell.
fn describe(kind: &str, printed: &str) -> Option<Value> {
    // A reference is printed as `@ADDRESS: VALUE`.
    let printed = printed.strip_prefix('@').and_then(|rest| rest.split_once(": ")).map_or(printed, |(_, value)| value);
    let is_too_large = printed.starts_with('<') && printed.contains("max-value-size");
    let described = |value: &str, shown: &str, parts: u64| {
        Some(json!({"type": kind, "value": value, "text": shown, "numchild": parts.to_string()}))
    };
    if let Some(length) = array_length(kind).filter(|_| is_too_large || !printed.starts_with('<')) {
        let value = format!("[{length}]");
        return described(&value, if is_too_large || printed == PARTS { &value } else { printed }, length);
    }
    let is_address = printed.starts_with("0x") && address_in(printed).is_some();
    // `print address off` leaves nothing of a pointer. The last is a typedef of one, or a number in another radix.
    if is_too_large || printed.is_empty() || printed.ends_with("(...)") || (is_address && !kind.contains('*')) {
        return None;
    }
    let pointee = kind.rsplit_once('*').map_or("", |(pointee, _)| pointee.trim_end());
    let points_at_data = is_address && !pointee.ends_with("void") && !kind.contains("(*)(");
    described(summary(printed), summary(printed), (printed.ends_with(PARTS) || points_at_data).into())
}

/// The outermost length in a type such as `int [2][3]`.
fn array_length(kind: &str) -> Option<u64> {
    let element = kind.trim_end_matches(|letter: char| letter.is_ascii_digit() || "[]".contains(letter));
    // `int (*)[3]` is a pointer.
    let bounds = Some(&kind[element.len()..]).filter(|_| !element.ends_with(')'))?;
    bounds.strip_prefix('[')?.split_once(']')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TOO_LARGE: &str = "<error reading variable: value requires 400000 bytes, which is more than max-value-size>";

    #[test]
    fn what_gdb_prints_tells_what_opens() {
        let cases = [
            ("int", "7", "7 0"),
            ("int &", "@0x7ffc: 3", "3 0"),
            ("Point", "{...}", "{...} 1"),
            ("const std::vector<int> &", "std::vector of length 5 = {...}", "std::vector of length 5 1"),
            ("std::string", r#""a{...}""#, r#""a{...}" 0"#),
            ("int [2][3]", "{...}", "[2] 2"),
            ("int [100000]", TOO_LARGE, "[100000] 100000"),
            ("char [3]", r#""ab""#, r#""ab" 3"#),
            ("int [3]", "<optimized out>", "<optimized out> 0"),
            ("int (*)[3]", "0x7ffc", "0x7ffc 1"),
            ("void **", "0x7ffc", "0x7ffc 1"),
            ("Point *", "0x0", "0x0 0"),
            ("const void * const", "0x7ffc", "0x7ffc 0"),
            ("void (*)(int *)", "0x4010 <free>", "0x4010 <free> 0"),
        ];
        for (kind, printed, expected) in cases {
            let described = describe(kind, printed).unwrap();
            assert_eq!(format!("{} {}", text(&described["text"]), text(&described["numchild"])), expected);
        }
        for (kind, printed) in [("Handle", "0x7ffc"), ("Table", TOO_LARGE), ("integer (3)", "(...)"), ("int *", "")] {
            assert_eq!(describe(kind, printed), None);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_arrays_length_is_its_first_bound(
            element in r"(uint8|é|A<int \[7\]>|struct \{\.\.\.\}) \*{0,2}",
            bounds in prop::collection::vec(any::<u64>(), 0..3),
        ) {
            let kind = bounds.iter().fold(element, |kind, bound| format!("{kind}[{bound}]"));
            prop_assert_eq!(array_length(&kind), bounds.first().copied());
        }

        #[test]
        fn a_string_is_shown_whole_and_has_no_parts(inside in r"(@|: |0x1|\) 0x|\{\.\.\.\}| = |<|max-value-size|é){0,6}") {
            let printed = format!("\"{inside}\"");
            let described = describe("std::string", &printed).unwrap();
            prop_assert_eq!((text(&described["text"]), text(&described["numchild"])), (&*printed, "0"));
        }
    }
}
