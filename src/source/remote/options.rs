//! `storage_options`, in `object_store`'s spellings and fsspec's.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::address::basic_login;
use crate::{Error, Result};

/// Groups whose options mean the same as at the top level.
const GROUPS: [&str; 5] = ["client_kwargs.", "config_kwargs.", "config.", "client_options.", "retry_config."];
/// Options of fsspec's file systems that tune what gribzarr does its own way.
const IGNORED: [&str; 15] = [
    "asynchronous",
    "block_size",
    "cache_type",
    "default_block_size",
    "default_cache_type",
    "default_fill_cache",
    "listings_expiry_time",
    "max_concurrency",
    "max_pool_connections",
    "project",
    "s3.addressing_style",
    "signature_version",
    "skip_instance_cache",
    "use_listings_cache",
    "use_ssl",
];
/// fsspec's names, and `object_store`'s for the same in each store.
const SYNONYMS: [(&str, &[&str]); 5] = [
    ("key", &["aws_access_key_id"]),
    ("secret", &["aws_secret_access_key"]),
    ("region_name", &["aws_region"]),
    ("requester_pays", &["aws_request_payer"]),
    ("endpoint_url", &["endpoint", "google_base_url"]),
];
/// The parts of an Azure connection string.
const CONNECTION_PARTS: [(&str, &str); 4] = [
    ("AccountName", "account_name"),
    ("AccountKey", "account_key"),
    ("BlobEndpoint", "azure_endpoint"),
    ("SharedAccessSignature", "sas_token"),
];

/// What connections are made with. Those made with equal settings are shared.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Connections {
    /// How long a server may stay silent.
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) proxy: Option<String>,
    pub(super) user_agent: String,
    pub(super) verify_certificates: bool,
}

pub(super) struct Options {
    pub(super) connections: Connections,
    pub(super) max_retries: u32,
    /// `None` leaves it to whether credentials are configured.
    pub(super) anonymous: Option<bool>,
    /// For web servers that the user named.
    pub(super) headers: HeaderMap,
    /// For `object_store`'s builders.
    pub(super) store: Vec<(String, String)>,
}

impl Options {
    /// Errors name keys only, since values may be credentials.
    pub(super) fn new(given: &BTreeMap<String, String>) -> Result<Self> {
        let connections = Connections {
            timeout: Duration::from_secs(20),
            connect_timeout: Duration::from_secs(10),
            proxy: None,
            user_agent: concat!("gribzarr/", env!("CARGO_PKG_VERSION")).to_owned(),
            verify_certificates: true,
        };
        let mut options = Self {
            connections,
            max_retries: 7,
            anonymous: None,
            headers: HeaderMap::new(),
            store: Vec::new(),
        };
        for (key, value) in given {
            let name = GROUPS.iter().find_map(|group| key.strip_prefix(group)).unwrap_or(key);
            let outcome = options.set(&name.to_ascii_lowercase(), value);
            outcome.map_err(|cause| Error::usage(format!("the storage option {key:?} {cause}")))?;
        }
        if let Some(user) = given.get("username") {
            let password = given.get("password").map_or("", String::as_str);
            options.headers.extend(
                secret_header(&basic_login(user.as_bytes(), password.as_bytes()))
                    .map(|login| (AUTHORIZATION, login)),
            );
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        if let Some(header) = name.strip_prefix("headers.").or(name.strip_prefix("default_headers.")) {
            let header = HeaderName::try_from(header).ok().zip(secret_header(value));
            self.headers.extend([header.ok_or("is not a valid HTTP header")?]);
            return Ok(());
        }
        match name {
            "anon" | "anonymous" => self.anonymous = Some(flag(value)?),
            _ if name.ends_with("skip_signature") => self.anonymous = Some(flag(value)?),
            "token" if matches!(value, "anon" | "cloud" | "google_default") => {
                self.anonymous = Some(value == "anon");
            }
            "token" if std::path::Path::new(value).is_file() => {
                self.pass("google_application_credentials", value);
            }
            "timeout" | "read_timeout" => self.connections.timeout = duration(value)?,
            "connect_timeout" => self.connections.connect_timeout = duration(value)?,
            "max_retries" | "retries" | "retries.max_attempts" => {
                self.max_retries = value.parse::<u16>().map_err(|_| "must be a small whole number")?.into();
            }
            "proxy" | "proxy_url" => self.connections.proxy = Some(value.to_owned()),
            "user_agent" => value.clone_into(&mut self.connections.user_agent),
            "verify" | "ssl" => self.connections.verify_certificates = flag(value)?,
            "allow_invalid_certificates" => self.connections.verify_certificates = !flag(value)?,
            "connection_string" => self.store.extend(connection_parts(value)),
            "profile" => {
                return Err(
                    "is not supported; set the variables that `aws configure export-credentials` prints",
                );
            }
            "username" | "password" => {}
            _ if IGNORED.contains(&name) => {}
            _ => match SYNONYMS.iter().find(|(synonym, _)| *synonym == name) {
                Some((_, names)) => names.iter().for_each(|name| self.pass(name, value)),
                None if is_store_key(name) => self.pass(name, value),
                None => return Err("is unknown"),
            },
        }
        Ok(())
    }

    fn pass(&mut self, name: &str, value: &str) {
        self.store.push((name.to_owned(), value.to_owned()));
    }
}

/// A header value that debugging output hides.
pub(super) fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The store options in an Azure connection string.
pub(super) fn connection_parts(text: &str) -> impl Iterator<Item = (String, String)> {
    text.split(';').filter_map(|part| {
        let (name, value) = part.split_once('=')?;
        let (_, key) = CONNECTION_PARTS.iter().find(|(part, _)| part.eq_ignore_ascii_case(name.trim()))?;
        Some(((*key).to_owned(), value.to_owned()))
    })
}

fn is_store_key(name: &str) -> bool {
    name.parse::<AmazonS3ConfigKey>().is_ok()
        || name.parse::<AzureConfigKey>().is_ok()
        || name.parse::<GoogleConfigKey>().is_ok()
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
