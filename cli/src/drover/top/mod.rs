//! `drover top`: the nodes and the queue on one screen.

mod frame;

use std::io::{IsTerminal, Read};
use std::time::{Duration, Instant};

use console::Term;
use drover_model::JobState;
use drover_model::api::JobFilter;
use drover_model::text::printable;
use drover_model::time::parse_duration;
use frame::Scene;
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::client::{CallError, Client};
use crate::failure::{Failure, Outcome};
use crate::output::{print, write_out};
use crate::signals::Signals;
use crate::slurm::people::user_name;
use crate::views;

/// Rows and columns, for a pipe.
const PAGE: (usize, usize) = (60, 120);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only your own jobs
    #[arg(long)]
    me: bool,
    /// Between updates; a large cluster gets longer by itself
    #[arg(short, long, default_value = "1s", value_parser = parse_duration)]
    interval: Duration,
    /// Print one screen and exit, as is done for a pipe
    #[arg(short = '1', long)]
    once: bool,
    /// Print JSON, once
    #[arg(long)]
    json: bool,
}

async fn look(client: &Client, is_mine: bool, most: usize) -> Result<Scene, CallError> {
    let user = is_mine.then(|| user_name(nix::unistd::geteuid().as_raw()));
    let list = |states: &[JobState]| {
        let (users, most) = (Vec::from_iter(user.clone()), Some(most as u32));
        client.jobs(JobFilter { users, states: states.into(), most, without_steps: true, ..JobFilter::default() })
    };
    let (started, pending) = (list(&views::STARTED).await?, list(&[JobState::Pending]).await?);
    Ok(Scene { cluster: client.cluster().await?, counts: client.statistics(false).await?, started, pending, user })
}

pub async fn run(Arguments { me, interval, once, json }: Arguments) -> Outcome {
    let client = Client::new()?;
    let scene = look(&client, me, PAGE.0).await?;
    if json {
        let mut all = views::cluster(&scene.cluster, &scene.counts);
        all["jobs"] = Value::from_iter(scene.started.iter().chain(&scene.pending).map(views::job));
        return print(format!("{all:#}\n")).map(|()| 0);
    }
    if once || !std::io::stdout().is_terminal() || std::env::var("TERM").is_ok_and(|kind| kind == "dumb") {
        return print(scene.draw(size().unwrap_or(PAGE)).join("\n") + "\n").map(|()| 0);
    }
    let (mut signals, _screen) = (Signals::listen()?, Screen::enter()?);
    let watching = watch(&client, me, interval.max(SHORTEST_INTERVAL));
    tokio::select! {
        outcome = watching => outcome.map(|()| 0),
        _ = signals.next() => Ok(0),
    }
}

fn size() -> Option<(usize, usize)> {
    Term::stdout().size_checked().map(|(rows, columns)| (rows.into(), columns.into()))
}

async fn watch(client: &Client, mut is_mine: bool, interval: Duration) -> Result<(), Failure> {
    let (mut keys, mut resizes) = (keys(), signal(SignalKind::window_change())?);
    let mut pause = Duration::ZERO;
    loop {
        let update = async {
            tokio::time::sleep(pause).await;
            let (began, (rows, columns)) = (Instant::now(), size().unwrap_or(PAGE));
            let mut lines = match look(client, is_mine, rows).await {
                Ok(scene) => scene.draw((rows.saturating_sub(1), columns)),
                Err(error) => vec![printable(&error.to_string()).into_owned()],
            };
            lines.resize(rows.saturating_sub(1), String::new());
            lines.push(console::style("q: quit   m: mine or everyone's").dim().to_string());
            write_out(format!("\x1b[H{}\x1b[J", lines.join("\x1b[K\n")).as_bytes()).map(|_| began.elapsed())
        };
        let key = tokio::select! {
            took = update => {
                pause = interval.max((10 * took?).min(Duration::from_secs(10)));
                continue;
            }
            Some(key) = keys.recv() => key,
            _ = resizes.recv() => b' ',
        };
        match key {
            b'q' | b'Q' => return Ok(()),
            b'm' | b'M' => is_mine = !is_mine,
            _ => {}
        }
        pause = Duration::ZERO;
    }
}

fn keys() -> mpsc::UnboundedReceiver<u8> {
    let (sender, receiver) = mpsc::unbounded_channel();
    if std::io::stdin().is_terminal() {
        std::thread::spawn(move || {
            std::io::stdin().lock().bytes().map_while(Result::ok).try_for_each(|key| sender.send(key))
        });
    }
    receiver
}

/// The terminal's other screen, with keys that need no Enter. All is put back when this is dropped.
struct Screen(Option<Termios>);

impl Screen {
    fn enter() -> Result<Screen, Failure> {
        let before = tcgetattr(std::io::stdin()).ok();
        if let Some(mut raw) = before.clone() {
            raw.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
            // A shell that got the terminal back by Ctrl-Z would find it on the wrong screen.
            raw.control_chars[nix::libc::VSUSP] = 0;
            tcsetattr(std::io::stdin(), SetArg::TCSANOW, &raw)?;
        }
        write_out(b"\x1b[?1049h\x1b[?25l").map(|_| Screen(before))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        write_out(b"\x1b[?25h\x1b[?1049l").ok();
        self.0.iter().for_each(|before| _ = tcsetattr(std::io::stdin(), SetArg::TCSANOW, before));
    }
}
