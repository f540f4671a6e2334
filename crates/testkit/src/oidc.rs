//! An OpenID Connect provider at which one person is already signed in.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL, Engine};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::github::access::APP_KEY;
use crate::{Site, Visit};

type Fields = BTreeMap<String, String>;

/// It is strict about the client: its secret, its redirect address, PKCE, and one use of a code.
pub struct IdentityProvider {
    site: Site,
    state: Arc<Mutex<State>>,
}

struct State {
    rsa: RsaKeyPair,
    ecdsa: EcdsaKeyPair,
    email: String,
    /// Laid over the ID token's claims. A null removes one.
    claims: Value,
    algorithm: String,
    is_signature_spoiled: bool,
    /// Absent if it does not say.
    is_verified: Option<bool>,
    /// What was asked for, by the code that was given.
    codes: BTreeMap<String, Fields>,
}

impl IdentityProvider {
    pub const CLIENT_ID: &str = "drover";
    /// It needs escaping in a header and in a form.
    pub const CLIENT_SECRET: &str = "a client's secret+:&";

    pub fn start(email: &str) -> Self {
        let (curve, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(curve, &random).expect("a new key");
        let der = BASE64_STANDARD.decode(APP_KEY.replace('\n', "")).expect("base64");
        let state = Arc::new(Mutex::new(State {
            rsa: RsaKeyPair::from_der(&der).expect("an RSA key"),
            ecdsa: EcdsaKeyPair::from_pkcs8(curve, pkcs8.as_ref(), &random).expect("a key"),
            email: email.to_owned(),
            claims: json!({}),
            algorithm: "RS256".to_owned(),
            is_signature_spoiled: false,
            is_verified: Some(true),
            codes: BTreeMap::new(),
        }));
        let shared = Arc::clone(&state);
        let site = Site::start(move |visit| shared.lock().expect("no panic").answer(visit));
        Self { site, state }
    }

    pub fn issuer(&self) -> String {
        self.site.url("")
    }

    pub fn become_person(&self, email: &str) {
        email.clone_into(&mut self.state().email);
    }

    /// These are laid over the claims of later ID tokens. A null removes one.
    pub fn change_claims(&self, claims: Value) {
        self.state().claims = claims;
    }

    /// `RS256` or `ES256`. With any other, a token has no signature.
    pub fn sign_with(&self, algorithm: &str) {
        algorithm.clone_into(&mut self.state().algorithm);
    }

    pub fn say_nothing_of_verifying(&self) {
        self.state().is_verified = None;
    }

    pub fn spoil_signatures(&self) {
        self.state().is_signature_spoiled = true;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic")
    }
}

impl State {
    fn answer(&mut self, visit: &Visit) -> (u16, String) {
        let issuer = format!("http://{}", visit.headers["host"]);
        let (path, query) = visit.path.split_once('?').unwrap_or((&visit.path, ""));
        let reply = match path {
            "/.well-known/openid-configuration" => json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize?tenant=one"),
                "token_endpoint": format!("{issuer}/token"),
                "userinfo_endpoint": format!("{issuer}/userinfo"),
                "jwks_uri": format!("{issuer}/keys"),
            }),
            "/authorize" => return self.authorize(fields(query.as_bytes())),
            "/token" => match self.redeem(visit, &issuer) {
                Some(token) => json!({"id_token": token, "access_token": "access"}),
                None => return (400, json!({"error": "invalid_grant"}).to_string()),
            },
            "/userinfo" if visit.headers["authorization"] == "Bearer access" => {
                json!({"sub": "person", "email": self.email, "email_verified": self.is_verified})
            }
            "/keys" => self.keys(),
            _ => return (404, String::new()),
        };
        (200, reply.to_string())
    }

    fn authorize(&mut self, asked: Fields) -> (u16, String) {
        let is = |name: &str, value: &str| asked.get(name).is_some_and(|it| it == value);
        let is_proper = is("client_id", IdentityProvider::CLIENT_ID)
            && is("tenant", "one")
            && is("response_type", "code")
            && is("code_challenge_method", "S256")
            && asked["scope"].split(' ').any(|scope| scope == "openid");
        if !is_proper {
            return (400, "not a proper request".to_owned());
        }
        let code = format!("code-{}", asked["nonce"]);
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.append_pair("code", &code).append_pair("state", &asked["state"]).finish();
        let back = format!("{}?{query}", asked["redirect_uri"]);
        self.codes.insert(code, asked);
        (302, back)
    }

    fn redeem(&mut self, visit: &Visit, issuer: &str) -> Option<String> {
        let sent = fields(&visit.body);
        let asked = self.codes.remove(sent.get("code")?)?;
        let login = visit.headers.get("authorization")?.strip_prefix("Basic ")?;
        let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
        let login = fields(login.replacen(':', "=", 1).as_bytes());
        let challenge = BASE64_URL.encode(Sha256::digest(sent.get("code_verifier")?));
        let is_proper = login.get(IdentityProvider::CLIENT_ID)? == IdentityProvider::CLIENT_SECRET
            && sent.get("grant_type")? == "authorization_code"
            && sent.get("redirect_uri") == asked.get("redirect_uri")
            && challenge == asked["code_challenge"];
        is_proper.then(|| self.token(issuer, &asked["nonce"]))
    }

    fn token(&self, issuer: &str, nonce: &str) -> String {
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({
            "iss": issuer, "aud": IdentityProvider::CLIENT_ID, "sub": "person", "nonce": nonce,
            "iat": now, "exp": now + 600, "email": self.email, "email_verified": self.is_verified,
        });
        let all = claims.as_object_mut().expect("an object");
        all.extend(self.claims.as_object().expect("an object of claims").clone());
        all.retain(|_, value| !value.is_null());
        let header = json!({"alg": self.algorithm, "kid": self.algorithm});
        let text = [header, claims].map(|part| BASE64_URL.encode(part.to_string())).join(".");
        let signed =
            if self.is_signature_spoiled { &b"something else"[..] } else { text.as_bytes() };
        let random = SystemRandom::new();
        let signature = match self.algorithm.as_str() {
            "RS256" => {
                let mut signature = vec![0; self.rsa.public().modulus_len()];
                self.rsa.sign(&RSA_PKCS1_SHA256, &random, signed, &mut signature).expect("signed");
                signature
            }
            "ES256" => self.ecdsa.sign(&random, signed).expect("signed").as_ref().to_vec(),
            _ => Vec::new(),
        };
        format!("{text}.{}", BASE64_URL.encode(signature))
    }

    fn keys(&self) -> Value {
        let PublicKeyComponents::<Vec<u8>> { n, e } = self.rsa.public().into();
        let (x, y) = self.ecdsa.public_key().as_ref()[1..].split_at(32);
        let [n, e, x, y] = [&n[..], &e[..], x, y].map(|bytes| BASE64_URL.encode(bytes));
        json!({"keys": [
            {"kty": "unheard-of", "kid": "other"},
            {"kty": "RSA", "kid": "RS256", "use": "sig", "n": n, "e": e},
            {"kty": "EC", "kid": "ES256", "crv": "P-256", "x": x, "y": y},
        ]})
    }
}

fn fields(encoded: &[u8]) -> Fields {
    form_urlencoded::parse(encoded).into_owned().collect()
}
