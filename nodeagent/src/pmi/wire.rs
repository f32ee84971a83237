//! The text that ranks speak: a line of `key=value` words in PMI-1, and in PMI-2 a length and then `key=value;` pairs.

/// Ten times what either version allows.
const LONGEST_MESSAGE: usize = 64 << 10;
const LENGTH_DIGITS: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// Every connection opens in this one.
    #[default]
    One,
    Two,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub command: String,
    pub fields: Vec<(String, String)>,
}

impl Message {
    pub fn new(command: impl Into<String>) -> Message {
        Message { command: command.into(), fields: Vec::new() }
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Message {
        self.fields.push((key.into(), value.to_string()));
        self
    }

    /// Empty if it is absent.
    pub fn get(&self, key: &str) -> &str {
        self.fields.iter().find(|(known, _)| known == key).map_or("", |(_, value)| value)
    }

    fn of(mut fields: Vec<(String, String)>) -> Result<Message, &'static str> {
        let index = fields.iter().position(|(key, _)| key == "cmd" || key == "mcmd").ok_or("it names no command")?;
        Ok(Message { command: fields.remove(index).1, fields })
    }
}

impl Version {
    /// Removes the first message from `buffer`, if it has arrived whole.
    pub fn take(self, buffer: &mut Vec<u8>) -> Result<Option<Message>, &'static str> {
        let (start, end) = match self {
            Version::One => (0, end_of_lines(buffer)),
            Version::Two => (LENGTH_DIGITS, stated_end(buffer)?),
        };
        if end.unwrap_or(buffer.len()) > LONGEST_MESSAGE {
            return Err("it is too long");
        }
        let Some(end) = end.filter(|end| *end <= buffer.len()) else { return Ok(None) };
        let bytes: Vec<u8> = buffer.drain(..end).collect();
        let text = str::from_utf8(&bytes[start..]).ok().filter(|text| !text.contains('\0')).ok_or("it is not text")?;
        Message::of(if self == Version::One { words(text) } else { pairs(text)? }).map(Some)
    }

    /// The version of the requests that follow this one. After `finalize`, another program may open anew.
    pub fn after(self, request: &Message) -> Version {
        match request.command.as_str() {
            "init" if request.get("pmi_version") == "2" => Version::Two,
            "finalize" => Version::One,
            _ => self,
        }
    }

    pub fn spell(self, message: &Message) -> String {
        let fields = message.fields.iter().map(|(key, value)| (key.as_str(), value));
        let fields = [("cmd", &message.command)].into_iter().chain(fields);
        match self {
            Version::One => fields.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ") + "\n",
            Version::Two => {
                let body: String = fields.map(|(key, value)| format!("{key}={};", value.replace(';', ";;"))).collect();
                format!("{:<LENGTH_DIGITS$}{body}", body.len())
            }
        }
    }
}

/// Only a request to spawn has several lines.
fn end_of_lines(buffer: &[u8]) -> Option<usize> {
    let end: &[u8] = if buffer.starts_with(b"mcmd=") { b"\nendcmd\n" } else { b"\n" };
    buffer.windows(end.len()).position(|window| window == end).map(|position| position + end.len())
}

fn stated_end(buffer: &[u8]) -> Result<Option<usize>, &'static str> {
    let Some(digits) = buffer.get(..LENGTH_DIGITS) else { return Ok(None) };
    let length: Option<usize> = str::from_utf8(digits).ok().and_then(|digits| digits.trim().parse().ok());
    Ok(Some(LENGTH_DIGITS + length.ok_or("it does not begin with its length")?))
}

/// A word without `=` goes on with the value before it, as in the message of an abort.
fn words(text: &str) -> Vec<(String, String)> {
    let mut fields: Vec<(String, String)> = Vec::new();
    for word in text.split_ascii_whitespace().filter(|word| *word != "endcmd") {
        match (word.split_once('='), fields.last_mut()) {
            (Some((key, value)), _) => fields.push((key.into(), value.into())),
            (None, Some((_, value))) => value.extend([" ", word]),
            (None, None) => {}
        }
    }
    fields
}

/// A doubled semicolon stands for itself.
fn pairs(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let (mut fields, mut pair, mut chars) = (Vec::new(), String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        if c != ';' || chars.next_if_eq(&';').is_some() {
            pair.push(c);
            continue;
        }
        let (key, value) = pair.split_once('=').ok_or("it has a key without a value")?;
        fields.push((key.into(), value.into()));
        pair.clear();
    }
    if pair.is_empty() { Ok(fields) } else { Err("it does not end in a semicolon") }
}
