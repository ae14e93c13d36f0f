//! Turns gdb's description of a value into the editor's, and decides how it opens.

use std::ops::Range;

use debug_core::Result;
use debug_core::mi::quote;
use serde_json::{Value, json};

use super::Node;
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::frames::Place;
use crate::editor::dap::gdb::{evaluation, number, text};

/// How many parts are listed at a time. It is what VS Code asks for.
pub const PAGE: u64 = 100;
/// What gdb prints for parts that it leaves out.
pub const PARTS: &str = "{...}";

/// A value on its way to the editor.
pub struct Subject {
    pub name: String,
    pub expression: Option<String>,
    pub place: Place,
    /// As gdb describes a variable object, with no `name` if there is none. A `text` is shown in place of the `value`.
    pub described: Value,
    /// Set for what is no value, but leads to more parts of one.
    pub opens: Option<Object>,
}

impl Subject {
    pub fn of(name: String, expression: String, place: Place) -> Self {
        Self { name, expression: Some(expression), place, described: Value::Null, opens: None }
    }
}

#[derive(Clone)]
pub struct Object {
    pub place: Place,
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Shape {
    /// It has no variable object yet, which will tell its shape.
    Unopened { expression: String },
    /// Its parts are listed by gdb, from the one with this index on.
    Listed { object: String, expression: Option<String>, from: u64, is_printed: bool, is_map: bool },
    /// Each is reached as `array[index]`. Asked for a page, gdb would first make an object of every element.
    Indexed { array: String, indices: Range<u64> },
}

/// The address in a pointer as gdb prints it, such as `(int *) 0x4010 <total>`.
pub fn address_in(pointer: &str) -> Option<&str> {
    let word = pointer.rsplit_once(") 0x").map_or(pointer, |(kind, _)| &pointer[kind.len() + 2..]).split(' ').next()?;
    Some(word).filter(|word| word.starts_with("0x") && *word != "0x0")
}

impl Adapter {
    /// Evaluates `expression`, and describes it as a variable.
    pub async fn variable_for(&mut self, place: Place, expression: &str) -> Result<Value> {
        let (aim, create) = (self.aim(place), creation("-", expression));
        // Reading a name twice does no harm, and saves the round trip of `summarise`.
        let (mut described, printed) =
            if expression.chars().all(|letter| letter.is_alphanumeric() || "_.:".contains(letter)) {
                let commands = [vec![create], self.gdb.shallow([evaluation(expression)])].concat();
                let mut answers = self.gdb.read_all(&aim, &commands).await?;
                (answers.remove(0)?, answers.remove(1).unwrap_or_default())
            } else {
                (self.gdb.call_at(&aim, &create).await?, Value::Null)
            };
        self.variables.roots.push(text(&described["name"]).into());
        match printed["value"].as_str() {
            Some(printed) if has_hidden_summary(&described) => described["value"] = summary(printed).into(),
            Some(printed) if has_hidden_text(&described) => described["text"] = printed.into(),
            _ => {}
        }
        let mut subject = [Subject { described, ..Subject::of(expression.into(), expression.into(), place) }];
        self.summarise(&mut subject).await?;
        Ok(self.show(&subject[0]).await)
    }

    /// Reads what a variable object does not show: the text in an array, and the line of a printer that yields parts.
    pub(super) async fn summarise(&mut self, subjects: &mut [Subject]) -> Result<()> {
        let Some(aim) = subjects.first().map(|subject| self.aim(subject.place)) else { return Ok(()) };
        let (mut commands, mut wanted) = (Vec::new(), Vec::new());
        for Subject { described, expression, .. } in subjects {
            if has_hidden_summary(described) {
                let object = quote(text(&described["name"]));
                let through = |visualizer| format!("-var-set-visualizer {object} {visualizer}");
                commands.extend([through("_GdbsideSummary"), format!("-var-evaluate-expression {object}")]);
                wanted.push((commands.len() - 1, &mut described["value"]));
                commands.push(through("gdb.default_visualizer"));
            } else if let Some(expression) = expression.as_deref().filter(|_| has_hidden_text(described)) {
                wanted.push((commands.len(), &mut described["text"]));
                commands.push(evaluation(expression));
            }
        }
        let answers = self.gdb.call_all(&aim, &commands).await?;
        for (index, field) in wanted {
            if let Ok(answer) = &answers[index] {
                *field = answer["value"].clone();
            }
        }
        Ok(())
    }

    /// Makes a variable object for each that has no value yet.
    pub(super) async fn examine(&mut self, place: Place, subjects: &mut [Subject]) -> Result<()> {
        let unread = subjects.iter_mut().filter(|subject| subject.described["value"].is_null());
        let (commands, unread): (Vec<_>, Vec<_>) =
            unread.filter_map(|subject| Some((creation("-", subject.expression.as_deref()?), subject))).unzip();
        for (subject, answer) in unread.into_iter().zip(self.gdb.call_all(&self.aim(place), &commands).await?) {
            self.variables.roots.extend(answer.iter().map(|described| text(&described["name"]).into()));
            subject.described = answer.unwrap_or_else(|problem| json!({"value": format!("<{problem}>")}));
        }
        Ok(())
    }

    pub(super) async fn show(&mut self, subject: &Subject) -> Value {
        let (described, place) = (&subject.described, subject.place);
        let value = described["text"].as_str().or(described["value"].as_str()).unwrap_or(PARTS);
        let mut shown = json!({"name": subject.name, "value": value, "variablesReference": 0});
        let optional = [
            ("type", described["type"].as_str()),
            ("evaluateName", subject.expression.as_deref()),
            ("memoryReference", address_in(value).filter(|_| value.starts_with("0x"))),
        ];
        for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            shown[key] = value.into();
        }
        let object = match &subject.opens {
            Some(object) => Some(object.clone()),
            None => self.shape(subject).await.map(|shape| Object { place, shape }),
        };
        if let Some(object) = object {
            if let (Shape::Indexed { indices, .. }, None) = (&object.shape, &subject.opens) {
                shown["indexedVariables"] = indices.end.min(i32::MAX as u64).into();
            }
            shown["variablesReference"] = self.variables.nodes.add(Node::Object(object)).into();
        }
        shown
    }

    pub(super) async fn shape(&mut self, subject: &Subject) -> Option<Shape> {
        let described = &subject.described;
        let (value, count) = (text(&described["value"]), number(&described["numchild"])?);
        let kind = text(&described["type"]).trim_start_matches("const ");
        if let Some(expression) = subject.expression.as_deref().map(super::parts::operand) {
            // Fortran's types end in their bounds, and its arrays are not indexed in this way.
            if count > PAGE && value == format!("[{count}]") && !kind.ends_with(')') {
                return Some(Shape::Indexed { array: expression, indices: 0..count });
            }
            // A printer can only be walked from its start, but libstdc++'s vector is an array. libc++'s is
            // in another namespace, which a typedef may hide.
            let length =
                value.strip_prefix("std::vector of length ").and_then(|rest| rest.split(',').next()?.parse().ok());
            let array = format!("{expression}._M_impl._M_start");
            if let Some(length) = length.filter(|&length| length > PAGE)
                && (kind.starts_with("std::vector<")
                    || self.gdb.value_of(&self.aim(subject.place), &array).await.is_ok())
            {
                return Some(Shape::Indexed { array, indices: 0..length });
            }
        }
        if described["name"].is_null() {
            return subject.expression.clone().filter(|_| count > 0).map(|expression| Shape::Unopened { expression });
        }
        let (is_printed, hint) = (described["dynamic"] == "1", text(&described["displayhint"]));
        // Of a part, gdb does not say whether its printer yields any more.
        let may_yield = is_printed && described["has_more"] != "0" && hint != "string";
        ((count > 0 && value != "0x0") || may_yield).then(|| Shape::Listed {
            object: text(&described["name"]).into(),
            expression: subject.expression.clone().filter(|_| !is_printed),
            from: 0,
            is_printed,
            is_map: hint == "map",
        })
    }
}

/// With the name `-`, gdb picks one.
pub fn creation(name: &str, expression: &str) -> String {
    format!("-var-create {name} * {}", quote(expression))
}

/// A printer's own line, from a value whose parts gdb has left out.
pub fn summary(printed: &str) -> &str {
    printed.strip_suffix(" = {...}").unwrap_or(printed)
}

fn has_hidden_summary(described: &Value) -> bool {
    described["dynamic"] == "1" && described["value"] == PARTS
}

/// gdb describes an array of characters by its length.
fn has_hidden_text(described: &Value) -> bool {
    described["text"].is_null() && text(&described["type"]).trim_start_matches("const ").starts_with("char [")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pointer_that_is_not_null_has_an_address() {
        let printed = ["(int (*)[3]) 0x4010 <grid>", "0x4010 \"text\"", "0x0", "17"];
        assert_eq!(printed.map(address_in), [Some("0x4010"), Some("0x4010"), None, None]);
    }
}
