//! How a command fails.

use std::fmt::Display;

/// The exit status of a command that ran its course, or why it did not.
pub type Outcome = Result<u8, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    pub status: u8,
    /// What comes before the message, where Slurm has something other than `COMMAND: error:`.
    lead: Option<&'static str>,
}

impl Failure {
    pub fn new(message: impl Display) -> Failure {
        Failure { message: format!("{message:#}"), status: 1, lead: None }
    }

    pub fn with_status(self, status: u8) -> Failure {
        Failure { status, ..self }
    }

    pub fn led_by(self, lead: &'static str) -> Failure {
        Failure { lead: Some(lead), ..self }
    }

    /// Puts `context` before the message.
    pub fn within(self, context: impl Display) -> Failure {
        Failure { message: format!("{context}: {}", self.message), ..self }
    }

    /// Prints the failure, and gives the exit status.
    pub fn report(self, command: &str) -> u8 {
        let lead = self.lead.map_or_else(|| format!("{command}: error"), String::from);
        for line in self.message.lines() {
            crate::output::complain(format_args!("{lead}: {}", drover_model::text::printable(line)));
        }
        self.status
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::new(error.into())
    }
}
