//! The parts of libpmix's binary interface that Drover uses. The PMIx standard keeps them the same from version 4 on.

use std::ffi::{CString, c_char, c_int, c_void};

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = -46;
pub const NOT_SUPPORTED: Status = -47;
pub const LOST_CONNECTION: Status = -61;
/// Success, and the completion callback will not be called.
pub const DONE_AT_ONCE: Status = -157;
pub const ENDED_WITHOUT_FINALIZE: Status = -200;
pub const EVENT_HANDLED: Status = -334;
/// Ranks from here up stand for all, none, or other sets.
pub const SPECIAL_RANKS: u32 = u32::MAX - 50;

/// Text in a field of fixed size, with a NUL after it.
pub fn fixed<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    let (mut field, length) = ([0; SIZE], text.len().min(SIZE - 1));
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field
}

/// `pmix_proc_t`
#[repr(C)]
pub struct Process {
    pub namespace: [u8; 256],
    pub rank: u32,
}

impl Process {
    pub fn new(namespace: &str, rank: u32) -> Process {
        Process { namespace: fixed(namespace), rank }
    }
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *const c_char,
    largest: [usize; 3],
}

/// `pmix_value_t`
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

/// `pmix_info_t`
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    directives: u32,
    value: Value,
}

impl Info {
    fn new(key: &str, kind: u16, data: Data) -> Info {
        Info { key: fixed(key), directives: 0, value: Value { kind, data } }
    }

    pub fn flag(key: &str, flag: bool) -> Info {
        Info::new(key, 1, Data { flag })
    }

    /// The text is never freed: there is little of it, and the process serves one step.
    pub fn text(key: &str, text: &str) -> Info {
        Info::new(key, 3, Data { text: CString::new(text).unwrap_or_default().into_raw() })
    }

    pub fn count(key: &str, number: u32) -> Info {
        Info::new(key, 14, Data { number })
    }

    pub fn rank(key: &str, number: u32) -> Info {
        Info::new(key, 40, Data { number })
    }
}

/// What a completion callback is to be handed back.
pub type Context = *mut c_void;
/// `pmix_op_cbfunc_t`
pub type OnDone = Option<unsafe extern "C" fn(Status, Context)>;
/// `pmix_modex_cbfunc_t`
pub type OnData =
    Option<unsafe extern "C" fn(Status, *const u8, usize, Context, unsafe extern "C" fn(Context), Context)>;
/// `pmix_dmodex_response_fn_t`
pub type OnFound = unsafe extern "C" fn(Status, *const u8, usize, Context);
/// `pmix_event_notification_cbfunc_fn_t`
pub type OnHandled = Option<unsafe extern "C" fn(Status, *const Info, usize, OnDone, Context, Context)>;
/// `pmix_notification_fn_t`
pub type OnEvent =
    unsafe extern "C" fn(usize, Status, *const Process, *const Info, usize, *const Info, usize, OnHandled, Context);

/// `pmix_server_module_t`: what libpmix asks of its host.
#[repr(C)]
pub struct Host {
    pub client_connected: unsafe extern "C" fn(*const Process, Context, OnDone, Context) -> Status,
    pub client_finalized: unsafe extern "C" fn(*const Process, Context, OnDone, Context) -> Status,
    pub abort: unsafe extern "C" fn(
        *const Process,
        Context,
        c_int,
        *const c_char,
        *const Process,
        usize,
        OnDone,
        Context,
    ) -> Status,
    pub fence:
        unsafe extern "C" fn(*const Process, usize, *const Info, usize, *const u8, usize, OnData, Context) -> Status,
    pub direct_modex: unsafe extern "C" fn(*const Process, *const Info, usize, OnData, Context) -> Status,
    /// Null means "not supported". Each version has more, so there is room to spare.
    pub others: [Refuse; 64],
}

/// In C, a function may leave arguments unread.
pub type Refuse = Option<extern "C" fn() -> Status>;
/// Places in `Host::others`.
pub const SPAWN: usize = 3;
pub const GROUP: usize = 20;
