//! What reaches a shepherd: the agent's commands, and the connections of srun, sattach, sstat and sbcast.

use std::time::Instant;

use drover_model::containment::{Admission, Login};
use drover_model::link::{Command, Signal, StepResult, Stop, Target};
use drover_model::tasks::{Access, CheckedAttach, FromTasks, ToShepherd, ToTasks};
use drover_model::{Exit, StepId};
use drover_transport::{now, uptime};
use nix::libc::{SIGCONT, SIGINT, SIGKILL};
use nix::unistd::Pid;

use super::connection::Connection;
use super::stage::Stage;
use super::step::Step;
use super::{Shepherd, files, streams};
use crate::processes;

impl Shepherd {
    pub(super) fn take_messages(&mut self) {
        self.newcomers.extend(std::iter::from_fn(|| self.home.accept()));
        for mut connection in std::mem::take(&mut self.newcomers) {
            connection.transfer();
            match connection.next_message() {
                Some(ToShepherd::Adopt) => {
                    (self.agent, self.told, self.is_adopted) = (Some(connection), None, true);
                    self.lease().into_iter().for_each(|lease| lease.note_adoption(uptime()));
                }
                // The socket has served this process's earlier attempts too.
                Some(ToShepherd::Serve(attach)) if attach.credential.attempt == self.launcher.assignment.attempt => {
                    self.guests.push((connection, *attach))
                }
                Some(ToShepherd::Admit(login)) => connection.send(self.admit(login)),
                None if !connection.is_closed() => self.newcomers.push(connection),
                _ => {}
            }
        }
        self.agent.iter_mut().for_each(Connection::transfer);
        while let Some(ToShepherd::Command(command)) = self.agent.as_mut().and_then(Connection::next_message) {
            self.obey(command);
        }
        self.agent.take_if(|agent| agent.is_closed());
    }

    fn admit(&mut self, Login { uid, pid }: Login) -> Admission {
        let is_at_work = matches!(self.stage, Stage::Work) && self.kill_at.is_none() && !self.stands_still();
        let is_entitled = is_at_work && uid == self.launcher.assignment.launch.owner.uid;
        let admit =
            || self.logins.admit(&self.launcher.enclosure, Pid::from_raw(pid as i32), &self.binder.bind_script().cpus);
        let outcome = (is_entitled && pid != 0).then(admit);
        Admission { is_entitled, failure: outcome.and_then(Result::err).map(|error| error.to_string()) }
    }

    fn serve(&mut self, mut connection: Connection, attach: CheckedAttach) {
        let id = attach.credential.step;
        let is_over = self.kill_at.is_some() || self.finished_steps.contains(&id);
        let is_early = !is_over && !matches!(self.stage, Stage::Work);
        let stands_still = self.stands_still();
        match (attach.credential.access, self.steps.get_mut(&id)) {
            (Access::Run, Some(step)) => step.attach(connection),
            (Access::Run, None) if !is_over && connection.has_sent(is_change_of_mind) => {
                self.obey(Command::StopStep(id));
                streams::turn_away(connection, None);
            }
            (Access::Run, None) if is_early || (!is_over && stands_still) => self.keep_waiting(connection, attach),
            (Access::Files, _) if is_early => self.keep_waiting(connection, attach),
            (Access::Run, None) if !is_over => {
                let is_live = |step: &StepId| self.steps.contains_key(step);
                let bound = self.binder.bind(&attach.credential, &attach.program.binding, is_live);
                let step = Step::of_tasks(
                    &self.launcher,
                    attach,
                    &bound,
                    self.home.pmi_socket(id),
                    self.clock.worked(Instant::now()),
                );
                self.steps.entry(id).or_insert(step).attach(connection)
            }
            (Access::Watch, Some(step)) => step.admit_watcher(connection),
            // Its srun is on the way.
            (Access::Watch, None) if !is_over => self.keep_waiting(connection, attach),
            (Access::Measure, step) => {
                connection.send(FromTasks::Measured(step.map(|step| step.pen.measure().into()).unwrap_or_default()))
            }
            (Access::Files, _) if self.kill_at.is_none() => files::receive(&self.launcher, connection),
            _ => streams::turn_away(connection, self.progress.trouble.as_ref().map(|trouble| &trouble.cause)),
        }
    }

    fn keep_waiting(&mut self, connection: Connection, attach: CheckedAttach) {
        self.guests.extend((!connection.is_closed()).then_some((connection, attach)));
    }

    /// Serves each as soon as it can be. Those who start a step come first, since others may wait for that.
    pub(super) fn serve_guests(&mut self) {
        self.guests.sort_by_key(|(_, attach)| attach.credential.access != Access::Run);
        for (mut guest, attach) in std::mem::take(&mut self.guests) {
            if guest.has_room() {
                guest.transfer();
            }
            self.serve(guest, attach);
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Stop(Stop { cause, grace }) => self.stop(&cause, grace),
            Command::StopStep(id) => match self.steps.get_mut(&id) {
                Some(step) => step.cancel(),
                // It was never launched here, and now never will be. Or a restored database has forgotten its end.
                None if self.progress.steps.iter().all(|result| result.step != id) => {
                    self.finished_steps.insert(id);
                    self.progress.steps.push(StepResult::cut_short(id, Exit::SUCCESS, now()));
                }
                None => {}
            },
            Command::Signal(Signal { serial, number, target }) => {
                // A SIGCONT must not wake what is frozen for want of a lease.
                let would_thaw = i32::from(number) == SIGCONT && self.has_lost_its_lease();
                if serial > std::mem::replace(&mut self.last_signal, serial) && !would_thaw {
                    self.signal(target, number);
                }
            }
            Command::SetTimeLeft(time_left) => self.clock.set(Instant::now(), time_left),
            Command::SetLease(terms) => self.lease().into_iter().for_each(|lease| lease.terms = terms.clone()),
            Command::Renew(renewal) => self.lease().into_iter().for_each(|lease| lease.renew(uptime(), renewal)),
            Command::Acknowledge(stored) => self.progress.steps.retain(|result| !stored.steps.contains(&result.step)),
            // A script's steps write to its file anyway.
            Command::Notify(text) => match self.steps.get_mut(&StepId::Batch) {
                Some(script) => script.notify(&text),
                None => self.steps.values_mut().for_each(|step| step.notify(&text)),
            },
            Command::Release => self.is_released = self.progress.stopped,
        }
    }

    pub(super) fn signal(&mut self, target: Target, number: u8) {
        for (id, step) in &mut self.steps {
            match (target, *id) {
                (Target::Step(StepId::Batch), StepId::Batch) => {
                    step.pen.take_stock();
                    processes::signal(step.running_tasks(), number.into());
                }
                (Target::Step(wanted), id) if wanted == id => step.signal(number),
                (Target::Steps, StepId::Number(_)) | (Target::Everything, _) => step.signal(number),
                _ => {}
            }
        }
    }
}

/// From an srun whose tasks have yet to start.
fn is_change_of_mind(message: ToTasks) -> bool {
    matches!(message, ToTasks::Stop)
        || matches!(message, ToTasks::Signal(number) if [SIGINT, SIGKILL].contains(&number.into()))
}
