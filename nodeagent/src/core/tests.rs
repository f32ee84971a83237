use drover_model::lease::{Lapse, LeaseRenewal, RenewalKind};
use drover_model::lease::{LeaseStanding, Summons, Witness};
use drover_model::link::{Action, Launch, Order};
use drover_model::link::{Stop, TimeLeft};
use drover_model::{Cause, JobId, User};
use drover_model::{Exit, Timestamp};

use super::*;

const ATTEMPT: AttemptId = AttemptId { job: JobId(1), number: 0 };
const START: Now = at(0);

const fn at(second: u64) -> Now {
    Now { clock: Timestamp(0), uptime: Uptime(Duration::from_secs(second)) }
}

fn core() -> Core {
    let machine = Machine {
        boot_id: "b".into(),
        address: ([127, 0, 0, 1], 1).into(),
        resources: Resources::default(),
        geometry: None,
    };
    Core::new(START, machine, Vec::new(), &[])
}

fn start(multi_node: bool) -> Event {
    let owner = User { uid: 1, gid: 1, name: "ada".into() };
    let launch = Launch {
        owner,
        time_left: TimeLeft::default(),
        kill_wait: Duration::ZERO,
        unkillable_after: Duration::MAX,
        bounds: Default::default(),
        multi_node,
        cpus: Default::default(),
        devices: Default::default(),
        network: Vec::new(),
        script: None,
        element: None,
        warning: None,
        hooks: Default::default(),
        hook_variables: Vec::new(),
        lease: None,
        last_grant: None,
    };
    Event::Order(Order { attempt: ATTEMPT, action: Action::Start(Box::new(launch)) })
}

fn tell(command: Command) -> Event {
    Event::Order(Order { attempt: ATTEMPT, action: Action::Tell(command) })
}

fn stopped() -> Event {
    Event::Progress(ATTEMPT, Progress { stopped: true, ..Progress::default() })
}

fn is_last_report(effects: &[Effect]) -> bool {
    matches!(effects.last(), Some(Effect::Report(Report::Attempt(report))) if report.progress.stopped)
}

#[test]
fn an_attempt_starts_once_however_late_its_order_is_repeated() {
    let mut core = core();
    assert!(matches!(core.apply(START, start(false))[..], [Effect::StartShepherd(ATTEMPT, _)]));
    assert_eq!(core.apply(START, start(false)), []);
    core.apply(START, stopped());
    core.apply(START, tell(Command::Release));
    assert_eq!(core.apply(START, start(false)), []);
}

#[test]
fn a_stop_that_overtakes_its_start_wins() {
    let mut core = core();
    core.apply(START, tell(Command::Stop(Stop { cause: Cause::Requeued, grace: Duration::ZERO })));
    assert!(is_last_report(&core.apply(START, Event::Ports { ports: Vec::new(), checked: vec![ATTEMPT] })));
    assert_eq!(core.apply(START, start(false)), []);
}

#[test]
fn an_end_is_reported_on_every_link_until_it_is_acknowledged() {
    let mut core = core();
    core.apply(START, start(false));
    assert!(is_last_report(&core.apply(START, stopped())));
    assert!(is_last_report(&core.apply(START, Event::Connected)));
    core.apply(START, tell(Command::Release));
    assert!(!is_last_report(&core.apply(START, Event::Connected)));
}

#[test]
fn the_end_of_a_multi_node_attempt_waits_for_the_ports_but_not_for_ever() {
    let mut core = core();
    core.apply(START, start(true));
    assert_eq!(core.apply(START, stopped()), [Effect::CheckPorts(ATTEMPT)]);
    assert!(!is_last_report(&core.apply(START, Event::Connected)));
    assert!(is_last_report(&core.apply(at(CHECK_DEADLINE.as_secs()), Event::Tick)));
}

fn exited(code: u8) -> Event {
    let (step, exit, usage) = (drover_model::StepId::Batch, Exit::code(code), Default::default());
    let steps = vec![drover_model::link::StepResult { step, exit, interrupted: false, at: START.clock, usage }];
    Event::Progress(ATTEMPT, Progress { steps, stopped: true, ..Progress::default() })
}

#[test]
fn only_a_failure_waits_for_a_look_at_the_host() {
    let (mut succeeds, mut fails) = (core(), core());
    succeeds.apply(START, start(false));
    assert!(is_last_report(&succeeds.apply(START, exited(0))));
    fails.apply(START, start(false));
    assert_eq!(fails.apply(START, exited(1)), [Effect::CheckHost(ATTEMPT)]);
    assert_eq!(fails.apply(START, Event::HostChecked(ATTEMPT)), [Effect::CheckPorts(ATTEMPT)]);
}

#[test]
fn a_new_agent_says_nothing_of_survivors_until_its_shepherds_have() {
    let mut core = Core::new(START, core().machine, Vec::new(), &[ATTEMPT]);
    assert!(core.verdicts.is_empty());
    core.apply(START, Event::Progress(ATTEMPT, Progress::default()));
    assert_eq!(core.verdicts[&Check::Unkillable].findings, []);
}

fn leased(has_lapsed: bool) -> Core {
    let witness = |name: &str| Witness { node: name.parse().unwrap(), address: ([127, 0, 0, 1], 1).into() };
    let lease = Some(LeaseStanding { witnesses: ["a", "b", "c"].map(witness).into(), has_lapsed });
    let mut core = Core::new(START, core().machine, Vec::new(), &[ATTEMPT]);
    core.apply(START, Event::Progress(ATTEMPT, Progress { lease, ..Progress::default() }));
    core
}

fn renewal(asked: u64, kind: RenewalKind) -> [Effect; 1] {
    [Effect::Tell(ATTEMPT, Command::Renew(LeaseRenewal { asked: at(asked).uptime, kind }))]
}

#[test]
fn a_lease_is_renewed_by_the_controller_or_by_two_of_its_own_witnesses() {
    let mut core = leased(false);
    assert_eq!(core.apply(at(2), Event::Granted(at(1).uptime)), renewal(1, RenewalKind::Usual));
    assert_eq!(core.apply(at(3), Event::Tick), []);
    assert!(matches!(&core.apply(at(4), Event::Tick)[..], [Effect::AskWitnesses(three, _)] if three.len() == 3));
    let mut vouch = |name: &str, asked| core.apply(at(9), Event::Vouched(name.parse().unwrap(), at(asked).uptime));
    assert_eq!([vouch("a", 7), vouch("a", 8), vouch("stranger", 8)], [[], [], []]);
    assert_eq!(vouch("c", 6), renewal(6, RenewalKind::Usual));
}

#[test]
fn of_a_lease_that_has_lapsed_only_the_controller_is_asked() {
    let mut core = leased(true);
    assert_eq!(core.apply(at(9), Event::Tick), []);
    let lapse = Report::Lapse(Lapse { attempt: ATTEMPT, asked: at(10).uptime });
    assert_eq!(core.apply(at(10), Event::Granted(at(9).uptime)), [Effect::Report(lapse)]);
}

#[test]
fn a_witness_never_claims_to_have_heard_the_controller_while_it_may_have_vouched() {
    let mut core = core();
    let heard_for = |core: &mut Core, second| {
        let summons = Summons { sent: Timestamp(0), skips: 0 };
        let [Effect::Report(Report::Testimony(said))] = core.apply(at(second), Event::Summoned(summons))[..] else {
            panic!("no testimony")
        };
        (said.heard_for.as_secs(), core.misses_the_controller(at(second).uptime))
    };
    assert_eq!(heard_for(&mut core, 1), (0, false));
    [2, 7].into_iter().for_each(|second| drop(core.apply(at(second), Event::Granted(at(second).uptime))));
    assert_eq!([heard_for(&mut core, 12), heard_for(&mut core, 13)], [(10, false), (0, true)]);
    core.apply(at(13), Event::Granted(at(13).uptime));
    assert_eq!(heard_for(&mut core, 15), (2, false));
}

#[test]
fn leases_are_lengthened_for_a_restart_only_by_an_agent_that_has_sent_its_last_inventory() {
    let mut core = leased(false);
    core.apply(at(1), Event::Granted(at(1).uptime));
    assert_eq!(core.apply(at(1), Event::MayRestart), []);
    core.apply(at(1), Event::Leaving);
    assert_eq!(core.apply(at(1), Event::Connected), []);
    assert_eq!(core.apply(at(2), Event::MayRestart), renewal(1, RenewalKind::Restart));
}

#[test]
fn an_older_epoch_is_refused_until_no_deposed_leader_can_have_it() {
    let mut epochs = Epochs::default();
    let admitted = [(0, 5), (1, 5), (2, 4), (3, 6), (62, 5), (63, 1)].map(|(now, it)| epochs.admit(at(now).uptime, it));
    assert_eq!(admitted, [true, true, false, true, false, true]);
}
