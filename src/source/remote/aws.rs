//! AWS profiles and credentials, found where boto3 finds them.
//!
//! `reqsign` does the finding: keys, roles, single sign-on, `credential_process`, web identity, and the
//! roles of containers and machines. This module lends it files, commands, connections and hashes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use reqsign_aws_core::{
    Credential, DefaultCredentialProvider, IMDSv2CredentialProvider, Profile, SharedConfig,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, ProvideCredential, SigningCredential,
    StaticEnv,
};
use ring::{digest, hmac};

use super::failure::{Failure, Setback};
use super::network;
use super::options::{Connections, flag};
use super::settings::Values;

/// The properties of a profile that lead to credentials.
const CREDENTIAL_PROPERTIES: [&str; 5] =
    ["aws_access_key_id", "credential_process", "role_arn", "sso_session", "sso_start_url"];
/// Others, which show that a profile exists.
const OTHER_PROPERTIES: [&str; 5] = ["ca_bundle", "endpoint_url", "output", "region", "services"];
/// The variables that would overrule a profile or keys that the user gave.
const AMBIENT_CREDENTIALS: [&str; 7] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CREDENTIAL_EXPIRATION",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];
/// As in boto3: how long to look for a metadata service that may not be there.
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);
/// Credentials near their end are renewed no more often than this.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// The profile that the options or the environment choose. It may be empty.
pub(super) struct AwsProfile {
    /// `None` if the files are malformed.
    profile: Option<Profile>,
    is_chosen_by_option: bool,
    environment: HashMap<String, String>,
}

impl AwsProfile {
    pub(super) fn load(name: Option<&str>, environment: &BTreeMap<String, String>) -> Result<Self, Failure> {
        let mut environment: HashMap<_, _> = environment.clone().into_iter().collect();
        let chosen =
            ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].iter().find_map(|it| environment.get(*it).cloned());
        environment.extend(name.map(str::to_owned).or(chosen).map(|name| ("AWS_PROFILE".into(), name)));
        let profile = read_profile(&SharedConfig::new(), &environment);
        let loaded = Self { profile, is_chosen_by_option: name.is_some(), environment };
        let exists = loaded.has_credentials() || OTHER_PROPERTIES.iter().any(|it| loaded.get(it).is_some());
        match name {
            Some(name) if !exists => Err(Failure::Fatal(format!(
                "the AWS profile {name:?} is not found; `aws configure list-profiles` shows those that are"
            ))),
            _ => Ok(loaded),
        }
    }

    fn get(&self, property: &str) -> Option<&str> {
        self.profile.as_ref()?.get(property)
    }

    pub(super) fn has_credentials(&self) -> bool {
        CREDENTIAL_PROPERTIES.iter().any(|property| self.get(property).is_some())
    }

    /// Adds the profile's region, endpoint and authorities to what the options and variables have set.
    pub(super) fn complete(&self, values: &mut Values, connections: &mut Connections) {
        let endpoint = self.s3_endpoint().or(self.get("endpoint_url").map(str::to_owned));
        for (key, value) in
            [("aws_default_region", self.get("region")), ("aws_endpoint", endpoint.as_deref())]
        {
            if let Some(value) = value {
                values.entry(key.into()).or_insert_with(|| value.into());
            }
        }
        connections.added_ca_files.extend(self.get("ca_bundle").map(str::to_owned));
    }

    /// The endpoint for S3 in the `[services NAME]` section that the profile names.
    fn s3_endpoint(&self) -> Option<String> {
        // `reqsign` shows such a section only if it reads the file as one of credentials.
        let file = self.environment.get("AWS_CONFIG_FILE").map_or("~/.aws/config", String::as_str);
        let section = format!("services {}", self.get("services")?);
        let config = SharedConfig::new().with_credentials_file(file).with_profile(section);
        let services = read_profile(&config, &self.environment)?;
        let mut settings = services.get("s3")?.lines().filter_map(|line| line.split_once('='));
        settings.find(|(name, _)| name.trim() == "endpoint_url").map(|(_, url)| url.trim().to_owned())
    }

    /// `are_given` says that `values` has credentials from the options. `is_guess` says that nothing is
    /// configured, so that all there can be is the role of a machine.
    pub(super) fn credentials(
        &self,
        values: &Values,
        connections: &Connections,
        are_given: bool,
        is_guess: bool,
    ) -> Result<AwsCredentials, Failure> {
        let mut variables = self.environment.clone();
        if are_given
            || (self.is_chosen_by_option && self.has_credentials() && self.get("credential_source").is_none())
        {
            variables.retain(|name, _| !AMBIENT_CREDENTIALS.contains(&name.as_str()));
        }
        if are_given
            && values.contains_key("aws_access_key_id") != values.contains_key("aws_secret_access_key")
        {
            return Err(Failure::Fatal(
                "the storage options need both a key and a secret, or neither".into(),
            ));
        }
        // `object_store`'s full names are those of AWS's variables, but for one.
        variables.extend(values.iter().map(|(key, value)| match key.as_str() {
            "aws_metadata_endpoint" => ("AWS_EC2_METADATA_SERVICE_ENDPOINT".into(), value.clone()),
            _ => (key.to_ascii_uppercase(), value.clone()),
        }));
        // A role is assumed in a region, and boto3 needs none to be named.
        variables.entry("AWS_DEFAULT_REGION".into()).or_insert_with(|| "us-east-1".into());

        let mut chain = DefaultCredentialProvider::builder();
        if are_given {
            chain = chain.no_profile().no_sso().no_process();
        } else if let Some(name) = variables.get("AWS_PROFILE").filter(|_| self.is_chosen_by_option) {
            chain = chain.with_profile(name);
        }
        // If what is configured fails, the machine's role must not silently take its place.
        let has_own_source = self.get("credential_process").is_some()
            || AMBIENT_CREDENTIALS.iter().any(|name| variables.contains_key(*name));
        if has_own_source && self.get("credential_source").is_none() {
            chain = chain.no_imds();
        } else if values.get("aws_imdsv1_fallback").is_some_and(|allows| flag(allows) == Ok(true)) {
            chain = chain.imds(IMDSv2CredentialProvider::new().with_imdsv1_fallback());
        }
        let mut connections = Connections { allow_http: true, ..connections.clone() };
        if is_guess {
            connections.timeout = METADATA_TIMEOUT;
            connections.connect_timeout = METADATA_TIMEOUT;
        }
        let sts = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].iter().find_map(|name| variables.get(*name));
        let sts_endpoint = sts.map(String::as_str).or(self.get("endpoint_url")).map(str::to_owned);
        let context = context(variables).with_http_send(Sender { connections, sts_endpoint });
        Ok(AwsCredentials { chain: chain.build(), context, is_guess, last: tokio::sync::RwLock::default() })
    }
}

fn context(envs: HashMap<String, String>) -> Context {
    let environment = StaticEnv { home_dir: std::env::home_dir(), envs };
    Context::new()
        .with_env(environment)
        .with_file_read(System)
        .with_command_execute(System)
        .with_crypto(System)
}

fn read_profile(config: &SharedConfig, environment: &HashMap<String, String>) -> Option<Profile> {
    // This only reads files, which `System` does without waiting.
    config.load(&context(environment.clone())).now_or_never()?.ok()
}

/// Credentials that are loaded when first needed, and again before they expire.
pub(super) struct AwsCredentials {
    chain: DefaultCredentialProvider,
    context: Context,
    is_guess: bool,
    /// When the last attempt ended, and what it gave.
    last: tokio::sync::RwLock<Option<(Instant, Result<Credential, String>)>>,
}

impl AwsCredentials {
    async fn current(&self) -> Result<Credential, String> {
        let asked = Instant::now();
        let usable = |last: &Option<(Instant, Result<Credential, String>)>| {
            let (ended, outcome) = last.as_ref()?;
            let stands = match outcome {
                Ok(credential) => credential.is_valid() || ended.elapsed() < RENEWAL_INTERVAL,
                // Requests that waited for an attempt share its failure. A guess is made only once.
                Err(_) => self.is_guess || *ended >= asked,
            };
            stands.then(|| outcome.clone())
        };
        if let Some(outcome) = usable(&*self.last.read().await) {
            return outcome;
        }
        let mut last = self.last.write().await;
        if let Some(outcome) = usable(&last) {
            return outcome;
        }
        // Only an error's own message is kept: its context and sources may quote replies and URLs.
        let found = self.chain.provide_credential(&self.context).await.map_err(|error| error.to_string());
        let outcome = found.and_then(|found| found.ok_or_else(|| "none of their sources gave any".into()));
        last.insert((Instant::now(), outcome)).1.clone()
    }
}

impl std::fmt::Debug for AwsCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AwsCredentials")
    }
}

#[async_trait]
impl CredentialProvider for AwsCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let found = self.current().await.map_err(|cause| {
            let cause = format!("{cause}; try `aws sts get-caller-identity`, or `aws sso login`");
            object_store::Error::Generic {
                store: "S3",
                source: Failure::Transient(Setback::NoCredentials, cause).into(),
            }
        })?;
        Ok(Arc::new(AwsCredential {
            key_id: found.access_key_id,
            secret_key: found.secret_access_key,
            token: found.session_token,
        }))
    }
}

/// Sends `reqsign`'s requests over the shared connections.
struct Sender {
    connections: Connections,
    /// Where roles are assumed, if not at Amazon. `reqsign` heeds this only for web identities.
    sts_endpoint: Option<String>,
}

impl std::fmt::Debug for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Sender")
    }
}

impl HttpSend for Sender {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        let failed = |error| Error::unexpected(Failure::of_connection(&error).to_string());
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        let is_for_sts = request.url().host_str().is_some_and(|host| host.starts_with("sts."));
        if let Some(endpoint) = self.sts_endpoint.as_ref().filter(|_| is_for_sts) {
            let mut url =
                url::Url::parse(endpoint).map_err(|_| Error::config_invalid("a malformed endpoint"))?;
            url.set_query(request.url().query());
            *request.url_mut() = url;
        }
        let client = network::client(&self.connections, request.url().scheme());
        let client = client.map_err(|failure| Error::config_invalid(failure.to_string()))?;
        let response = client.execute(request).await.map_err(failed)?;
        let mut head = http::Response::builder().status(response.status());
        for (name, value) in response.headers() {
            head = head.header(name, value);
        }
        Ok(head.body(response.bytes().await.map_err(failed)?)?)
    }
}

/// Files, commands and hashes.
#[derive(Debug)]
struct System;

impl FileRead for System {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl CommandExecute for System {
    async fn command_execute(&self, program: &str, args: &[&str]) -> reqsign_core::Result<CommandOutput> {
        let mut command = std::process::Command::new(program);
        command.args(args);
        // On a thread of its own, so that Ctrl-C need not wait for it.
        let ended = tokio::task::spawn_blocking(move || command.output()).await;
        let std::process::Output { status, stdout, stderr } = ended.map_err(std::io::Error::from)??;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

fn to_array<const N: usize>(hash: impl AsRef<[u8]>) -> reqsign_core::Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
