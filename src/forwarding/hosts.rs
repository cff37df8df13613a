//! Where each host is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use foldhash::fast::FixedState;

use super::app::Place;
use crate::wire::frame::{Mac, Vlan};

/// One address is a different host on each VLAN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(pub u64);

impl Host {
    #[inline]
    pub fn new(vlan: Vlan, mac: Mac) -> Self {
        Self(u64::from(vlan.0) << 48 | mac.to_u64())
    }

    /// The tag 0 carries only a priority. Its frames have flows of their own, but the same hosts.
    #[inline]
    pub fn plain(self) -> Self {
        match self.vlan() == Vlan::tagged(0) {
            true => Self::new(Vlan::UNTAGGED, self.mac()),
            false => self,
        }
    }

    #[inline]
    pub fn vlan(self) -> Vlan {
        Vlan((self.0 >> 48) as u16)
    }

    pub fn mac(self) -> Mac {
        Mac::from_u64(self.0)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vlan().id() {
            Some(id) => write!(f, "{}@{id}", self.mac()),
            None => self.mac().fmt(f),
        }
    }
}

#[derive(Debug)]
pub struct Hosts {
    places: HashMap<Host, Place, FixedState>,
    by_place: BTreeMap<Place, BTreeSet<Host>>,
}

impl Hosts {
    /// Hosts choose their own addresses, so they must not be able to guess `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            places: HashMap::with_hasher(FixedState::with_seed(seed)),
            by_place: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn place(&self, host: Host) -> Option<Place> {
        self.places.get(&host.plain()).copied()
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn at(&self, place: Place) -> impl Iterator<Item = Host> {
        self.by_place.get(&place).into_iter().flatten().copied()
    }

    /// The ports that have hosts.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.by_place.keys().copied()
    }

    pub fn count_at(&self, place: Place) -> usize {
        self.by_place.get(&place).map_or(0, BTreeSet::len)
    }

    /// Moves, adds or removes a host, and yields where it was.
    pub fn set(&mut self, host: Host, place: Option<Place>) -> Option<Place> {
        let before = match place {
            Some(place) => self.places.insert(host, place),
            None => self.places.remove(&host),
        };
        if let Some(before) = before
            && let Some(others) = self.by_place.get_mut(&before)
            && others.remove(&host)
            && others.is_empty()
        {
            self.by_place.remove(&before);
        }
        if let Some(place) = place {
            self.by_place.entry(place).or_default().insert(host);
        }
        before
    }
}
