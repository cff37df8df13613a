//! Reads the files that users write, however their editors saved them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub const NOT_TEXT: &str = "this is not UTF-8 text; save the file as UTF-8, uncompressed";

/// A file's content, less its byte-order mark. If that marks UTF-16, the content comes as UTF-8.
/// Errors do not name the file.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?);
    // Counts what it reads rather than ask for the size, which a pipe or a device does not have.
    let mut bytes = Vec::new();
    if decoded.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let reason = match limit >> 20 {
            0 => format!("it is larger than {} KiB", limit >> 10),
            mebibytes => format!("it is larger than {mebibytes} MiB"),
        };
        return Err(io::Error::new(ErrorKind::FileTooLarge, reason));
    }
    Ok(bytes)
}

/// As [`read`], for a file that must be text throughout.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let refuse = |bytes: &[u8], offset| {
        let reason = format!("line {}: {NOT_TEXT}", line_at(bytes, offset));
        io::Error::new(ErrorKind::InvalidData, reason)
    };
    let text = String::from_utf8(read(path, limit)?)
        .map_err(|error| refuse(error.as_bytes(), error.utf8_error().valid_up_to()))?;
    match text.find('\0') {
        Some(offset) => Err(refuse(text.as_bytes(), offset)),
        None => Ok(text),
    }
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&it| it == b'\n').count()
}

/// As much of a value as an error should quote.
pub fn excerpt(text: &str) -> &str {
    let line = text.lines().next().unwrap_or_default();
    let end = line.char_indices().nth(60).map_or(line.len(), |it| it.0);
    &line[..end]
}

/// What to add to a syntax error whose line looks right, but was pasted from a document.
pub fn lookalike_hint(text: &str, line: usize) -> &'static str {
    let line = text.lines().nth(line.saturating_sub(1));
    let hint = line.unwrap_or_default().chars().find_map(|it| match it {
        '‘' | '’' | '“' | '”' | '„' => {
            Some("; the line has curly quotes, so type plain ones")
        }
        '\u{a0}' | '\u{202f}' => Some("; the line has a no-break space, so type a plain one"),
        '\u{fffd}' => Some("; the line is in another encoding than the rest, so type it again"),
        '\u{1a}' | '\u{200b}' | '\u{feff}' => {
            Some("; the line has an invisible character, so type it again")
        }
        _ => None,
    });
    hint.unwrap_or_default()
}
