//! Encrypts what must not be readable in the database or its backups. The key is kept beside them,
//! or given to each process of a cluster.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::StoreError;
use crate::columns::to_json;

pub(crate) const KEY_FILE: &str = "secret.key";
const KEY_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Vault {
    /// `None` if the key was given.
    file: Option<PathBuf>,
    key: Arc<OnceLock<Key>>,
}

#[derive(Debug)]
struct Key {
    sealing: LessSafeKey,
    deriving: hmac::Key,
}

impl crate::Store {
    /// A key for signatures that must outlive the process. It gives nothing away of the vault's.
    pub fn signing_key(&self) -> Result<Vec<u8>, StoreError> {
        self.vault.derive("signing")
    }

    /// Encrypts a text that is kept outside the database. Only the same `label` opens it.
    pub fn seal_text(&self, label: &str, text: &str) -> Result<String, StoreError> {
        self.vault.seal(label, &text)
    }

    pub fn open_text(&self, label: &str, sealed: &str) -> Result<String, StoreError> {
        self.vault.open(label, sealed)
    }
}

impl Vault {
    pub(crate) fn in_folder(data_dir: &Path) -> Self {
        Self { file: Some(data_dir.join(KEY_FILE)), key: Arc::default() }
    }

    /// `None` unless `text` is what a key's file holds.
    #[cfg(feature = "cluster")]
    pub(crate) fn with_key(text: &str) -> Option<Self> {
        Some(Self { file: None, key: Arc::new(Key::parse(text)?.into()) })
    }

    /// The same for the same key and purpose. It gives nothing away of the key.
    pub(crate) fn derive(&self, purpose: &str) -> Result<Vec<u8>, StoreError> {
        Ok(hmac::sign(&self.key(true)?.deriving, purpose.as_bytes()).as_ref().to_vec())
    }

    /// `label` names the value's place, so that it cannot be opened in another row.
    pub(crate) fn seal(&self, label: &str, value: &impl Serialize) -> Result<String, StoreError> {
        let nonce: [u8; NONCE_LEN] = random().map_err(|cause| self.fault(cause))?;
        let mut sealed = to_json(value)?.into_bytes();
        self.key(true)?
            .sealing
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(label),
                &mut sealed,
            )
            .map_err(|_| self.fault("the value is too large"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    pub(crate) fn open<T: DeserializeOwned>(
        &self,
        label: &str,
        text: &str,
    ) -> Result<T, StoreError> {
        let key = &self.key(false)?.sealing;
        let opened = BASE64_STANDARD.decode(text).ok().and_then(|mut bytes| {
            let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
            let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
            serde_json::from_slice(key.open_in_place(nonce, Aad::from(label), sealed).ok()?).ok()
        });
        opened.ok_or_else(|| self.fault("it is not the key that the secrets were stored with"))
    }

    fn key(&self, may_create: bool) -> Result<&Key, StoreError> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let file = self.file.as_deref().ok_or_else(|| self.fault("it is not set"))?;
        if may_create && !file.exists() {
            create(file).map_err(|cause| self.fault(cause))?;
        }
        let text = fs::read_to_string(file).map_err(|cause| self.fault(cause))?;
        let key =
            Key::parse(&text).ok_or_else(|| self.fault("it does not hold 32 bytes in base64"))?;
        Ok(self.key.get_or_init(|| key))
    }

    fn fault(&self, cause: impl ToString) -> StoreError {
        let name = match &self.file {
            Some(file) => format!("the key {}", file.display()),
            None => "the cluster's secret key".into(),
        };
        StoreError::Key { name, cause: cause.to_string() }
    }
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(text.trim()).ok()?;
        Some(Self {
            sealing: LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok()?),
            deriving: hmac::Key::new(hmac::HMAC_SHA256, text.trim().as_bytes()),
        })
    }
}

/// The file appears whole, only its owner can read it, and of two processes one wins.
fn create(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", BASE64_STANDARD.encode(random::<KEY_BYTES>()?))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => fs::File::open(folder)?.sync_all(),
    }
}

pub(crate) fn random<const COUNT: usize>() -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| io::Error::other("the system gave no random numbers"))
}
