//! Weights from the Hugging Face model hub, at a pinned revision and checksum.

use std::{
    env, fs,
    io::{Read, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

use crate::{
    Error, Progress, Result,
    data::{Overwrite, write_atomically},
    digest::sha256,
    runtime::{cache_dir, offline},
};

pub(super) const WEIGHTS_FILE: &str = "model.safetensors";

pub(super) struct HubModel {
    pub repository: &'static str,
    pub revision: &'static str,
    pub sha256: &'static str,
    pub bytes: u64,
}

impl HubModel {
    /// The weights from our cache, from the cache of the hub's own client, or else fetched once.
    pub fn read(&self, progress: Progress) -> Result<Vec<u8>> {
        let folder = self.repository.replace('/', "--");
        let ours = cache_dir()?.join("weights").join(&folder).join(WEIGHTS_FILE);
        let theirs = client_cache().map(|cache| cache.join(format!("models--{folder}/blobs/{}", self.sha256)));
        let mut cached = [Some(&ours), theirs.as_ref()].into_iter().flatten().filter_map(|path| fs::read(path).ok());
        if let Some(bytes) = cached.find(|bytes| sha256(bytes) == self.sha256) {
            return Ok(bytes);
        }
        let bytes = self.download(progress).map_err(|cause| {
            Error::Environment(format!(
                "cannot fetch {0}: {cause}. Download its {WEIGHTS_FILE} from https://huggingface.co/{0} and name it with --weights",
                self.repository
            ))
        })?;
        write_atomically(&ours, Overwrite::Replace, |file| file.write_all(&bytes))?;
        Ok(bytes)
    }

    fn download(&self, progress: Progress) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        if offline() {
            return Err("it is not in the cache and REFINE_OFFLINE is set".into());
        }
        tracing::info!("fetching {} ({} MB) from the model hub, once", self.repository, self.bytes / 1_000_000);
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let url = format!("{}/{}/resolve/{}/{WEIGHTS_FILE}", hub.trim_end_matches('/'), self.repository, self.revision);
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, which a public, checksummed file does not need"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        // The system's certificates, so that a company's proxy works.
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_global(Some(Duration::from_secs(3600)));
        let body = config.build().new_agent().get(url).call()?.into_body().into_reader();
        let mut bytes = Vec::new();
        progress.bar("downloading", self.bytes).wrap_read(body.take(self.bytes)).read_to_end(&mut bytes)?;
        if sha256(&bytes) == self.sha256 { Ok(bytes) } else { Err("the file that arrived has another checksum".into()) }
    }
}

fn client_cache() -> Option<PathBuf> {
    let home =
        || env::var_os("HF_HOME").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface")));
    env::var_os("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")))
}
