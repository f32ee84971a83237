//! What libpmix calls, on a thread of its own. Each call is copied and passed to the server's thread.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use drover_model::mpi::Answer;
use drover_model::tasks::TaskEvent;

use super::types::*;
use crate::pmi::{Event, Events, called_abort};

/// libpmix hands its callbacks nothing of the host's.
pub(super) static EVENTS: OnceLock<Events> = OnceLock::new();

pub(super) static HOST: Host = Host {
    client_connected,
    client_finalized,
    abort,
    fence,
    direct_modex,
    others: {
        let mut others: [Refuse; _] = [None; _];
        others[SPAWN] = Some(refuse_spawn);
        others[GROUP] = Some(refuse_group);
        others
    },
};

pub enum Call {
    /// The rank waits for the receipt.
    News(TaskEvent, Option<Receipt>),
    /// All of this node's members have come. No ranks stands for all.
    Fence { ranks: Vec<u32>, data: Vec<u8>, delivery: Delivery },
    /// A rank here wants the data of this one, which is elsewhere.
    Fetch(u32, Delivery),
    /// Its connection has closed without a goodbye.
    Lost(u32),
    /// The data that another node has asked for.
    Found(Answer),
}

pub struct Receipt(OnDone, Context);
pub struct Delivery(OnData, Context);

// SAFETY: libpmix lets any thread complete a call, and moves the work to its own.
unsafe impl Send for Receipt {}
// SAFETY: as for `Receipt`.
unsafe impl Send for Delivery {}

impl Receipt {
    pub fn give(self) {
        // SAFETY: the callback and its context came together, and are used once.
        self.0.into_iter().for_each(|on_done| unsafe { on_done(SUCCESS, self.1) });
    }
}

impl Delivery {
    pub fn deliver(self, data: Option<Vec<u8>>) {
        unsafe extern "C" fn release(data: Context) {
            // SAFETY: it is the box from below, which libpmix releases once.
            drop(unsafe { Box::from_raw(data.cast::<Vec<u8>>()) });
        }
        let Some(on_data) = self.0 else { return };
        let (status, data) = (if data.is_some() { SUCCESS } else { NOT_FOUND }, Box::new(data.unwrap_or_default()));
        let (start, length) = (if data.is_empty() { std::ptr::null() } else { data.as_ptr() }, data.len());
        // SAFETY: the callback and its context came together and are used once, and the data lives until `release`.
        unsafe { on_data(status, start, length, self.1, release, Box::into_raw(data).cast()) };
    }
}

pub(super) fn pass_on(call: Call) -> Status {
    if let Some(events) = EVENTS.get() {
        events.send(Event::Pmix(call));
    }
    SUCCESS
}

/// # Safety
/// `start` is null, or leads to `count` items that outlive the result.
unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: by this function's own rule.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `process` is null or valid.
unsafe fn rank_of(process: *const Process) -> u32 {
    // SAFETY: by this function's own rule.
    unsafe { process.as_ref() }.map_or(u32::MAX, |process| process.rank)
}

unsafe extern "C" fn client_connected(process: *const Process, _: Context, _: OnDone, _: Context) -> Status {
    // SAFETY: libpmix's arguments are valid during the call.
    pass_on(Call::News(TaskEvent::Joined(unsafe { rank_of(process) }), None));
    DONE_AT_ONCE
}

unsafe extern "C" fn client_finalized(
    process: *const Process,
    _: Context,
    on_done: OnDone,
    context: Context,
) -> Status {
    // SAFETY: libpmix's arguments are valid during the call.
    pass_on(Call::News(TaskEvent::Finalized(unsafe { rank_of(process) }), Some(Receipt(on_done, context))))
}

unsafe extern "C" fn abort(
    process: *const Process,
    _: Context,
    status: c_int,
    message: *const c_char,
    _: *const Process,
    _: usize,
    on_done: OnDone,
    context: Context,
) -> Status {
    // SAFETY: libpmix's arguments are valid during the call, and its text ends in a NUL.
    let (rank, message) = unsafe { (rank_of(process), if message.is_null() { c"" } else { CStr::from_ptr(message) }) };
    // That is what Open MPI says when it has nothing to say.
    let abort = called_abort(rank, status, message.to_string_lossy().trim_start_matches("N/A"));
    pass_on(Call::News(TaskEvent::Aborted(abort), Some(Receipt(on_done, context))))
}

unsafe extern "C" fn fence(
    members: *const Process,
    member_count: usize,
    _: *const Info,
    _: usize,
    data: *const u8,
    length: usize,
    on_data: OnData,
    context: Context,
) -> Status {
    // SAFETY: libpmix's arguments are valid during the call.
    let (members, data) = unsafe { (items(members, member_count), items(data, length).to_vec()) };
    let is_everyone = members.iter().any(|member| member.rank >= SPECIAL_RANKS);
    let ranks = members.iter().map(|member| member.rank).filter(|_| !is_everyone).collect();
    pass_on(Call::Fence { ranks, data, delivery: Delivery(on_data, context) })
}

unsafe extern "C" fn direct_modex(
    process: *const Process,
    _: *const Info,
    _: usize,
    on_data: OnData,
    context: Context,
) -> Status {
    // SAFETY: libpmix's arguments are valid during the call.
    pass_on(Call::Fetch(unsafe { rank_of(process) }, Delivery(on_data, context)))
}

extern "C" fn refuse_spawn() -> Status {
    refuse("MPI_Comm_spawn")
}

extern "C" fn refuse_group() -> Status {
    refuse("a communicator from an MPI session's group")
}

/// Open MPI's own message would give only a number.
fn refuse(what: &str) -> Status {
    pass_on(Call::News(
        TaskEvent::Notice(format!("srun: error: {what} is not implemented in Drover; use mpirun")),
        None,
    ));
    NOT_SUPPORTED
}

/// `context` is a boxed `Answer` that lacks its data.
pub(super) unsafe extern "C" fn found(status: Status, data: *const u8, length: usize, context: Context) {
    // SAFETY: libpmix's arguments are valid during the call, which it makes once for each request.
    let (answer, data) = unsafe { (Box::from_raw(context.cast::<Answer>()), items(data, length)) };
    pass_on(Call::Found(Answer { data: (status == SUCCESS).then(|| data.to_vec()), ..*answer }));
}

/// A rank's exit tells more and comes sooner. This is for a rank whose task, such as a script around it, lives on.
pub(super) unsafe extern "C" fn lost(
    _: usize,
    _: Status,
    source: *const Process,
    _: *const Info,
    _: usize,
    _: *const Info,
    _: usize,
    on_handled: OnHandled,
    context: Context,
) {
    // SAFETY: libpmix's arguments are valid during the call.
    let rank = unsafe { rank_of(source) };
    pass_on(Call::Lost(rank));
    if let Some(on_handled) = on_handled {
        // SAFETY: the callback and its context came together, and are used once.
        unsafe { on_handled(EVENT_HANDLED, std::ptr::null(), 0, None, std::ptr::null_mut(), context) };
    }
}
