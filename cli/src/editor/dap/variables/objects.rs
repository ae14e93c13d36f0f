//! Turns gdb's description of a value into the editor's, and decides how it opens.

use std::ops::Range;

use debug_core::Result;
use debug_core::mi::quote;
use serde_json::{Value, json};

use super::Node;
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::frames::Place;
use crate::editor::dap::gdb::{number, text};

/// How many parts are listed at a time. It is what VS Code asks for.
pub const PAGE: u64 = 100;

/// A value on its way to the editor.
pub struct Subject {
    pub name: String,
    pub expression: Option<String>,
    pub place: Place,
    /// As gdb describes a variable object, or just its `value` and `type`.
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
        let described = self.gdb.call_at(&self.aim(place), &creation(expression)).await?;
        self.variables.roots.push(text(&described["name"]).into());
        let mut subject = [Subject { described, ..Subject::of(expression.into(), expression.into(), place) }];
        self.summarise(&mut subject).await?;
        Ok(self.show(&subject[0]).await)
    }

    /// Of a value whose printer yields parts gdb shows only `{...}`, so it is read through another for a moment.
    pub(super) async fn summarise(&mut self, subjects: &mut [Subject]) -> Result<()> {
        let Some(aim) = subjects.first().map(|subject| self.aim(subject.place)) else { return Ok(()) };
        let described = subjects.iter_mut().map(|subject| &mut subject.described);
        let printed: Vec<_> = described.filter(|value| value["dynamic"] == "1" && value["value"] == "{...}").collect();
        let commands = printed.iter().map(|described| quote(text(&described["name"]))).flat_map(|object| {
            let through = |visualizer| format!("-var-set-visualizer {object} {visualizer}");
            [
                through("_GdbsideSummary"),
                format!("-var-evaluate-expression {object}"),
                through("gdb.default_visualizer"),
            ]
        });
        let answers = self.gdb.call_all(&aim, &commands.collect::<Vec<_>>()).await?;
        for (described, answer) in printed.into_iter().zip(answers.into_iter().skip(1).step_by(3)) {
            described["value"] = answer.unwrap_or_default()["value"].take();
        }
        Ok(())
    }

    /// Makes a variable object for each that may have parts.
    pub(super) async fn examine(&mut self, place: Place, subjects: &mut [Subject]) -> Result<()> {
        let may_have_parts = |subject: &&mut Subject| {
            subject.expression.is_some()
                && subject.described["value"]
                    .as_str()
                    .is_none_or(|value| value.starts_with('@') || address_in(value).is_some())
        };
        let subjects: Vec<&mut Subject> = subjects.iter_mut().filter(may_have_parts).collect();
        let commands: Vec<_> =
            subjects.iter().flat_map(|subject| subject.expression.as_deref()).map(creation).collect();
        for (subject, answer) in subjects.into_iter().zip(self.gdb.call_all(&self.aim(place), &commands).await?) {
            self.variables.roots.extend(answer.iter().map(|described| text(&described["name"]).into()));
            subject.described = answer.unwrap_or_else(|problem| json!({"value": format!("<{problem}>")}));
        }
        Ok(())
    }

    pub(super) async fn show(&mut self, subject: &Subject) -> Value {
        let (described, place) = (&subject.described, subject.place);
        let value = described["value"].as_str().unwrap_or("{...}");
        let mut shown = json!({"name": subject.name, "value": value, "variablesReference": 0});
        let optional = [
            ("type", described["type"].as_str()),
            ("evaluateName", subject.expression.as_deref()),
            ("memoryReference", address_in(value).filter(|_| value.starts_with("0x"))),
        ];
        for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            shown[key] = value.into();
        }
        let is_text = text(&described["type"]).trim_start_matches("const ").starts_with("char [");
        if let Some(expression) = subject.expression.as_deref().filter(|_| is_text)
            && let Ok(string) = self.gdb.value_of(&self.aim(place), expression).await
        {
            shown["value"] = string.into();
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

    async fn shape(&mut self, subject: &Subject) -> Option<Shape> {
        let described = &subject.described;
        let (value, count) = (text(&described["value"]), number(&described["numchild"])?);
        if let Some(expression) = subject.expression.as_deref().map(super::parts::operand) {
            // Fortran's types end in their bounds, and its arrays are not indexed in this way.
            if count > PAGE && value == format!("[{count}]") && !text(&described["type"]).ends_with(')') {
                return Some(Shape::Indexed { array: expression, indices: 0..count });
            }
            // A printer can only be walked from its start, but libstdc++'s vector is an array.
            let length =
                value.strip_prefix("std::vector of length ").and_then(|rest| rest.split(',').next()?.parse().ok());
            let array = format!("{expression}._M_impl._M_start");
            if let Some(length) = length.filter(|&length| length > PAGE)
                && self.gdb.value_of(&self.aim(subject.place), &array).await.is_ok()
            {
                return Some(Shape::Indexed { array, indices: 0..length });
            }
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

fn creation(expression: &str) -> String {
    format!("-var-create - * {}", quote(expression))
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
