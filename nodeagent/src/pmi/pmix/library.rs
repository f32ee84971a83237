//! The calls into libpmix. Given no completion callback, each of them blocks until it is done.

use std::ffi::{CStr, OsString, c_char, c_int};
use std::ptr::{null, null_mut};

use drover_model::mpi::Answer;
use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_NOW};
use nix::libc::{gid_t, uid_t};
use nix::unistd::{getegid, geteuid};

use super::callbacks::{self, Call, EVENTS, HOST};
use super::types::*;
use crate::pmi::Events;

/// For a process that has one thread so far.
pub fn prepare_process() {
    let settings = [
        // The other stores live in shared memory, whose layout differs between versions and which containers hide.
        ("PMIX_MCA_gds", "hash"),
        ("PMIX_MCA_psec", "native"),
        // hwloc would otherwise start every GPU driver, and look for an X server.
        ("HWLOC_PLUGINS_PATH", "/nonexistent"),
    ];
    // SAFETY: no other thread reads the environment meanwhile.
    settings.into_iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
}

/// It stays loaded, as its thread runs until the process ends.
pub struct Library {
    server_init: unsafe extern "C" fn(*const Host, *const Info, usize) -> Status,
    register_handler:
        unsafe extern "C" fn(*const Status, usize, *const Info, usize, OnEvent, Context, Context) -> Status,
    register_nspace: unsafe extern "C" fn(*const u8, c_int, *const Info, usize, OnDone, Context) -> Status,
    register_client: unsafe extern "C" fn(*const Process, uid_t, gid_t, Context, OnDone, Context) -> Status,
    setup_fork: unsafe extern "C" fn(*const Process, *mut *mut *const c_char) -> Status,
    dmodex_request: unsafe extern "C" fn(*const Process, OnFound, Context) -> Status,
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

impl Library {
    /// The first of `candidates` that loads, or why the very first does not.
    pub fn open(candidates: Vec<OsString>) -> Result<Library, String> {
        let mut outcomes = candidates.into_iter().map(Library::load);
        let first = outcomes.next().ok_or("there is no place to look")?;
        first.or_else(|error| outcomes.flatten().next().ok_or_else(|| error.to_string()))
    }

    fn load(path: OsString) -> Result<Library, libloading::Error> {
        // SAFETY: this process runs as the job's user, whose library it may be, and the types follow pmix_server.h.
        unsafe {
            let library = Box::leak(Box::new(unix::Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)?));
            Ok(Library {
                server_init: *library.get(b"PMIx_server_init")?,
                register_handler: *library.get(b"PMIx_Register_event_handler")?,
                register_nspace: *library.get(b"PMIx_server_register_nspace")?,
                register_client: *library.get(b"PMIx_server_register_client")?,
                setup_fork: *library.get(b"PMIx_server_setup_fork")?,
                dmodex_request: *library.get(b"PMIx_server_dmodex_request")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, deed: &str, status: Status) -> Result<(), String> {
        if status >= SUCCESS || status == DONE_AT_ONCE {
            return Ok(());
        }
        // SAFETY: it gives static text for any number.
        let reason = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(format!("libpmix cannot {deed}: {}", reason.to_string_lossy()))
    }

    pub fn start_server(&self, events: Events, settings: &[Info]) -> Result<(), String> {
        EVENTS.get_or_init(|| events);
        // SAFETY: the host is static, and the settings are copied during the call.
        self.check("start", unsafe { (self.server_init)(&HOST, settings.as_ptr(), settings.len()) })?;
        let codes = [LOST_CONNECTION, ENDED_WITHOUT_FINALIZE];
        // SAFETY: the codes are copied during the call.
        let status = unsafe {
            (self.register_handler)(codes.as_ptr(), codes.len(), null(), 0, callbacks::lost, null_mut(), null_mut())
        };
        self.check("watch the ranks", status)
    }

    pub fn register_world(&self, name: &str, local_size: usize, settings: &[Info]) -> Result<(), String> {
        let name: [u8; 256] = fixed(name);
        // SAFETY: the name and the settings are copied during the call.
        let status = unsafe {
            (self.register_nspace)(
                name.as_ptr(),
                local_size as c_int,
                settings.as_ptr(),
                settings.len(),
                None,
                null_mut(),
            )
        };
        self.check("register the step", status)
    }

    pub fn register_rank(&self, process: &Process) -> Result<(), String> {
        // SAFETY: the process is copied during the call.
        let status = unsafe {
            (self.register_client)(process, geteuid().as_raw(), getegid().as_raw(), null_mut(), None, null_mut())
        };
        self.check("register a rank", status)
    }

    /// Each as `NAME=value`.
    pub fn variables_for(&self, process: &Process) -> Result<Vec<String>, String> {
        let mut list: *mut *const c_char = null_mut();
        // SAFETY: libpmix takes a null list for an empty one.
        self.check("describe itself", unsafe { (self.setup_fork)(process, &mut list) })?;
        // SAFETY: the list is null, or holds texts up to a null. It is small, and is never freed.
        let entry = |index: usize| unsafe { (*list.add(index)).as_ref().map(|start| CStr::from_ptr(start)) };
        Ok((0..).take_while(|_| !list.is_null()).map_while(entry).map(|text| text.to_string_lossy().into()).collect())
    }

    pub fn request_data(&self, process: &Process, to: u32, id: u64) {
        let answer = Answer { to, id, data: None };
        // SAFETY: the process is copied during the call, and `found` takes the box back.
        let status =
            unsafe { (self.dmodex_request)(process, callbacks::found, Box::into_raw(Box::new(answer.clone())).cast()) };
        if status != SUCCESS {
            callbacks::pass_on(Call::Found(answer));
        }
    }
}
