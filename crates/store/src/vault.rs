//! Encrypts what must not be readable in the database or its backups. The key is kept beside them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::StoreError;
use crate::columns::to_json;

const KEY_FILE: &str = "secret.key";
const KEY_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Vault {
    pub(crate) file: PathBuf,
    key: Arc<OnceLock<LessSafeKey>>,
}

impl crate::Store {
    /// A key for signatures that must outlive the process. It gives nothing away of the vault's.
    pub fn signing_key(&self) -> Result<Vec<u8>, StoreError> {
        self.vault.key(true)?;
        let secret = fs::read(&self.vault.file).map_err(|cause| self.vault.fault(cause))?;
        let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.trim_ascii());
        Ok(ring::hmac::sign(&key, b"signing").as_ref().to_vec())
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
        Self { file: data_dir.join(KEY_FILE), key: Arc::default() }
    }

    /// `label` names the value's place, so that it cannot be opened in another row.
    pub(crate) fn seal(&self, label: &str, value: &impl Serialize) -> Result<String, StoreError> {
        let nonce: [u8; NONCE_LEN] = random().map_err(|cause| self.fault(cause))?;
        let mut sealed = to_json(value)?.into_bytes();
        self.key(true)?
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
        let key = self.key(false)?;
        let opened = BASE64_STANDARD.decode(text).ok().and_then(|mut bytes| {
            let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
            let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
            serde_json::from_slice(key.open_in_place(nonce, Aad::from(label), sealed).ok()?).ok()
        });
        opened.ok_or_else(|| self.fault("it is not the key that the secrets were stored with"))
    }

    fn key(&self, may_create: bool) -> Result<&LessSafeKey, StoreError> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        if may_create && !self.file.exists() {
            self.create().map_err(|cause| self.fault(cause))?;
        }
        let text = fs::read_to_string(&self.file).map_err(|cause| self.fault(cause))?;
        let bytes = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
        let key = UnboundKey::new(&CHACHA20_POLY1305, &bytes)
            .map_err(|_| self.fault("it does not hold 32 bytes in base64"))?;
        Ok(self.key.get_or_init(|| LessSafeKey::new(key)))
    }

    /// The file appears whole, only its owner can read it, and of two processes one wins.
    fn create(&self) -> io::Result<()> {
        let folder = self.file.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", BASE64_STANDARD.encode(random::<KEY_BYTES>()?))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&self.file) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
            _ => fs::File::open(folder)?.sync_all(),
        }
    }

    fn fault(&self, cause: impl ToString) -> StoreError {
        StoreError::Key { path: self.file.clone(), cause: cause.to_string() }
    }
}

pub(crate) fn random<const COUNT: usize>() -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| io::Error::other("the system gave no random numbers"))
}
