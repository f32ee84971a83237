//! An attempt's time limit, the warning before it, and suspension, which stops both.

use std::time::{Duration, Instant};

use drover_model::Warning;
use drover_model::link::TimeLeft;

/// A warning that is due from the start would kill a program before it could set up its handler.
const TIME_TO_SET_UP: Duration = Duration::from_secs(30);
/// Between SIGTSTP, which a launcher such as mpirun passes on, and SIGSTOP.
const TIME_TO_PAUSE: Duration = Duration::from_millis(200);
/// A time left that is only repeated may come out a little longer, and is no extension.
const JITTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    Warn(Warning),
    TimeLimit,
    Pause,
    Freeze,
    Thaw,
}

pub struct Clock {
    warning: Option<Warning>,
    earliest_warning: Instant,
    has_warned: bool,
    /// When the attempt would have begun had it never been suspended.
    origin: Instant,
    suspended_since: Option<Instant>,
    alarms: Vec<(Instant, Alarm)>,
}

impl Clock {
    pub fn new(now: Instant, time_left: TimeLeft, warning: Option<Warning>) -> Clock {
        let earliest_warning = now + time_left.duration.map_or(TIME_TO_SET_UP, |left| TIME_TO_SET_UP.min(left / 2));
        let mut clock = Clock {
            warning,
            earliest_warning,
            has_warned: false,
            origin: now,
            suspended_since: None,
            alarms: Vec::new(),
        };
        clock.set(now, time_left);
        clock
    }

    pub fn set(&mut self, now: Instant, TimeLeft { duration, is_suspended }: TimeLeft) {
        match (self.suspended_since, is_suspended) {
            (None, true) => {
                self.suspended_since = Some(now);
                self.alarms = vec![(now, Alarm::Pause), (now + TIME_TO_PAUSE, Alarm::Freeze)];
            }
            (Some(since), false) => {
                (self.origin, self.suspended_since) = (self.origin + (now - since), None);
                self.alarms = vec![(now, Alarm::Thaw)];
            }
            (Some(_), true) => {}
            (None, false) => self.alarms.retain(|(_, alarm)| *alarm == Alarm::Thaw),
        }
        let left = duration.unwrap_or(Duration::MAX);
        self.has_warned &= self.warning.is_some_and(|warning| left <= warning.before.saturating_add(JITTER));
        let Some(limit) = now.checked_add(left).filter(|_| !is_suspended) else { return };
        if let Some(warning) = self.warning.filter(|_| !self.has_warned) {
            let due = now + left.saturating_sub(warning.before);
            self.alarms.push((due.max(self.earliest_warning.min(now + left / 2)), Alarm::Warn(warning)));
        }
        self.alarms.push((limit, Alarm::TimeLimit));
    }

    pub fn is_suspended(&self) -> bool {
        self.suspended_since.is_some()
    }

    /// How long the attempt has run, without its suspensions.
    pub fn worked(&self, now: Instant) -> Duration {
        self.suspended_since.unwrap_or(now) - self.origin
    }

    pub fn when_it_has_worked(&self, span: Duration) -> Option<Instant> {
        self.origin.checked_add(span).filter(|_| !self.is_suspended())
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Alarm> {
        let (_, alarm) = self.next_alarm().is_some_and(|at| at <= now).then(|| self.alarms.remove(0))?;
        self.has_warned |= matches!(alarm, Alarm::Warn(_));
        Some(alarm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WARNING: Warning = Warning { signal: 10, before: Duration::from_secs(90), is_for_shell: false };

    fn left(seconds: u64) -> TimeLeft {
        TimeLeft { duration: Some(Duration::from_secs(seconds)), is_suspended: false }
    }

    /// The next alarm, and the second at which it rings.
    fn ring(clock: &mut Clock, start: Instant) -> Option<(u64, Alarm)> {
        let at = clock.next_alarm()?;
        Some(((at - start).as_secs(), clock.take_due(at)?))
    }

    #[test]
    fn a_warning_leaves_time_to_set_up_a_handler() {
        let start = Instant::now();
        for (limit, expected) in [(600, 510), (100, 30), (60, 30), (20, 10)] {
            let mut clock = Clock::new(start, left(limit), Some(WARNING));
            assert_eq!(ring(&mut clock, start), Some((expected, Alarm::Warn(WARNING))));
            assert_eq!(ring(&mut clock, start), Some((limit, Alarm::TimeLimit)));
        }
    }

    #[test]
    fn a_warning_comes_again_only_after_an_extension() {
        let start = Instant::now();
        let mut clock = Clock::new(start, left(600), Some(WARNING));
        ring(&mut clock, start);
        clock.set(start + Duration::from_secs(511), left(91));
        assert_eq!(ring(&mut clock, start), Some((602, Alarm::TimeLimit)));
        clock.set(start + Duration::from_secs(520), left(380));
        assert_eq!(ring(&mut clock, start), Some((810, Alarm::Warn(WARNING))));
    }

    #[test]
    fn a_suspended_job_has_no_limit_until_it_resumes() {
        let start = Instant::now();
        let mut clock = Clock::new(start, left(60), None);
        clock.set(start, TimeLeft { is_suspended: true, ..left(60) });
        assert_eq!(
            [(); 3].map(|()| ring(&mut clock, start)),
            [Some((0, Alarm::Pause)), Some((0, Alarm::Freeze)), None]
        );
        clock.set(start + Duration::from_secs(100), left(60));
        assert_eq!(
            [(); 2].map(|()| ring(&mut clock, start)),
            [Some((100, Alarm::Thaw)), Some((160, Alarm::TimeLimit))]
        );
        assert_eq!(clock.worked(start + Duration::from_secs(110)), Duration::from_secs(10));
    }
}
