//! Messages on a shepherd's socket: a version byte, a length of four bytes, and the message.

use crate::{MAX_MESSAGE, Malformed, Message};

/// Shepherds outlive the agent that started them, so the two may be of different releases.
const VERSION: u8 = 1;
const HEADER: usize = 5;

pub fn encode(message: impl Message) -> Vec<u8> {
    let body = message.into_bytes();
    [&[VERSION][..], &(body.len() as u32).to_be_bytes(), &body].concat()
}

/// Removes the first frame from `buffer`, if it has arrived whole.
pub fn take<M: Message>(buffer: &mut Vec<u8>) -> Result<Option<M>, Malformed> {
    let Some((&[version, a, b, c, d], rest)) = buffer.split_first_chunk::<HEADER>() else { return Ok(None) };
    let length = u32::from_be_bytes([a, b, c, d]) as usize;
    if version != VERSION {
        return Err(Malformed(format!("the peer speaks version {version} of the shepherd protocol, not {VERSION}")));
    }
    // An assignment wraps a message that may itself be as large as any.
    if length > 2 * MAX_MESSAGE {
        return Err(Malformed(format!("a frame of {length} bytes is too long")));
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let message = M::from_bytes(body)?;
    buffer.drain(..HEADER + length);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use drover_model::tasks::ToTasks;

    use super::*;

    #[test]
    fn frames_survive_being_split_anywhere() {
        let sent = [ToTasks::Received(300), ToTasks::Signal(15)];
        let (mut buffer, mut received) = (Vec::new(), Vec::new());
        for byte in sent.iter().cloned().flat_map(encode) {
            buffer.push(byte);
            received.extend(take::<ToTasks>(&mut buffer).unwrap());
        }
        assert_eq!(received, sent);
    }

    #[test]
    fn other_versions_and_huge_lengths_are_refused_at_once() {
        assert!(take::<ToTasks>(&mut vec![9, 0, 0, 0, 1]).unwrap_err().0.contains("version 9"));
        assert!(take::<ToTasks>(&mut vec![VERSION, 255, 0, 0, 0]).unwrap_err().0.contains("too long"));
    }
}
