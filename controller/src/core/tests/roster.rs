//! Hosts that join, are replaced, and leave.

use drover_model::roster::{HostChange, Removal, TokenRecord};
use drover_model::timeline::EntryKind;

use super::*;

impl Cluster {
    fn change_hosts(&mut self, change: HostChange) -> Result<Answer, Refusal> {
        self.apply(Event::Roster(RosterEvent::Change { by: "root".into(), change }))
    }

    /// Gives its id.
    fn token(&mut self, digest: &str, names: &str) -> String {
        let expires = Some(self.now + Duration::from_secs(100));
        let token = TokenRecord {
            digest: digest.into(),
            names: Some(names.into()),
            made: self.now,
            by: "root".into(),
            expires,
        };
        self.apply(Event::Roster(RosterEvent::AddToken(token))).unwrap();
        digest.into()
    }

    fn join(&mut self, node: u32, key: &str, leave: Leave, token: Option<&str>) -> Result<Answer, Refusal> {
        let applicant = Applicant { leave, token: token.map(Into::into), ..Applicant::new(name(node), key.into()) };
        self.apply(Event::Roster(RosterEvent::Join(applicant)))
    }

    fn has_node(&self, node: u32) -> bool {
        self.nodes.contains_key(&name(node))
    }

    fn void_keys_for(&mut self, node: u32) -> usize {
        self.core.send_door_rules(&name(node));
        match self.core.take_effects().directives.pop() {
            Some((_, Directive::KeepDoor(rules))) => rules.void_keys.len(),
            other => panic!("{other:?}"),
        }
    }
}

fn removal(nodes: &[u32]) -> Removal {
    Removal { names: nodes.iter().copied().map(name).collect(), ..Removal::default() }
}

#[test]
fn a_busy_node_is_removed_only_by_force_and_takes_no_other_with_it() {
    let mut c = Cluster::new();
    c.submit(spec(1));
    let refusal = c.change_hosts(HostChange::Remove(removal(&[3, 1]))).unwrap_err();
    assert!(refusal.to_string().contains("node1 runs job 1"), "{refusal}");
    assert!(c.change_hosts(HostChange::Remove(removal(&[3, 9]))).is_err());
    assert!(c.has_node(3));

    c.change_hosts(HostChange::Remove(removal(&[3]))).unwrap();
    assert!(!c.has_node(3));
    c.restart(1);
    assert!(c.join(3, "key", Leave::AnyNewName, None).is_err());
    c.join(3, "new", Leave::AnyNewName, None).unwrap();
    assert!(c.has_node(3));
}

#[test]
fn a_job_on_a_revoked_node_runs_again_only_when_patience_is_over() {
    let mut c = Cluster::new();
    let job = c.submit(spec(2));
    let attempt = c.attempt(job);
    c.change_hosts(HostChange::Revoke(removal(&[2]))).unwrap();
    assert!(c.take_orders(1).iter().any(|action| matches!(action, Action::Tell(Command::Stop(_)))));
    c.stopped(1, attempt);
    // Its word no longer counts.
    c.stopped(2, attempt);
    c.connect(2, "another boot", &[]);
    c.wait(19);
    assert_eq!((c.shows(job).as_str(), c.has_node(2)), ("COMPLETING 0 node[1-2]", true));
    c.wait(1);
    assert_eq!((c.shows(job).as_str(), c.has_node(2)), ("RUNNING 1 node[1,3]", false));
    assert!(
        c.timeline.iter().any(|entry| (entry.kind, entry.text.as_str()) == (EntryKind::Removal, "revoked by root"))
    );
}

#[test]
fn a_node_that_is_leaving_goes_on_leaving_after_a_restart() {
    let mut c = Cluster::new();
    let job = c.submit(spec(1));
    c.change_hosts(HostChange::Remove(Removal { force: true, ..removal(&[1]) })).unwrap();
    assert_eq!(c.join(1, "new", Leave::AnyNewName, None), Err(Refusal::Busy));
    c.restart(1);
    [2, 3].into_iter().for_each(|node| c.connect(node, "boot", &[]));
    c.wait(21);
    assert_eq!((c.shows(job).as_str(), c.has_node(1)), ("RUNNING 1 node2", false));
}

#[test]
fn the_successor_of_a_live_machine_waits_for_its_jobs() {
    let mut c = Cluster::of(1, "");
    let job = c.submit(spec(1));
    assert_eq!(c.join(1, "new", Leave::OneOfSeveral, None), Err(Refusal::Busy));
    c.join(1, "new", Leave::ThisName, None).unwrap();
    c.connect(1, "new boot", &[]);
    assert_eq!((c.shows(job).as_str(), c.node(1).key.as_str()), ("COMPLETING 0 node1", ""));
    c.wait(300);
    c.connect(1, "new boot", &[]);
    assert_eq!((c.shows(job).as_str(), c.node(1).key.as_str()), ("RUNNING 1 node1", "new"));
}

#[test]
fn the_successor_of_a_silent_machine_waits_for_its_jobs_too() {
    let mut c = Cluster::of(1, "");
    let job = c.submit(spec(1));
    c.silence(1);
    c.wait(10);
    c.join(1, "new", Leave::ThisName, None).unwrap();
    c.connect(1, "new boot", &[]);
    assert_eq!(c.shows(job), "COMPLETING 0 node1");
    c.wait(290);
    c.connect(1, "new boot", &[]);
    assert_eq!(c.shows(job), "RUNNING 1 node1");
}

#[test]
fn a_twin_gets_no_name_while_an_agent_or_the_controller_restarts() {
    let mut c = Cluster::of(2, "");
    let job = c.submit(spec(1));
    c.report(1, Report::Restarting);
    c.restart(1);
    assert_eq!(
        [1, 2].map(|node| c.join(node, "twin", Leave::OneOfSeveral, None)),
        [Err(Refusal::Busy), Err(Refusal::Busy)]
    );
    c.wait(60);
    assert_eq!(c.join(1, "twin", Leave::OneOfSeveral, None), Err(Refusal::Busy));
    assert_eq!(c.shows(job), "RUNNING 0 node1");
    c.join(2, "twin", Leave::OneOfSeveral, None).unwrap();
}

#[test]
fn only_a_later_token_for_its_name_alone_lets_a_revoked_node_back_in() {
    let mut c = Cluster::new();
    let (own, shared) = (c.token("own", "node1"), c.token("shared", "node[1-3]"));
    c.silence(1);
    c.wait(6);
    c.join(1, "second", Leave::OneOfSeveral, Some(&shared)).unwrap();
    let Ok(Answer::Objections(warnings)) = c.change_hosts(HostChange::Revoke(removal(&[1]))) else { panic!() };
    assert!(matches!(&warnings[..], [only] if only.contains("drover token revoke shared")), "{warnings:?}");
    // A removal does not undo it.
    c.change_hosts(HostChange::Remove(removal(&[1]))).unwrap();
    c.restart(1);

    let tries = [(Leave::ThisName, Some(&own)), (Leave::OneOfSeveral, Some(&shared)), (Leave::ThisName, None)];
    for (leave, token) in tries.into_iter().chain([(Leave::AnyNewName, None)]) {
        assert!(matches!(c.join(1, "third", leave, token.map(String::as_str)), Err(Refusal::Denied(_))), "{leave:?}");
    }
    let later = c.token("later", "node1");
    assert!(c.join(1, "second", Leave::ThisName, Some(&later)).is_err());
    c.join(1, "third", Leave::ThisName, Some(&later)).unwrap();
}

#[test]
fn void_keys_and_tokens_are_kept_for_as_long_as_they_matter() {
    let mut c = Cluster::new();
    let (job, _) = (c.submit(spec(1)), c.token("brief", "node9"));
    c.change_hosts(HostChange::Revoke(removal(&[3]))).unwrap();
    c.wait(200);
    c.submit(spec(1));
    assert_eq!([c.void_keys_for(1), c.void_keys_for(2)], [1, 0]);
    assert_eq!((c.stored().roster.void_keys.len(), c.stored().roster.tokens.len()), (1, 0));
    c.exit(1, c.attempt(job), 0);
    c.wait(61);
    assert_eq!(c.stored().roster.void_keys, []);
}
