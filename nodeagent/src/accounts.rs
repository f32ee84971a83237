//! Looks a job's owner up on this node. It is done before the fork, and with a deadline: a directory service may hang.

use std::ffi::CString;
use std::time::Duration;

use drover_model::tasks::Account;
use drover_model::{Cause, User};
use nix::unistd::{self, Uid};

const DEADLINE: Duration = Duration::from_secs(10);

pub async fn look_up(owner: User) -> Result<Account, Cause> {
    match tokio::time::timeout(DEADLINE, tokio::task::spawn_blocking(move || account_of(&owner))).await {
        Ok(Ok(account)) => account,
        _ => Err(Cause::NodeFailure("the user directory does not answer".into())),
    }
}

fn account_of(owner: &User) -> Result<Account, Cause> {
    let User { uid, gid, name } = owner;
    let broken = |error| Cause::NodeFailure(format!("cannot look up user {name}: {error}"));
    let refuse = |why: String| Err(Cause::LaunchFailed(why));
    let (own, entry) = (unistd::geteuid(), unistd::User::from_uid(Uid::from_raw(*uid)).map_err(broken)?);
    match entry {
        _ if !own.is_root() && own.as_raw() != *uid => refuse(format!(
            "the agent does not run as root, so it runs only the jobs of uid {own}, not those of {name}"
        )),
        None if own.as_raw() == *uid => {
            Ok(Account { gid: *gid, groups: Vec::new(), home: "/".into(), shell: "/bin/sh".into() })
        }
        None => refuse(format!("user {name} (uid {uid}) does not exist on this node")),
        Some(entry) if entry.name != *name => refuse(format!("uid {uid} is {} on this node, not {name}", entry.name)),
        Some(entry) => {
            let groups =
                unistd::getgrouplist(&CString::new(entry.name).unwrap_or_default(), entry.gid).map_err(broken)?;
            let groups: Vec<u32> = groups.into_iter().map(|group| group.as_raw()).collect();
            // The submitting host is believed about the group only where this node agrees that the user is in it.
            let gid = if groups.contains(gid) { *gid } else { entry.gid.as_raw() };
            Ok(Account {
                gid,
                groups,
                home: entry.dir.to_string_lossy().into(),
                shell: entry.shell.to_string_lossy().into(),
            })
        }
    }
}
