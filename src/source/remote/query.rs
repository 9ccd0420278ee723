//! Which parameters of a web URL may be stored and shown.
//!
//! A secret can have any name and any length, so a parameter is public only if its name is known to
//! choose a file.

use url::Url;

/// Names that say which file is meant, whatever the length of their values.
const NAMING: &str = "dir directory file file_name filename filepath generation name path snapshot versionid";
/// Names that choose a part of a forecast or its form, as those of NOMADS's filter do.
const SELECTING: &str = "all_lev all_var area bbox bottomlat cycle dataset date day domain download ds east \
    edition end ens fh fhour fhr forecast format fxx grid hour hours id inline latitude lat leadtime leftlon \
    lev level levelist levels levtype lon longitude member model month north number package param parameter \
    product raw region resolution rightlon run south start step steps stream subregion time toplat type var \
    variable variables version west year";
/// A longer value of a selecting parameter may be a key to the file, as an `id` often is.
const LONGEST_SELECTION: usize = 10;
/// Parts of the names of parameters that grant access.
const GRANTING: &str = "sig token key secret auth pass pw cred session jwt code ticket hmac access appid";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn grants(name: &str) -> bool {
    GRANTING.split(' ').any(|part| name.contains(part))
}

fn name_and_value(parameter: &str) -> (String, &str) {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
    (name.to_ascii_lowercase(), value)
}

/// Whether a parameter is one of the boxes that can be ticked in NOMADS's filter.
fn is_switch(name: &str, value: &str) -> bool {
    (name.starts_with("var_") || name.starts_with("lev_")) && value == "on"
}

fn is_signature(parameter: &str) -> bool {
    let (name, value) = name_and_value(parameter);
    name.contains("sig") && !is_switch(&name, value)
}

/// The user vouches for the names in `declared`.
fn is_public(parameter: &str, declared: &[String], is_signed: bool) -> bool {
    let (name, value) = name_and_value(parameter);
    // A value with parameters of its own, such as another URL, may hold any secret.
    let is_nested =
        value.contains([';', '?', '@']) || ["%3F", "%3f", "%40"].iter().any(|it| value.contains(it));
    let is_degrees = || value.parse::<f64>().is_ok_and(|degrees| degrees.abs() <= 360.0);
    // What stands beside a signature, such as its start and end, belongs to it.
    let selects =
        is_among(SELECTING, &name) && (value.len() <= LONGEST_SELECTION || is_degrees()) && !is_signed;
    declared.contains(&name)
        || is_switch(&name, value)
        || (!is_nested && (selects || is_among(NAMING, &name)))
}

/// Whether what follows a semicolon in a path is a parameter to hide, and not a part of a file's name.
fn is_hidden_in_path(part: &str, declared: &[String]) -> bool {
    let (name, value) = name_and_value(part);
    !value.is_empty() && !is_public(part, declared, false) && (grants(&name) || !value.contains('.'))
}

/// The parameters of a typed URL that go with each request, but are never stored or shown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct HiddenParameters {
    /// The whole query, if any of it is hidden.
    query: Option<String>,
    /// Those in the path, such as `;jsessionid=…`, each with the number of its segment.
    in_path: Vec<(usize, String)>,
    /// Whether any of them may choose the file, being no credential and no part of a signature.
    pub(super) may_choose_file: bool,
}

impl HiddenParameters {
    /// Takes the parameters that are not public out of `url`. `None` if it has none.
    pub(super) fn take_from(url: &mut Url, declared: &[String]) -> Option<Self> {
        let mut hidden = Self::default();
        let mut segments = Vec::new();
        for (number, segment) in url.path().split('/').enumerate() {
            let mut parts = segment.split(';');
            let mut kept = vec![parts.next().unwrap_or_default()];
            for part in parts {
                if is_hidden_in_path(part, declared) {
                    hidden.may_choose_file |= !grants(&name_and_value(part).0);
                    hidden.in_path.push((number, part.to_owned()));
                } else {
                    kept.push(part);
                }
            }
            segments.push(kept.join(";"));
        }
        url.set_path(&segments.join("/"));

        let query = url.query().unwrap_or_default().to_owned();
        let is_signed = query.split('&').any(is_signature);
        let parameters = query.split('&').filter(|parameter| !parameter.is_empty());
        let (public, secret): (Vec<_>, Vec<_>) =
            parameters.partition(|it| is_public(it, declared, is_signed));
        url.set_query(Some(&*public.join("&")).filter(|public| !public.is_empty()));
        hidden.may_choose_file |= !is_signed && !secret.iter().all(|it| grants(&name_and_value(it).0));
        hidden.query = (!secret.is_empty()).then(|| query.clone());
        Some(hidden).filter(|hidden| *hidden != Self::default())
    }

    /// Puts the parameters into the URL that they were taken from, or that of a file beside or below it.
    pub(super) fn restore(&self, url: &mut Url) {
        if let Some(query) = &self.query {
            let is_own =
                |parameter: &&str| !parameter.is_empty() && !query.split('&').any(|it| it == *parameter);
            let own = url.query().unwrap_or_default().split('&').filter(is_own);
            url.set_query(Some(&own.chain([query.as_str()]).collect::<Vec<_>>().join("&")));
        }
        for (number, parameter) in &self.in_path {
            let mut segments: Vec<_> = url.path().split('/').map(str::to_owned).collect();
            if let Some(segment) = segments.get_mut(*number) {
                *segment = format!("{segment};{parameter}");
            }
            url.set_path(&segments.join("/"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is kept of a path and query. The rest must come back for a request.
    fn public_part(typed: &str, declared: &[String]) -> String {
        let typed = Url::parse(&format!("https://example.org/{typed}")).unwrap();
        let mut url = typed.clone();
        let hidden = HiddenParameters::take_from(&mut url, declared).unwrap_or_default();
        let public = url[url::Position::BeforePath..][1..].to_owned();
        hidden.restore(&mut url);
        assert_eq!(url, typed);
        public
    }

    #[test]
    fn only_what_is_known_to_choose_a_file_is_public() {
        let nomads = "?dir=%2Fgfs.20260101%2F00%2Fatmos&file=gfs.t00z.pgrb2.0p25.f000&var_TMP=on&lev_0.995_sigma_level=on&subregion=&toplat=60&leftlon=-105.30000000000001";
        for (typed, public) in [
            (nomads, nomads),
            ("?date=20260101&step=6&pw=x", "?date=20260101&step=6"),
            ("?path=year=2026/a.grib&k=1&p=1&pin=1234&hunter2", "?path=year=2026/a.grib"),
            ("?filepw=x&name_pw=x&var_pw=x&downloadcode=x&id=1A2b3C4d5E6f&id=123456789012", ""),
            ("?file=a;pw=x&path=%2Fa%3Fpw%3Dx&name=ftp://me:x@host", ""),
            ("?versionId=3&start=1&sig=x", "?versionId=3"),
            ("a;k=1/b%20c.grib;step=6;jsessionid=0F3A.node1?file=a", "a/b%20c.grib;step=6?file=a"),
            ("year=2026/a;b;x=1.grib", "year=2026/a;b;x=1.grib"),
        ] {
            assert_eq!(public_part(typed, &[]), public);
        }
        assert_eq!(public_part("?Which=a&k=1", &["which".into()]), "?Which=a");
    }
}
