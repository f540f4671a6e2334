//! A bucket of S3, or of a service that speaks its protocol.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, Error, GetOptions, MultipartUpload, ObjectStore,
    ObjectStoreExt, RetryConfig,
};
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::{BlobStream, Bucket, Result, at};
use crate::StoreError;

/// How long the storage may be silent.
const PATIENCE: Duration = Duration::from_secs(10);
/// An upload shows no progress, so it gets the time that it would take at this speed.
const SLOWEST_BYTES_A_SECOND: u64 = 64 << 10;
const PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
const DELETED_AT_ONCE: usize = 500;
/// The key with which the storage is tried.
const PROBE: &str = "probe";

pub(super) struct S3 {
    client: AmazonS3,
    prefix: Path,
}

// The client's own would show its keys.
impl std::fmt::Debug for S3 {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.client, self.prefix)
    }
}

impl S3 {
    pub(super) async fn connect(url: &str, endpoint: Option<&str>) -> Result<Self> {
        let refusal = |cause: &str, fix: &str| StoreError::Invalid {
            cause: format!("cannot use the object store {url}: {cause}"),
            fix: fix.to_owned(),
        };
        let misspelt =
            || refusal("it is no such URL", "Write `storage_url` as s3://BUCKET/PREFIX.");
        let place = url.strip_prefix("s3://").ok_or_else(misspelt)?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let prefix =
            Path::parse(prefix).ok().filter(|_| !bucket.is_empty()).ok_or_else(misspelt)?;

        #[allow(deprecated, reason = "the provider of every other client here")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
        let setting = AmazonS3ConfigKey::Client;
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(RetryConfig { backoff, max_retries: 3, retry_timeout: PATIENCE })
            .with_config(setting(ClientConfigKey::ConnectTimeout), "3s")
            // It covers a whole download. Each call below has a limit of its own.
            .with_config(setting(ClientConfigKey::Timeout), "1day");
        if let Some(endpoint) = endpoint {
            builder = builder
                .with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.trim_end_matches('/'))
                .with_allow_http(endpoint.starts_with("http://"));
        }
        let keys = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which must be allowed to \
                    read, write, list and delete there.";
        let client = builder.build().map_err(|error| refusal(&error.to_string(), keys))?;
        let s3 = Self { client, prefix };

        // Listing comes first, as some services make the bucket that a write names.
        let probe = async {
            let path = s3.path(PROBE);
            match s3.client.list(Some(&path)).try_next().await {
                Err(error) if lacks_bucket(&error) => Err(error),
                _ => s3.client.put(&path, Bytes::new().into()).await,
            }
        };
        match tokio::time::timeout(PATIENCE, probe).await.map_err(|_| silent())? {
            Ok(_) => s3.delete(&[PROBE.to_owned()]).await.map(|()| s3),
            Err(error) if lacks_bucket(&error) => {
                Err(refusal("there is no such bucket", "Create it, or correct `storage_url`."))
            }
            Err(error @ (Error::PermissionDenied { .. } | Error::Unauthenticated { .. })) => {
                Err(refusal(&format!("it refuses these keys ({error})"), keys))
            }
            Err(error) => Err(unavailable(error)),
        }
    }

    fn path(&self, key: &str) -> Path {
        Path::from_iter(self.prefix.parts().chain(Path::from(key).parts()))
    }

    /// Waits for an upload for as long as the storage answers other requests.
    async fn upload<T>(
        &self,
        bytes: u64,
        sending: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        let silence = async {
            loop {
                tokio::time::sleep(PATIENCE / 2).await;
                if let Err(error) = self.size(PROBE).await {
                    break error;
                }
            }
        };
        let limit = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND);
        tokio::select! {
            sent = within(limit, sending) => sent,
            error = silence => Err(error),
        }
    }
}

#[async_trait]
impl Bucket for S3 {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let path = self.path(key);
        self.upload(bytes.len() as u64, self.client.put(&path, bytes.into())).await.map(drop)
    }

    async fn put_file(&self, key: &str, path: &std::path::Path) -> Result<()> {
        let mut file = File::open(path).await.map_err(at(path))?;
        let size = file.metadata().await.map_err(at(path))?.len();
        let part_bytes = PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let mut part = next_part(&mut file, part_bytes.min(size)).await.map_err(at(path))?;
        if size <= part_bytes {
            return self.put(key, part).await;
        }
        let upload = within(PATIENCE, self.client.put_multipart(&self.path(key))).await?;
        let mut unfinished = Unfinished(None);
        let (upload, mut sending) = (unfinished.0.insert(upload), FuturesUnordered::new());
        while !(part.is_empty() && sending.is_empty()) {
            if part.is_empty() || sending.len() == PARTS_AT_ONCE {
                self.upload(part_bytes * PARTS_AT_ONCE as u64, sending.try_next()).await?;
            } else {
                sending.push(upload.put_part(part.into()));
                part = next_part(&mut file, part_bytes).await.map_err(at(path))?;
            }
        }
        self.upload(size, upload.complete()).await?;
        unfinished.0 = None;
        Ok(())
    }

    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<BlobStream>> {
        let (path, options) = (self.path(key), GetOptions::new().with_range(range));
        let found = within(PATIENCE, if_there(self.client.get_opts(&path, options))).await?;
        Ok(found.map(|object| {
            let parts = stream::try_unfold(object.into_stream(), |mut parts| async move {
                let part = within(PATIENCE, parts.try_next()).await?;
                Ok::<_, StoreError>(part.map(|part| (part, parts)))
            });
            parts.boxed()
        }))
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        let found = within(PATIENCE, if_there(self.client.head(&self.path(key)))).await?;
        Ok(found.map(|object| object.size))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (mut objects, mut keys) = (self.client.list(Some(&self.path(folder))), Vec::new());
        while let Some(object) = within(PATIENCE, objects.try_next()).await? {
            let parts = object.location.prefix_match(&self.prefix).into_iter().flatten();
            let key = Path::from_iter(parts);
            keys.push(
                percent_encoding::percent_decode_str(key.as_ref()).decode_utf8_lossy().into(),
            );
        }
        Ok(keys)
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        for keys in keys.chunks(DELETED_AT_ONCE) {
            let paths: Vec<_> = keys.iter().map(|key| Ok(self.path(key))).collect();
            let mut deleted = self.client.delete_stream(stream::iter(paths).boxed());
            while !matches!(within(PATIENCE, if_there(deleted.try_next())).await?, Some(None)) {}
        }
        Ok(())
    }
}

/// The parts of an upload that is given up take room until it is aborted.
struct Unfinished(Option<Box<dyn MultipartUpload>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((mut upload, runtime)) =
            self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(async move { within(PATIENCE, upload.abort()).await });
        }
    }
}

async fn next_part(file: &mut File, bytes: u64) -> std::io::Result<Bytes> {
    let mut part = Vec::with_capacity(usize::try_from(bytes).unwrap_or_default());
    file.take(bytes).read_to_end(&mut part).await?;
    Ok(part.into())
}

async fn if_there<T>(
    request: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<Option<T>> {
    match request.await {
        Err(Error::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

async fn within<T>(
    limit: Duration,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, request).await.map_err(|_| silent())?.map_err(unavailable)
}

/// By S3's own code for it, since the client gives a listing's errors no kind.
fn lacks_bucket(error: &Error) -> bool {
    error.to_string().contains("NoSuchBucket")
}

fn silent() -> StoreError {
    unavailable("it does not answer")
}

/// A refusal counts too: keys that have expired are no reason to fail a run.
fn unavailable(cause: impl ToString) -> StoreError {
    StoreError::Unavailable { service: "the object store", cause: cause.to_string() }
}
