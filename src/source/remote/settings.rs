//! One bucket's settings, from the options and the environment, and its `object_store` clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::HttpConnector;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};

use super::address::{Address, Service};
use super::aws::{AwsCredentials, AwsProfile};
use super::failure::Failure;
use super::options::{Connections, StorageOptions, connection_parts, flag};
use crate::source::location::split_root;

/// Keys that say where a store is and how it behaves, and grant nothing.
const PUBLIC: [&str; 14] = [
    "aws_conditional_put",
    "aws_default_region",
    "aws_disable_bulk_delete",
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
/// Keys that configure credentials. With none, a signed request would wait for a metadata service.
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
/// The keys that give a store's address. The first that is set wins.
const ENDPOINTS: [&str; 4] =
    ["aws_endpoint_url_s3", "aws_endpoint", "azure_storage_endpoint", "google_base_url"];
/// Parts of the names of keys whose values no message may show.
const SECRET_NAMES: [&str; 3] = ["key", "secret", "token"];

/// Values by `object_store`'s full names.
pub(super) type Values = BTreeMap<String, String>;

/// Who a request says that it is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requester {
    Anonymous,
    Signed,
}

pub(super) trait ListableStore: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> ListableStore for T {}

/// An `object_store` client.
pub(super) enum StoreClient {
    S3(AmazonS3),
    Google(GoogleCloudStorage),
    Azure(MicrosoftAzure),
}

impl StoreClient {
    pub(super) fn store(&self) -> &dyn ListableStore {
        match self {
            Self::S3(store) => store,
            Self::Google(store) => store,
            Self::Azure(store) => store,
        }
    }

    /// Fetches or renews the credentials, so that a failure of that is told from a request's own.
    pub(super) async fn load_credentials(&self) -> object_store::Result<()> {
        match self {
            Self::S3(store) => store.credentials().get_credential().await.map(drop),
            Self::Google(store) => store.credentials().get_credential().await.map(drop),
            Self::Azure(store) => store.credentials().get_credential().await.map(drop),
        }
    }
}

pub(super) struct BucketSettings {
    pub(super) address: Address,
    pub(super) values: Values,
    pub(super) connections: Connections,
    /// Those that requests may use, with the likelier first. There is at least one.
    pub(super) requesters: &'static [Requester],
    aws: Option<Arc<AwsCredentials>>,
}

impl BucketSettings {
    /// Without `trusted`, no credentials are used.
    pub(super) fn new(address: &Address, options: &StorageOptions, trusted: bool) -> Result<Self, Failure> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::with_environment(
            address,
            options,
            trusted,
            &variables.filter(|(_, it)| !it.is_empty()).collect(),
        )
    }

    fn with_environment(
        address: &Address,
        options: &StorageOptions,
        trusted: bool,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self, Failure> {
        let service = address.service;
        let mut values = by_full_name(service, environment.iter().flat_map(options_in_variable));
        let given = by_full_name(service, options.store.iter().cloned());
        let has_credentials = |values: &Values| CREDENTIALS.iter().any(|key| values.contains_key(*key));
        let are_given = has_credentials(&given);
        // Credentials that are given replace the environment's as a whole, not key by key.
        if are_given || (service == Service::S3 && options.aws_profile.is_some()) {
            values.retain(|key, _| PUBLIC.contains(&key.as_str()));
        }
        if given.contains_key("aws_endpoint") {
            values.remove("aws_endpoint_url_s3");
        }
        values.extend(given);

        let (mut connections, mut aws) = (options.connections.clone(), None);
        let mut are_configured =
            has_credentials(&values) || (service == Service::Google && has_gcloud_login());
        let skips_signature = values.iter().find(|(key, _)| key.ends_with("skip_signature"));
        let anonymous = options.anonymous.or(skips_signature.and_then(|(_, skips)| flag(skips).ok()));
        if service == Service::S3 {
            let profile = AwsProfile::load(options.aws_profile.as_deref(), environment)?;
            profile.complete(&mut values, &mut connections);
            place_bucket(address, options, &mut values);
            are_configured |= profile.has_credentials();
            // A machine's role is of use at Amazon's own endpoints, or where its service is named.
            let may_have_role = !ENDPOINTS.iter().any(|key| values.contains_key(*key))
                || environment.contains_key("AWS_EC2_METADATA_SERVICE_ENDPOINT");
            if are_configured || may_have_role || anonymous == Some(false) {
                let is_guess = !are_configured && anonymous.is_none();
                aws = Some(Arc::new(profile.credentials(&values, &connections, are_given, is_guess)?));
            }
        }
        let requesters: &[Requester] = match anonymous {
            _ if !trusted => &[Requester::Anonymous],
            Some(false) => &[Requester::Signed],
            // A public bucket may refuse credentials that are meant for another.
            None if are_configured => &[Requester::Signed, Requester::Anonymous],
            None if aws.is_some() => &[Requester::Anonymous, Requester::Signed],
            Some(true) | None => &[Requester::Anonymous],
        };
        Ok(Self { address: address.clone(), values, connections, requesters, aws })
    }

    /// The store's address, unless it is the cloud's own.
    pub(super) fn endpoint(&self) -> Option<&str> {
        ENDPOINTS.iter().find_map(|key| self.values.get(*key)).map(String::as_str)
    }

    /// The S3 region that the user has configured.
    pub(super) fn region(&self) -> Option<&str> {
        self.values.get("aws_region").or(self.values.get("aws_default_region")).map(String::as_str)
    }

    /// What limits and throttling apply to: the endpoint's host, or in a cloud the bucket.
    pub(super) fn host(&self) -> &str {
        self.endpoint().map_or(self.address.root(), |endpoint| split_root(endpoint).0)
    }

    /// `text` without any value that may be a secret.
    pub(super) fn redact(&self, text: &str) -> String {
        let is_secret = |(key, value): &(&String, &String)| {
            SECRET_NAMES.iter().any(|part| key.contains(part)) || value.contains(['@', '?'])
        };
        self.values.iter().filter(is_secret).fold(text.to_owned(), |text, (_, it)| text.replace(it, "***"))
    }

    /// Adds the settings that `requester` needs to a builder.
    fn configure<B, K: std::str::FromStr>(
        &self,
        requester: Requester,
        builder: B,
        set: fn(B, K, String) -> B,
    ) -> B {
        let needed = self
            .values
            .iter()
            .filter(|(key, _)| requester == Requester::Signed || PUBLIC.contains(&key.as_str()));
        let parsed = needed.filter_map(|(key, value)| Some((key.parse().ok()?, value.clone())));
        parsed.fold(builder, |builder, (key, value)| set(builder, key, value))
    }

    /// `region` is the one that S3 has said the bucket is in.
    pub(super) fn client(
        &self,
        requester: Requester,
        region: Option<&str>,
        connector: impl HttpConnector,
    ) -> object_store::Result<StoreClient> {
        // Requests are retried by `Retries`, which waits longer and resumes downloads.
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let (url, is_anonymous) = (self.address.root(), requester == Requester::Anonymous);
        Ok(match self.address.service {
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::new().with_url(url).with_retry(retry);
                let mut builder = self.configure(requester, builder, GoogleCloudStorageBuilder::with_config);
                if is_anonymous {
                    // Given credentials, the builder reads no file of them.
                    let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
                    builder = builder.with_credentials(Arc::new(none));
                }
                StoreClient::Google(
                    builder.with_http_connector(connector).with_skip_signature(is_anonymous).build()?,
                )
            }
            Service::Azure => {
                let builder = MicrosoftAzureBuilder::new().with_url(url).with_retry(retry);
                let builder = self.configure(requester, builder, MicrosoftAzureBuilder::with_config);
                StoreClient::Azure(
                    builder.with_http_connector(connector).with_skip_signature(is_anonymous).build()?,
                )
            }
            Service::S3 | Service::Web => {
                let builder = AmazonS3Builder::new().with_url(url).with_retry(retry);
                let mut builder = self.configure(requester, builder, AmazonS3Builder::with_config);
                if let Some(region) = region.or(self.region()) {
                    builder = builder.with_region(region);
                }
                if let Some(credentials) = self.aws.clone().filter(|_| !is_anonymous) {
                    builder = builder.with_credentials(credentials);
                }
                StoreClient::S3(
                    builder.with_http_connector(connector).with_skip_signature(is_anonymous).build()?,
                )
            }
        })
    }
}

/// Carries out boto3's `addressing_style="virtual"`. `object_store` wants the bucket in the endpoint.
fn place_bucket(address: &Address, options: &StorageOptions, values: &mut Values) {
    if options.bucket_in_host {
        values.insert("aws_virtual_hosted_style_request".into(), "true".into());
        for (_, endpoint) in values.iter_mut().filter(|(key, _)| ENDPOINTS.contains(&key.as_str())) {
            *endpoint = endpoint.replacen("://", &bucket_as_subdomain(address), 1);
        }
    }
}

/// `://bucket.`, with which an endpoint starts that has the bucket in its host name.
pub(super) fn bucket_as_subdomain(address: &Address) -> String {
    format!("{}.", address.root().trim_start_matches("s3"))
}

/// The store options that an environment variable stands for.
fn options_in_variable((name, value): (&String, &String)) -> Vec<(String, String)> {
    let key = match name.as_str() {
        "AZURE_STORAGE_CONNECTION_STRING" => return connection_parts(value),
        "AZURE_STORAGE_ACCOUNT" => "account_name",
        "IDENTITY_ENDPOINT" => "msi_endpoint",
        "STORAGE_EMULATOR_HOST" => "google_base_url",
        _ if ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|store| name.starts_with(store)) => name,
        _ => return Vec::new(),
    };
    vec![(key.to_ascii_lowercase(), value.clone())]
}

fn by_full_name(service: Service, pairs: impl Iterator<Item = (String, String)>) -> Values {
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
    use super::Requester::{Anonymous, Signed};
    use super::*;

    fn settings(url: &str, given: &[(&str, &str)], environment: &[(&str, &str)]) -> BucketSettings {
        let owned = |&(key, value): &(&str, &str)| (key.to_owned(), value.to_owned());
        let options = StorageOptions::new(&given.iter().map(owned).collect()).unwrap();
        let no_files = [("AWS_CONFIG_FILE", "absent"), ("AWS_SHARED_CREDENTIALS_FILE", "absent")];
        let environment = environment.iter().chain(&no_files).map(owned).collect();
        BucketSettings::with_environment(&Address::stored(url).unwrap(), &options, true, &environment)
            .unwrap()
    }

    /// A signed request without keys asks a metadata service, which must not delay a public bucket.
    #[test]
    fn requests_start_anonymous_unless_credentials_are_configured() {
        let requesters = |url, given: &[_], environment: &[_]| settings(url, given, environment).requesters;
        let keys = [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
        assert_eq!(requesters("s3://a", &[("region", "eu-west-1")], &[]), [Anonymous, Signed]);
        assert_eq!(requesters("s3://a", &[("endpoint_url", "https://example.org")], &[]), [Anonymous]);
        assert_eq!(requesters("az://a", &[("account_name", "public")], &keys), [Anonymous]);
        assert_eq!(requesters("gs://a", &[], &keys) == [Anonymous], !has_gcloud_login());
        assert_eq!(requesters("s3://a", &[("anon", "true")], &keys), [Anonymous]);
        assert_eq!(requesters("s3://a", &[], &keys), [Signed, Anonymous]);
        assert_eq!(requesters("s3://a", &[("anon", "false")], &[]), [Signed]);
    }

    #[test]
    fn endpoints_are_built_from_their_parts() {
        let given =
            [("endpoint_url", "https://example.org"), ("config_kwargs.s3.addressing_style", "virtual")];
        assert_eq!(settings("s3://gfs/a", &given, &[]).endpoint(), Some("https://gfs.example.org"));
        let given = [("connection_string", "AccountName=me;EndpointSuffix=example.org")];
        assert_eq!(settings("az://gfs/a", &given, &[]).endpoint(), Some("https://me.blob.example.org"));
    }
}
