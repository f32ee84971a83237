//! `drover web`: a link that signs the caller in to the dashboard, or a token for a program.

use std::io::IsTerminal;
use std::time::Duration;

use drover_model::pass::{IssuedPass, PassKind, PassRequest};
use drover_model::time::parse_duration;
use serde_json::json;

use super::token::keep_output_private;
use crate::client::Client;
use crate::failure::Outcome;
use crate::output::{complain, local_time, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a token with which a program acts as you through the JSON API
    Token {
        /// How long it is good for
        #[arg(long, default_value = "24h", value_parser = parse_duration)]
        lifetime: Duration,
        /// For Prometheus: it only reads the metrics, and does not expire
        #[arg(long, conflicts_with = "lifetime")]
        metrics: bool,
    },
}

pub async fn run(Arguments { json, command }: Arguments) -> Outcome {
    let (kind, lifetime) = match command {
        None => (PassKind::SignIn, Duration::ZERO),
        Some(Command::Token { metrics: true, .. }) => (PassKind::Metrics, Duration::ZERO),
        Some(Command::Token { lifetime, .. }) => (PassKind::Api, lifetime),
    };
    let IssuedPass { url, secret, expires } = Client::new()?.pass(PassRequest { kind, lifetime }).await?;
    // What follows a `#` is in no proxy's log.
    let (key, text) =
        if kind == PassKind::SignIn { ("link", format!("{url}/#sign-in/{secret}")) } else { ("token", secret) };
    keep_output_private()?;
    match json {
        true => print(format!("{:#}\n", json!({ key: text, "url": url, "expires": expires.map(|at| at.0 / 1000) })))?,
        false => print(format!("{text}\n"))?,
    }
    if std::io::stdout().is_terminal() && !json {
        let until = expires.map(|at| format!(" until {}", local_time(at))).unwrap_or_default();
        match kind {
            PassKind::SignIn => complain(format_args!("It signs one browser in as you,{until}.")),
            PassKind::Api => complain(format_args!("It is good{until}, at {url}/api/v1.")),
            PassKind::Metrics => complain(format_args!("It is good at {url}/metrics.")),
        }
        if let Some(port) = url.strip_prefix("http://127.0.0.1:") {
            complain(format_args!("From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} CONTROLLER"));
        }
    }
    Ok(0)
}
