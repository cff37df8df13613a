//! Certificates, and the TLS settings that are made of them.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
};
use rustls::{ConfigBuilder, WantsVerifier};

use super::user_file;

const LARGEST_FILE: u64 = 1 << 20;

/// A certificate with those that vouch for it, and its private key.
pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub switches: Option<SwitchTls>,
    pub http: Option<Arc<ServerConfig>>,
}

/// Each end must show a certificate, whichever made the connection.
#[derive(Clone, Debug)]
pub struct SwitchTls {
    pub listening: Arc<ServerConfig>,
    pub dialling: Arc<ClientConfig>,
}

/// `ring` builds in seconds with a plain C compiler. It lacks only the post-quantum algorithms.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn server() -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, Error> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = user_file::read(path, LARGEST_FILE)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // In a bundle, a part's byte-order mark would hide the line that begins it.
    Ok(String::from_utf8_lossy(&bytes)
        .replace('\u{feff}', "")
        .into())
}

pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let certificates = certificates.ok().filter(|it| !it.is_empty());
    certificates.ok_or_else(|| format!("{} holds no certificate in PEM form", path.display()))
}

/// The parser's own error may quote the file.
pub fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let key = PrivateKeyDer::from_pem_slice(&read(path)?);
    key.map_err(|_| {
        format!(
            "{} holds no private key in PEM form, without a passphrase",
            path.display()
        )
    })
}

pub fn read_authorities(path: &Path) -> Result<RootCertStore, String> {
    let mut store = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        store
            .add(certificate)
            .map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(store)
}

pub fn for_http((chain, key): Identity) -> Result<Arc<ServerConfig>, Error> {
    Ok(Arc::new(
        server()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?,
    ))
}

impl SwitchTls {
    pub fn new((chain, key): Identity, authorities: RootCertStore) -> Result<Self, Error> {
        let authorities = Arc::new(authorities);
        let of_callers =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider())
                .build()
                .expect("there is an authority");
        let algorithms = provider().signature_verification_algorithms;
        let of_called = Arc::new(AnyName {
            authorities,
            algorithms,
        });
        let listening = server()?.with_client_cert_verifier(of_callers);
        let dialling = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(of_called);
        let mut dialling = dialling.with_client_auth_cert(chain.clone(), key.clone_key())?;
        // Open vSwitch issues tickets, and then fails a handshake that offers one.
        dialling.resumption = Resumption::disabled();
        Ok(Self {
            listening: Arc::new(listening.with_single_cert(chain, key)?),
            dialling: Arc::new(dialling),
        })
    }
}

/// Checks all but the name, since `ovs-pki` puts no host's name in a switch's certificate.
#[derive(Debug)]
struct AnyName {
    authorities: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(
            &own,
            &self.authorities,
            chain,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
