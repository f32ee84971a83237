//! The files inside the binary. Anyone may fetch them, as they say nothing of the cluster.

macro_rules! files {
    ($($kind:expr => $($name:literal)*;)*) => {
        &[$($(($name, $kind, include_str!(concat!("../../dashboard/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8" => "index.html";
    "text/css; charset=utf-8" => "style.css";
    "image/svg+xml" => "icon.svg";
    super::JSON => "openapi.json";
    "text/javascript; charset=utf-8" => "main.js" "api.js" "dom.js" "parts.js" "spelling.js"
        "pages/nodes.js" "pages/node.js" "pages/queue.js" "pages/job.js" "pages/fabric.js" "pages/usage.js";
};

/// The media type and the text.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    FILES.iter().find(|file| file.0 == name).map(|(_, kind, text)| (*kind, *text))
}
