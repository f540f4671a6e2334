//! Each user's logins to MCP servers, encrypted with the server's key.

use std::io;
use std::sync::Arc;

use drover_agent::{Cipher, Logins};
use drover_protocol::UserId;
use drover_store::Store;

use super::CloudRunner;
use crate::folders;

struct OfUser(Store, UserId);

impl CloudRunner {
    pub fn logins(&self, user: UserId) -> Logins {
        let cipher = OfUser(self.store().clone(), user);
        Logins::new(&folders::logins(self.runner.home(), user)).encrypted(Arc::new(cipher))
    }
}

impl OfUser {
    fn label(&self, file: &str) -> String {
        format!("login {file} of {}", self.1.0)
    }
}

impl Cipher for OfUser {
    fn seal(&self, label: &str, text: &str) -> io::Result<String> {
        self.0.seal_text(&self.label(label), text).map_err(io::Error::other)
    }

    fn open(&self, label: &str, sealed: &str) -> io::Result<String> {
        self.0.open_text(&self.label(label), sealed).map_err(io::Error::other)
    }
}
