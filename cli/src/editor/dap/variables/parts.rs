//! The parts of a value, a page at a time: members, elements, and what a pretty printer yields.

use std::ops::Range;

use debug_core::Result;
use debug_core::mi::quote;
use serde_json::{Value, json};

use super::objects::{Object, PAGE, Shape, Subject};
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
        let length = indices.end - indices.start;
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
        let mut elements: Vec<Subject> = indices.map(element).collect();
        self.examine(place, &mut elements).await?;
        Ok(elements)
    }

    async fn listed(&mut self, parent: &Object) -> Result<Vec<Subject>> {
        let Shape::Listed { object, expression, from, is_printed, is_map } = &parent.shape else {
            return Ok(Vec::new());
        };
        let place = parent.place;
        // A map yields its keys and values in turn.
        let to = from + if *is_printed { PAGE * (1 + u64::from(*is_map)) } else { MAX_ELEMENTS };
        // Without a range, an update would walk all that the printer yields.
        self.gdb.tell(&format!("-var-set-update-range {} 0 {to}", quote(object)));
        let answer = self.children(place, object, *from..to).await?;
        let mut children = Vec::new();
        for child in list(&answer["children"]) {
            if !is_printed && child.get("type").is_none() {
                // `public` and its kin are parts of their own, to gdb.
                let section = self.children(place, text(&child["name"]), 0..MAX_ELEMENTS).await?;
                children.extend_from_slice(list(&section["children"]));
            } else {
                children.push(child.clone());
            }
        }
        let part = |name: String, child: &Value| {
            let expression = expression.as_deref().map(|parent| expression_of(parent, child));
            Subject { name, expression, place, described: child.clone(), opens: None }
        };
        let is_plain = |key: &Value| !text(&key["value"]).ends_with("{...}");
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

    async fn children(&mut self, place: Place, object: &str, range: Range<u64>) -> Result<Value> {
        let command = format!("-var-list-children --all-values {} {} {}", quote(object), range.start, range.end);
        self.gdb.call_at(&self.aim(place), &command).await
    }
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
