//! `drover generate`: manual pages and completions, from the parsers of all commands.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use drover_model::checkup::VERSION;

use crate::failure::Outcome;
use crate::output::print;
use crate::slurm::COMMANDS;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write drover.1, drover-sbatch.1 and the others into a directory
    Manual { dir: PathBuf },
    /// Print what makes a shell complete drover and Slurm's commands
    Completions {
        shell: Shell,
        /// Only for this one, such as sbatch
        command: Option<String>,
    },
}

fn slurms() -> impl Iterator<Item = clap::Command> {
    COMMANDS.iter().map(|command| (command.outline)().about(command.summary))
}

fn whole() -> clap::Command {
    super::Arguments::command().subcommands(slurms()).after_help(None).disable_help_subcommand(true)
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Manual { dir } => {
            let mut all = whole();
            all.build();
            let written = fs::create_dir_all(&dir).and_then(|()| write_pages(&all, &dir));
            written.with_context(|| format!("cannot write to {}", dir.display()))?;
        }
        Command::Completions { shell, command: wanted } => {
            let (mut script, all) = (Vec::new(), [whole()].into_iter().chain(slurms()));
            for mut command in all.filter(|it| wanted.as_ref().is_none_or(|name| name == it.get_name())) {
                let name = command.get_name().to_owned();
                clap_complete::generate(shell, &mut command, name, &mut script);
            }
            print(Some(script).filter(|script| !script.is_empty()).context("Drover has no such command")?)?;
        }
    }
    Ok(0)
}

fn write_pages(command: &clap::Command, dir: &Path) -> std::io::Result<()> {
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_pages(command, dir))?;
    Man::new(command.clone()).source(format!("Drover {VERSION}")).generate_to(dir).map(drop)
}
