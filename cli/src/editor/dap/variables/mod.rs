//! Scopes and their variables. A local gets one of gdb's variable objects only when it is opened, and each of those is
//! deleted at the next stop.

mod locals;
mod objects;
mod parts;

use std::collections::HashMap;

use debug_core::mi::quote;
use debug_core::{Problem, Result};
use serde_json::{Value, json};

pub use self::objects::address_in;
use self::objects::{Object, Subject};
use super::adapter::Adapter;
use super::frames::Place;
use super::gdb::{list, text};
use super::handles::Handles;
use super::requests::Request;

#[derive(Clone)]
enum Node {
    Locals(Place),
    Registers(Place),
    Lanes(Place),
    Object(Object),
}

/// A variable that the editor has been shown, and may set or watch.
#[derive(Clone)]
pub struct Member {
    pub place: Place,
    /// What a pretty printer yields has none.
    pub expression: Option<String>,
    object: Option<String>,
}

#[derive(Default)]
pub struct Variables {
    nodes: Handles<Node>,
    /// By their parent and their name.
    members: HashMap<(usize, String), Member>,
    roots: Vec<String>,
    /// Where gdb keeps the value of the function that was just stepped out of.
    pub returned: Option<String>,
}

impl Variables {
    pub fn member(&self, parent: usize, name: &str) -> Result<Member> {
        let member = self.members.get(&(parent, name.into())).cloned();
        member.ok_or_else(|| Problem::new(format!("there is no variable `{name}` here")))
    }
}

impl Adapter {
    pub fn forget_variables(&mut self) {
        self.variables.nodes.clear();
        self.variables.members.clear();
    }

    /// Call it at a stop, since a GPU's debugger may refuse commands while the program runs.
    pub fn delete_variable_objects(&mut self) {
        let roots = &mut self.variables.roots;
        if !roots.is_empty() {
            let deletions: String = roots.drain(..).map(|root| format!("-var-delete {}\n", quote(&root))).collect();
            self.gdb.wire().send(deletions);
        }
    }

    /// Call it when the program's memory may have changed during a stop.
    pub fn reread_variables(&mut self) {
        self.gdb.tell("-var-update --no-values *");
    }

    pub fn scopes(&mut self, request: &Request) -> Result<Value> {
        let place = self.frames.places.get(request.need("frameId")?)?;
        let mut scope = |name: &str, hint: &str, node| {
            let reference = self.variables.nodes.add(node);
            json!({"name": name, "presentationHint": hint, "variablesReference": reference, "expensive": hint == "registers"})
        };
        let mut scopes = vec![scope("Locals", "locals", Node::Locals(place))];
        scopes.extend(self.gpu.thread(place.thread).map(|_| scope("SIMD lane", "lanes", Node::Lanes(place))));
        scopes.push(scope("Registers", "registers", Node::Registers(place)));
        Ok(json!({"scopes": scopes}))
    }

    pub async fn list_variables(&mut self, request: &Request) -> Result<Value> {
        let parent = request.need("variablesReference")?;
        let mut subjects = match self.variables.nodes.get(parent)? {
            Node::Lanes(place) => return Ok(json!({"variables": self.lane_variables(place).await?})),
            Node::Locals(place) => self.locals(place).await?,
            Node::Registers(place) => self.registers(place).await?,
            Node::Object(object) => self.parts(&object, request).await?,
        };
        self.summarise(&mut subjects).await?;
        let mut variables = Vec::new();
        for subject in &subjects {
            let object = subject.described["name"].as_str().map(Into::into);
            let member = Member { place: subject.place, expression: subject.expression.clone(), object };
            self.variables.members.entry((parent, subject.name.clone())).or_insert(member);
            variables.push(self.show(subject).await);
        }
        Ok(json!({"variables": variables}))
    }

    async fn registers(&mut self, place: Place) -> Result<Vec<Subject>> {
        let commands = ["-data-list-register-names", "-data-list-register-values --skip-unavailable x"];
        let mut answers = self.gdb.call_all(&self.aim(place), &commands.map(Into::into)).await?.into_iter();
        let [names, values] = std::array::from_fn(|_| answers.next().expect("each command is answered"));
        let (names, values) = (names?, values?);
        let register = |register: &Value| {
            let name = names["register-names"][text(&register["number"]).parse::<usize>().ok()?].as_str()?;
            // A vector register is printed in each of its eight shapes; a watch on `$xmm0` opens them one by one.
            let described = json!({"value": register["value"].as_str().filter(|value| !value.contains('='))?});
            Some(Subject { described, ..Subject::of(name.into(), format!("${name}"), place) })
        };
        Ok(list(&values["register-values"]).iter().filter_map(register).collect())
    }

    pub async fn set_variable(&mut self, request: &Request) -> Result<Value> {
        let (parent, name) = (request.need("variablesReference")?, request.need::<String>("name")?);
        let value: String = request.need("value")?;
        if let (Node::Lanes(place), "lane") = (self.variables.nodes.get(parent)?, &*name) {
            let lane = value.trim().parse().map_err(|_| Problem::new("a lane is a number"))?;
            return self.select_lane(place.thread, lane).await.map(|_| json!({"value": lane.to_string()}));
        }
        match self.variables.member(parent, &name)? {
            Member { place, expression: Some(expression), .. } => self.assign(place, &expression, &value).await,
            Member { place, object: Some(object), .. } => {
                let command = format!("-var-assign {} {}", quote(&object), quote(&value));
                let answer = self.gdb.call_at(&self.aim(place), &command).await?;
                self.reread_variables();
                Ok(json!({"value": text(&answer["value"])}))
            }
            _ => Err(Problem::new(format!("`{name}` cannot be set"))),
        }
    }

    pub async fn set_expression(&mut self, request: &Request) -> Result<Value> {
        self.execution.require_stopped()?;
        self.assign(self.place(request)?, &request.need::<String>("expression")?, &request.need::<String>("value")?)
            .await
    }

    async fn assign(&mut self, place: Place, expression: &str, value: &str) -> Result<Value> {
        self.gdb.value_of(&self.aim(place), &format!("({expression}) = ({value})")).await?;
        self.reread_variables();
        self.variable_for(place, expression).await
    }
}
