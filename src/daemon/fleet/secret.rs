//! The secrets that files hold: the key of peer messages, and the API's token.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::daemon::user_file;

const SHORTEST: usize = 16;
const LARGEST_FILE: u64 = 64 << 10;

pub const HOW_TO_MAKE: &str = "make one with `openssl rand -hex 32`";

/// Its `Debug` form does not show it.
#[derive(Clone)]
pub struct Secret {
    bytes: Vec<u8>,
    pub path: PathBuf,
}

impl Secret {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn read_key(path: &Path) -> Result<Self, String> {
        Self::read(path, "key")
    }

    pub fn read_token(path: &Path) -> Result<Self, String> {
        let token = Self::read(path, "token")?;
        match token.bytes.iter().all(u8::is_ascii_graphic) {
            true => Ok(token),
            false => Err(format!(
                "the token in {} must be one word of ASCII; {HOW_TO_MAKE}",
                path.display()
            )),
        }
    }

    fn read(path: &Path, what: &str) -> Result<Self, String> {
        let name = path.display();
        // It may be the secret itself that was given for a file's name.
        let is_safe_to_show = path.extension().is_some()
            || path.exists()
            || path.file_name().is_none_or(|it| it.len() < SHORTEST);
        let bytes = user_file::read(path, LARGEST_FILE).map_err(|error| match is_safe_to_show {
            true => format!("cannot read {name}: {error}"),
            false => format!("it must name the file that holds the {what}: {error}"),
        })?;
        // A copy that was pasted, or that went through Windows, must stay the same secret.
        let bytes = match str::from_utf8(&bytes) {
            Ok(text) => text.trim().replace("\r\n", "\n").into_bytes(),
            Err(_) => bytes.trim_ascii().to_vec(),
        };
        if bytes.is_ascii() && bytes.iter().any(|it| matches!(it, 0 | 0x1a)) {
            return Err(format!(
                "the {what} in {name} is text with NUL or Ctrl-Z in it; save it as plain UTF-8"
            ));
        }
        if bytes.len() < SHORTEST {
            return Err(format!(
                "the {what} in {name} is shorter than {SHORTEST} bytes; {HOW_TO_MAKE}"
            ));
        }
        Ok(Self {
            bytes,
            path: std::path::absolute(path).unwrap_or_default(),
        })
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
