use std::collections::VecDeque;

use drover_model::mpi::{Answer, Fence, Letter, Placement, Query, Question, Run, tree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::mpsc;

use super::exchange::{Exchange, Move};
use super::line::Line;
use super::store::{Effect, Store};
use super::wire::{Message, Version};

const COMMANDS: &str = "init fullinit finalize abort put get kvs-put kvs-get barrier_in kvs-fence info-putnodeattr \
    info-getnodeattr info-getjobattr publish_name name-lookup unpublish_name get_maxes spawn nonsense";

fn store() -> Store {
    let placement = Placement { nodes: "a,b".into(), runs: vec![Run { first: 0, nodes: 2, each: 2 }], tasks: 4 };
    Store::new("world".into(), &placement, 2)
}

/// What the store does, with replies as they are sent.
fn say(store: &mut Store, rank: u32, version: Version, text: &str) -> Vec<String> {
    let text = if version == Version::One { format!("{text}\n") } else { format!("{:6}{text}", text.len()) };
    let request = version.take(&mut text.into_bytes()).unwrap().unwrap();
    spelt(version, store.handle(rank, version, request))
}

fn spelt(version: Version, effects: Vec<Effect>) -> Vec<String> {
    let spell = |effect| match effect {
        Effect::Reply(rank, reply) => format!("{rank}: {}", version.spell(&reply).trim_end()),
        Effect::Fence(data) => format!("fence {}", String::from_utf8(data).unwrap().replace('\0', "|")),
        other => format!("{other:?}"),
    };
    effects.into_iter().map(spell).collect()
}

#[test]
fn a_barrier_waits_for_the_nodes_ranks_and_brings_the_keys_of_all() {
    let (mut store, one) = (store(), Version::One);
    let mapping = say(&mut store, 0, one, "cmd=get kvsname=world key=PMI_process_mapping");
    assert_eq!(mapping, ["0: cmd=get_result rc=0 value=(vector,(0,2,2))"]);
    assert_eq!(say(&mut store, 0, one, "cmd=put kvsname=world key=a value=x=1"), ["0: cmd=put_result rc=0"]);
    assert_eq!(say(&mut store, 1, one, "cmd=barrier_in"), [""; 0]);
    assert_eq!(say(&mut store, 0, one, "cmd=barrier_in"), ["fence a|x=1|"]);
    assert_eq!(spelt(one, store.release(b"a\0x=1\0b\0\0")), ["1: cmd=barrier_out rc=0", "0: cmd=barrier_out rc=0"]);
    assert_eq!(say(&mut store, 1, one, "cmd=get key=b"), ["1: cmd=get_result rc=0 value="]);
    assert!(say(&mut store, 1, one, "cmd=get key=c")[0].contains("rc=-1"));
    assert!(say(&mut store, 1, one, "mcmd=spawn\nnprocs=2\nendcmd")[0].starts_with("1: cmd=spawn_result rc=-1"));
}

#[test]
fn a_rank_can_wait_for_a_key_of_its_node() {
    let (mut store, two) = (store(), Version::Two);
    assert_eq!(say(&mut store, 1, two, "cmd=info-getnodeattr;thrid=7;key=k;wait=TRUE;"), [""; 0]);
    assert_eq!(
        say(&mut store, 0, two, "cmd=info-putnodeattr;key=k;value=a;;b;"),
        [
            "1: 65    cmd=info-getnodeattr-response;thrid=7;rc=0;found=TRUE;value=a;;b;",
            "0: 35    cmd=info-putnodeattr-response;rc=0;"
        ]
    );
}

#[test]
fn a_message_past_the_limit_is_refused_before_it_has_come() {
    assert_eq!(Version::Two.take(&mut b"999999".to_vec()), Err("it is too long"));
    assert_eq!(Version::One.take(&mut vec![b'x'; 70_000]), Err("it is too long"));
}

fn any_version() -> impl Strategy<Value = Version> {
    prop_oneof![Just(Version::One), Just(Version::Two)]
}

fn any_request() -> impl Strategy<Value = Message> {
    let command = prop::sample::select(COMMANDS.split_whitespace().collect::<Vec<_>>());
    let fields = prop::collection::vec(("key|value|wait|name|service|exitcode", "TRUE|[a=;é-][0-9;]{0,3}"), 0..4);
    (command, fields).prop_map(|(command, fields)| Message { command: command.into(), fields })
}

/// Delivers letters between the exchanges of many nodes, each pair's in order, and gives all other moves.
fn deliver(nodes: &mut [Exchange], from: u32, moves: Vec<Move>) -> Vec<(u32, Move)> {
    let (mut queue, mut results): (VecDeque<(u32, Move)>, _) =
        (moves.into_iter().map(|it| (from, it)).collect(), Vec::new());
    while let Some((from, next)) = queue.pop_front() {
        match next {
            Move::Send(to, letter) => {
                assert!(tree::parent(from) == Some(to) || tree::parent(to) == Some(from), "{from} to {to}");
                queue.extend(nodes[to as usize].take(letter).into_iter().map(|it| (to, it)));
            }
            other => results.push((from, other)),
        }
    }
    results
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Each pass takes a message, fails, or waits for more with less than the limit in hand.
    #[test]
    fn no_bytes_make_the_parser_panic_or_go_round(
        version in any_version(),
        pieces in prop::collection::vec(prop_oneof![
            prop::collection::vec(any::<u8>(), 0..12),
            "(cmd=|mcmd=|endcmd|[ 0-9]{6}|[;=\n é-]|put){0,8}".prop_map(String::into_bytes),
        ], 0..12),
    ) {
        let (mut buffer, mut store) = (Vec::new(), store());
        for piece in pieces {
            buffer.extend(piece);
            loop {
                let before = buffer.len();
                let Ok(Some(request)) = version.take(&mut buffer) else { break };
                prop_assert!(buffer.len() < before);
                store.handle(0, version, request);
            }
        }
    }

    #[test]
    fn messages_survive_being_split_anywhere(version in any_version(), sent in prop::collection::vec(any_request(), 1..4)) {
        let (mut buffer, mut received) = (Vec::new(), Vec::new());
        for byte in sent.iter().flat_map(|message| version.spell(message).into_bytes()) {
            buffer.push(byte);
            received.extend(version.take(&mut buffer).unwrap());
        }
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn a_request_is_answered_once_unless_it_waits_for_others(requests in prop::collection::vec((0..2u32, any_version(), any_request()), 0..30)) {
        let (mut store, mut is_waiting) = (store(), [false; 2]);
        for (rank, version, request) in requests {
            if std::mem::replace(&mut is_waiting[rank as usize], true) {
                continue;
            }
            let may_wait = ["barrier_in", "kvs-fence", "info-getnodeattr", "abort"].contains(&request.command.as_str());
            let mut effects = store.handle(rank, version, request);
            while let Some(effect) = effects.pop() {
                match effect {
                    Effect::Reply(rank, _) => prop_assert!(std::mem::take(&mut is_waiting[rank as usize])),
                    Effect::Fence(data) => effects.extend(store.release(&data)),
                    Effect::AskFirstNode(rank, query) => {
                        let answer = store.keep_services(query);
                        effects.extend(store.resume(rank, answer));
                    }
                    Effect::Tell(_) => {}
                }
            }
            prop_assert!(may_wait || !is_waiting[rank as usize]);
        }
    }

    #[test]
    fn a_fence_opens_for_its_members_when_the_last_has_come(
        arrivals in prop::sample::subsequence((0..100u32).collect::<Vec<_>>(), 1..=100).prop_shuffle(),
        is_for_all: bool,
    ) {
        let (count, arrivals) = match is_for_all {
            true => (arrivals.len() as u32, arrivals.iter().map(|node| arrivals.iter().filter(|it| *it < node).count() as u32).collect()),
            false => (100, arrivals),
        };
        let mut nodes: Vec<Exchange> = (0..count).map(|node| Exchange::new(node, count)).collect();
        let mut members = arrivals.clone();
        members.sort();
        let mut released = Vec::new();
        for node in arrivals {
            prop_assert_eq!(&released, &[]);
            let named = if is_for_all { Vec::new() } else { members.clone() };
            let (_, moves) = nodes[node as usize].enter("f".into(), named, vec![node as u8]);
            released = deliver(&mut nodes, node, moves);
        }
        released.sort_by_key(|(node, _)| *node);
        prop_assert_eq!(released.iter().map(|(node, _)| *node).collect::<Vec<_>>(), members.clone());
        for (_, release) in released {
            let Move::Released(Fence { mut data, .. }) = release else { panic!("{release:?}") };
            data.sort();
            prop_assert!(data.into_iter().map(u32::from).eq(members.iter().copied()));
        }
    }

    #[test]
    fn a_question_finds_its_node(from in 0..200u32, to in 0..200u32) {
        let mut nodes: Vec<Exchange> = (0..200).map(|node| Exchange::new(node, 200)).collect();
        let question = Question { from, to, id: 1, query: Query::DataOf(0) };
        let moves = nodes[from as usize].take(Letter::Ask(question.clone()));
        prop_assert_eq!(deliver(&mut nodes, from, moves), [(to, Move::Asked(question))]);
    }

    /// A break loses what is on its way in either direction.
    #[test]
    fn letters_arrive_once_and_in_order_across_breaks(steps in prop::collection::vec(0..4u8, 0..30), large: bool) {
        let (mut sender, mut receiver, mut sent, mut received) = (Line::default(), Line::default(), Vec::new(), Vec::new());
        let connect = |line: &mut Line| {
            let (wire, pieces) = mpsc::unbounded_channel();
            line.connect(wire);
            pieces
        };
        let (mut forth, mut back) = (connect(&mut sender), connect(&mut receiver));
        for step in steps.into_iter().chain([1; 80]).chain([2; 80]) {
            match step {
                0 => {
                    let size = if large && sent.len() == 1 { 1 << 20 } else { 3 };
                    sent.push(Letter::Answer(Answer { to: 0, id: sent.len() as u64, data: Some(vec![7; size]) }));
                    sender.send(sent.last().unwrap().clone());
                }
                1 => received.extend(forth.try_recv().into_iter().flat_map(|piece| receiver.take(piece).unwrap())),
                2 => back.try_recv().into_iter().for_each(|piece| drop(sender.take(piece))),
                _ => (forth, back) = (connect(&mut sender), connect(&mut receiver)),
            }
        }
        prop_assert!(received == sent && sender.is_settled());
    }
}
