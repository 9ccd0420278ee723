//! URLs, split into what may be stored and shown and what must not.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::source::location::{self, join, split_root};
use crate::{Error, Result};

/// Query parameters that choose a file, by their names' starts, in lower case.
const CHOOSING: [&str; 13] = [
    "file",
    "name",
    "dir",
    "path",
    "var_",
    "lev_",
    "all_",
    "subregion",
    "versionid",
    "generation",
    "snapshot",
    "inline",
    "download",
];
/// Parts of the names of query parameters that grant access.
const GRANTING: [&str; 15] = [
    "sig", "token", "key", "secret", "auth", "pass", "pwd", "cred", "session", "jwt", "code", "ticket",
    "hmac", "access", "appid",
];
/// A longer value of an unknown parameter is taken for a secret.
const LONGEST_PLAIN_VALUE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    Web,
    S3,
    Google,
    Azure,
}

/// A URL without its credentials.
#[derive(Clone, Debug)]
pub(super) struct Address {
    pub(super) service: Service,
    /// For the web, escaped; for a bucket, with the key as it is.
    pub(super) location: String,
}

/// What a URL held besides its [`Address`].
#[derive(Clone, Default)]
pub(super) struct Secrets {
    /// The `Authorization` header for its user and password.
    pub(super) login: Option<String>,
    /// Its whole query, if any of that is secret.
    pub(super) query: Option<String>,
}

pub(super) fn basic_login(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

impl Address {
    /// Errors do not quote `url`, which may hold credentials.
    pub(super) fn parse(url: &str) -> Result<(Self, Secrets)> {
        let scheme = location::scheme(url).unwrap_or_default().to_ascii_lowercase();
        let (service, canonical) = match scheme.as_str() {
            "http" | "https" => return Self::parse_web(url),
            "s3" | "s3a" => (Service::S3, "s3"),
            "gs" | "gcs" => (Service::Google, "gs"),
            "az" | "azure" | "abfs" | "abfss" => (Service::Azure, "az"),
            _ => {
                return Err(Error::usage(format!(
                    "{scheme}:// cannot be read; use s3, gs, az, http or https"
                )));
            }
        };
        let (root, key) = split_root(url);
        let bucket = &root[scheme.len() + "://".len()..];
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '$')
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-$".contains(&byte))
        };
        if !bucket.splitn(if service == Service::Azure { 2 } else { 1 }, '@').all(is_name) {
            let cause =
                format!("a {canonical}:// URL must start with a bucket; give keys in storage_options");
            return Err(Error::usage(cause));
        }
        let location = format!("{canonical}://{bucket}{}", key.trim_end_matches('/'));
        Ok((Self { service, location }, Secrets::default()))
    }

    fn parse_web(url: &str) -> Result<(Self, Secrets)> {
        let url = Url::parse(url).map_err(|error| Error::usage(format!("a URL is malformed: {error}")))?;
        let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| basic_login(&decode(url.username()), &decode(url.password().unwrap_or_default())));
        let mut location = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
        let public = public_parameters(url.query().unwrap_or_default());
        if !public.is_empty() {
            location = format!("{location}?{public}");
        }
        let query = url.query().filter(|query| *query != public).map(str::to_owned);
        Ok((Self { service: Service::Web, location }, Secrets { login, query }))
    }

    /// The scheme and the host or bucket: what credentials belong to.
    pub(super) fn root(&self) -> &str {
        split_root(&self.location).0
    }

    /// The name within a bucket.
    pub(super) fn key(&self) -> &str {
        split_root(&self.location).1.strip_prefix('/').unwrap_or_default()
    }

    /// The location up to its query, and the query with its question mark.
    pub(super) fn split_query(&self) -> (&str, &str) {
        let query = self.location.find('?').filter(|_| self.service == Service::Web);
        self.location.split_at(query.unwrap_or(self.location.len()))
    }

    /// The same address with another location before the query.
    pub(super) fn with_path(&self, path: impl FnOnce(&str) -> String) -> Self {
        let (old, query) = self.split_query();
        Self { service: self.service, location: path(old) + query }
    }

    pub(super) fn child(&self, name: &str) -> Self {
        self.with_path(|path| join(path, name))
    }
}

fn grants(name: &str) -> bool {
    GRANTING.iter().any(|part| name.contains(part))
}

/// Whether a parameter that is not stored may choose the file, being no credential and no part of a signature.
pub(super) fn hides_choice(query: &str) -> bool {
    let (query, public) = (query.to_ascii_lowercase(), public_parameters(query).to_ascii_lowercase());
    let hidden = query.split('&').filter(|parameter| !public.split('&').any(|kept| kept == *parameter));
    let mut names = hidden.map(|parameter| parameter.split('=').next().unwrap_or_default());
    !names.clone().any(|name| name.contains("sig")) && !names.all(grants)
}

/// The parameters of `query` that are safe to store.
fn public_parameters(query: &str) -> String {
    let split = |parameter: &str| {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, parameter));
        (name.to_ascii_lowercase(), value.len())
    };
    // The short parameters beside a signature, such as its expiry, belong to it.
    let is_signed = query.split('&').any(|parameter| grants(&split(parameter).0));
    let is_public = |parameter: &&str| {
        let (name, length) = split(parameter);
        let chooses = CHOOSING.iter().any(|start| name.starts_with(start));
        !grants(&name) && (chooses || (!is_signed && length <= LONGEST_PLAIN_VALUE))
    };
    query.split('&').filter(is_public).collect::<Vec<_>>().join("&")
}
