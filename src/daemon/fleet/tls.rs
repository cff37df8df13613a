//! The `[tls]` table.

use std::path::Path;

use super::section::{Schema, Section};
use super::{Mistake, NodeConfig};
use crate::daemon::tls::{self, Identity, SwitchTls, Tls};

pub(super) const TLS: Schema = Schema {
    place: "under [tls]",
    keys: &[
        "certificate",
        "private_key",
        "switch_ca",
        "http_certificate",
        "http_private_key",
    ],
};

pub(super) fn tls(section: &Section, directory: &Path) -> Result<Tls, Mistake> {
    section.check_keys(&TLS, &[])?;
    let identity = |certificate, key| -> Result<Identity, Mistake> {
        Ok((
            section
                .require(certificate)?
                .string_with(|it| tls::read_certificates(&directory.join(it)))?,
            section
                .require(key)?
                .string_with(|it| tls::read_private_key(&directory.join(it)))?,
        ))
    };
    let unfit = |key| {
        move |error| {
            let field = section.get(key).expect("it has been read");
            field.mistake(format!("it cannot be used with its certificate: {error}"))
        }
    };
    let has_any = |keys: &[&'static str]| keys.iter().any(|it| section.get(it).is_some());
    let (of_switches, of_http) = TLS.keys.split_at(3);
    let mut tls = Tls::default();
    if has_any(of_switches) {
        let authorities = section
            .require("switch_ca")?
            .string_with(|it| tls::read_authorities(&directory.join(it)))?;
        let switches = SwitchTls::new(identity("certificate", "private_key")?, authorities);
        tls.switches = Some(switches.map_err(unfit("private_key"))?);
    }
    if has_any(of_http) {
        let http = tls::for_http(identity("http_certificate", "http_private_key")?);
        tls.http = Some(http.map_err(unfit("http_private_key"))?);
    }
    Ok(tls)
}

pub(super) fn check(node: &NodeConfig, section: &Section, tls: &Tls) -> Result<(), Mistake> {
    const FOR_SWITCHES: &str = "certificate, private_key and switch_ca";
    for (key, lacks, needs) in [
        (
            "openflow",
            node.tls.openflow && tls.switches.is_none(),
            FOR_SWITCHES,
        ),
        (
            "dial",
            node.tls.dial && tls.switches.is_none(),
            FOR_SWITCHES,
        ),
        (
            "http",
            node.tls.http && tls.http.is_none(),
            "http_certificate and http_private_key",
        ),
    ] {
        if lacks {
            return Err(section
                .require(key)?
                .mistake(format!("it asks for TLS, so [tls] needs {needs}")));
        }
    }
    Ok(())
}
