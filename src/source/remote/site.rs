//! Where an S3 bucket is, for another program that will read it.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::failure::Failure;
use super::network::block_on;
use super::options::flag;
use super::settings::bucket_as_subdomain;
use super::{Access, Remote, Resource};
use crate::{Error, Result};

/// Where S3 takes a bucket to be if nothing says otherwise.
const DEFAULT_REGION: &str = "us-east-1";

/// No part of it is secret.
#[derive(pyo3::IntoPyObject)]
pub(crate) struct S3Site {
    region: String,
    /// `None` for Amazon's own.
    endpoint: Option<String>,
    /// Whether the bucket's name goes after the endpoint, and not into its host name.
    is_path_style: bool,
}

impl Remote {
    /// Where the bucket of an `s3://` URL is. Unless it `exists`, only the settings say.
    pub(crate) fn s3_site(self: &Arc<Self>, url: &str, exists: bool) -> Result<S3Site> {
        let resource = self.resource(url, Access::USER)?;
        let error = |failure| resource.error_in("find the bucket's region", failure);
        let bucket = resource.bucket().map_err(error)?.ok_or_else(|| Error::usage("it is in no bucket"))?;
        let settings = &bucket.settings;
        if settings.endpoint().is_some_and(|endpoint| endpoint.contains(['@', '?'])) {
            return Err(Error::usage(
                "the endpoint has a login or query, and an export holds no credentials",
            ));
        }
        let mut region = bucket.named_region();
        if region.is_none() && exists {
            region = block_on(async {
                match ask_for_region(&resource).await {
                    Err(failure) if settings.region().is_none() => Err(error(failure)),
                    asked => Ok(asked.unwrap_or_default()),
                }
            })?;
        }
        let is_in_host =
            settings.values.get("aws_virtual_hosted_style_request").is_some_and(|it| flag(it) == Ok(true));
        let host_start = bucket_as_subdomain(&resource.address);
        let endpoint = settings
            .endpoint()
            .map(|it| if is_in_host { it.replacen(&host_start, "://", 1) } else { it.into() });
        Ok(S3Site {
            region: region.as_deref().or(settings.region()).unwrap_or(DEFAULT_REGION).to_owned(),
            is_path_style: endpoint.is_some() && !is_in_host,
            endpoint,
        })
    }
}

/// S3 names a bucket's region even as it refuses a request, so this one needs no credentials.
async fn ask_for_region(resource: &Resource) -> Result<Option<String>, Failure> {
    let Some(bucket) = (Resource { trusted: false, ..resource.clone() }).bucket()? else { return Ok(None) };
    match bucket.call(async |store| store.head(&Path::default()).await).await {
        Err(failure @ Failure::Transient(..)) => Err(failure),
        _ => Ok(bucket.named_region()),
    }
}
