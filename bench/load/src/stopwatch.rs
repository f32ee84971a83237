//! Times commands from a shell, as a user starts them.
//!
//! A child of the generator would first have to copy and close a descriptor for every agent, and be charged with that.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use crate::site::Site;

/// Answers each line of arguments with microseconds. It ends if a command fails or prints nothing.
const SCRIPT: &str = r#"while read -ra words; do
    began=${EPOCHREALTIME/[.,]}
    printed=$(./drover "${words[@]}" </dev/null) && [[ $printed ]] || exit
    echo $((${EPOCHREALTIME/[.,]} - began))
done"#;

pub struct Stopwatch {
    commands: ChildStdin,
    times: Lines<BufReader<ChildStdout>>,
    _shell: Child,
}

impl Stopwatch {
    pub fn new(site: &Site) -> anyhow::Result<Stopwatch> {
        let mut shell =
            site.program("bash").args(["-c", SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (commands, times) = shell.stdin.take().zip(shell.stdout.take()).context("the shell has no pipes")?;
        Ok(Stopwatch { commands, times: BufReader::new(times).lines(), _shell: shell })
    }

    pub async fn time(&mut self, line: &str) -> anyhow::Result<Duration> {
        self.commands.write_all(format!("{line}\n").as_bytes()).await?;
        let time = self.times.next_line().await?.with_context(|| format!("{line}: it failed, or printed nothing"))?;
        Ok(Duration::from_micros(time.parse()?))
    }
}
