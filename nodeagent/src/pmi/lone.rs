//! PMI-1 and PMI-2 over TCP, for the task of a step that has only one. Each program that it starts is a world of its own.

use std::io;

use drover_model::mpi::{Placement, Run};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::store::{Effect, Store};
use super::wire::Version;

const GREETING: &str = "cmd=initack\ncmd=set size=1\ncmd=set rank=0\ncmd=set debug=0\n";

/// An abort or a garbled message closes the connection, and the program's own exit tells the rest.
pub async fn serve(mut program: TcpStream) -> io::Result<()> {
    let placement = Placement { nodes: String::new(), runs: vec![Run { first: 0, nodes: 1, each: 1 }], tasks: 1 };
    let name = format!("drover.{}.{}", std::process::id(), program.peer_addr()?.port());
    let (mut store, mut version, mut buffer) = (Store::new(name, &placement, 1), Version::One, Vec::new());
    program.set_nodelay(true)?;
    loop {
        let request = match version.take(&mut buffer).map_err(io::Error::other)? {
            Some(request) if request.command == "abort" => return Ok(()),
            Some(request) => request,
            None if program.read_buf(&mut buffer).await? == 0 => return Ok(()),
            None => continue,
        };
        if request.command == "initack" {
            program.write_all(GREETING.as_bytes()).await?;
            continue;
        }
        let next_version = version.after(&request);
        let mut effects = store.handle(0, version, request);
        while let Some(effect) = effects.pop() {
            match effect {
                Effect::Reply(_, reply) => program.write_all(version.spell(&reply).as_bytes()).await?,
                Effect::Fence(data) => effects.extend(store.release(&data)),
                Effect::AskFirstNode(rank, query) => {
                    let answer = store.keep_services(query);
                    effects.extend(store.resume(rank, answer));
                }
                Effect::Tell(_) => {}
            }
        }
        version = next_version;
    }
}
