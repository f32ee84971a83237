//! `drover token`: makes, lists and revokes the tokens with which machines join.

use std::fs::{File, Permissions};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use drover_model::SpellingError;
use drover_model::api::TokenRequest;
use drover_model::roster::{FOREVER, HostChange, TokenRecord, token_id};
use drover_model::time::parse_duration;
use drover_transport::token::Token;
use serde_json::{Value, json};

use super::health::grid::grid;
use crate::client::Client;
use crate::failure::Outcome;
use crate::output::{complain, local_time, print};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    /// How long the token is good for; with --node it may be `never`, for one that does not expire
    #[arg(long, default_value = "24h", value_parser = lifetime)]
    lifetime: Duration,
    /// Make it for these names alone, which it may then take over from earlier machines, again and again
    #[arg(long, value_name = "HOSTLIST")]
    node: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tokens that are good
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a token worthless. The hosts that have joined with it stay
    Revoke {
        /// The token's id, or the token itself
        id: String,
    },
}

fn lifetime(text: &str) -> Result<Duration, SpellingError> {
    if text.eq_ignore_ascii_case("never") { Ok(FOREVER) } else { parse_duration(text) }
}

fn id_of(token: &str) -> Option<String> {
    Some(token_id(&token.parse::<Token>().ok()?.digest()).into())
}

pub async fn run(Arguments { lifetime, node, command }: Arguments) -> Outcome {
    let client = Client::new()?;
    match command {
        None => {
            let token = client.token(TokenRequest { lifetime, node }).await?;
            keep_output_private()?;
            print(format!("{token}\n"))?;
            if std::io::stdout().is_terminal() {
                complain(format_args!("Its id is {}.", id_of(&token).unwrap_or_default()));
                complain("On each node, run: drover join --controller ADDRESS_OF_THIS_HOST --token TOKEN");
            }
        }
        Some(Command::List { json }) => {
            let tokens = client.hosts().await?.tokens;
            print(match json {
                true => format!("{:#}\n", tokens.iter().map(as_json).collect::<Value>()),
                false => grid(["ID", "FOR", "EXPIRES", "MADE", "BY"], tokens.iter().map(row)),
            })?;
        }
        Some(Command::Revoke { id }) => {
            client.change_hosts(HostChange::RevokeToken(id_of(&id).unwrap_or(id))).await?;
        }
    }
    Ok(0)
}

/// The shell has made the file with the usual umask.
pub fn keep_output_private() -> std::io::Result<()> {
    let output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let found = output.metadata()?;
    let is_own_file = found.is_file() && found.uid() == nix::unistd::geteuid().as_raw();
    if is_own_file && output.set_permissions(Permissions::from_mode(found.mode() & 0o700)).is_err() {
        complain("drover: warning: the token goes to a file that other users may be able to read");
    }
    Ok(())
}

fn row(token: &TokenRecord) -> [String; 5] {
    let names = token.names.clone().unwrap_or("any new name".into());
    [
        token.id().into(),
        names,
        token.expires.map_or("never".into(), local_time),
        local_time(token.made),
        token.by.clone(),
    ]
}

fn as_json(token: &TokenRecord) -> Value {
    let (made, expires) = (token.made.0 / 1000, token.expires.map(|at| at.0 / 1000));
    json!({ "id": token.id(), "names": token.names, "expires": expires, "made": made, "by": token.by })
}
