//! Checks an ID token: first its signature, by one of the provider's keys, and then its claims.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// By which the two clocks may differ.
const LEEWAY_SECONDS: f64 = 60.0;

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client: &'a str,
    pub nonce: &'a str,
}

#[derive(Deserialize)]
pub(super) struct Person {
    pub sub: String,
    pub email: Option<String>,
    /// Some providers write it as text.
    #[serde(default)]
    email_verified: Value,
}

#[derive(Deserialize)]
pub(super) struct KeySet {
    keys: Vec<Key>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand.
    crit: Option<Value>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: Value,
    azp: Option<String>,
    exp: f64,
    nbf: Option<f64>,
    nonce: Option<String>,
    #[serde(flatten)]
    person: Person,
}

impl Person {
    pub(super) fn is_email_verified(&self) -> Option<bool> {
        let said = Some(&self.email_verified).filter(|said| !said.is_null())?;
        Some(said == true || said == "true")
    }
}

/// The error completes "its ID token ...".
pub(super) fn verify(
    token: &str,
    keys: &KeySet,
    expected: &Expected<'_>,
) -> Result<Person, &'static str> {
    const MALFORMED: &str = "is malformed";
    let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
    let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
    let header = parse(header).filter(|it: &Header| it.crit.is_none()).ok_or(MALFORMED)?;
    let signature = decode(signature).ok_or(MALFORMED)?;
    let mut candidates = keys.keys.iter().filter(|key| key.suits(&header));
    if !candidates.any(|key| key.check(&header.alg, signed.as_bytes(), &signature).is_some()) {
        return Err("has no valid signature");
    }

    let claims: Claims = parse(claims).ok_or(MALFORMED)?;
    let audiences = claims.aud.as_array().map_or(std::slice::from_ref(&claims.aud), Vec::as_slice);
    let is_ours = audiences.iter().any(|audience| audience == expected.client)
        && claims.azp.as_ref().map_or(audiences.len() == 1, |party| party == expected.client);
    let now = Timestamp::now().as_second() as f64;
    let faults = [
        (claims.iss != expected.issuer, "is from another issuer"),
        (!is_ours, "is for another client"),
        (claims.exp + LEEWAY_SECONDS < now, "has expired"),
        (claims.nbf.is_some_and(|start| start - LEEWAY_SECONDS > now), "is not valid yet"),
        (claims.nonce.as_deref() != Some(expected.nonce), "is from another sign-in"),
    ];
    faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(claims.person), |(_, fault)| Err(fault))
}

impl Key {
    fn suits(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.kid == header.kid)
            && self.alg.as_ref().is_none_or(|alg| *alg == header.alg)
            && self.purpose.as_ref().is_none_or(|purpose| purpose == "sig")
    }

    /// Only algorithms with a public key are known here, each for its own kind of key.
    fn check(&self, algorithm: &str, signed: &[u8], signature: &[u8]) -> Option<()> {
        let rsa = |parameters: &RsaParameters| {
            let (n, e) = (decode(&self.n)?, decode(&self.e)?);
            // Some providers pad the modulus as a signed number.
            let n = n.strip_prefix(&[0]).unwrap_or(&n);
            RsaPublicKeyComponents { n, e: &e[..] }.verify(parameters, signed, signature).ok()
        };
        let ecdsa = |curve: &'static signature::EcdsaVerificationAlgorithm| {
            let point = [vec![4], decode(&self.x)?, decode(&self.y)?].concat();
            UnparsedPublicKey::new(curve, point).verify(signed, signature).ok()
        };
        match (algorithm, self.kty.as_str(), self.crv.as_str()) {
            ("RS256", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("ES256", "EC", "P-256") => ecdsa(&signature::ECDSA_P256_SHA256_FIXED),
            ("ES384", "EC", "P-384") => ecdsa(&signature::ECDSA_P384_SHA384_FIXED),
            _ => None,
        }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn parse<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&decode(part)?).ok()
}
