//! The object storage of a cluster. Keys are paths below the installation's own prefix.

pub(crate) mod ledger;
#[cfg(feature = "cluster")]
mod s3;

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use crate::{Store, StoreError};

type Result<T, E = StoreError> = std::result::Result<T, E>;

pub type BlobStream = BoxStream<'static, Result<Bytes>>;

/// Every call fails with [`StoreError::Unavailable`] within seconds if the storage is away.
#[derive(Clone, Debug)]
pub struct Blobs(Arc<dyn Bucket>);

#[async_trait]
trait Bucket: Debug + Send + Sync {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()>;
    async fn put_file(&self, key: &str, path: &Path) -> Result<()>;
    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<BlobStream>>;
    async fn size(&self, key: &str) -> Result<Option<u64>>;
    async fn list(&self, folder: &str) -> Result<Vec<String>>;
    async fn delete(&self, keys: &[String]) -> Result<()>;
}

impl Store {
    /// None on one machine.
    pub fn blobs(&self) -> Option<&Blobs> {
        self.blobs.as_ref()
    }
}

impl Blobs {
    /// `url` is `s3://bucket/prefix`. It fails unless the bucket is there and takes the keys in the
    /// `AWS_*` variables.
    #[cfg(feature = "cluster")]
    pub async fn connect(url: &str, endpoint: Option<&str>) -> Result<Self> {
        Ok(Self(Arc::new(s3::S3::connect(url, endpoint).await?)))
    }

    pub async fn put(&self, key: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.0.put(key, bytes.into()).await
    }

    /// A large file goes in parts. The object appears whole, or not at all.
    pub async fn put_file(&self, key: &str, path: &Path) -> Result<()> {
        self.0.put_file(key, path).await
    }

    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut parts) = self.read(key, None).await? else { return Ok(None) };
        let mut bytes = Vec::new();
        while let Some(part) = parts.try_next().await? {
            bytes.extend_from_slice(&part);
        }
        Ok(Some(bytes))
    }

    /// False if there is no such object. After an error the file may hold a part of it.
    pub async fn get_file(&self, key: &str, path: &Path) -> Result<bool> {
        let Some(mut parts) = self.read(key, None).await? else { return Ok(false) };
        let mut file = File::create(path).await.map_err(at(path))?;
        while let Some(part) = parts.try_next().await? {
            file.write_all(&part).await.map_err(at(path))?;
        }
        file.flush().await.map(|()| true).map_err(at(path))
    }

    /// `range` must not be empty.
    pub async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<BlobStream>> {
        self.0.read(key, range).await
    }

    pub async fn size(&self, key: &str) -> Result<Option<u64>> {
        self.0.size(key).await
    }

    /// The keys that start with `folder` and a slash. An empty one gives all.
    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.list(folder).await
    }

    /// Those that are gone already are no error.
    pub async fn delete(&self, keys: &[String]) -> Result<()> {
        self.0.delete(keys).await
    }

    pub async fn delete_below(&self, folder: &str) -> Result<()> {
        self.delete(&self.list(folder).await?).await
    }
}

fn at(path: &Path) -> impl Fn(std::io::Error) -> StoreError {
    move |cause| StoreError::File { path: path.to_owned(), cause }
}
