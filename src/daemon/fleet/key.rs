//! The secret that authenticates peer messages.

use std::fmt;
use std::path::Path;

const SHORTEST_KEY: usize = 16;
const LARGEST_FILE: u64 = 64 << 10;

pub(super) const HOW_TO_MAKE: &str = "make one with `openssl rand -hex 32`";

/// A fleet's shared secret. Its `Debug` form does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let bytes = super::read_at_most(path, LARGEST_FILE)
            .map_err(|error| format!("cannot read {name}: {error}"))?;
        // What an editor adds on one machine must not make its copy a different key.
        let key = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes)
            .trim_ascii();
        if key.len() < SHORTEST_KEY {
            return Err(format!(
                "the key in {name} is shorter than {SHORTEST_KEY} bytes; {HOW_TO_MAKE}"
            ));
        }
        Ok(Self(key.to_vec()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
