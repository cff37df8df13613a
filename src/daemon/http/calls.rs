//! Requests that belong to another node. They go by the peer links, so it needs no HTTP of its own.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Api, FlowsQuery, HistoryQuery, Refusal};
use crate::election::NodeId;
use crate::wire::peer::proto::Call;

const PART_BYTES: usize = 256 << 10;
/// More would crowd out what the peer links are for.
const LARGEST_ANSWER: usize = 16 << 20;
/// Longer than any task waits.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Flows(FlowsQuery),
    Handover(Option<NodeId>),
    History(HistoryQuery),
    Reload,
    Switchover,
}

/// Where the parts of each awaited answer go.
#[derive(Default)]
pub struct Calls(Mutex<HashMap<u64, mpsc::UnboundedSender<Call>>>);

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

pub fn json_response(json: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}

impl Api {
    /// Yields the body of the answer.
    async fn perform(&self, task: Task) -> Result<String, Refusal> {
        match task {
            Task::Flows(query) => self.read_flows(query).await,
            Task::Handover(to) => self.hand_over(to).await,
            Task::History(query) => self.read_history(query).await,
            Task::Reload => match self.reloader.reload().await {
                Ok(()) => Ok(String::new()),
                Err(reason) => Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, reason)),
            },
            Task::Switchover => self.switch_over().await,
        }
    }

    /// `None` is this node.
    pub(super) async fn perform_at(
        &self,
        node: Option<NodeId>,
        task: Task,
    ) -> Result<String, Refusal> {
        let Some(node) = node.filter(|&it| it != self.reloader.plan().settings.id) else {
            return self.perform(task).await;
        };
        let (id, (sender, mut parts)) = (
            getrandom::u64().expect("the kernel has randomness"),
            mpsc::unbounded_channel(),
        );
        {
            let mut awaited = self.calls.0.lock().expect("nothing panics under this lock");
            awaited.retain(|_, it| !it.is_closed());
            awaited.insert(id, sender);
        }
        self.send(
            node,
            Call {
                id,
                body: to_json(&task).into(),
                ..Call::default()
            },
        );
        let gather = async {
            let mut last = parts.recv().await?;
            let mut answer = last.body;
            while last.parts_left > 0 {
                let due = last.parts_left - 1;
                last = parts.recv().await.filter(|it| it.parts_left == due)?;
                answer.extend(last.body);
            }
            serde_json::from_slice(&answer).ok()
        };
        let answer = timeout(PATIENCE, gather).await.ok().flatten();
        answer.ok_or_else(|| {
            Refusal::new(
                StatusCode::GATEWAY_TIMEOUT,
                format!("node {node}, which this is for, did not answer"),
            )
        })?
    }

    fn send(&self, to: NodeId, call: Call) {
        self.node.tell(move |now, node| {
            node.send_call(
                now,
                to,
                Call {
                    from: node.id().0.into(),
                    ..call
                },
            )
        });
    }

    pub(super) async fn take_calls(self, mut calls: mpsc::UnboundedReceiver<Call>) {
        while let Some(call) = calls.recv().await {
            if call.is_answer {
                let awaited = self.calls.0.lock().expect("nothing panics under this lock");
                awaited.get(&call.id).map(|it| it.send(call));
            } else {
                tokio::spawn(self.clone().answer(call));
            }
        }
    }

    async fn answer(self, Call { from, id, body, .. }: Call) {
        let outcome = match serde_json::from_slice(&body) {
            Ok(task) => self.perform(task).await,
            Err(_) => Err(Refusal::new(
                StatusCode::NOT_IMPLEMENTED,
                "the node that this is for runs an older Greylag",
            )),
        };
        let outcome = outcome.and_then(|it| match it.len() > LARGEST_ANSWER {
            true => Err(Refusal::conflict(
                "the answer is over 16 MiB; lower the limit, or ask the node that has it",
            )),
            false => Ok(it),
        });
        let answer = to_json(&outcome);
        let parts = answer.as_bytes().chunks(PART_BYTES);
        for (parts_left, part) in (0..parts.len() as u32).rev().zip(parts) {
            self.send(
                NodeId(from as u16),
                Call {
                    from,
                    id,
                    is_answer: true,
                    parts_left,
                    body: part.to_vec(),
                },
            );
        }
    }
}
