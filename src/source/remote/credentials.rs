//! An `object_store` client for one bucket, from the options and the environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::HttpConnector;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};

use super::address::{Address, Service};
use super::options::{Options, connection_parts, flag};

/// Keys that say where a store is, and grant nothing.
const PLACES: [&str; 12] = [
    "aws_default_region",
    "aws_endpoint",
    "aws_endpoint_url_s3",
    "aws_region",
    "aws_s3_express",
    "aws_use_dualstack_endpoint",
    "aws_virtual_hosted_style_request",
    "azure_storage_account_name",
    "azure_storage_endpoint",
    "azure_storage_use_emulator",
    "azure_use_fabric_endpoint",
    "google_base_url",
];
/// Keys that configure credentials. With none, `object_store` would wait for a metadata service.
const CREDENTIALS: [&str; 19] = [
    "aws_access_key_id",
    "aws_container_credentials_full_uri",
    "aws_container_credentials_relative_uri",
    "aws_metadata_endpoint",
    "aws_secret_access_key",
    "aws_web_identity_token_file",
    "azure_credential_type",
    "azure_fabric_token_service_url",
    "azure_msi_endpoint",
    "azure_storage_account_key",
    "azure_storage_client_id",
    "azure_storage_sas_key",
    "azure_storage_token",
    "azure_storage_use_emulator",
    "azure_use_azure_cli",
    "google_application_credentials",
    "google_bearer_token",
    "google_service_account",
    "google_service_account_key",
];

pub(super) trait Store: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> Store for T {}

/// One bucket's settings, by `object_store`'s full names.
pub(super) struct Settings {
    values: BTreeMap<String, String>,
    pub(super) anonymous: bool,
}

impl Settings {
    /// Without `trusted`, no credentials are kept.
    pub(super) fn new(service: Service, options: &Options, trusted: bool) -> Self {
        Self::with_environment(service, options, trusted, environment())
    }

    fn with_environment(
        service: Service,
        options: &Options,
        trusted: bool,
        environment: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let mut values = by_full_name(service, environment);
        let given = by_full_name(service, options.store.iter().cloned());
        // What is given replaces the environment's as a whole, not key by key.
        if given.keys().any(|key| CREDENTIALS.contains(&key.as_str())) {
            values.retain(|key, _| PLACES.contains(&key.as_str()));
        }
        if given.contains_key("aws_endpoint") {
            values.remove("aws_endpoint_url_s3");
        }
        values.extend(given);
        let skips = values
            .iter()
            .find(|(key, _)| key.ends_with("skip_signature"))
            .and_then(|(_, skips)| flag(skips).ok());
        let configured = CREDENTIALS.iter().any(|key| values.contains_key(*key))
            || (service == Service::Google && has_gcloud_login());
        let anonymous = !trusted || options.anonymous.or(skips).unwrap_or(!configured);
        values.retain(|key, _| !anonymous || PLACES.contains(&key.as_str()));
        Self { values, anonymous }
    }

    /// `text` without any value that may be a secret.
    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = self
            .values
            .iter()
            .filter(|(key, value)| value.len() > "false".len() && !PLACES.contains(&key.as_str()));
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "***"))
    }

    fn keys<K: std::str::FromStr>(&self) -> impl Iterator<Item = (K, &String)> {
        self.values.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)))
    }

    /// `region` is the one that S3 has said the bucket is in.
    pub(super) fn build(
        &self,
        bucket: &Address,
        region: Option<&str>,
        retry: RetryConfig,
        connector: impl HttpConnector,
    ) -> object_store::Result<Arc<dyn Store>> {
        let url = bucket.root();
        Ok(match bucket.service {
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::new()
                    .with_url(url)
                    .with_retry(retry)
                    .with_http_connector(connector);
                let mut builder =
                    self.keys().fold(builder, |builder, (key, value)| builder.with_config(key, value));
                if self.anonymous {
                    // Given credentials, the builder reads no file of them.
                    let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
                    builder = builder.with_credentials(Arc::new(none));
                }
                Arc::new(builder.with_skip_signature(self.anonymous).build()?)
            }
            Service::Azure => {
                let builder = MicrosoftAzureBuilder::new()
                    .with_url(url)
                    .with_retry(retry)
                    .with_http_connector(connector);
                let builder =
                    self.keys().fold(builder, |builder, (key, value)| builder.with_config(key, value));
                Arc::new(builder.with_skip_signature(self.anonymous).build()?)
            }
            Service::S3 | Service::Web => {
                let builder =
                    AmazonS3Builder::new().with_url(url).with_retry(retry).with_http_connector(connector);
                let builder =
                    self.keys().fold(builder, |builder, (key, value)| builder.with_config(key, value));
                let builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
                Arc::new(builder.with_skip_signature(self.anonymous).build()?)
            }
        })
    }
}

/// The stores' variables, in lower case.
fn environment() -> impl Iterator<Item = (String, String)> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    variables.flat_map(|(name, value)| match name.as_str() {
        "AZURE_STORAGE_CONNECTION_STRING" => connection_parts(&value).collect(),
        "AZURE_STORAGE_ACCOUNT" => vec![("account_name".to_owned(), value)],
        "IDENTITY_ENDPOINT" => vec![("msi_endpoint".to_owned(), value)],
        "STORAGE_EMULATOR_HOST" => vec![("google_base_url".to_owned(), value)],
        _ if ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|store| name.starts_with(store)) => {
            vec![(name.to_ascii_lowercase(), value)]
        }
        _ => Vec::new(),
    })
}

fn by_full_name(service: Service, pairs: impl Iterator<Item = (String, String)>) -> BTreeMap<String, String> {
    fn full<K: std::str::FromStr + AsRef<str>>(key: &str) -> Option<String> {
        key.parse::<K>().ok().map(|key| key.as_ref().to_owned())
    }
    let full = match service {
        Service::Google => full::<GoogleConfigKey>,
        Service::Azure => full::<AzureConfigKey>,
        Service::S3 | Service::Web => full::<AmazonS3ConfigKey>,
    };
    pairs
        .filter(|(_, value)| !value.is_empty())
        .filter_map(|(key, value)| Some((full(&key)?, value)))
        .collect()
}

/// Whether `gcloud auth application-default login` has left its file.
fn has_gcloud_login() -> bool {
    let (home, folder) = if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
    let file =
        |home| std::path::PathBuf::from(home).join(folder).join("application_default_credentials.json");
    std::env::var_os(home).is_some_and(|home| file(home).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A client that is not anonymous and has no keys would ask a metadata service.
    #[test]
    fn requests_are_anonymous_unless_credentials_are_configured() {
        let owned = |&(key, value): &(&str, &str)| (key.to_owned(), value.to_owned());
        let anonymous = |service, given: &[_], environment: &[_]| {
            let options = Options::new(&given.iter().map(owned).collect()).unwrap();
            Settings::with_environment(service, &options, true, environment.iter().map(owned)).anonymous
        };
        let keys = [("aws_access_key_id", "a"), ("aws_secret_access_key", "b")];
        assert!(anonymous(Service::S3, &[], &[]));
        assert!(anonymous(Service::S3, &[("region", "eu-west-1")], &[("aws_access_key_id", "")]));
        assert!(anonymous(Service::Azure, &[("account_name", "public")], &keys));
        assert!(anonymous(Service::S3, &[("anon", "true")], &keys));
        assert_eq!(anonymous(Service::Google, &[], &keys), !has_gcloud_login());
        assert!(!anonymous(Service::S3, &[], &keys));
        assert!(!anonymous(Service::S3, &[("anon", "false")], &[]));
    }
}
