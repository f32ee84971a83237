//! The options with which a node or a login host joins.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use drover_model::NodeName;
use drover_model::config::CONTROLLER_PORT;
use drover_nodeagent::{Application, TOKEN_VARIABLE};
use drover_transport::dial::Address;
use drover_transport::secrets::keep_private;
use drover_transport::token::Token;

const MAX_TOKEN_FILE: u64 = 4096;

#[derive(clap::Args)]
pub struct Joining {
    /// The controller's address, and after commas those of its standbys; it is remembered
    #[arg(long, value_name = "HOST[:PORT]", value_parser = controller_address, value_delimiter = ',')]
    controller: Vec<Address>,
    /// From `drover token`; needed only the first time
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: Option<String>,
    /// Read the token from this file
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
    /// The host's name in the cluster; it is remembered [default: the short host name]
    #[arg(long)]
    name: Option<NodeName>,
}

fn controller_address(text: &str) -> Result<Address, &'static str> {
    Address::parse(text, CONTROLLER_PORT).ok_or("expected an IP address or a host name, and perhaps :PORT")
}

impl Joining {
    pub fn into_application(self) -> anyhow::Result<Application> {
        let token = match &self.token_file {
            Some(file) => Some(read_token(file)?),
            // It is read here and not by clap, whose errors would quote the secret.
            None => self.token.map(|token| token.parse::<Token>()).transpose()?,
        };
        Ok(Application { controllers: self.controller, token, name: self.name })
    }
}

fn read_token(file: &Path) -> anyhow::Result<Token> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(MAX_TOKEN_FILE).read_to_end(&mut bytes));
    // Someone may give the token itself in the place of the file.
    let shown =
        if file.to_string_lossy().contains("drv1-") { "--token-file".into() } else { file.display().to_string() };
    read.with_context(|| format!("cannot read {shown}"))?;
    let token: Token = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').parse().context(shown)?;
    keep_private(file)?;
    Ok(token)
}
