//! Who may read: the check of the Host header, and CORS.

use hyper::HeaderMap;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use url::{Host, Url};

use super::ServeSettings;
use crate::{Error, Result};

const ANY_ORIGIN: &str = "*";

pub(super) struct AccessRules {
    /// The names that are answered besides loopback's; `None` if all are.
    hosts: Option<Vec<Host>>,
    origins: Vec<String>,
}

fn host_of(authority: &str) -> Option<Host> {
    Host::parse(authority.trim().parse::<Authority>().ok()?.host()).ok()
}

/// An origin as browsers send it.
fn origin(typed: &str) -> Result<String> {
    match Url::parse(typed.trim()) {
        _ if typed.trim() == ANY_ORIGIN => Ok(ANY_ORIGIN.into()),
        Ok(url) if url.origin().is_tuple() => Ok(url.origin().ascii_serialization()),
        _ => Err(Error::usage("--cors takes an origin such as http://localhost:5173, or * for any")),
    }
}

impl AccessRules {
    pub(super) fn new(settings: &ServeSettings) -> Result<Self> {
        let advice = || Error::usage("--allow-host takes a name such as data.example.org");
        let hosts = settings.allow_host.iter().map(|name| host_of(name).ok_or_else(advice));
        let hosts: Vec<_> = hosts.collect::<Result<_>>()?;
        let is_checked = settings.host.to_canonical().is_loopback() || !hosts.is_empty();
        let origins = settings.cors.iter().map(|typed| origin(typed)).collect::<Result<_>>()?;
        Ok(Self { hosts: is_checked.then_some(hosts), origins })
    }

    /// Whether the request is meant for this server. A web page can point its own name at loopback.
    pub(super) fn admits(&self, request: &HeaderMap) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        match request.get(header::HOST).and_then(|host| host_of(host.to_str().ok()?)) {
            Some(Host::Domain(name)) if name == "localhost" => true,
            Some(Host::Ipv4(address)) if address.is_loopback() => true,
            Some(Host::Ipv6(address)) if address.to_canonical().is_loopback() => true,
            other => other.is_some_and(|host| hosts.contains(&host)),
        }
    }

    /// Tells browsers which pages may read the response.
    pub(super) fn mark(&self, request: &HeaderMap, response: &mut HeaderMap) {
        let text = HeaderValue::from_static;
        response.insert("cross-origin-resource-policy", text("same-origin"));
        response.insert(header::VARY, text("Origin"));
        let allowed = if self.origins.iter().any(|known| known == ANY_ORIGIN) {
            Some(text(ANY_ORIGIN))
        } else {
            request
                .get(header::ORIGIN)
                .filter(|origin| self.origins.iter().any(|known| *origin == known))
                .cloned()
        };
        if let Some(allowed) = allowed {
            response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, allowed);
            response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, text("GET, HEAD"));
            response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, text("Range"));
            response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, text("Accept-Ranges, Content-Range"));
        }
    }
}
