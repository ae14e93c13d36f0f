//! Asks an agent beside each instance for its stacks, several at a time. One that fails costs only its own.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use debug_core::protocol::{Answer, Question, Task, ToAgent, ToClient};
use debug_core::stacks::{Report, StacksRequest};
use debug_core::toolkit::AgentPayload;
use debug_core::{Problem, Result};
use futures_util::{StreamExt, stream};
use orchestrator::{Agent, Instance, Progress, Supplies, Target};

use super::kernels;
use crate::files::Files;
use crate::options::{SessionOptions, TargetOptions};
use crate::report;

const AT_ONCE: usize = 16;
pub const MAX_REPORT_BYTES: usize = 64 << 20;

pub struct Gathering {
    pub request: StacksRequest,
    pub files: Arc<Files>,
    /// For each instance.
    pub timeout: Duration,
    pub privileged: bool,
}

pub struct Failure {
    pub target: String,
    pub problem: Problem,
    pub timed_out: bool,
}

pub struct Gathered {
    pub report: Report,
    pub failures: Vec<Failure>,
    instances: Vec<Arc<dyn Instance>>,
}

impl Gathered {
    /// One process at a time, so that no more of a job is paused than need be. Returns an exit status if a signal
    /// asks for the end.
    pub async fn add_kernels(&mut self, options: &SessionOptions) -> Option<u8> {
        if self.report.processes.iter().all(|process| process.gpu.is_none()) {
            report::note("no process has an Intel or NVIDIA GPU open, so `--gpu` adds nothing");
        }
        for process in &mut self.report.processes {
            let instance = self.instances.iter().find(|instance| instance.name() == process.target);
            let Some((vendor, instance)) = process.gpu.zip(instance) else { continue };
            match kernels::read(process, vendor, &**instance, options).await {
                Ok(None) => {}
                Ok(status) => return status,
                Err(problem) => {
                    let problem =
                        problem.during(format!("cannot read the kernels of `{}` (pid {})", process.name, process.pid));
                    self.failures.push(Failure { target: process.target.clone(), problem, timed_out: false });
                }
            }
        }
        None
    }
}

impl Gathering {
    pub async fn run(&self, targets: &[Target], place: &TargetOptions) -> Result<Gathered> {
        let supplies = Supplies { agent: Arc::new(AgentPayload::new()?), toolkit: None, privileged: self.privileged };
        let (mut instances, mut failures) = (Vec::new(), Vec::new());
        let mut resolved =
            stream::iter(targets).map(async |target| (target, place.resolve(target).await)).buffered(AT_ONCE);
        while let Some((target, result)) = resolved.next().await {
            match result {
                Ok(found) => instances.extend(found),
                Err(problem) => failures.push(Failure { target: target.to_string(), problem, timed_out: false }),
            }
        }
        let mut names = HashSet::new();
        instances.retain(|instance| names.insert(instance.name().to_owned()));

        let total = instances.len();
        let meter = (total > 1).then(|| report::Stderr.begin(&format!("Reading {total} targets")));
        let ask = async |(index, instance): (usize, &Arc<dyn Instance>)| {
            (index, self.of_instance(&**instance, &supplies).await)
        };
        let mut answers = stream::iter(instances.iter().enumerate()).map(ask).buffer_unordered(AT_ONCE);
        let mut results = Vec::new();
        while let Some(result) = answers.next().await {
            results.push(result);
            meter.iter().for_each(|meter| meter.set_count(results.len() as u64, total as u64));
        }
        results.sort_by_key(|(index, _)| *index);

        drop((answers, meter));

        let mut all = Report::default();
        // `pid/N` takes in descendants, which may have been named too.
        let mut host_pids = HashSet::new();
        for (_, result) in results {
            match result {
                Ok(Report { mut processes, excerpts }) => {
                    processes.retain(|process| !process.target.starts_with("pid/") || host_pids.insert(process.pid));
                    all.processes.extend(processes);
                    all.excerpts.extend(excerpts);
                }
                Err(failure) => failures.push(failure),
            }
        }
        Ok(Gathered { report: all, failures, instances })
    }

    async fn of_instance(&self, instance: &dyn Instance, supplies: &Supplies) -> Result<Report, Failure> {
        let target = instance.name();
        let failure = |problem, timed_out| Failure { target: target.into(), problem, timed_out };
        let mut started = None;
        let work = async { self.ask(started.insert(instance.start_agent(supplies).await?), target).await };
        let result = tokio::time::timeout(self.timeout, work).await;
        drop(started);
        match result {
            Ok(Ok(report)) => Ok(report),
            Ok(Err(_)) if instance.ending().await.is_some() => {
                let problem = Problem::new(format!("`{target}` ended before it could be read"));
                Err(failure(problem.hint("to learn why it ends, look at its logs"), false))
            }
            Ok(Err(problem)) => Err(failure(problem, false)),
            Err(_) => {
                let problem =
                    Problem::new(format!("`{target}` gave no answer in {}", humantime::format_duration(self.timeout)));
                Err(failure(problem.hint("it runs on; give it longer with `--timeout`"), true))
            }
        }
    }

    async fn ask(&self, agent: &mut Agent, target: &str) -> Result<Report> {
        agent.request(Task::Stacks(self.request.clone()));
        let garbled = || Problem::new(format!("the agent beside `{target}` sent no readable report")).hint("try again");
        let mut bytes = Vec::new();
        loop {
            match agent.receive().await {
                Ok(ToClient::Output(_, chunk)) if bytes.len() < MAX_REPORT_BYTES => bytes.extend_from_slice(&chunk),
                Ok(ToClient::Output(..)) => {
                    let problem =
                        Problem::new(format!("the stacks of `{target}` exceed {} MiB", MAX_REPORT_BYTES >> 20));
                    return Err(problem.hint("choose fewer processes with `--process`"));
                }
                Ok(ToClient::Note(text)) => report::note(&text),
                Ok(ToClient::Ask(Question::File(wanted))) => {
                    tokio::spawn(self.files.clone().serve(wanted, agent.sender().clone()));
                }
                Ok(ToClient::Ask(_)) => agent.sender().send(&ToAgent::Answer(Answer::Nothing)),
                Ok(ToClient::Done(outcome)) => {
                    return outcome.and_then(|()| Report::decode(&bytes, target).ok_or_else(garbled));
                }
                Ok(_) => return Err(garbled()),
                Err(lost) => return Err(agent.explain(lost).await),
            }
        }
    }
}
