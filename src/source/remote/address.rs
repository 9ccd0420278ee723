//! URLs, split into what may be stored and shown and what must not.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::query::HiddenParameters;
use crate::source::location::{self, join, split_root};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Service {
    Web,
    S3,
    Google,
    Azure,
}

impl Service {
    /// The usual scheme of its URLs.
    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::Web => "https",
            Self::S3 => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }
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
    pub(super) parameters: Option<HiddenParameters>,
}

pub(super) fn basic_login(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

fn parse_url(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|error| Error::usage(format!("a URL is malformed: {error}")))
}

impl Address {
    /// Splits a URL that the user typed. `declared` names the parameters that the user calls public.
    pub(super) fn typed(url: &str, declared: &[String]) -> Result<(Self, Secrets)> {
        let (mut address, login) = Self::parse(url)?;
        if address.service != Service::Web {
            let (path, query) = address.location.split_once('?').unwrap_or((&address.location, ""));
            // In a bucket, a question mark is a wildcard, unless a parameter follows.
            let name = query.split_once('=').map(|(name, _)| name);
            if name.is_some_and(|name| !name.contains(['/', '.', '*'])) {
                let cause = "a bucket's URL takes no query; give credentials in storage_options, or use the signed https:// URL";
                return Err(Error::usage(cause).in_file(path));
            }
            return Ok((address, Secrets::default()));
        }
        let mut url = parse_url(&address.location)?;
        let parameters = HiddenParameters::take_from(&mut url, declared);
        address.location = url.into();
        Ok((address, Secrets { login, parameters }))
    }

    /// A location from [`Self::typed`] or an index. Its query stays, whatever rule it was stored under.
    pub(super) fn stored(location: &str) -> Result<Self> {
        Ok(Self::parse(location)?.0)
    }

    /// The address, and the login that was in it. Errors do not quote `url`, which may hold credentials.
    fn parse(url: &str) -> Result<(Self, Option<String>)> {
        let scheme = location::scheme(url).unwrap_or_default().to_ascii_lowercase();
        let service = match scheme.as_str() {
            "http" | "https" => return Self::parse_web(url),
            "s3" | "s3a" => Service::S3,
            "gs" | "gcs" => Service::Google,
            "az" | "azure" | "abfs" | "abfss" => Service::Azure,
            _ => {
                return Err(Error::usage(format!(
                    "{scheme}:// cannot be read; use s3, gs, az, http or https"
                )));
            }
        };
        let (canonical, (root, key)) = (service.scheme(), split_root(url));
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
        Ok((Self { service, location }, None))
    }

    fn parse_web(url: &str) -> Result<(Self, Option<String>)> {
        let url = parse_url(url)?;
        let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| basic_login(&decode(url.username()), &decode(url.password().unwrap_or_default())));
        let location = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        Ok((Self { service: Service::Web, location }, login))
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
