//! `greylag rule`.

use anyhow::ensure;
use ureq::http::Method;

use super::target::Target;
use super::{print, spaced, table, word};
use crate::forwarding::{Action, Rule};
use crate::node::RuleView;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the rules, the deciding ones first, and whether the switches have them
    List,
    /// Add a rule for the whole fleet, or replace the one of that name
    Add {
        /// Of letters, digits, dots, dashes and underscores
        name: String,
        #[command(flatten)]
        rule: Box<Rule>,
    },
    /// Remove a rule that was added
    #[command(aliases = ["delete", "rm"])]
    Remove { name: String },
}

pub fn run(Args { command, target }: &Args) -> anyhow::Result<()> {
    let client = target.client()?;
    match command {
        Command::List => target.show(&client.get::<Vec<_>>("rules", &())?, |it| describe(it)),
        Command::Add { name, rule } => {
            rule.check(name)?;
            let view: RuleView = client.write(Method::PUT, &format!("rules/{name}"), rule)?;
            target.show(&view, |it| describe(std::slice::from_ref(it)))?;
            ensure!(
                view.progress.rejected.is_empty(),
                "the rule is kept, but a switch has rejected it"
            );
            Ok(())
        }
        Command::Remove { name } => {
            // The name goes into a URL.
            Rule::new(Action::Drop).check(name)?;
            client.delete(&format!("rules/{name}"))?;
            print(if target.json {
                "{}".to_owned()
            } else {
                format!("Rule {name} is removed.")
            })
        }
    }
}

fn describe(views: &[RuleView]) -> String {
    let mut views: Vec<_> = views.iter().collect();
    views.sort_by_key(|it| std::cmp::Reverse((it.rule.priority, it.rule.action as u8)));
    let row = |it: &&RuleView| {
        let RuleView {
            name,
            source,
            rule,
            progress,
        } = it;
        [
            name.clone(),
            rule.priority.to_string(),
            word(&rule.action),
            word(source),
            word(&progress.state),
            progress.switches.to_string(),
            details(rule),
        ]
    };
    let mut text = table(
        [
            "NAME", "PRIORITY", "ACTION", "SOURCE", "STATE", "SWITCHES", "DETAILS",
        ],
        views.iter().map(row),
    );
    for view in views {
        for rejection in &view.progress.rejected {
            text += &format!(
                "\nSwitch {} rejects {}: {}",
                rejection.switch, view.name, rejection.reason
            );
        }
    }
    text
}

fn details(rule: &Rule) -> String {
    let fields = serde_json::to_value(rule).expect("a rule is plain data");
    let given = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| {
            !["action", "priority"].contains(&key.as_str())
                && !value.is_null()
                && value.as_array().is_none_or(|it| !it.is_empty())
        });
    spaced(given.map(|(key, value)| format!("{key}={}", word(value))))
}
