//! What went wrong between the switches and the controllers, in memory that a long run does not grow.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::SocketAddr;

use crate::lab::driver::Seen;
use crate::lab::network::HostId;
use crate::wire::openflow::{Dpid, Message, Versions};

/// How far a controller has ever got with a switch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contact {
    Dialling,
    Unreachable(ErrorKind),
    Connected,
    /// It offered these versions, as the bits of [`Versions`], and the switch has none of them.
    Incompatible(u32),
    Greeted,
    /// It sent HELLO_FAILED.
    Declined,
    /// It sent a flow or a packet.
    Serving,
}

pub struct Findings {
    versions: Versions,
    contacts: BTreeMap<SocketAddr, Contact>,
    /// The switches that no controller has said anything to.
    ignored: BTreeSet<Dpid>,
    /// For each error, how many were sent, and the first switch to send one.
    errors: BTreeMap<String, (u64, Dpid)>,
    first_loop: Option<String>,
}

impl Findings {
    pub fn new(controllers: &[SocketAddr], versions: Versions, switches: BTreeSet<Dpid>) -> Self {
        Self {
            versions,
            contacts: controllers
                .iter()
                .map(|&it| (it, Contact::Dialling))
                .collect(),
            ignored: switches,
            errors: BTreeMap::new(),
            first_loop: None,
        }
    }

    pub fn note(&mut self, seen: Seen) {
        match seen {
            Seen::Dialled { by, outcome } => {
                let contact = outcome.map_or_else(Contact::Unreachable, |()| Contact::Connected);
                self.advance(by.controller, contact);
            }
            Seen::Message { by, bytes, .. } => {
                self.ignored.remove(&by.switch);
                self.advance(by.controller, self.contact_in(&bytes));
            }
            Seen::Refused { by, error } => {
                self.errors.entry(error).or_insert((0, by.switch)).0 += 1
            }
            Seen::Loop(at) => {
                let (switch, port) = (at.switch.0, at.port);
                let sign = || format!("a frame kept passing port {port} of s{switch}");
                self.first_loop.get_or_insert_with(sign);
            }
            _ => {}
        }
    }

    /// A loop that passes through the controller shows only in this way.
    pub fn note_return(&mut self, host: HostId) {
        let sign = || format!("h{} heard its own broadcast", host.0 + 1);
        self.first_loop.get_or_insert_with(sign);
    }

    /// Whether any controller has got as far as a HELLO that the switches accept.
    pub fn has_controller(&self) -> bool {
        self.contacts.values().any(|&it| it >= Contact::Greeted)
    }

    fn contact_in(&self, message: &[u8]) -> Contact {
        match Message::decode(message) {
            Ok((header, Message::Hello(hello))) => {
                match hello.negotiate(header.version, self.versions) {
                    Some(_) => Contact::Greeted,
                    None => Contact::Incompatible(
                        hello.bitmap().unwrap_or(Versions::only(header.version)).0,
                    ),
                }
            }
            Ok((_, Message::FlowMod(_) | Message::PacketOut(_) | Message::BundleAdd(_))) => {
                Contact::Serving
            }
            Ok((_, Message::Error(error))) if error.code.is_hello_failed() => Contact::Declined,
            _ => Contact::Connected,
        }
    }

    fn advance(&mut self, controller: SocketAddr, contact: Contact) {
        let best = self.contacts.entry(controller).or_insert(contact);
        *best = contact.max(*best);
    }

    /// Each finding as a sentence.
    pub fn describe(&self) -> Vec<String> {
        let is_served = self.contacts.values().any(|&it| it == Contact::Serving);
        let contacts = self.contacts.iter().filter_map(|(at, &contact)| {
            Some(match contact {
                Contact::Dialling => format!("{at} did not answer the connection"),
                Contact::Unreachable(ErrorKind::ConnectionRefused) => {
                    format!("nobody listens at {at}")
                }
                Contact::Unreachable(error) => format!("cannot connect to {at}: {error}"),
                Contact::Connected => {
                    format!("{at} accepted the connection, but sent no OpenFlow HELLO")
                }
                Contact::Incompatible(theirs) => format!(
                    "no common version: {at} speaks OpenFlow {}, and the switches {}",
                    Versions(theirs),
                    self.versions
                ),
                Contact::Declined => {
                    format!("no common version: {at} refused OpenFlow {}", self.versions)
                }
                // One that follows another controller has no reason to.
                Contact::Greeted if !is_served => {
                    format!("{at} said HELLO, but sent no flow and no packet")
                }
                Contact::Greeted | Contact::Serving => return None,
            })
        });
        let ignored = self
            .ignored
            .first()
            .filter(|_| self.has_controller())
            .map(|Dpid(first)| {
                format!(
                    "no controller said HELLO to s{first} ({} such switches in all)",
                    self.ignored.len()
                )
            });
        let errors = self.errors.iter().map(|(error, (count, Dpid(first)))| {
            format!("s{first} sent the error {error} ({count} in all)")
        });
        let loops = self
            .first_loop
            .iter()
            .map(|sign| format!("there is a loop: {sign}"));
        contacts.chain(ignored).chain(errors).chain(loops).collect()
    }
}
