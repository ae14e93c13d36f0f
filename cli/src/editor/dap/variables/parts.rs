//! The parts of a value, a page at a time: members, elements, and what a pretty printer yields.

use std::ops::Range;

use debug_core::Result;
use debug_core::mi::quote;
use serde_json::{Value, json};

use super::objects::{Object, PAGE, PARTS, Shape, Subject, creation};
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::frames::Place;
use crate::editor::dap::gdb::{list, text};
use crate::editor::dap::requests::Request;

/// An editor that asks for more elements than this at once is given ranges to open.
const MAX_ELEMENTS: u64 = 10 * PAGE;

impl Adapter {
    pub(super) async fn parts(&mut self, object: &Object, request: &Request) -> Result<Vec<Subject>> {
        let (start, count) = (request.get::<u64>("start")?.unwrap_or_default(), request.get::<u64>("count")?);
        let count = count.filter(|&count| count > 0).unwrap_or(u64::MAX);
        match &object.shape {
            Shape::Unopened { expression } => {
                let mut whole = [Subject::of(String::new(), expression.clone(), object.place)];
                self.examine(object.place, &mut whole).await?;
                let Some(shape) = self.shape(&whole[0]).await else { return Ok(Vec::new()) };
                Box::pin(self.parts(&Object { place: object.place, shape }, request)).await
            }
            Shape::Indexed { .. } if request.get::<String>("filter")?.is_some_and(|only| only == "named") => {
                Ok(Vec::new())
            }
            Shape::Indexed { array, indices } => {
                let first = indices.start.saturating_add(start).min(indices.end);
                self.elements(object.place, array, first..first.saturating_add(count).min(indices.end)).await
            }
            Shape::Listed { .. } => {
                let parts = self.listed(object).await?.into_iter();
                Ok(parts.skip(start as usize).take(count as usize).collect())
            }
        }
    }

    async fn elements(&mut self, place: Place, array: &str, indices: Range<u64>) -> Result<Vec<Subject>> {
        let length @ 1.. = indices.end - indices.start else { return Ok(Vec::new()) };
        if length > MAX_ELEMENTS {
            let step = PAGE.pow((length - 1).ilog(PAGE));
            let range = |first: u64| {
                let indices = first..first.saturating_add(step).min(indices.end);
                let name = format!("[{first}..{}]", indices.end - 1);
                leading_to(name, Object { place, shape: Shape::Indexed { array: array.into(), indices } })
            };
            return Ok(indices.clone().step_by(step as usize).map(range).collect());
        }
        let element = |index| Subject::of(format!("[{index}]"), format!("{array}[{index}]"), place);
        let mut elements: Vec<Subject> = indices.clone().map(element).collect();
        let slice = self.slice(place, &format!("{array}[{}]@{length}", indices.start)).await?;
        for (element, described) in elements.iter_mut().zip(list(&slice["children"])) {
            if described["value"] != "" {
                element.described = described.clone();
            }
        }
        // gdb makes no slice that is larger than `max-value-size`, or that is not in memory.
        self.examine(place, &mut elements).await?;
        Ok(elements)
    }

    /// Lists the elements of `expression`, or nothing if that fails.
    async fn slice(&mut self, place: Place, expression: &str) -> Result<Value> {
        let name = format!("slice{}", self.variables.roots.len());
        let commands = [creation(&name, expression), listing(&name, 0..MAX_ELEMENTS)];
        self.variables.roots.push(name);
        Ok(self.gdb.call_all(&self.aim(place), &commands).await?.remove(1).unwrap_or_default())
    }

    async fn listed(&mut self, parent: &Object) -> Result<Vec<Subject>> {
        let Shape::Listed { object, expression, from, is_printed, is_map } = &parent.shape else {
            return Ok(Vec::new());
        };
        let place = parent.place;
        // A map yields its keys and values in turn.
        let to = from + if *is_printed { PAGE * (1 + u64::from(*is_map)) } else { MAX_ELEMENTS };
        // Without a range, an update would walk all that the printer yields.
        let commands = [format!("-var-set-update-range {} 0 {to}", quote(object)), listing(object, *from..to)];
        let answer = self.gdb.call_all(&self.aim(place), &commands).await?.remove(1)?;
        // `public` and its kin are parts of their own, to gdb.
        let is_section = |child: &&Value| !is_printed && child.get("type").is_none();
        let sections = list(&answer["children"]).iter().filter(is_section);
        let commands: Vec<_> = sections.map(|section| listing(text(&section["name"]), 0..MAX_ELEMENTS)).collect();
        let mut sections = self.gdb.call_all(&self.aim(place), &commands).await?;
        let mut children = Vec::new();
        for child in list(&answer["children"]) {
            if is_section(&child) {
                children.extend_from_slice(list(&sections.remove(0)?["children"]));
            } else {
                children.push(child.clone());
            }
        }
        let part = |name: String, child: &Value| {
            let expression = expression.as_deref().map(|parent| expression_of(parent, child));
            Subject { name, expression, place, described: child.clone(), opens: None }
        };
        let is_plain = |key: &Value| !text(&key["value"]).ends_with(PARTS);
        let mut parts: Vec<Subject> = if *is_map && children.iter().step_by(2).all(is_plain) {
            children.chunks_exact(2).map(|pair| part(format!("[{}]", text(&pair[0]["value"])), &pair[1])).collect()
        } else {
            children.iter().map(|child| part(name_of(child), child)).collect()
        };
        if answer["has_more"] == "1" {
            let mut rest = parent.clone();
            if let Shape::Listed { from, .. } = &mut rest.shape {
                *from = to;
            }
            parts.push(leading_to("[more]".into(), rest));
        }
        Ok(parts)
    }
}

fn listing(object: &str, range: Range<u64>) -> String {
    format!("-var-list-children --all-values {} {} {}", quote(object), range.start, range.end)
}

fn leading_to(name: String, object: Object) -> Subject {
    Subject { name, expression: None, place: object.place, described: json!({"value": ""}), opens: Some(object) }
}

fn name_of(child: &Value) -> String {
    let name = text(&child["exp"]);
    if name.parse::<i64>().is_ok() { format!("[{name}]") } else { name.into() }
}

/// `expression`, in brackets unless `.member` and `[index]` can follow it as it is.
pub fn operand(expression: &str) -> String {
    let is_plain = expression.chars().all(|letter| letter.is_alphanumeric() || "_$.[]".contains(letter));
    if is_plain { expression.into() } else { format!("({expression})") }
}

/// gdb takes `.` after a pointer too, and finds the members of a base or of an unnamed union by itself.
fn expression_of(parent: &str, child: &Value) -> String {
    match text(&child["exp"]) {
        name if name.starts_with('<') || child["type"] == name => parent.into(),
        name if name.starts_with('*') => format!("*{}", operand(parent)),
        name if name.parse::<i64>().is_ok() => format!("{}[{name}]", operand(parent)),
        name => format!("{}.{name}", operand(parent)),
    }
}
