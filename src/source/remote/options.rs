//! `storage_options`, in `object_store`'s spellings and fsspec's. Each one has an effect, or is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::address::{Service, basic_login};
use super::network::{MAX_REQUESTS, ca_files_of_environment};
use crate::{Error, Result};

/// Groups whose options mean the same as at the top level.
const GROUPS: [&str; 5] = ["client_kwargs.", "config_kwargs.", "config.", "client_options.", "retry_config."];
/// Options of fsspec's file systems that tune what gribzarr does its own way.
const FSSPEC_TUNING: [&str; 10] = [
    "asynchronous",
    "block_size",
    "cache_type",
    "default_block_size",
    "default_cache_type",
    "default_fill_cache",
    "listings_expiry_time",
    "project",
    "skip_instance_cache",
    "use_listings_cache",
];
const NO_EFFECT: &str = "would have no effect in gribzarr; leave it out";
/// fsspec's names, and `object_store`'s for the same in each store.
const SYNONYMS: [(&str, &[&str]); 6] = [
    ("key", &["aws_access_key_id"]),
    ("secret", &["aws_secret_access_key"]),
    ("region_name", &["aws_region"]),
    ("requester_pays", &["aws_request_payer"]),
    ("endpoint", &["endpoint", "google_base_url"]),
    ("endpoint_url", &["endpoint", "google_base_url"]),
];
/// The parts of an Azure connection string.
const CONNECTION_PARTS: [(&str, &str); 5] = [
    ("accountname", "account_name"),
    ("accountkey", "account_key"),
    ("blobendpoint", "azure_endpoint"),
    ("sharedaccesssignature", "sas_token"),
    ("usedevelopmentstorage", "use_emulator"),
];

/// What connections are made with. Those made with equal settings are shared.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Connections {
    /// How long a server may stay silent.
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) proxy: Option<String>,
    pub(super) user_agent: String,
    pub(super) allow_http: bool,
    pub(super) verify_certificates: bool,
    /// A file of the only authorities to trust.
    pub(super) ca_bundle: Option<String>,
    /// Files of authorities to trust beside the usual ones.
    pub(super) added_ca_files: Vec<String>,
}

impl Default for Connections {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(20),
            connect_timeout: Duration::from_secs(10),
            proxy: None,
            user_agent: concat!("gribzarr/", env!("CARGO_PKG_VERSION")).to_owned(),
            allow_http: true,
            verify_certificates: true,
            ca_bundle: None,
            added_ca_files: ca_files_of_environment(),
        }
    }
}

/// The user's limits for each host.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_concurrency: usize,
    pub(super) requests_per_minute: Option<f64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_concurrency: MAX_REQUESTS, requests_per_minute: None }
    }
}

/// When to give up on a request.
#[derive(Clone, Copy)]
pub(super) struct RetryOptions {
    pub(super) max_retries: Option<u32>,
    /// Counted from the first failure.
    pub(super) timeout: Duration,
}

impl Default for RetryOptions {
    fn default() -> Self {
        Self { max_retries: None, timeout: Duration::from_mins(5) }
    }
}

#[derive(Default)]
pub(super) struct StorageOptions {
    pub(super) connections: Connections,
    pub(super) limits: Limits,
    pub(super) retries: RetryOptions,
    /// `None` lets each bucket show whether it takes the credentials at hand.
    pub(super) anonymous: Option<bool>,
    pub(super) aws_profile: Option<String>,
    /// Whether an S3 bucket's name goes into the endpoint's host name.
    pub(super) bucket_in_host: bool,
    /// For web servers that the user named.
    pub(super) web_headers: HeaderMap,
    /// For buckets that the user named.
    pub(super) bucket_headers: HeaderMap,
    /// Names of query parameters that are no secret, in lower case.
    pub(super) public_parameters: Vec<String>,
    /// For `object_store`'s builders.
    pub(super) store: Vec<(String, String)>,
    pub(super) skips_sidecars: bool,
    /// The keys, as they were given, that are for some services only.
    pub(super) services_by_key: Vec<(String, Vec<Service>)>,
}

/// All the options, by their names in lower case and without their groups.
type Given<'a> = BTreeMap<String, &'a str>;

impl StorageOptions {
    /// Errors name keys only, since values may be credentials.
    pub(super) fn new(given: &BTreeMap<String, String>) -> Result<Self> {
        let all: Given<'_> = given.iter().map(|(key, value)| (plain_name(key), value.as_str())).collect();
        let mut options = Self::default();
        for (key, value) in given {
            let (name, passed_before) = (plain_name(key), options.store.len());
            let outcome = options.set(&name, value, &all);
            outcome.map_err(|cause| Error::usage(format!("the storage option {key:?} {cause}")))?;
            let services = match name.split('.').next().unwrap_or_default() {
                "headers" | "username" | "public_parameters" => vec![Service::Web],
                "profile" | "profile_name" | "aws_profile" | "s3" => vec![Service::S3],
                _ => stores_that_take(&options.store[passed_before..]),
            };
            options.services_by_key.extend((!services.is_empty()).then(|| (key.clone(), services)));
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str, all: &Given<'_>) -> Result<(), &'static str> {
        let (connections, has) =
            (&mut self.connections, |end: &str| all.keys().any(|key| key.ends_with(end)));
        match name {
            "timeout" | "read_timeout" => connections.timeout = duration(value)?,
            "connect_timeout" => connections.connect_timeout = duration(value)?,
            "proxy" | "proxy_url" => connections.proxy = Some(value.to_owned()),
            "user_agent" => value.clone_into(&mut connections.user_agent),
            "allow_http" => connections.allow_http = flag(value)?,
            "allow_invalid_certificates" => connections.verify_certificates = !flag(value)?,
            "verify" | "ssl" if flag(value).is_ok() => connections.verify_certificates = flag(value)?,
            "verify" | "ca_bundle" if std::path::Path::new(value).is_file() => {
                connections.ca_bundle = Some(value.to_owned());
            }
            "verify" | "ca_bundle" => return Err("must name a file of PEM certificates"),
            "ssl" => return Err("must be true or false; name your own authorities in ca_bundle"),
            // These ask for what is always done. An endpoint's own scheme overrules `use_ssl`, as in boto3.
            "http1_only" | "use_ssl" if flag(value)? => {}
            "use_ssl" if has("endpoint_url") || has("endpoint") => {}
            "use_ssl" => return Err("cannot be false; give an http:// endpoint_url"),
            "max_concurrency" | "max_pool_connections" => {
                let count = value.parse().ok().filter(|&count| count > 0);
                let count = count.ok_or("must be a whole number above 0")?;
                self.limits.max_concurrency = self.limits.max_concurrency.min(count);
            }
            "requests_per_minute" => {
                let rate = value.parse().ok().filter(|rate| (0.01..=1e9).contains(rate));
                self.limits.requests_per_minute = Some(rate.ok_or("must be a number above 0")?);
            }
            "max_retries" | "retries" | "retries.max_attempts" => {
                let count = value.parse::<u16>().map_err(|_| "must be a small whole number")?;
                self.retries.max_retries = Some(count.into());
            }
            "retry_timeout" => self.retries.timeout = duration(value)?,
            "sidecars" => self.skips_sidecars = !flag(value)?,
            "public_parameters" => {
                // This also takes the text of a Python list.
                let names = value.split([',', ' ', '[', ']', '(', ')', '\'']).filter(|name| !name.is_empty());
                self.public_parameters = names.map(str::to_ascii_lowercase).collect();
            }
            "username" => {
                let login = basic_login(value.as_bytes(), all.get("password").unwrap_or(&"").as_bytes());
                self.web_headers.extend(secret_header(&login).map(|login| (AUTHORIZATION, login)));
            }
            "password" if all.contains_key("username") => {}
            "password" => return Err("needs a username"),
            _ => match name.split_once('.') {
                Some((group @ ("headers" | "default_headers"), header)) => {
                    let header = HeaderName::try_from(header).ok().zip(secret_header(value));
                    let header = header.ok_or("is not a valid HTTP header")?;
                    self.bucket_headers.extend((group == "default_headers").then(|| header.clone()));
                    self.web_headers.extend([header]);
                }
                _ => return self.set_for_buckets(name, value, &has),
            },
        }
        Ok(())
    }

    fn set_for_buckets(
        &mut self,
        name: &str,
        value: &str,
        has: &dyn Fn(&str) -> bool,
    ) -> Result<(), &'static str> {
        let has_s3_keys = has("secret_access_key") || (has("secret") && !has("client_secret"));
        match (name, value) {
            ("anon" | "anonymous", _) => self.anonymous = Some(flag(value)?),
            _ if name.ends_with("skip_signature") => self.anonymous = Some(flag(value)?),
            ("token", "anon" | "cloud" | "google_default") => self.anonymous = Some(value == "anon"),
            ("token", "cache" | "browser") => {
                return Err("must be a token or a file's path; gcsfs's logins are not read");
            }
            ("token", _) if has_s3_keys => self.pass("aws_session_token", value),
            ("token", _) if std::path::Path::new(value).is_file() => {
                self.pass("application_credentials", value);
            }
            ("token", _) => {
                self.pass("aws_session_token", value);
                self.pass("bearer_token", value);
            }
            ("profile" | "profile_name" | "aws_profile", _) if has_s3_keys => {
                return Err("cannot be given together with keys");
            }
            ("profile" | "profile_name" | "aws_profile", _) => self.aws_profile = Some(value.to_owned()),
            ("role_arn" | "aws_role_arn", _) if !has("web_identity_token_file") => {
                return Err("needs a web_identity_token_file; to assume a role with keys, use a profile");
            }
            ("connection_string", _) => self.store.extend(connection_parts(value)),
            ("s3.addressing_style", "virtual" | "path" | "auto") => self.bucket_in_host = value == "virtual",
            ("s3.addressing_style", _) => return Err("must be virtual, path or auto"),
            ("signature_version", "s3v4" | "v4") => {}
            // This is also in the text of `botocore.UNSIGNED`.
            ("signature_version", _) if value.to_ascii_lowercase().contains("unsigned") => {
                self.anonymous = Some(true);
            }
            ("signature_version", _) => return Err("must be s3v4 or unsigned"),
            _ if FSSPEC_TUNING.contains(&name) || name.parse::<ClientConfigKey>().is_ok() => {
                return Err(NO_EFFECT);
            }
            _ => match SYNONYMS.iter().find(|(synonym, _)| *synonym == name) {
                Some((_, names)) => names.iter().for_each(|name| self.pass(name, value)),
                None if stores_that_take(&[(name, value)]).is_empty() => return Err("is unknown"),
                None if ["bucket", "bucket_name", "container_name"].iter().any(|end| name.ends_with(end)) => {
                    return Err("would have no effect, since each URL names its bucket; leave it out");
                }
                None => self.pass(name, value),
            },
        }
        Ok(())
    }

    fn pass(&mut self, name: &str, value: &str) {
        self.store.push((name.to_owned(), value.to_owned()));
    }
}

/// `key` in lower case, without its group, and without the store's name if it is for connections.
fn plain_name(key: &str) -> String {
    let name = GROUPS.iter().find_map(|group| key.strip_prefix(group)).unwrap_or(key).to_ascii_lowercase();
    let rest = ["aws_", "azure_", "google_"].iter().find_map(|store| name.strip_prefix(store));
    rest.filter(|rest| rest.parse::<ClientConfigKey>().is_ok()).unwrap_or(&name).to_owned()
}

/// A header value that debugging output hides.
pub(super) fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The store options in an Azure connection string.
pub(super) fn connection_parts(text: &str) -> Vec<(String, String)> {
    let parts = text.split(';').filter_map(|part| part.split_once('='));
    let mut parts: Given<'_> = parts.map(|(name, value)| (name.trim().to_ascii_lowercase(), value)).collect();
    let endpoint = parts.get("accountname").zip(parts.get("endpointsuffix")).map(|(account, suffix)| {
        format!("{}://{account}.blob.{suffix}", parts.get("defaultendpointsprotocol").unwrap_or(&"https"))
    });
    if let Some(endpoint) = &endpoint {
        parts.entry("blobendpoint".into()).or_insert(endpoint);
    }
    let option = |(part, key): &(&str, &str)| Some(((*key).to_owned(), (*parts.get(*part)?).to_owned()));
    CONNECTION_PARTS.iter().filter_map(option).collect()
}

/// The stores for which `object_store` knows any of these options.
fn stores_that_take(options: &[(impl AsRef<str>, impl Sized)]) -> Vec<Service> {
    let is_key_of = |service, name: &str| match service {
        Service::Google => name.parse::<GoogleConfigKey>().is_ok(),
        Service::Azure => name.parse::<AzureConfigKey>().is_ok(),
        Service::S3 | Service::Web => name.parse::<AmazonS3ConfigKey>().is_ok(),
    };
    let takes_any = |&service: &Service| options.iter().any(|(name, _)| is_key_of(service, name.as_ref()));
    [Service::S3, Service::Google, Service::Azure].into_iter().filter(takes_any).collect()
}

pub(super) fn flag(value: &str) -> Result<bool, &'static str> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("must be true or false"),
    }
}

fn duration(value: &str) -> Result<Duration, &'static str> {
    let spelled = || value.parse::<jiff::SignedDuration>().ok().map(|duration| duration.as_secs_f64());
    let seconds = value.parse().ok().or_else(spelled).filter(|seconds| (0.001..1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("must be a number of seconds, or like \"30s\"")
}
