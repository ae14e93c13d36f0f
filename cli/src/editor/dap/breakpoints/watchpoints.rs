//! Watchpoints. They watch an address rather than a name, so one on a member outlasts the frame that it was set in.

use debug_core::{Problem, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kinds::Entry;
use super::{Group, Rules, Spot};
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::gdb::list;
use crate::editor::dap::requests::Request;
use crate::editor::dap::variables::address_in;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    data_id: String,
    access_type: Option<String>,
}

impl Adapter {
    pub async fn describe_watchpoint(&mut self, request: &Request) -> Result<Value> {
        self.execution.require_stopped()?;
        let name: String = request.need("name")?;
        let (expression, place) = match request.get("variablesReference")? {
            Some(parent @ 1..) => {
                self.variables.member(parent, &name).map(|member| (member.expression, member.place))?
            }
            _ => (Some(name.clone()), self.place(request)?),
        };
        let pointer = match &expression {
            Some(expression) => self.gdb.value_of(&self.aim(place), &format!("&({expression})")).await.ok(),
            None => None,
        };
        let Some((expression, address)) = expression.zip(pointer.as_deref().and_then(address_in)) else {
            return Ok(json!({"dataId": null, "description": format!("`{name}` has no address to watch")}));
        };
        let id = format!("{expression} at {address}");
        self.breakpoints.data.insert(id.clone(), (expression.clone(), place));
        Ok(json!({"dataId": id, "description": expression, "accessTypes": ["write", "read", "readWrite"]}))
    }

    pub async fn set_watchpoints(&mut self, request: &Request) -> Result<Value> {
        let wanted = request.need::<Vec<Entry<Data>>>("breakpoints")?.into_iter().map(|Entry { kind, rules }| {
            let command = match kind.access_type.as_deref() {
                Some("read") => "rwatch",
                Some("readWrite") => "awatch",
                _ => "watch",
            };
            (Spot::Data(command, kind.data_id), rules)
        });
        self.replace_breakpoints(Group::Data, wanted.collect()).await
    }

    pub(super) async fn watch(&mut self, command: &str, id: &str, rules: &Rules) -> Result<Value> {
        self.execution.require_stopped()?;
        let known = self.breakpoints.data.get(id);
        let (expression, place) = known.ok_or_else(|| Problem::new("it was made for another session; set it again"))?;
        let condition = rules.condition().map_or(String::new(), |condition| format!(" if {condition}"));
        let (command, skipped) = (format!("{command} -location {expression}{condition}"), rules.skipped_hits()?);
        self.gdb.console(&self.aim(*place), &command).await?;
        self.gdb.call(&format!("-break-after $bpnum {skipped}")).await?;
        let table = self.gdb.call("-break-info $bpnum").await?;
        Ok(list(&table["BreakpointTable"]["body"]).first().cloned().unwrap_or_default())
    }
}
